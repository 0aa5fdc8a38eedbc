# requires: limits==5.8.0 redis==8.2.1
"""The strategies of `limits`, which are Lua scripts, under racing clients."""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor

from limits import parse, strategies
from limits.storage import storage_from_string

LIMIT = parse("25/year")


class Strategies(unittest.TestCase):
    def check(self, url):
        storage = storage_from_string(url)
        for name, strategy in strategies.STRATEGIES.items():
            with self.subTest(name), ThreadPoolExecutor(4) as pool:
                limiter = strategy(storage)
                hits = [pool.submit(limiter.hit, LIMIT, name) for _ in range(60)]
                self.assertEqual(sum(hit.result() for hit in hits), 25)
                self.assertEqual(limiter.get_window_stats(LIMIT, name).remaining, 0)
                self.assertTrue(limiter.hit(LIMIT, name, "someone else"))
                storage.reset()
                self.assertEqual(limiter.get_window_stats(LIMIT, name).remaining, 25)

    def test_standalone(self):
        self.check(f"redis://127.0.0.1:{os.environ['STANDALONE_PORT']}")

    def test_cluster(self):
        self.check(f"redis+cluster://127.0.0.1:{os.environ['CLUSTER_PORT']}")


unittest.main()
