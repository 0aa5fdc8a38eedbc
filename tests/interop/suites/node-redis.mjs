// requires: redis@6.4.0
import assert from "node:assert/strict";
import { env } from "node:process";
import test from "node:test";

import { createClient, createCluster } from "redis";

const url = (port) => `redis://127.0.0.1:${port}`;
const keys = Array.from({ length: 100 }, (_, number) => `key:${number}`);

for (const RESP of [2, 3]) {
  test(`standalone in RESP${RESP}`, async (t) => {
    const client = createClient({ url: url(env.STANDALONE_PORT), RESP, database: RESP, name: "suite" });
    await client.connect();
    t.after(() => client.destroy());
    await client.mSet(keys.map((key) => [key, key]));
    assert.deepEqual(await client.mGet(keys), keys);
    const scanned = [];
    for await (const page of client.scanIterator()) scanned.push(...page);
    assert.deepEqual(scanned.sort(), keys.toSorted());
    const { name, db } = await client.clientInfo();
    assert.deepEqual([name, db], ["suite", RESP]);
  });

  test(`cluster in RESP${RESP}`, async (t) => {
    const cluster = createCluster({ rootNodes: [{ url: url(env.CLUSTER_PORT) }], RESP });
    await cluster.connect();
    t.after(() => cluster.destroy());
    await Promise.all(keys.map((key) => cluster.set(key, key)));
    assert.deepEqual(await Promise.all(keys.map((key) => cluster.get(key))), keys);
    const nodes = await Promise.all(cluster.masters.map((master) => cluster.nodeClient(master)));
    const shares = await Promise.all(nodes.map((node) => node.sendCommand(["KEYS", "*"])));
    assert.equal(shares.length, 3);
    assert.deepEqual(shares.flat().sort(), keys.toSorted());
  });
}
