// requires: ioredis@6.2.0 redis@6.4.0
// ioredis and node-redis count while slots move, and while a node fails and returns.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { env } from "node:process";
import test from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import { Cluster } from "ioredis";
import { createCluster } from "redis";

const [host, port] = ["127.0.0.1", Number(env.CLUSTER_PORT)];
const SLOTS = 200;
const cli = async (...words) => (await promisify(execFile)("redis-cli", words.map(String))).stdout.trim();
const ask = (node, ...words) => cli("-h", host, "-p", port + node, ...words);

const clients = {
  async ioredis(t) {
    const cluster = new Cluster([{ host, port }]).on("error", () => {});
    t.after(() => cluster.disconnect());
    return cluster;
  },
  async "node-redis"(t) {
    const cluster = createCluster({ rootNodes: [{ url: `redis://${host}:${port}` }] });
    t.after(() => cluster.destroy());
    await cluster.on("error", () => {}).connect();
    return cluster;
  },
};

async function reshard(giver, taker) {
  const [from, to] = [await ask(giver, "cluster", "myid"), await ask(taker, "cluster", "myid")];
  const options = ["--cluster-from", from, "--cluster-to", to, "--cluster-slots", SLOTS, "--cluster-yes"];
  await cli("--cluster", "reshard", `${host}:${port}`, ...options);
}

// Counts until `change` is over, and once more. Returns the errors.
async function countDuring(client, added, change) {
  const errors = [];
  const countAll = () =>
    Promise.all(
      [...added.keys()].map((key) =>
        client.incr(key).then(
          () => added.set(key, added.get(key) + 1),
          (error) => errors.push(error),
        ),
      ),
    );
  let isOver = false;
  const changed = change().finally(() => (isOver = true));
  while (!isOver) await Promise.all([countAll(), sleep(1)]);
  await Promise.all([changed, countAll()]);
  return errors;
}

for (const [name, connect] of Object.entries(clients)) {
  test(name, async (t) => {
    const client = await connect(t);
    const names = Array.from({ length: 3000 }, (_, number) => `${name}:${number}`);
    const lua = "local slots = {} for i, key in ipairs(ARGV) do slots[i] = redis.call('cluster', 'keyslot', key) end return slots";
    const slots = (await ask(0, "eval", lua, 0, ...names)).split("\n");
    const added = new Map(names.filter((_, at) => slots[at] < SLOTS).map((key) => [key, 0]));
    assert.ok(added.size > 10);

    assert.deepEqual(await countDuring(client, added, () => reshard(0, 2)), []);
    // Nothing is in flight, since an increment that is cut off may or may not have run.
    assert.equal(await ask(0, "shard", "down", 2), "OK");
    await countDuring(client, added, () => sleep(300).then(() => ask(0, "shard", "up", 2)));
    while ((await countDuring(client, added, () => sleep(50))).length > 0);
    assert.deepEqual(await countDuring(client, added, () => reshard(2, 0)), []);

    const counters = await Promise.all([...added.keys()].map((key) => client.get(key)));
    assert.deepEqual(counters.map(Number), [...added.values()]);
  });
}
