// requires: ioredis@6.2.0
import assert from "node:assert/strict";
import { once } from "node:events";
import { env } from "node:process";
import test from "node:test";

import { Cluster, Redis } from "ioredis";

const host = "127.0.0.1";
const keys = Array.from({ length: 100 }, (_, number) => `key:${number}`);

test("standalone", async (t) => {
  const client = new Redis({ host, port: Number(env.STANDALONE_PORT), db: 2 });
  t.after(() => client.disconnect());
  await client.mset(keys.flatMap((key) => [key, key]));
  assert.deepEqual(await client.mget(keys), keys);
  assert.deepEqual((await client.scanStream().toArray()).flat().sort(), keys.toSorted());
  const replies = await client.pipeline().incr("n").rename("n", "m").incr("m").exec();
  assert.deepEqual(replies, [[null, 1], [null, "OK"], [null, 2]]);
});

function connect(t) {
  const client = new Redis({ host, port: Number(env.STANDALONE_PORT) });
  t.after(() => client.disconnect());
  return client;
}

test("transactions", async (t) => {
  const [client, rival] = [connect(t), connect(t)];
  const replies = await client.multi().hset("h", { a: 1 }).zadd("z", 2, "b").hgetall("h").exec();
  assert.deepEqual(replies, [[null, 1], [null, 1], [null, { a: "1" }]]);
  await client.watch("h", "z");
  await rival.del("z");
  assert.equal(await client.multi().del("h").exec(), null);
});

test("scripts", async (t) => {
  const client = connect(t);
  const lua = "for _, key in ipairs(KEYS) do redis.call('INCRBY', key, ARGV[1]) end return #KEYS";
  client.defineCommand("addToAll", { lua });
  assert.equal(await client.addToAll(keys.length, keys, 2), 100);
  await client.script("FLUSH");
  assert.equal(await client.addToAll(keys.length, keys, 3), 100);
  assert.deepEqual(await client.mget(keys), keys.map(() => "5"));
});

test("messages and blocking pops", async (t) => {
  const [client, listener] = [connect(t), connect(t)];
  const popped = listener.blpop("high", "low", 0);
  await client.rpush("low", "job");
  assert.deepEqual(await popped, ["low", "job"]);
  await listener.psubscribe("news.*");
  const message = once(listener, "pmessage");
  assert.equal(await client.publish("news.today", "hello"), 1);
  assert.deepEqual(await message, ["news.*", "news.today", "hello"]);
});

test("cluster", async (t) => {
  const cluster = new Cluster([{ host, port: Number(env.CLUSTER_PORT) }]);
  t.after(() => cluster.disconnect());
  await Promise.all(keys.map((key) => cluster.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);
  const shares = await Promise.all(cluster.nodes("master").map((node) => node.keys("*")));
  assert.equal(shares.length, 3);
  assert.deepEqual(shares.flat().sort(), keys.toSorted());
  await assert.rejects(cluster.mget("a", "b"), /CROSSSLOT/);
});
