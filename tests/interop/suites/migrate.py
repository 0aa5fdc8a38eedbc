# requires: redis==8.2.1
"""MIGRATE between slotcache and real Redis, in both directions."""

import unittest

import redis
from rig.cluster import Cluster
from rig.contents import value
from rig.samples import KINDS, SIZES, create
from rig.servers import HOST, REDIS, SLOTCACHE, Suite, reserve_port, wait_until


class Migrate(Suite):
    def test_every_type_goes_there_and_back(self):
        ours, theirs = self.server(SLOTCACHE), self.server(REDIS)
        for kind in KINDS:
            with self.subTest(kind=kind.__name__):
                create(ours.client, kind(SIZES["long"]))
                ours("EXPIRE", "k", 1000)
                sent = value(ours.client, "k")
                for source, target in [(ours, theirs), (theirs, ours)]:
                    source("MIGRATE", HOST, target.port, "k", 0, 60_000)
                    self.assertEqual(source("EXISTS", "k"), 0)
                    self.assertTrue(value(target.client, "k") == sent)
                    self.assertIn(target("TTL", "k"), range(900, 1001))

    def test_the_options_do_the_same_from_either(self):
        def session(source, target):
            source("MSET", "a", 1, "b", 2, "c", 3)
            target("ACL", "SETUSER", "ann", "on", ">keys", "+@all", "~*")
            replies = []
            for options in [
                "none 0 9000",
                "a 0 9000 COPY",
                "a 0 9000",
                "a 99 9000",
                "a 0 9000 AUTH wrong",
                "a 0 9000 KEYS b",
                " 0 9000 KEYS a b none",
                " 0 9000 REPLACE AUTH2 ann keys KEYS a c",
            ]:
                try:
                    replies.append(
                        source("MIGRATE", HOST, target.port, *options.split(" "))
                    )
                except redis.ResponseError as error:
                    replies.append(str(error))
                replies.append(source("MGET", "a", "b", "c"))
            return replies

        pairs = [(SLOTCACHE, REDIS), (REDIS, SLOTCACHE), (REDIS, REDIS)]
        sessions = [session(*map(self.server, pair)) for pair in pairs]
        self.assertEqual(sessions[0], sessions[2])
        self.assertEqual(sessions[1], sessions[2])

    def test_nodes_of_both_take_each_other_s_keys(self):
        ours = Cluster(self)
        theirs = self.server(
            REDIS, "--cluster-enabled", "yes", "--cluster-port", reserve_port()
        )
        theirs("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        wait_until(lambda: b"state:ok" in theirs("CLUSTER", "INFO"), "Redis serves")
        ours(0, "SET", "b", "value")
        ours(0, "MIGRATE", HOST, theirs.port, "b", 0, 60_000)
        ours(1, "CLUSTER", "SETSLOT", 3300, "IMPORTING", ours.id(0))
        theirs("MIGRATE", HOST, ours.port + 1, "b", 0, 60_000)
        ours(1, "CLUSTER", "SETSLOT", 3300, "NODE", ours.id(1))
        self.assertEqual(ours(1, "GET", "b"), b"value")

    def test_redis_cli_imports_a_server_into_a_cluster(self):
        ours, theirs = Cluster(self), self.server(REDIS)
        theirs.client.mset({number: number for number in range(100)})
        ours.tool("import", "--cluster-from", f"{HOST}:{theirs.port}")
        self.assertEqual(sum(ours(node, "DBSIZE") for node in range(3)), 100)


unittest.main()
