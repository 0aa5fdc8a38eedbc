# frozen_string_literal: true

# redis-rb: standalone, as a cluster client, and hashing keys over servers by itself.
require "redis"
require "redis/distributed"

PAIRS = (0...100).to_h { |number| ["key:#{number}", number.to_s] }

def expect(expected, actual)
  raise "#{actual.inspect} is not #{expected.inspect}" unless actual == expected
end

def url(variable) = "redis://127.0.0.1:#{ENV.fetch(variable)}"

def connect(variable) = Redis.new(url: url(variable), db: 1, id: "suite", timeout: 60)

def first_message(listener, publisher)
  received = nil
  listener.subscribe("news") do |on|
    on.subscribe { publisher.publish("news", "hello") }
    on.message do |_, message|
      received = message
      listener.unsubscribe
    end
  end
  received
end

def conversation(variable)
  client = connect(variable)
  rival = connect(variable)
  [
    client.mapped_mset(PAIRS),
    client.mapped_mget("key:1", "none"),
    client.set("key:1", "x", nx: true, ex: 100),
    client.scan_each(match: "key:?").sort,
    client.pipelined { |batch| [batch.hset("h", f: 1), batch.hgetall("h"), batch.type("h")] },
    client.multi { |batch| [batch.zadd("z", 1.5, "m"), batch.zunion("z", "z", with_scores: true)] },
    client.watch("z") { rival.del("z") && client.multi { |batch| batch.del("h") } },
    client.rpush("list", "job"),
    client.blpop("none", "list", timeout: 1),
    client.xadd("stream", { f: "v" }, id: "1-1"),
    client.xgroup(:create, "stream", "group", "0"),
    client.xreadgroup("group", "ann", "stream", ">"),
    client.xpending("stream", "group"),
    client.evalsha(client.script(:load, "return KEYS"), keys: %w[a b]),
    first_message(client, rival),
    client.client(:getname),
    client.info("replication")["role"]
  ]
end

expect conversation("REDIS_PORT"), conversation("STANDALONE_PORT")

cluster = Redis.new(cluster: [url("CLUSTER_PORT")], timeout: 60)
PAIRS.each { |key, value| cluster.set(key, value) }
expect(PAIRS.values, PAIRS.keys.map { |key| cluster.get(key) })
expect PAIRS.keys.sort, cluster.keys
expect 3, cluster.cluster(:slots).size

ring = Redis::Distributed.new([url("STANDALONE_PORT"), url("REDIS_PORT")], timeout: 60)
PAIRS.each { |key, value| ring.set(key, value) }
expect PAIRS.values, ring.mget(*PAIRS.keys)
expect [true, 100], [ring.dbsize.all?(&:positive?), ring.dbsize.sum]
