# requires: redis==8.2.1
"""redis-cli changing a cluster, and redis-py counting while it does."""

import re
import subprocess
import threading
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.exceptions import ClusterDownError
from rig.cluster import Cluster
from rig.servers import HOST, Suite, wait_until

PAIRS = {f"key:{number}": str(number) for number in range(3000)}
# Its keys are on node 0.
SLOT, TAGGED = 3300, [f"{{b}}{number}" for number in range(20)]


class Resharding(Suite):
    def setUp(self):
        self.cluster = Cluster(self)
        self.client().mset_nonatomic(PAIRS)

    def client(self):
        client = redis.RedisCluster(HOST, self.cluster.port, decode_responses=True)
        return self.enterContext(client)

    def assert_whole(self):
        self.cluster.assert_sound()
        found = self.client().mget_nonatomic(list(PAIRS))
        self.assertTrue(found == list(PAIRS.values()))

    def test_a_node_is_added_filled_emptied_and_removed(self):
        cluster = self.cluster
        cluster(0, "CONFIG", "SET", "shards", 4)
        weights = [f"{cluster.id(node)}=10" for node in range(3)]
        cluster.tool(
            "rebalance", "--cluster-use-empty-masters", "--cluster-weight", *weights
        )
        self.assertGreater(cluster(3, "DBSIZE"), 50)
        cluster.server.shut_down()
        cluster.server.start()
        cluster.server.ready()
        self.assertGreater(cluster(3, "DBSIZE"), 50)
        self.assert_whole()
        cluster.tool("rebalance", "--cluster-weight", f"{cluster.id(3)}=0")
        cluster(0, "CONFIG", "SET", "shards", 3)
        self.assert_whole()

    def test_the_first_node_may_go_by_another_name(self):
        self.cluster.reshard(1, 0, 50, host="localhost")
        self.assert_whole()

    def test_fix_ends_a_move_at_any_stage(self):
        cluster = self.cluster
        self.client().mset(dict.fromkeys(TAGGED, "kept"))
        stages = [("i", 0), ("m", 0), *(("im", moved) for moved in (0, 5, 15, 20))]
        count, mark = ("CLUSTER", "COUNTKEYSINSLOT", SLOT), ("CLUSTER", "SETSLOT", SLOT)
        for marks, moved in stages:
            with self.subTest(marks=marks, moved=moved):
                giver = max(range(3), key=lambda node: cluster(node, *count))
                taker = (giver + 1) % 3
                if "i" in marks:
                    cluster(taker, *mark, "IMPORTING", cluster.id(giver))
                if "m" in marks:
                    cluster(giver, *mark, "MIGRATING", cluster.id(taker))
                for key in TAGGED[:moved]:
                    cluster(giver, "MIGRATE", HOST, cluster.port + taker, key, 0, 0)
                cluster.tool("fix")
                self.assert_whole()
                self.assertEqual(set(self.client().mget(TAGGED)), {"kept"})

    def test_fix_covers_slots_that_were_given_up(self):
        self.cluster(0, "CLUSTER", "DELSLOTSRANGE", 0, 30)
        self.cluster.tool("fix")
        self.assert_whole()

    def test_a_backup_has_each_key_once(self):
        directory = self.directory()
        self.cluster.tool("backup", directory)
        reports = [
            subprocess.check_output(["redis-check-rdb", file], text=True)
            for file in directory.glob("*.rdb")
        ]
        counts = [int(re.search(r"(\d+) keys read", report)[1]) for report in reports]
        self.assertEqual((len(counts), sum(counts)), (3, len(PAIRS)))

    def test_counters_stay_exact_through_a_reshard_and_an_outage(self):
        cluster, is_over = self.cluster, threading.Event()
        slots = self.client().keyslot
        keys = [key for key in map(str, range(5000)) if slots(key) < 300]
        # An increment that is cut off with its connection may or may not have run.
        gate, refusals = threading.Lock(), []

        def count():
            client, added = self.client(), Counter()
            while not is_over.is_set():
                for key in keys:
                    try:
                        with gate:
                            client.incr(key)
                        added[key] += 1
                    except (ClusterDownError, redis.ConnectionError) as error:
                        refusals.append(error)
                        is_over.wait(0.01)
            return added

        with ThreadPoolExecutor() as pool:
            counted = pool.submit(count)
            try:
                cluster.reshard(0, 2, 300)
                self.assertEqual(refusals, [])
                with gate:
                    cluster(0, "SHARD", "DOWN", 2)
                wait_until(lambda: refusals or counted.done(), "a write is refused")
                cluster(0, "SHARD", "UP", 2)
                before = int(cluster(2, "GET", keys[0]))
                wait_until(
                    lambda: int(cluster(2, "GET", keys[0])) > before, "it counts on"
                )
            finally:
                is_over.set()
        expected = [str(counted.result()[key]) for key in keys]
        self.assertEqual(self.client().mget_nonatomic(keys), expected)


unittest.main()
