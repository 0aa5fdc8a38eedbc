// requires: bullmq@6.9.0 ioredis@6.2.0
// With the default prefix a queue's keys are on every shard, and its scripts declare only some.
import assert from "node:assert/strict";
import { env } from "node:process";
import test from "node:test";

import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";

const connection = { host: "127.0.0.1", port: Number(env.STANDALONE_PORT) };

async function start(t, name, processor) {
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, lastEventId: "0" });
  const worker = new Worker(name, processor, { connection, concurrency: 4 });
  t.after(() => Promise.all([worker, events, queue].map((part) => part.close())));
  await events.waitUntilReady();
  return { queue, result: (job) => job.waitUntilFinished(events) };
}

test("plain, prioritised and delayed jobs", async (t) => {
  const { queue, result } = await start(t, "double", async (job) => job.data * 2);
  const numbers = Array.from({ length: 9 }, (_, index) => index + 1);
  const options = [{}, { priority: 3 }, { delay: 20 }];
  const jobs = await queue.addBulk(numbers.map((data) => ({ name: "job", data, opts: options[data % 3] })));
  assert.deepEqual(await Promise.all(jobs.map(result)), numbers.map((number) => number * 2));
  assert.equal(await queue.getCompletedCount(), 9);
  await queue.obliterate({ force: true });
  assert.equal(await queue.getCompletedCount(), 0);
});

test("a job fails after its retries", async (t) => {
  const { queue, result } = await start(t, "fail", async (job) => {
    throw new Error(`attempt ${job.attemptsStarted}`);
  });
  await assert.rejects(result(await queue.add("job", {}, { attempts: 3, backoff: 10 })), /attempt 3/);
  assert.equal(await queue.getFailedCount(), 1);
});

test("a parent waits for its children", async (t) => {
  const { result } = await start(t, "sum", async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value, job.data.own),
  );
  const flows = new FlowProducer({ connection });
  t.after(() => flows.close());
  const node = (own, children) => ({ name: "job", queueName: "sum", data: { own }, children });
  const { job } = await flows.add(node(1, [node(10), node(100, [node(1000)])]));
  assert.equal(await result(job), 1111);
});
