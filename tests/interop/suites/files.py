# requires: redis==8.2.1
"""Snapshots and append-only files, written by one server and loaded by another."""

import subprocess
import unittest

from rig.contents import assert_same, contents
from rig.samples import KINDS, VALKEY_KINDS, fill
from rig.servers import REDIS, SLOTCACHE, VALKEY, Suite
from rig.traffic import Traffic

AOF = ["--appendonly", "yes", "--auto-aof-rewrite-percentage", "0"]
# Makes a peer check every byte of what it loads.
STRICT = ["--sanitize-dump-payload", "yes"]


def check(tool, path):
    result = subprocess.run([tool, path], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout


class Files(Suite):
    def hand_over(self, writer, program, *flags):
        """Stops `writer`, and starts `program` on its files."""
        is_replayed = "--appendonly" in flags
        expected = contents(writer, is_replayed)
        writer.shut_down("NOSAVE" if is_replayed else "SAVE")
        reader = self.server(program, *flags, directory=writer.directory)
        assert_same(contents(reader, is_replayed), expected)
        reader.assert_replayed_all()
        return reader

    def test_a_snapshot_goes_from_redis_and_back(self):
        # The policy adds each key's frequency to the file.
        flags = ["--list-compress-depth", "1", "--maxmemory-policy", "allkeys-lfu"]
        theirs = self.server(REDIS, *flags)
        fill(theirs.client)
        ours = self.hand_over(theirs, SLOTCACHE)
        self.hand_over(ours, REDIS, *STRICT)
        check("redis-check-rdb", ours.directory / "dump.rdb")

    def test_a_snapshot_goes_from_valkey(self):
        theirs = self.server(VALKEY, "--maxmemory-policy", "allkeys-lru")
        fill(theirs.client)
        self.hand_over(theirs, SLOTCACHE)

    def test_a_snapshot_goes_to_valkey(self):
        ours = self.server(SLOTCACHE)
        fill(ours.client, VALKEY_KINDS)
        self.hand_over(ours, VALKEY, *STRICT)

    def test_the_use_of_keys_goes_there_and_back(self):
        def policy(name):
            return ["--maxmemory", "64mb", "--maxmemory-policy", f"allkeys-{name}"]

        uses = [("lru", "IDLETIME", 5000), ("lfu", "FREQ", 100)]
        for peer in [REDIS, VALKEY]:
            for own, (name, field, figure) in [("adaptive", uses[0]), ("lfu", uses[1])]:
                server = self.server(SLOTCACHE, *policy(own))
                server("SET", "recent", "value")
                server("RESTORE", "key", 0, server("DUMP", "recent"), field, figure)
                for program, flags in [(peer, policy(name)), (SLOTCACHE, policy(own))]:
                    server.shut_down("SAVE")
                    if peer is REDIS:
                        check("redis-check-rdb", server.directory / "dump.rdb")
                    server = self.server(program, *flags, directory=server.directory)
                    found = server("OBJECT", field, "key")
                    self.assertAlmostEqual(found, figure, delta=figure / 20)
                    self.assertLess(server("OBJECT", field, "recent"), 60)

    def write_aof(self, program, peer, kinds, *flags):
        """Leaves a base with every type, and random commands after it."""
        writer = self.server(program, *AOF, *flags)
        fill(writer.client, kinds)
        writer("BGREWRITEAOF")
        writer.await_rewrite()
        Traffic(self.server(SLOTCACHE), peer).send(writer)
        return writer

    def load_aof_of(self, peer, *flags):
        theirs = self.write_aof(peer, peer, KINDS, *flags)
        # Their log leaves out some of a stream's state, so what counts is what they load from it.
        theirs.shut_down()
        theirs.start()
        self.hand_over(theirs.ready(), SLOTCACHE, *AOF)

    def give_aof_to(self, peer, kinds):
        ours = self.write_aof(SLOTCACHE, peer, kinds)
        self.hand_over(ours, peer, *AOF, *STRICT)
        check(
            "redis-check-aof", ours.directory / "appendonlydir/appendonly.aof.manifest"
        )

    def test_an_aof_goes_from_redis(self):
        self.load_aof_of(REDIS)

    def test_an_aof_whose_base_is_commands_goes_from_redis(self):
        self.load_aof_of(REDIS, "--aof-use-rdb-preamble", "no")

    def test_an_aof_goes_from_valkey(self):
        self.load_aof_of(VALKEY, "--aof-timestamp-enabled", "yes")

    def test_an_aof_goes_to_redis(self):
        self.give_aof_to(REDIS, KINDS)

    def test_an_aof_goes_to_valkey(self):
        self.give_aof_to(VALKEY, VALKEY_KINDS)

    def test_a_type_that_we_lack_stops_start_up(self):
        for kind, command in {
            "array": ("ARSET", "foreign", 0, "v"),
            "vectorset": ("VADD", "foreign", "VALUES", 2, 1, 0, "element"),
        }.items():
            theirs = self.server(REDIS)
            theirs(*command)
            theirs.shut_down("SAVE")
            dump = theirs.directory / "dump.rdb"
            saved = dump.read_bytes()
            ours = self.process(
                *SLOTCACHE, "--port", theirs.port, directory=theirs.directory
            )
            self.assertEqual(ours.wait(), 1)
            self.assertRegex(ours.log(), f"the key 'foreign' has the type .*{kind}")
            self.assertEqual(dump.read_bytes(), saved)


unittest.main()
