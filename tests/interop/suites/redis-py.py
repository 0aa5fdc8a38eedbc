# requires: redis==8.2.1
"""redis-py, standalone and as a cluster client, in RESP2 and RESP3."""

import os
import unittest

import redis

PAIRS = {f"key:{number}": str(number) for number in range(100)}


def connect(kind, variable, protocol):
    port = int(os.environ[variable])
    client = kind(host="127.0.0.1", port=port, protocol=protocol, decode_responses=True)
    client.flushall()
    return client


def session(client):
    client.client_setname("suite")
    pipeline = client.pipeline(transaction=False).incr("n").incr("n").getdel("n")
    return [
        client.mset(PAIRS),
        client.mget("key:1", "none", "key:2"),
        client.set("key:1", "x", ex=100, get=True),
        client.rename("key:1", "moved"),
        client.persist("moved"),
        sorted(client.scan_iter("key:?")),
        pipeline.execute(),
        client.client_info()["name"],
        client.config_get("maxmemory-policy"),
        client.info("keyspace")["db0"]["keys"],
        client.command_getkeys("MSET", "a", 1, "b", 2),
    ]


class Resp2(unittest.TestCase):
    protocol = 2

    def test_a_session_goes_as_on_redis(self):
        with (
            connect(redis.Redis, "STANDALONE_PORT", self.protocol) as ours,
            connect(redis.Redis, "REDIS_PORT", self.protocol) as theirs,
        ):
            self.assertEqual(session(ours), session(theirs))

    def test_cluster(self):
        with connect(redis.RedisCluster, "CLUSTER_PORT", self.protocol) as cluster:
            self.assertEqual(len(cluster.get_primaries()), 3)
            cluster.mset_nonatomic(PAIRS)
            self.assertEqual(cluster.mget_nonatomic(list(PAIRS)), list(PAIRS.values()))
            self.assertEqual(sorted(cluster.scan_iter()), sorted(PAIRS))
            self.assertEqual(cluster.dbsize(target_nodes=cluster.PRIMARIES), 100)
            pipeline = cluster.pipeline().incr("a").incr("b").incr("a")
            self.assertEqual(pipeline.execute(), [1, 1, 2])
            self.assertTrue(cluster.rename("a", "{a}2"))
            self.assertEqual(cluster.cluster_countkeysinslot(cluster.keyslot("a")), 1)
            self.assertEqual(len(cluster.cluster_nodes()), 3)
            self.assertEqual(len(cluster.cluster_shards()), 3)
            self.assertEqual(cluster.delete(*PAIRS), 100)


class Resp3(Resp2):
    protocol = 3


unittest.main()
