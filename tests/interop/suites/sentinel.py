# requires: redis==8.2.1
"""A failover by Redis Sentinel, with the shipped configs."""

import unittest

import redis
from rig.servers import (
    DEADLINE_SECONDS,
    HOST,
    SLOTCACHE,
    Suite,
    reserve_port,
    wait_until,
)

PASSWORD = "change this password"
PAIRS = {f"key:{number}": b"before" for number in range(100)}
# In milliseconds. Sentinel looks around more often, and does not stand back on a slow machine.
PACE = "INFO-PERIOD 200 ASK-PERIOD 200 PUBLISH-PERIOD 200 TILT-TRIGGER 60000"


class Failover(Suite):
    def node(self, master=None):
        port = reserve_port()
        role = f"replicaof {HOST} {master.port}" if master else ""
        config = self.example(
            "failover.conf",
            {
                "# replicaof 192.0.2.1 6379": role,
                "192.0.2.1": HOST,
                "port 6379": f"port {port}",
            },
        )
        command = [SLOTCACHE[0], config, *SLOTCACHE[1:]]
        return self.launch(command, port, config.parent, PASSWORD)

    def sentinel(self, master):
        port = reserve_port()
        config = self.example(
            "sentinel/sentinel.conf",
            {
                "192.0.2.1 6379": f"{HOST} {master.port}",
                "192.0.2.1": HOST,
                "port 26379": f"port {port}",
                # A vote that is split is held again after twice this.
                "timeout cache 60000": "timeout cache 5000",
            },
        )
        sentinel = self.launch(["redis-sentinel", config], port, password=PASSWORD)
        sentinel("SENTINEL", "DEBUG", *PACE.split())
        return sentinel

    def test_a_replica_takes_over_and_the_old_master_follows_it(self):
        old = self.node()
        replicas = [self.node(old), self.node(old)]
        sentinels = [self.sentinel(old) for _ in range(3)]
        options = {"password": PASSWORD, "socket_timeout": DEADLINE_SECONDS}
        addresses = [(HOST, sentinel.port) for sentinel in sentinels]
        finder = redis.Sentinel(addresses, sentinel_kwargs=options, **options)
        client = self.enterContext(finder.master_for("cache"))
        wait_until(
            lambda: all(
                "slaves=2,sentinels=3" in of.info()["master0"] for of in sentinels
            ),
            "each Sentinel knows everyone",
        )
        client.mset(PAIRS)
        self.assertEqual(client.wait(2, 0), 2)

        old.kill()
        wait_until(lambda: client.set("after", 1), "the client finds a new master")
        self.assertEqual(client.mget(PAIRS), list(PAIRS.values()))
        _, port = finder.discover_master("cache")
        [new] = [replica for replica in replicas if replica.port == port]
        [other] = [replica for replica in replicas if replica.port != port]
        old.start()
        for replica in [other, old]:
            replica.await_master(new)
        # They would fail over again. Whenever they set a role they also kill that server's clients.
        for sentinel in sentinels:
            sentinel.kill()
        for node in [new, other, old]:
            wait_until(lambda n=node: n("GET", "after") == b"1", "it has the new key")

        # The roles are in the config files.
        for node in [new, other, old]:
            node.shut_down()
            node.start()
            node.ready()
        for replica in [other, old]:
            replica.await_master(new)
            self.assertEqual(replica("DBSIZE"), len(PAIRS) + 1)


unittest.main()
