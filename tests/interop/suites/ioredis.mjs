// requires: ioredis@6.2.0
import assert from "node:assert/strict";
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
