// requires: redis@6.4.0
import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { env } from "node:process";
import test from "node:test";

import { createClient, createCluster, WatchError } from "redis";

const url = (port) => `redis://127.0.0.1:${port}`;
const keys = Array.from({ length: 100 }, (_, number) => `key:${number}`);

async function connect(t, RESP) {
  const client = await createClient({ url: url(env.STANDALONE_PORT), RESP }).connect();
  t.after(() => client.destroy());
  await client.flushDb();
  return client;
}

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

  test(`transactions in RESP${RESP}`, async (t) => {
    const [client, rival] = [await connect(t, RESP), await connect(t, RESP)];
    const transaction = client.multi().sAdd("s", "a").zAdd("z", { value: "a", score: 1.5 });
    const replies = await transaction.zInterWithScores(["s", "z"]).exec();
    assert.deepEqual(replies, [1, 1, [{ value: "a", score: 2.5 }]]);
    await client.watch(["s", "z"]);
    await rival.del("z");
    await assert.rejects(client.multi().del("s").exec(), WatchError);
  });

  test(`scripts in RESP${RESP}`, async (t) => {
    const client = await connect(t, RESP);
    const sha = await client.scriptLoad("return redis.call('LMOVE', KEYS[1], ARGV[1], 'LEFT', 'LEFT')");
    await client.rPush("from", keys);
    const moves = keys.map((key) => client.evalSha(sha, { keys: ["from"], arguments: [key] }));
    assert.deepEqual(await Promise.all(moves), keys);
    assert.equal(await client.exists(["from", ...keys]), 100);
  });

  test(`messages and blocking reads in RESP${RESP}`, async (t) => {
    const [client, listener] = [await connect(t, RESP), await connect(t, RESP)];
    const moved = listener.blMove("waiting", "active", "LEFT", "RIGHT", 0);
    await client.rPush("waiting", "job");
    assert.equal(await moved, "job");
    const inbox = new EventEmitter();
    await listener.subscribe("news", (message) => inbox.emit("news", message));
    const message = once(inbox, "news");
    assert.equal(await client.publish("news", "hello"), 1);
    assert.deepEqual(await message, ["hello"]);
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
