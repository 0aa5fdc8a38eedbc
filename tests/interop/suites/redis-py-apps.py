# requires: redis==8.2.1
"""What applications build on redis-py: transactions, locks, messages and a client-side cache."""

import os
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.cache import CacheConfig

DEADLINE_SECONDS = 60
ACCOUNTS = [f"account:{number}" for number in range(8)]


def in_threads(work):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, range(4)))


class Resp2(unittest.TestCase):
    protocol = 2

    def connect(self, **options):
        port = int(os.environ["STANDALONE_PORT"])
        options.update(protocol=self.protocol, socket_timeout=DEADLINE_SECONDS)
        return self.enterContext(
            redis.Redis("127.0.0.1", port, decode_responses=True, **options)
        )

    def setUp(self):
        self.client = self.connect()
        self.client.flushall()

    def test_a_pipeline_of_every_type(self):
        for transaction in (False, True):
            pipeline = self.client.pipeline(transaction).flushall()
            pipeline.hset("h", mapping={"a": 1}).rpush("l", 2, 1).sadd("s", "a")
            pipeline.zadd("z", {"a": 2}).xadd("x", {"a": 1}, id="1-1").pfadd(
                "p", "a", "b"
            )
            pipeline.hgetall("h").sort("l").zinterstore("both", ["s", "z"]).zscore(
                "both", "a"
            )
            pipeline.xrange("x").pfcount("p")
            expected = [{"a": "1"}, ["1", "2"], 1, 3.0, [("1-1", {"a": "1"})], 2]
            self.assertEqual(pipeline.execute()[7:], expected)

    def test_racing_transfers_keep_the_sum(self):
        def transfer(payer, payee):
            def move(pipeline):
                has, gets = map(int, pipeline.mget(payer, payee))
                pipeline.multi()
                pipeline.set(payer, has - 1).set(payee, gets + 1)

            self.client.transaction(move, payer, payee)

        self.client.mset(dict.fromkeys(ACCOUNTS, 10))
        in_threads(lambda _: [transfer(payer, ACCOUNTS[0]) for payer in ACCOUNTS[1:]])
        self.assertEqual(self.client.mget(ACCOUNTS), ["38"] + ["6"] * 7)

    def test_a_lock_guards_a_counter(self):
        def count(_):
            for _ in range(10):
                with self.client.lock(
                    "lock", 600, 0.001, blocking_timeout=DEADLINE_SECONDS
                ) as lock:
                    lock.extend(10)
                    self.client.set("count", int(self.client.get("count") or 0) + 1)

        in_threads(count)
        self.assertEqual(self.client.mget("count", "lock"), ["40", None])

    def test_messages_and_keyspace_events(self):
        def receive():
            message = subscriber.get_message(timeout=DEADLINE_SECONDS)
            return message["type"], message["channel"], message["data"]

        self.client.config_set("notify-keyspace-events", "Ex")
        subscriber = self.enterContext(self.client.pubsub())
        subscriber.subscribe("news")
        subscriber.psubscribe("__keyevent@*")
        self.assertEqual([receive()[0], receive()[0]], ["subscribe", "psubscribe"])
        self.assertEqual(self.client.publish("news", "hello"), 1)
        self.assertEqual(receive(), ("message", "news", "hello"))
        self.client.set("brief", 1, px=1)
        self.assertEqual(receive(), ("pmessage", "__keyevent@0__:expired", "brief"))


class Resp3(Resp2):
    protocol = 3

    def test_the_client_side_cache_saves_reads_and_follows_writes(self):
        cached = self.connect(cache_config=CacheConfig())
        self.client.set("key", "old")
        self.client.config_resetstat()
        self.assertEqual([cached.get("key") for _ in range(5)], ["old"] * 5)
        self.assertEqual(self.client.info("stats")["keyspace_hits"], 1)
        self.client.set("key", "new")
        deadline = time.monotonic() + DEADLINE_SECONDS
        while cached.get("key") != "new":
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)


unittest.main()
