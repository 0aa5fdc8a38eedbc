# requires: redis==8.2.1
"""Switching to a replica with `FAILOVER`: to and from Redis and Valkey, and by Valkey's Sentinel."""

import threading
import unittest
from contextlib import contextmanager

import redis
from rig.servers import (
    HOST,
    REDIS,
    SLOTCACHE,
    VALKEY,
    Suite,
    connect,
    reserve_port,
    wait_until,
)

PACE = "INFO-PERIOD 200 ASK-PERIOD 200 PUBLISH-PERIOD 200 TILT-TRIGGER 60000"


class Upgrade(Suite):
    def pair(self, old_program, new_program):
        old = self.server(old_program)
        old("SET", "cached", "value")
        new = self.server(new_program, "--replicaof", HOST, old.port)
        new.await_master(old)
        return old, new

    @contextmanager
    def user(self, find_master):
        """A client that reconnects when it is turned away. Yields a function that waits for it."""
        is_over, written, read = threading.Event(), [], set()

        def use():
            while not is_over.is_set():
                try:
                    with connect(find_master()) as client:
                        while not is_over.is_set():
                            read.add(client.get("cached"))
                            client.sadd("written", len(written))
                            written.append(len(written))
                except (redis.ReadOnlyError, redis.ConnectionError):
                    continue

        def await_some():
            wanted = len(written) + 100
            wait_until(lambda: len(written) > wanted, "the client is served")

        thread = threading.Thread(target=use)
        thread.start()
        try:
            await_some()
            yield await_some
        finally:
            is_over.set()
            thread.join()
        self.assertEqual(read, {b"value"})
        with connect(find_master()) as client:
            self.assertEqual(sorted(map(int, client.smembers("written"))), written)

    def test_there_and_back_with_redis_and_valkey(self):
        for program in [REDIS, VALKEY]:
            nodes = self.pair(program, SLOTCACHE)

            def find_master(nodes=nodes):
                def masters():
                    infos = {node.port: info_of(node.port) for node in nodes}
                    return [port for port in infos if "role:master" in infos[port]]

                return wait_until(masters, "there is a master")[0]

            with self.user(find_master) as await_some:
                for giver, taker in [nodes, nodes[::-1]]:
                    giver("FAILOVER")
                    wait_until(lambda t=taker: find_master() == t.port, "it takes over")
                    giver.await_master(taker)
                    await_some()
            self.assertEqual([node.syncs()[0] for node in nodes], [1, 0])

    def test_valkeys_sentinel_coordinates_it(self):
        # Sentinel has each node write its role into its config file.
        configs = [self.directory() / "node.conf" for _ in range(2)]
        for config in configs:
            config.write_text("hz 10\n")
        old, new = self.pair(*([SLOTCACHE[0], of, *SLOTCACHE[1:]] for of in configs))
        port, config = reserve_port(), self.directory() / "sentinel.conf"
        config.write_text(
            f"port {port}\nbind {HOST}\nsentinel monitor cache {HOST} {old.port} 1\n"
        )
        sentinel = self.launch([VALKEY[0], config, "--sentinel"], port)
        sentinel("SENTINEL", "DEBUG", *PACE.split())

        def find_master():
            with connect(port) as client:
                words = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "cache"]
                return int(client.execute_command(*words)[1])

        def begin():
            try:
                return sentinel("SENTINEL", "FAILOVER", "cache", "COORDINATED")
            except redis.ResponseError as error:
                self.assertIn("NOGOODSLAVE", str(error))

        with self.user(find_master) as await_some:
            wait_until(begin, "Sentinel knows the replica")
            wait_until(lambda: find_master() == new.port, "Sentinel has switched")
            await_some()
        old.await_master(new)
        self.assertIn("has taken over", old.log())
        self.assertEqual(new.syncs()[0], 0)


def info_of(port):
    with connect(port) as client:
        return client.execute_command("INFO", "replication").decode()


unittest.main()
