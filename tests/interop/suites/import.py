# requires: redis==8.2.1
"""`slotcache import` from real Redis and Valkey clusters, while they are written to."""

import random
import signal
import subprocess
import threading
import unittest
from contextlib import contextmanager, suppress

import redis
from redis.crc import key_slot
from rig.contents import assert_same, contents
from rig.samples import KINDS, LIBRARY, VALKEY_KINDS, fill
from rig.servers import HOST, REDIS, SLOTCACHE, VALKEY, Suite, reserve_port, wait_until
from rig.traffic import Traffic

SLOTS = [(0, 5460), (5461, 10922), (10923, 16383)]
TAGS = [f"{{{number}}}" for number in range(40)]
# None of them may be lost, repeated or reordered without its showing.
WRITES = [
    "INCR {tag}count",
    "RPUSH {tag}list{n} {value}",
    "LPOP {tag}list{n}",
    "LMOVE {tag}list{n} {tag}list0 LEFT RIGHT",
    "APPEND {tag}text{n} {value}",
    "SET {tag}text{n} {value} EX 9000",
    "RENAME {tag}text{n} {tag}text0",
    "SADD {tag}set{n} {value}",
    "SPOP {tag}set{n}",
    "SUNIONSTORE {tag}union {tag}set{n} {tag}set0",
    "HINCRBY {tag}hash {n} 1",
    "ZINCRBY {tag}zset 1 {n}",
    "XADD {tag}stream MAXLEN 5 * n {value}",
    "DEL {tag}set{n} {tag}text{n}",
]


class Cluster:
    def __init__(self, suite, program, *flags):
        self.suite, self.program, self.flags, self.nodes = suite, program, flags, []
        for first, last in SLOTS:
            self.add_node()("CLUSTER", "ADDSLOTSRANGE", first, last)
        self.await_agreement()

    def add_node(self):
        bus = reserve_port()
        flags = ["--cluster-enabled", "yes", "--cluster-port", bus, *self.flags]
        node = self.suite.server(self.program, *flags, "--cluster-node-timeout", 3000)
        node.id = node("CLUSTER", "MYID")
        for other in self.nodes:
            other("CLUSTER", "MEET", HOST, node.port, bus)
        self.nodes.append(node)
        return node

    def await_agreement(self):
        def view(node):
            info = node("CLUSTER", "INFO")
            is_whole = (
                b"state:ok" in info and b"known_nodes:%d" % len(self.nodes) in info
            )
            if is_whole and b"handshake" not in node("CLUSTER", "NODES"):
                return str(
                    sorted(of[:2] + of[2][1:2] for of in node("CLUSTER", "SLOTS"))
                )
            return None

        def agree():
            views = set(map(view, self.nodes))
            return len(views) == 1 and None not in views

        wait_until(agree, "the nodes agree")

    def masters(self):
        return [node for node in self.nodes if node.info()["role"] == "master"]

    def owner(self, slot):
        ranges = self.nodes[0]("CLUSTER", "SLOTS")
        [port] = [of[2][1] for of in ranges if of[0] <= slot <= of[1]]
        return next(node for node in self.nodes if node.port == port)

    def await_epochs(self):
        """A taker that has not heard of the latest epoch can lose its slot to older gossip."""

        def view(node):
            rows = [line.split() for line in node("CLUSTER", "NODES").splitlines()]
            return frozenset((row[0], row[6]) for row in rows if b"master" in row[2])

        wait_until(lambda: len(set(map(view, self.masters()))) == 1, "the epochs agree")

    def migrate(self, slot, taker):
        self.await_epochs()
        giver = self.owner(slot)
        if giver is not taker:
            taker("CLUSTER", "SETSLOT", slot, "IMPORTING", giver.id)
            giver("CLUSTER", "SETSLOT", slot, "MIGRATING", taker.id)
            while keys := giver("CLUSTER", "GETKEYSINSLOT", slot, 3):
                giver("MIGRATE", HOST, taker.port, "", 0, 60000, "KEYS", *keys)
            for node in [taker, *self.masters()]:
                node("CLUSTER", "SETSLOT", slot, "NODE", taker.id)

    def migrate_at_once(self, slots, giver, taker):
        if self.program is VALKEY:
            giver("CLUSTER", "MIGRATESLOTS", "SLOTSRANGE", *slots, "NODE", taker.id)
        else:
            taker("CLUSTER", "MIGRATION", "IMPORT", *slots)
        wait_until(lambda: self.owner(slots[0]) is taker, "the slots have moved")
        self.await_agreement()

    @contextmanager
    def writes(self):
        """Yields a function that waits for some more of them."""
        is_over, done = threading.Event(), [0]

        def write():
            chance, clients = random.Random(1), {}
            while not is_over.is_set():
                fields = {"n": chance.randrange(4), "value": done[0]}
                words = chance.choice(WRITES).format(tag=chance.choice(TAGS), **fields)
                # Whichever node has the key takes the write, and the others refuse it.
                for port in [node.port for node in self.nodes]:
                    client = clients.setdefault(port, redis.Connection(HOST, port))
                    with suppress(redis.RedisError):
                        client.send_command(*words.split())
                        client.read_response()
                        done[0] += 1

        def await_some():
            wanted = done[0] + 500
            wait_until(lambda: done[0] > wanted, "there are more writes")

        writer = threading.Thread(target=write)
        writer.start()
        try:
            await_some()
            yield await_some
        finally:
            is_over.set()
            writer.join()

    def contents(self):
        found = {}
        for master in self.masters():
            found |= contents(master, True)
        return found


class Importing(Suite):
    def start(self, server, *words):
        address = f"{HOST}:{server.port}"
        return self.process(SLOTCACHE[0], "import", "--server", address, *words)

    def follow(self, source, *flags):
        server = self.server(SLOTCACHE)
        running = self.start(server, f"{HOST}:{source.port}", "--follow", *flags)
        self.await_words(running, "caught up")
        return server, running

    def await_words(self, running, words):
        has_ended = running.process.poll
        wait_until(lambda: words in running.log() or has_ended() is not None, words)
        self.assertIn(words, running.log())

    def stop(self, running):
        running.process.send_signal(signal.SIGINT)
        self.assertEqual(running.wait(), 0)


class Clusters(Importing):
    def test_slots_move_links_break_and_one_node_flushes(self):
        for program in [REDIS, VALKEY]:
            cluster = Cluster(self, program, "--repl-backlog-size", "16kb")
            first, second, third = cluster.nodes
            for node in cluster.nodes:
                node("FUNCTION", "LOAD", LIBRARY)
            slots, chance = [key_slot(tag.encode()) for tag in TAGS], random.Random(2)
            with cluster.writes() as await_some:
                server, running = self.follow(second)
                third("FLUSHALL")
                first("CLIENT", "KILL", "TYPE", "replica")
                self.await_words(running, "is back")
                for slot in slots:
                    cluster.migrate(slot, chance.choice(cluster.nodes))
                # The streams pile up, so that the import reads them out of step.
                running.process.send_signal(signal.SIGSTOP)
                second("CLIENT", "KILL", "TYPE", "replica")
                second("SET", "c", "longer than the backlog" * 9000)
                second("DEL", "c")
                for slot in 3 * slots[:15]:
                    cluster.migrate(slot, chance.choice(cluster.nodes))
                await_some()
                running.process.send_signal(signal.SIGCONT)
                self.await_words(running, "with a new snapshot")
                await_some()
            self.stop(running)
            assert_same(contents(server, True), cluster.contents())

    def test_slots_move_at_once(self):
        for program in [REDIS, VALKEY]:
            cluster = Cluster(self, program)
            first, second, _ = cluster.nodes
            for node in cluster.nodes:
                node("FUNCTION", "LOAD", LIBRARY)
            with cluster.writes() as await_some:
                server, running = self.follow(first)
                cluster.migrate_at_once((0, 4000), first, second)
                await_some()
                cluster.migrate_at_once((6000, 10000), second, first)
                await_some()
            self.stop(running)
            assert_same(contents(server, True), cluster.contents())
            self.assertNotIn("new snapshot", running.log())

    def test_masters_come_fail_and_go(self):
        cluster = Cluster(self, REDIS)
        first, second, third = cluster.nodes
        heir = cluster.add_node()
        cluster.await_agreement()
        heir("CLUSTER", "REPLICATE", third.id)
        heir.await_master(third)
        with cluster.writes() as await_some:
            server, running = self.follow(heir)
            newcomer = cluster.add_node()
            cluster.await_agreement()
            cluster.migrate_at_once(SLOTS[1], second, newcomer)
            self.await_words(running, f"{second.port} is no longer a master")
            cluster.nodes.remove(third)
            third.kill()
            self.await_words(running, f"{heir.port} has taken over")
            wait_until(lambda: b"state:ok" in first("CLUSTER", "INFO"), "it is whole")
            await_some()
        self.stop(running)
        assert_same(contents(server, True), cluster.contents())

    def test_a_copy_taken_while_slots_move_has_every_key_once(self):
        cluster = Cluster(self, REDIS)
        keys = {f"{tag}{number}".encode() for tag in TAGS for number in range(10)}
        for key in keys:
            cluster.owner(key_slot(key))("SET", key, key)
        # Its snapshot is the last by far.
        cluster.nodes[2]("CONFIG", "SET", "repl-diskless-sync-delay", 1)
        server, chance = self.server(SLOTCACHE), random.Random(3)
        running = self.start(server, f"{HOST}:{cluster.nodes[0].port}")
        while running.process.poll() is None:
            slot = key_slot(chance.choice(TAGS).encode())
            cluster.migrate(slot, chance.choice(cluster.nodes))
        self.assertEqual(running.wait(), 0)
        self.assertEqual(set(server("KEYS", "*")), keys)


class Servers(Importing):
    def test_every_type_and_every_write(self):
        for program, kinds in [(REDIS, KINDS), (VALKEY, VALKEY_KINDS)]:
            for diskless in ["yes", "no"]:
                source = self.server(program, "--repl-diskless-sync", diskless)
                fill(source.client, kinds)
                server, running = self.follow(source)
                # Some commands do not replay alike on Redis itself.
                model = self.server(program, "--replicaof", HOST, source.port)
                model.await_master(source)
                Traffic(server, program).send(source)
                model.await_master(source)
                self.stop(running)
                assert_same(contents(server, True), contents(model, True))

    def test_types_and_commands_that_slotcache_lacks(self):
        source = self.server(REDIS)
        source("ARINSERT", "array", 1, 1.5, "short", "long" * 9)
        source("VADD", "vectors", "VALUES", 2, 1, 1, "element")
        source("XADD", "stream", "1-1", "a", 1)
        source("XADD", "stream", "2-1", "a", 1)
        empty = self.server(SLOTCACHE)
        refused = self.start(empty, f"{HOST}:{source.port}")
        self.assertEqual((refused.wait(), empty("DBSIZE")), (1, 0))
        self.assertRegex(refused.log(), "'array' .* has the type array")
        self.assertRegex(refused.log(), "'vectors' .* has the type vectorset")

        server, running = self.follow(source, "--skip-unsupported")
        source("ARSET", "later", 0, "x")
        self.await_words(running, "'later' in db 0")
        source("XDELEX", "stream", "IDS", 1, "1-1")
        self.stop(running)
        self.assertIn("without 3 unsupported keys", running.log())
        self.assertEqual((server("DBSIZE"), server("XLEN", "stream")), (1, 1))

    def test_tls_and_passwords(self):
        directory = self.directory()

        def certify(name, *signing):
            key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
            files = f"-subj /CN={name} -keyout {name}.key -out {name}.crt"
            words = ["openssl", "req", "-x509", *key.split(), *files.split(), *signing]
            subprocess.run(words, cwd=directory, check=True, capture_output=True)
            return directory / f"{name}.crt", directory / f"{name}.key"

        (ca, ca_key), (other_ca, _) = certify("ca"), certify("other")
        leaf = ["-addext", "basicConstraints=CA:FALSE"]
        cert, key = certify("node", "-CA", ca, "-CAkey", ca_key, *leaf)
        files = ["--tls-cert-file", cert, "--tls-key-file", key]
        ports = [reserve_port(), reserve_port()]
        source, server = [
            self.server(program, "--tls-port", port, "--tls-ca-cert-file", ca, *files)
            for program, port in zip([REDIS, SLOTCACHE], ports, strict=True)
        ]
        source("SET", "key", "value")
        rights = ["+psync", "+replconf", "+ping", "+info"]
        source("ACL", "SETUSER", "mover", "on", ">secret", *rights)
        command = [SLOTCACHE[0], "import", f"rediss://mover:secret@{HOST}:{ports[0]}"]
        command += ["--server", f"rediss://{HOST}:{ports[1]}"]
        identity = ["--cert", cert, "--key", key]
        for flags in [["--cacert", other_ca, *identity], ["--cacert", ca]]:
            self.assertEqual(self.process(*command, *flags).wait(), 1)
        self.assertEqual(self.process(*command, "--cacert", ca, *identity).wait(), 0)
        self.assertEqual(server("GET", "key"), b"value")


unittest.main()
