//! Masters and replicas.

mod failover;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Signal, kill_process};

use crate::harness::data::{check_books, churn, contents, populate, transfer_until};
use crate::harness::{Client, KB, MB, Server, eventually, request, show};

fn following(master: &Server, flags: &str) -> String {
    format!("--replicaof 127.0.0.1 {} {flags}", master.port)
}

fn replica_of(master: &Server, flags: &str) -> Server {
    let replica = Server::start(&following(master, flags));
    replica.client().await_field("master_link_status", "up");
    replica
}

/// Returns a client of the replica.
fn caught_up(master: &Server, replica: &Server) -> Client {
    let (mut master, mut replica) = (master.client(), replica.client());
    let position = |client: &mut Client| {
        let info = client.info("replication");
        (info["master_replid"].clone(), info.number("master_repl_offset"))
    };
    eventually("the replica catches up", || position(&mut master) == position(&mut replica));
    replica.await_field("master_link_status", "up");
    replica.await_field("loading", "0");
    replica
}

/// Full, then partial.
fn syncs(server: &Server) -> [usize; 2] {
    ["sync_full", "sync_partial_ok"].map(|name| server.client().figure(name))
}

#[test]
fn a_chain_of_replicas_ends_up_equal_under_expiry_and_eviction() {
    let master = Server::start("--shards 3 --maxmemory 500kb --maxmemory-policy allkeys-lru");
    populate(&mut master.client());
    let replica = thread::scope(|scope| {
        scope.spawn(|| churn(&master, 1));
        replica_of(
            &master,
            "--shards 5 --maxmemory 100kb --maxmemory-policy allkeys-lfu --appendonly yes",
        )
    });
    let last = thread::scope(|scope| {
        scope.spawn(|| churn(&master, 2));
        replica_of(&replica, "--shards 1")
    });
    churn(&master, 3);
    master.client().talk("SHARD FLUSH 1 => OK");
    let expected = contents(&mut master.client());
    assert!(master.client().figure("evicted_keys") > 0);
    assert_eq!(contents(&mut caught_up(&master, &last)), expected);
    assert_eq!(contents(&mut replica.client()), expected);
    assert_eq!(
        replica.client().figure("evicted_keys") + replica.client().figure("expired_keys"),
        0
    );

    master.client().talk("WAITAOF 0 1 0 => [0, 1]");
    let mut replica = replica;
    assert_eq!(contents(&mut replica.restart("--appendonly yes")), expected);
}

#[test]
fn a_replica_never_shows_half_a_transfer_even_as_its_link_is_cut() {
    let master = Server::start("--shards 4 --repl-backlog-size 64mb");
    let replica = replica_of(&master, "--shards 3");
    let (mut reader, is_over) = (replica.client(), &AtomicBool::new(false));
    let sent = thread::scope(|scope| {
        let writers = [0, 1].map(|writer| {
            let client = master.client();
            scope.spawn(move || transfer_until(client, writer, || is_over.load(Relaxed)))
        });
        for (server, kind) in [(&master, "replica"), (&replica, "master"), (&master, "replica")] {
            let goal = check_books(&mut master.client(), 2)[0] + 30;
            eventually("transfers arrive", || {
                (0..20).all(|_| check_books(&mut reader, 2)[0] > goal)
            });
            let resyncs = syncs(&master)[1];
            server.client().talk(&format!("CLIENT KILL TYPE {kind} => 1"));
            eventually("it is back", || syncs(&master)[1] > resyncs);
        }
        is_over.store(true, Relaxed);
        writers.map(|writer| writer.join().unwrap())
    });
    assert_eq!(check_books(&mut caught_up(&master, &replica), 2), sent);
    assert_eq!(syncs(&master), [1, 3]);
}

#[test]
fn a_replica_hides_expired_keys_and_takes_over_when_promoted() {
    let mut master = Server::start("");
    let replica = replica_of(&master, "--shards 1 --maxmemory 1mb --maxmemory-policy allkeys-lru");
    master.client().fill("key", 0..2000, KB);
    // The pause keeps the master from expiring the key.
    let replies = master.client().pipeline([
        "MULTI",
        "SET brief 1 PX 50",
        "CLIENT PAUSE 600000 WRITE",
        "EXEC",
    ]);
    assert_eq!(replies[3], "[OK, OK]");
    let mut client = caught_up(&master, &replica);
    master.kill();
    eventually("it is hidden", || client.ask("GET brief") == "nil");
    client.await_field("master_link_status", "down");
    client.talk(
        "DBSIZE => 2001
         SET a 1 => -READONLY You can't write against a read only replica.
         EVAL \"return redis.call('del', 'key1')\" 0 => -READONLY...
         EVAL \"return redis.call('exists', 'key1')\" 0 => 1
         WAIT 0 0 => -ERR WAIT cannot be used with replica instances...
         PSYNC ? -1 => -NOMASTERLINK...
         CONFIG SET replica-serve-stale-data no => OK
         GET key1 => -MASTERDOWN...
         EVAL \"return redis.call('get', 'key1')\" 0 => -MASTERDOWN...
         MULTI => OK
         REPLICAOF NO ONE => QUEUED
         EXEC => [OK]
         ROLE => ['master', ...",
    );
    client.await_field("expired_keys", "1");
    eventually("it shrinks", || client.figure("used_memory") <= MB);
    client.talk("SET a 1 => OK");
}

#[test]
fn a_switch_of_roles_needs_no_new_snapshot() {
    let first = Server::start_with_file("", "cache.conf");
    let (second, third) = (replica_of(&first, "--shards 3"), replica_of(&first, ""));
    let mut client = first.client();
    client.talk("SELECT 1 => OK\nSET a 1 => OK\nWAIT 2 0 => 2\nCONFIG SET repl-ping-replica-period 9000 => OK");
    let mut blocked = first.client();
    blocked.send(request("BLPOP list 0"));
    client.await_field("blocked_clients", "1");
    caught_up(&first, &second);
    caught_up(&first, &third);

    second.client().pipeline(["MULTI", "REPLICAOF NO ONE", "EXEC", "SET b 2", "RPUSH list e"]);
    let follow = format!("REPLICAOF 127.0.0.1 {}", second.port);
    assert_eq!(client.pipeline(["MULTI", &follow, "CONFIG REWRITE", "EXEC"])[3], "[OK, OK]");
    assert!(first.read("cache.conf").contains(&follow.to_lowercase()));
    assert!(show(&blocked.receive()).starts_with("-UNBLOCKED"));
    third
        .client()
        .talk(&format!("{follow} => OK\n{follow} => OK Already connected to specified master"));
    let expected = contents(&mut second.client());
    assert_eq!(expected.len(), 4);
    assert_eq!(contents(&mut caught_up(&second, &first)), expected);
    assert_eq!(contents(&mut caught_up(&second, &third)), expected);
    assert_eq!(syncs(&second), [0, 2]);
    client.talk(&format!("ROLE => ['slave', '127.0.0.1', {}, 'connected', ...", second.port));
}

#[test]
fn a_restarted_replica_goes_on_from_its_snapshot_while_the_backlog_lasts() {
    let master = Server::start("--repl-backlog-size 32kb");
    let mut replica = replica_of(&master, "");
    let mut client = master.client();
    client.talk("SELECT 2 => OK\nSET a 1 => OK\nWAIT 1 0 => 1");
    caught_up(&master, &replica).talk("SAVE => OK");
    client.talk("INCR a => 2");
    replica.restart(&following(&master, "--shards 4"));
    caught_up(&master, &replica).talk("SELECT 2 => OK\nGET a => '2'");
    assert_eq!(syncs(&master), [1, 1]);

    replica.kill();
    client.await_field("connected_slaves", "0");
    client.talk("DEL a => 1");
    client.fill("key", 0..100, KB);
    replica.restart(&following(&master, ""));
    assert_eq!(contents(&mut caught_up(&master, &replica)), contents(&mut client));
    assert_eq!(syncs(&master), [2, 1]);
}

#[test]
fn a_stalled_replica_is_dropped_and_costs_no_key() {
    let limits = "--maxmemory 4mb --maxmemory-policy allkeys-lru --client-output-buffer-limit replica 8mb 0 0";
    let master = Server::start(limits);
    let replica = replica_of(&master, "");
    let mut client = master.client();
    client.fill("kept", 0..1000, KB);
    client.talk("WAIT 1 0 => 1");
    kill_process(replica.pid(), Signal::STOP).unwrap();
    client.talk("SET a 1 => OK\nWAIT 1 20 => 0");
    let mut most = 0;
    eventually("it is dropped", || {
        (0..10).for_each(|_| _ = client.fill("same", 0..1, 100 * KB));
        most = most.max(client.figure("mem_not_counted_for_evict"));
        client.figure("connected_slaves") == 0
    });
    assert!((4 * MB..9 * MB).contains(&most), "{most}");
    assert_eq!(client.figure("evicted_keys"), 0);
    kill_process(replica.pid(), Signal::CONT).unwrap();
    caught_up(&master, &replica).talk("DBSIZE => 1002");
}

#[test]
fn passwords_quorums_and_messages() {
    let master = Server::start("--requirepass sesame --min-replicas-to-write 1");
    let mut client = master.client();
    client.talk("AUTH sesame => OK\nSET a 1 => -NOREPLICAS...\nGET a => nil");
    let replica = Server::start(&following(&master, "--masterauth wrong"));
    eventually("it is refused", || replica.log().contains("refused masterauth with '-WRONGPASS'"));
    let mut listener = replica.client();
    listener.talk("CONFIG SET masterauth sesame => OK\nSUBSCRIBE news => ['subscribe', 'news', 1]");
    client.talk("WAIT 1 0 => 1\nSET a 1 => OK\nPUBLISH news hello => 0");
    assert_eq!(show(&listener.receive()), "['message', 'news', 'hello']");
    assert!(
        client.info("replication")["slave0"]
            .starts_with(&format!("ip=127.0.0.1,port={},state=online", replica.port))
    );
    assert_eq!(client.figure("connected_clients"), 1);
    assert!(!replica.log().contains("sesame"));
}

#[test]
fn a_stopping_master_lets_its_replica_catch_up() {
    let mut master = Server::start("--save '' --shutdown-timeout 600");
    let replica = replica_of(&master, "");
    let (mut client, mut other) = (master.client(), master.client());
    client.talk("WAIT 1 0 => 1");
    kill_process(replica.pid(), Signal::STOP).unwrap();
    client.talk("SET a 1 => OK");
    client.send(request("SHUTDOWN"));
    eventually("it is stopping", || master.log().contains("stopping on SHUTDOWN"));
    other.talk("CLIENT UNPAUSE => OK");
    let mut writer = master.client();
    writer.send(request("GETSET held 1"));
    other.talk("EXISTS held => 0\nSHUTDOWN ABORT => OK");
    assert_eq!(show(&writer.receive()), "nil");
    assert_eq!(show(&client.receive()), "-ERR Errors trying to SHUTDOWN. Check logs.");
    client.send([request("INCR a"), request("SHUTDOWN")].concat());
    kill_process(replica.pid(), Signal::CONT).unwrap();
    assert!(master.wait().success());
    replica.client().talk("GET a => '2'");
}

#[test]
fn sync_gives_a_snapshot_and_then_effects() {
    let server = Server::start("--shards 4 --repl-ping-replica-period 9000");
    let (mut client, mut stream) = (server.client(), server.client());
    stream.send(request("SYNC"));
    stream.skip_snapshot();
    client.talk("MSET a 1 b 2 => OK\nPEXPIRE a 1 => 1");
    let effects = [(); 7].map(|()| show(&stream.receive()));
    let mut parts = effects[2..4].to_vec();
    parts.sort();
    assert_eq!(effects[..2], ["['MULTI']", "['SELECT', '0']"]);
    assert_eq!(parts, ["['MSET', 'a', '1']", "['MSET', 'b', '2']"]);
    assert_eq!([&effects[4], &effects[6]], ["['EXEC']", "['DEL', 'a']"]);
    assert!(effects[5].starts_with("['PEXPIREAT', 'a', "));
}

#[test]
fn a_script_that_a_stop_cuts_short_reaches_no_replica_and_no_file() {
    let mut master = Server::start("--appendonly yes --busy-reply-threshold 10");
    let replica = replica_of(&master, "");
    let mut client = master.client();
    client.send(request("EVAL \"redis.call('set', 'half', 1) while true do end\" 0"));
    eventually("it overruns", || master.log().contains("is still running"));
    kill_process(master.pid(), Signal::TERM).unwrap();
    assert!(master.wait().success());
    replica.client().await_field("master_link_status", "down");
    replica.client().talk("DBSIZE => 0");
    master.restart("--appendonly yes").talk("DBSIZE => 0");
}

#[test]
fn a_replica_that_cannot_apply_a_command_says_so_and_starts_again() {
    let master = Server::start("");
    let (replica, started) = (replica_of(&master, "--databases 2"), Instant::now());
    master.client().talk("SET a 1 => OK\nMOVE a 5 => 1");
    eventually("it says so", || replica.log().contains("'move' failed"));
    eventually("it refuses the snapshot", || replica.log().contains("it has database 5"));
    assert_eq!(replica.client().info("")["master_link_status"], "down");
    thread::sleep(Duration::from_secs(1));
    assert!(syncs(&master)[0] as u64 <= 2 + started.elapsed().as_secs() / 5);
}

#[test]
fn a_replica_needs_no_disk_with_diskless_load() {
    let master = Server::start("--shards 16");
    populate(&mut master.client());
    master.client().fill("key", 0..30, 100 * KB);
    let expected = contents(&mut master.client());
    let diskless = |mode| format!("--dir /proc --save '' --repl-diskless-load {mode}");
    let follow = format!("REPLICAOF 127.0.0.1 {} => OK", master.port);
    for (mode, has_keys) in
        [("on-empty-db", false), ("swapdb", true), ("flushdb", true), ("flush-before-load", true)]
    {
        let replica = Server::start(&diskless(mode));
        replica.client().fill("old", 0..has_keys.into(), 1);
        replica.client().talk(&follow);
        caught_up(&master, &replica);
        master.client().talk("SET later 1 => OK\nDEL later => 1");
        assert_eq!(contents(&mut caught_up(&master, &replica)), expected, "with {mode}");
    }
    assert_eq!(syncs(&master), [4, 0]);

    // These keep the old keys until there are new ones.
    for (mode, reason) in [("on-empty-db", "cannot create a file"), ("swapdb", "has database 3")] {
        let replica = Server::start(&format!("{} --databases 2", diskless(mode)));
        replica.client().talk(&format!("SET old 1 => OK\n{follow}"));
        eventually("it fails", || replica.log().contains(reason));
        replica.client().talk("GET old => '1'");
    }
}

#[test]
fn a_replica_connects_from_the_address_that_it_is_given() {
    let master = Server::start("--protected-mode no");
    let replica = Server::start(&following(&master, "--bind-source-addr ::1"));
    eventually("it says why not", || replica.log().contains("bind-source-addr ::1: "));
    replica.client().talk("CONFIG SET bind-source-addr 127.0.0.7 => OK");
    master.client().talk("WAIT 1 0 => 1");
    assert!(master.client().info("replication")["slave0"].starts_with("ip=127.0.0.7,"));
}
