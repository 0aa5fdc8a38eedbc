# requires: redis==8.2.1
"""slotcache as a replica of Redis and Valkey, and as their master."""

import shlex
import subprocess
import unittest

import redis
from rig.contents import assert_same, contents
from rig.samples import KINDS, LIBRARY, VALKEY_KINDS, fill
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
from rig.traffic import Traffic

# Roomy, so that whether a replica can go on never depends on how far it lags.
BACKLOG = ["--repl-backlog-size", "64mb"]
# A ping between the last look at the offsets and the switch would put the old master ahead.
NO_PINGS = ["--repl-ping-replica-period", "3600"]
AOF = ["--appendonly", "yes"]
BOTH_WAYS = [(REDIS, SLOTCACHE), (SLOTCACHE, REDIS)]
WITH_VALKEY = [(VALKEY, SLOTCACHE), (SLOTCACHE, VALKEY)]

# These depend on chance or the clock, or are not about keys.
UNREPEATABLE = [
    "SET flushed 1",
    "FLUSHDB",
    "FUNCTION FLUSH",
    "SCRIPT FLUSH",
    "SPUBLISH news hello",
    "SADD set a b c d e f g h i j k l",
    "SPOP set",
    "SPOP set 3",
    *["XADD stream MAXLEN ~ 20 * f v"] * 250,
    "EVAL redis.call('SET','time',redis.call('TIME')[2]) 0",
    "HSETEX hash EX 1000 FIELDS 1 f 1",
    "HINCRBYFLOAT hash f 0.1",
]
# What `INFO replication` has gained since Redis 7.4.
NEWER_FIELDS = {
    "master_client_io_thread",
    "master_current_sync_attempts",
    "master_link_up_since_seconds",
    "master_total_sync_attempts",
    "replica_full_sync_buffer_peak",
    "replica_full_sync_buffer_size",
    "total_disconnect_time_sec",
}


class Replication(Suite):
    def replica(self, program, master, *flags):
        replica = self.server(program, "--replicaof", HOST, master.port, *flags)
        replica.await_master(master)
        return replica

    def assert_equal_data(self, replica, master, model=None):
        for server in filter(None, [replica, model]):
            server.await_master(master)
        assert_same(contents(replica, True), contents(model or master, True))
        replica.assert_replayed_all()


class Data(Replication):
    def interrupt(self, replica, master, traffic):
        """Makes the replica miss some writes."""
        replica("CONFIG", "SET", "masterauth", "wrong")
        replica("CLIENT", "KILL", "TYPE", "master")
        wait_until(lambda: not replica.follows(master), "the link is down")
        traffic.send(master)
        replica("CONFIG", "SET", "masterauth", "")

    def follow(self, peer, *flags):
        master = self.server(peer, *BACKLOG, *flags)
        fill(master.client)
        ours = self.replica(SLOTCACHE, master)
        # Their stream leaves out some of a stream key's state, so the model is their own replica.
        theirs = self.replica(peer, master)
        self.assert_equal_data(ours, master)
        traffic, (full, partial) = Traffic(ours, peer), master.syncs()
        traffic.send(master)
        self.interrupt(ours, master, traffic)
        self.assert_equal_data(ours, master, theirs)
        self.assertEqual(master.syncs(), (full, partial + 1))

    def lead(self, peer, kinds, *flags):
        master = self.server(SLOTCACHE, *BACKLOG)
        fill(master.client, kinds)
        theirs = self.replica(peer, master, "--sanitize-dump-payload", "yes", *flags)
        traffic = Traffic(master, peer)
        traffic.send(master)
        self.interrupt(theirs, master, traffic)
        self.assert_equal_data(theirs, master)
        self.assertEqual(master.syncs(), (1, 1))

    def test_we_follow_redis(self):
        self.follow(REDIS)

    def test_we_follow_valkey(self):
        self.follow(VALKEY)

    def test_redis_follows_us(self):
        self.lead(REDIS, KINDS)

    def test_valkey_follows_us(self):
        self.lead(VALKEY, VALKEY_KINDS)

    def test_what_random_commands_leave_out(self):
        for first, second in [*BOTH_WAYS, *WITH_VALKEY]:
            master = self.server(first)
            replica = self.replica(second, master)
            for command in UNREPEATABLE:
                master(*command.split())
            master("RESTORE", "restored", 10**9, master("DUMP", "set"))
            master("FUNCTION", "LOAD", LIBRARY)
            libraries = master("FUNCTION", "DUMP")
            master("FUNCTION", "DELETE", "sample")
            master("FUNCTION", "RESTORE", libraries)
            self.assert_equal_data(replica, master)
            self.assertEqual(master.syncs(), (1, 0))

    def test_snapshots_with_and_without_disks(self):
        on_disk = ["--repl-diskless-sync", "no", "--repl-diskless-load", "swapdb"]
        for first, second in [*BOTH_WAYS, *WITH_VALKEY]:
            master = self.server(first, *on_disk)
            master("SET", "large", "x" * 3_000_000)
            master("FUNCTION", "LOAD", LIBRARY)
            replica = self.replica(second, master, *on_disk)
            master("RPUSH", "later", "a")
            self.assert_equal_data(replica, master)

    def test_expiry_eviction_functions_and_messages_pass_down_a_mixed_chain(self):
        for first, second in BOTH_WAYS:
            master = self.server(
                first, "--maxmemory-policy", "allkeys-random", *BACKLOG
            )
            middle = self.replica(second, master)
            last = self.replica(first, middle)
            listener = self.enterContext(last.client.pubsub())
            listener.subscribe("news")
            self.assertEqual(next(listener.listen())["type"], "subscribe")
            master("SET", "flushed", 1)
            master("FLUSHALL")
            master("FUNCTION", "LOAD", LIBRARY)
            master("SET", "brief", 1, "PX", 1)
            master("HSETEX", "fields", "PX", 1, "FIELDS", 1, "brief", 1)
            wait_until(lambda m=master: m("DBSIZE") == 0, "the keys have expired")
            master("CONFIG", "SET", "maxmemory", "8mb")
            while master.info()["evicted_keys"] == "0":
                master("SET", f"key:{master.offset()}", "x" * 100_000)
            master("CONFIG", "SET", "maxmemory", 0)
            master("PUBLISH", "news", "hello")
            self.assertEqual(next(listener.listen())["data"], b"hello")
            for replica in [middle, last]:
                self.assert_equal_data(replica, master)
                self.assertEqual(replica("DBSIZE"), master("DBSIZE"))


class Roles(Replication):
    def switch(self, old, new):
        """Steps 2 to 4 of moving, in docs/replication.md."""
        old("CLIENT", "PAUSE", 60_000, "WRITE")
        wait_until(lambda: new.offset() == old.offset(), "the offsets are the same")
        new("REPLICAOF", "NO", "ONE")
        new("INCR", "moves")
        old("REPLICAOF", HOST, new.port)
        old("CLIENT", "UNPAUSE")
        self.assert_equal_data(old, new)

    def test_moving_in_and_back_takes_one_snapshot(self):
        for peer in [REDIS, VALKEY]:
            theirs = self.server(peer, *NO_PINGS)
            theirs("MSET", "a", 1, "b", 2)
            ours = self.replica(SLOTCACHE, theirs, *NO_PINGS)
            theirs("INCR", "a")
            self.switch(theirs, ours)
            self.switch(ours, theirs)
            self.assertEqual(theirs("MGET", "a", "moves"), [b"2", b"2"])
            self.assertEqual([theirs.syncs(), ours.syncs()], [(1, 1), (0, 1)])

    def test_a_replica_goes_on_from_the_other_brands_file(self):
        for first, second in BOTH_WAYS:
            master = self.server(first)
            replica = self.replica(second, master)
            with connect(master.port, db=3) as client:
                client.incr("n")
                replica.await_master(master)
                replica.shut_down("SAVE")
                client.incr("n")
            flags = ["--replicaof", HOST, master.port]
            heir = self.server(first, *flags, directory=replica.directory)
            self.assert_equal_data(heir, master)
            self.assertEqual(master.syncs(), (1, 1))

    def test_wait_and_waitaof(self):
        for first, second in [*BOTH_WAYS, *WITH_VALKEY]:
            master = self.server(first, *AOF)
            plain = self.replica(second, master)
            self.replica(second, master, *AOF).await_rewrite()
            master("SET", "a", 1)
            self.assertEqual(master("WAIT", 2, 0), 2)
            self.assertEqual(plain("GET", "a"), b"1")
            self.assertEqual(master("WAITAOF", 1, 1, 0), [1, 1])
            self.assertLess(master("WAITAOF", 0, 2, 50)[1], 2)

    def test_a_user_with_only_the_documented_rules(self):
        for first, second in [*BOTH_WAYS, *WITH_VALKEY]:
            master = self.server(first)
            master(
                "ACL", "SETUSER", "copy", "on", ">pass", "+psync", "+replconf", "+ping"
            )
            master("ACL", "SETUSER", "default", "off", "resetpass", ">other")
            master("SET", "before", 1)
            login = ["--masteruser", "copy", "--masterauth", "pass"]
            replica = self.replica(second, master, *login)
            master("SET", "after", 2)
            self.assertEqual(master("WAIT", 1, 0), 1)
            self.assertEqual(replica("MGET", "before", "after"), [b"1", b"2"])

    def test_tls(self):
        files = self.directory()
        for name, signing in {
            "ca": "",
            "server": "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE",
        }.items():
            command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes
                -subj /CN={name} -keyout {name}.key -out {name}.crt {signing}"""
            subprocess.run(command.split(), cwd=files, capture_output=True, check=True)
        tls = [
            *("--tls-cert-file", files / "server.crt"),
            *("--tls-key-file", files / "server.key"),
            *("--tls-ca-cert-file", files / "ca.crt"),
        ]
        for first, second in BOTH_WAYS:
            port, own_port = reserve_port(), reserve_port()
            master = self.server(first, *tls, "--tls-port", port)
            master("SET", "before", "x" * 3_000_000)
            flags = ["--tls-replication", "yes", "--replicaof", HOST, port]
            replica = self.server(second, *tls, *flags, "--tls-port", own_port)
            replica.await_master(master)
            master("SET", "after", "y" * 3_000_000)
            self.assertEqual(master("WAIT", 1, 0), 1)
            self.assert_equal_data(replica, master)
            self.assertIn(f"port={own_port},", master.info()["slave0"])

    def test_a_type_that_we_lack_keeps_the_link_down(self):
        master = self.server(REDIS)
        master("SET", "kept", 1)
        ours = self.replica(SLOTCACHE, master)
        master("ARSET", "foreign", 0, "v")
        for complaint in ["the command 'ARSET'", "the key 'foreign' has the type"]:
            wait_until(lambda text=complaint: text in ours.log(), complaint)
        self.assertEqual(ours.info()["master_link_status"], "down")
        self.assertEqual(ours("GET", "kept"), b"1")
        master("DEL", "foreign")
        self.assert_equal_data(ours, master)


def outcome(server, command):
    with connect(server.port) as client:
        try:
            return client.execute_command(*shlex.split(command))
        except redis.RedisError as error:
            return type(error), str(error)


class Texts(Replication):
    """What tools read is the same as on Redis."""

    def setUp(self):
        self.masters = [self.server(REDIS), self.server(SLOTCACHE)]
        self.replicas = [
            self.replica(*pair)
            for pair in zip([REDIS, SLOTCACHE], self.masters, strict=True)
        ]

    def assert_same_replies(self, servers, commands):
        for command in commands:
            with self.subTest(command):
                theirs, ours = (outcome(server, command) for server in servers)
                self.assertEqual(ours, theirs)

    def test_errors(self):
        self.assert_same_replies(
            self.masters,
            [
                "REPLICAOF NO ONE",
                "REPLICAOF 127.0.0.1 x",
                "REPLICAOF 127.0.0.1 65536",
                "REPLCONF odd",
                "REPLCONF unknown 1",
                "REPLCONF listening-port x",
                "REPLCONF rdb-only 2",
                "REPLCONF rdb-filter-only keys",
                "PSYNC ? x",
                "WAIT x 0",
                "WAIT 1 x",
                "WAIT 1 -1",
                "WAITAOF 1 0 0",
                "WAITAOF 1 0 -1",
                "WAITAOF 2 0 0",
                "WAITAOF 0 -1 0",
                "BGSAVE x",
                "SHUTDOWN SAVE NOSAVE",
                "SHUTDOWN ABORT",
                "CONFIG SET min-replicas-to-write 2",
                "SET a 1",
                "EVAL 'redis.call([[SET]], 1, 1)' 0",
                "GET a",
            ],
        )
        on_a_replica = [
            "SET a 1",
            "FLUSHALL",
            "EVAL 'redis.call([[SET]], 1, 1)' 0",
            "EVAL 'return redis.call([[GET]], 1)' 0",
            "EVAL '#!lua flags=no-writes\nreturn 1' 0",
            "EVAL '#!lua flags=no-writes,allow-stale\nreturn 1' 0",
            "EVAL '#!lua flags=no-writes,allow-stale\nreturn redis.call([[GET]], 1)' 0",
            "FUNCTION FLUSH",
            "PUBLISH news hello",
            "WAIT 0 0",
            "WAITAOF 0 0 0",
            "GET a",
            "PING",
        ]
        self.assert_same_replies(
            self.replicas, ["EVAL '#!lua\nreturn 1' 0", *on_a_replica]
        )
        self.orphan_replicas()
        stale = ["PSYNC ? -1", "SYNC", "CONFIG SET replica-serve-stale-data no"]
        self.assert_same_replies(self.replicas, [*stale, *on_a_replica])

    def orphan_replicas(self):
        for master, replica in zip(self.masters, self.replicas, strict=True):
            master.kill()
            wait_until(
                lambda r=replica: r.info()["master_link_status"] == "down", "it is down"
            )

    def test_info_and_role(self):
        def assert_same_fields(servers):
            theirs, ours = (set(server.info("replication")) for server in servers)
            self.assertEqual(ours, theirs - NEWER_FIELDS)

        for master, replica in zip(self.masters, self.replicas, strict=True):
            master("SET", "a", 1)
            master("WAIT", 1, 0)
            role, offset, [(host, port, acknowledged)] = master("ROLE")
            self.assertEqual(
                (role, host, int(port)), (b"master", b"127.0.0.1", replica.port)
            )
            self.assertTrue(0 < int(acknowledged) <= offset)
            *role, offset = replica("ROLE")
            self.assertEqual(role, [b"slave", host, master.port, b"connected"])
            self.assertGreaterEqual(offset, int(acknowledged))
            self.assertRegex(
                master.info()["slave0"],
                rf"^ip=127.0.0.1,port={replica.port},state=online,offset=\d+,lag=\d+",
            )
            self.assertIn(b" flags=S ", master("CLIENT", "LIST", "TYPE", "replica"))
            self.assertIn(b" flags=M ", replica("CLIENT", "LIST", "TYPE", "master"))
            self.assertIn(b"replica", replica("HELLO", 2))
        assert_same_fields(self.masters)
        assert_same_fields(self.replicas)
        self.orphan_replicas()
        assert_same_fields(self.replicas)


unittest.main()
