//! Changing the layout while the server runs.

use std::collections::BTreeSet;
use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};

use proto::Value;
use rustix::process::{Signal, kill_process};

use crate::harness::faults::Fault;
use crate::harness::{Client, KB, Server, data, eventually, request, show};

fn change(client: &mut Client, settings: &str) {
    assert_eq!(client.ask(&format!("CONFIG SET {settings}")), "OK");
    client.await_field("layout_changing", "0");
}

fn keys_by_shard<const N: usize>(client: &mut Client) -> [usize; N] {
    std::array::from_fn(|shard| client.shard(shard).number("keys"))
}

/// Keys move only on demand while a snapshot is under way, and a replica that reads nothing keeps
/// one so. Dropping the replica lets the change end.
fn change_slowly(server: &Server, settings: &str) -> Client {
    let (mut client, mut replica) = (server.client(), server.client());
    client.talk("CONFIG SET rdbcompression no repl-diskless-sync-delay 0 => OK\nSELECT 9 => OK");
    client.fill("ballast:", 0..4000, 8 * KB);
    replica.send(request("SYNC"));
    client.await_field("rdb_bgsave_in_progress", "1");
    assert_eq!(client.ask(&format!("CONFIG SET {settings}")), "OK");
    assert_eq!(client.figure("layout_changing"), 1);
    replica
}

#[test]
fn every_value_and_deadline_survives_each_kind_of_change() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    data::populate(&mut client);
    client.fill("session:", 0..2000, 20);
    let (before, changes) =
        (data::contents(&mut client), client.figure("rdb_changes_since_last_save"));
    for settings in [
        "shards 16",
        "shards 3 shard.0.slots 0-99 shard.1.slots 100-16000 shard.2.slots 16001-16383",
        "shards 5 shard.3.prefixes session:* shard.4.databases '0 3'",
        "shard.4.databases 1",
        "shards 1 shard.0.slots '' shard.1.slots '' shard.2.slots '' shard.3.prefixes '' shard.4.databases ''",
    ] {
        change(&mut client, settings);
        assert_eq!(data::contents(&mut client), before, "after {settings}");
    }
    assert_eq!(client.figure("rdb_changes_since_last_save"), changes);
    assert_eq!(client.names("CONFIG GET shards"), ["1", "shards"]);
}

#[test]
fn keys_end_up_where_a_new_server_would_put_them() {
    let (grown, born) = (Server::start("--shards 4"), Server::start("--shards 6"));
    let (mut grown, mut born) = (grown.client(), born.client());
    grown.fill("key:", 0..6000, 10);
    born.fill("key:", 0..6000, 10);
    change(&mut grown, "shards 6");
    assert_eq!(keys_by_shard::<6>(&mut grown), keys_by_shard::<6>(&mut born));
    assert!((4000..5000).contains(&grown.figure("layout_moved_keys")));
}

#[test]
fn commands_fetch_the_keys_that_have_yet_to_move() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.fill("key:", 0..100, 1);
    client.talk(
        "RPUSH list a b => 2\nSADD one x y => 2\nSADD two y z => 2\nSET count 1 EX 900 => OK",
    );
    let replica = change_slowly(&server, "shards 7");
    assert_eq!(client.count("key:", 0..100), 100);
    client.talk(
        "DBSIZE => 104
         INCR count => 2
         SINTER one two => ['y']
         LMOVE list other LEFT RIGHT => 'a'
         EVAL \"return redis.call('LLEN', 'list')\" 0 => 1
         SET key:1 x NX => nil
         SHARD FLUSH 0 => -TRYAGAIN...
         CONFIG SET shards 3 => -ERR CONFIG SET failed - the last change...
         CONFIG SET hz 20 => OK",
    );
    assert!(client.number("TTL count") > 800);
    assert!(client.figure("layout_progress_perc") < 100);
    drop(replica);
    client.await_field("layout_changing", "0");
    client.talk("DBSIZE => 105\nGET count => '2'");
}

#[test]
fn watches_blocked_clients_and_tracking_follow_their_keys() {
    let server = Server::start("--shards 2");
    let [mut writer, mut calm, mut tripped, mut tracker] = [(); 4].map(|()| server.client());
    let names = |kind: &str| Vec::from_iter((0..20).map(|id| format!("{kind}{id}")));
    writer.fill("calm", 0..10, 1);
    writer.fill("tracked", 0..10, 1);
    calm.talk(&format!("WATCH {} => OK", names("calm").join(" ")));
    tripped.talk("WATCH a => OK");
    tracker.ask("HELLO 3");
    tracker.talk("CLIENT TRACKING ON => OK");
    tracker.pipeline(names("tracked").iter().map(|name| format!("GET {name}")));
    let mut workers: Vec<_> = names("queue").into_iter().map(|it| (it, server.client())).collect();
    for (queue, worker) in &mut workers {
        worker.send(request(&format!("BLMOVE {queue} done:{queue} LEFT LEFT 0")));
    }
    writer.await_field("blocked_clients", "20");

    let replica = change_slowly(&server, "shards 9");
    let mut serve = |(queue, worker): &mut (String, Client)| {
        writer.ask(&format!("RPUSH {queue} job"));
        assert_eq!(show(&worker.receive()), "'job'");
    };
    workers[..10].iter_mut().for_each(&mut serve);
    drop(replica);
    calm.await_field("layout_changing", "0");
    workers[10..].iter_mut().for_each(&mut serve);

    writer.talk("SET a 1 => OK");
    calm.talk("MULTI => OK\nEXEC => []");
    tripped.talk("MULTI => OK\nEXEC => nil");
    tracker.talk("PING => PONG");
    for name in names("tracked") {
        writer.ask(&format!("SET {name} new"));
        assert!(show(&tracker.receive()).contains(&format!("'{name}'")));
    }
    for field in ["total_watched_keys", "total_blocking_keys", "tracking_total_keys"] {
        writer.await_field(field, "0");
    }
}

#[test]
fn a_scan_misses_no_key_across_changes() {
    let server = Server::start("--shards 5");
    let mut client = server.client();
    client.fill("key:", 0..3000, 1);
    let (mut seen, mut cursor, mut steps, mut replica) = (BTreeSet::new(), "0".to_owned(), 0, None);
    loop {
        let Value::Array(reply) = client.call(&format!("SCAN {cursor} COUNT 100")) else {
            panic!()
        };
        let Value::Array(keys) = &reply[1] else { panic!() };
        seen.extend(keys.iter().map(show));
        cursor = show(&reply[0]).replace('\'', "");
        steps += 1;
        match steps {
            _ if cursor == "0" => break,
            10 => change(&mut client, "shards 7"),
            20 => {
                seen.clear();
                replica = Some(change_slowly(&server, "shards 2"));
            }
            // Every key moves, some of them to shards that the scan has passed.
            40 => assert_eq!(client.count("key:", 0..3000), 3000),
            _ => {}
        }
    }
    assert!(steps > 40 && replica.is_some());
    assert_eq!(seen.len(), 3000);
    assert_eq!(client.names("KEYS *").len(), 3000);
}

#[test]
fn a_full_cache_keeps_its_keys_and_knows_which_are_cold() {
    for flags in
        ["allkeys-lru", "allkeys-adaptive", "allkeys-lfu", "allkeys-lru --shard-rebalance no"]
    {
        let server =
            Server::start(&format!("--shards 4 --maxmemory 8mb --maxmemory-policy {flags}"));
        let mut client = server.client();
        client.fill("cold:", 0..10_000, KB);
        for _ in 0..3 {
            client.fill("hot:", 0..1000, KB);
            client.pipeline((0..1000).map(|id| format!("GETRANGE hot:{id} 0 0")));
        }
        let held = client.number("DBSIZE");
        change(&mut client, "shards 6");
        assert!(client.number("DBSIZE") > held * 95 / 100, "{flags}");
        client.fill("new:", 0..2500, KB);
        let hot = client.count("hot:", 0..1000);
        assert!(hot > 900, "{flags}: {hot}");
    }
}

#[test]
fn idle_times_and_frequencies_move_with_their_keys() {
    let server = Server::start("--shards 2 --maxmemory-policy allkeys-lfu --lfu-log-factor 0");
    let mut client = server.client();
    client.fill("key:", 0..20, 1);
    client.pipeline((0..200).map(|id| format!("GET key:{}", id % 20)));
    change(&mut client, "shards 5");
    let frequencies = client.pipeline((0..20).map(|id| format!("OBJECT FREQ key:{id}")));
    assert!(frequencies.iter().all(|it| ["14", "15"].contains(&&**it)), "{frequencies:?}");

    client.talk("CONFIG SET maxmemory-policy allkeys-lru => OK");
    client.fill("key:", 0..20, 1);
    eventually("two seconds pass", || client.number("OBJECT IDLETIME key:19") >= 2);
    change(&mut client, "shards 11");
    assert!((0..20).all(|id| client.number(&format!("OBJECT IDLETIME key:{id}")) >= 2));
}

#[test]
fn compression_stays_on_until_the_keys_have_moved() {
    let server = Server::start("--shards 2 --compression yes");
    let (replica, mut client) = (change_slowly(&server, "shards 3"), server.client());
    for name in ["compression", "shard.1.compression"] {
        client
            .talk(&format!("CONFIG SET {name} no => -ERR CONFIG SET failed - the last change..."));
    }
    drop(replica);
    client.await_field("layout_changing", "0");
    client.talk("CONFIG SET compression no => OK");
}

#[test]
fn keys_that_may_not_be_evicted_must_fit() {
    let server = Server::start("--shards 2 --maxmemory 16mb");
    let mut client = server.client();
    client.fill("job:", 0..3000, KB);
    let tenant = "shards 3 shard.2.prefixes job: shard.2.maxmemory";
    let refusal = client.ask(&format!("CONFIG SET {tenant} 1mb"));
    assert!(refusal.contains("shard 2 would have 3.") && refusal.ends_with("1.00M"), "{refusal}");
    assert_eq!(client.names("CONFIG GET shards"), ["2", "shards"]);
    change(&mut client, &format!("{tenant} 4mb"));
    assert_eq!(keys_by_shard(&mut client), [0, 0, 3000]);
    change(&mut client, "shards 4");
    client.talk("MULTI => OK\nCONFIG SET shards 5 => QUEUED\nEXEC => [-ERR the layout cannot...");
}

#[test]
fn a_reload_adds_a_tenant_and_a_rewrite_keeps_a_layout() {
    let mut server = Server::start_with_file("shards 2\n", "cache.conf");
    let mut client = server.client();
    client.fill("session:", 0..500, 10);
    client.fill("page:", 0..500, 10);
    fs::write(server.path("cache.conf"), "shards 3\nshard.2.prefixes session:*\n").unwrap();
    kill_process(server.pid(), Signal::HUP).unwrap();
    eventually("the keys have moved", || server.log().contains("the layout has changed"));
    assert_eq!(client.shard(2).number("keys"), 500);
    change(&mut client, "shards 4 shard.3.databases 5");
    client.talk("CONFIG REWRITE => OK\nSAVE => OK");
    let mut client = server.restart("cache.conf");
    client.talk("SHARD OF session:1 => 2\nDBSIZE => 1000\nSELECT 5 => OK\nSHARD OF session:1 => 3");
}

#[test]
fn a_reserved_database_works_with_commands_that_cross_databases() {
    let server = Server::start("--shards 4 --shard.3.databases '1 2'");
    let [mut client, mut waiter, mut watcher] = [(); 3].map(|()| server.client());
    client.fill("key:", 0..300, 1);
    client.talk(
        "MOVE key:1 1 => 1
         COPY key:2 copy DB 2 => 1
         MULTI => OK
         SELECT 1 => QUEUED
         SET third 3 => QUEUED
         SELECT 0 => QUEUED
         EXEC => [OK, OK, OK]
         EVAL \"redis.call('SELECT', 2) return redis.call('INCR', KEYS[1])\" 1 count => 1
         RPUSH queue job => 1",
    );
    assert_eq!(client.shard(3).number("keys"), 4);
    watcher.talk("SELECT 1 => OK\nWATCH key:7 => OK");
    waiter.talk("SELECT 1 => OK");
    waiter.send(request("BLPOP queue 0"));
    client.await_field("blocked_clients", "1");
    client.talk("SWAPDB 0 1 => OK\nGET third => '3'\nDBSIZE => 2");
    assert_eq!(show(&waiter.receive()), "['queue', 'job']");
    watcher.talk("MULTI => OK\nEXEC => nil");
    assert_eq!(client.shard(3).number("keys"), 301);
}

#[test]
fn the_aof_and_a_replica_are_unaffected() {
    let mut master = Server::start("--shards 3 --appendonly yes");
    let replica = Server::start(&format!("--shards 2 --replicaof 127.0.0.1 {}", master.port));
    let (mut client, mut follower) = (master.client(), replica.client());
    follower.await_field("master_link_status", "up");
    for (seed, shards) in [(1, 8), (2, 2), (3, 5)] {
        assert_eq!(client.ask(&format!("CONFIG SET shards {shards}")), "OK");
        assert_eq!(follower.ask(&format!("CONFIG SET shards {}", 10 - shards)), "OK");
        client.ask("BGREWRITEAOF");
        master.client().pipeline(data::random_commands(seed, 2000));
        client.await_field("layout_changing", "0");
        follower.await_field("layout_changing", "0");
    }
    eventually("they agree", || data::contents(&mut client) == data::contents(&mut follower));
    assert_eq!(client.figure("sync_full"), 1);
    let before = data::contents(&mut client);
    assert_eq!(data::contents(&mut master.restart("--shards 4 --appendonly yes")), before);
}

#[test]
fn ports_open_and_close_with_their_shards() {
    let server = Server::start("--shards 2 --shard-base-port {port+1}");
    let mut client = server.client();
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, server.port + 4)).unwrap();
    client.talk("CONFIG SET shards 4 => -ERR CONFIG SET failed - cannot listen on...");
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, server.port + 3)).is_err());
    drop(taken);
    change(&mut client, "shards 4");
    let mut last = server.client_at(4);
    last.talk("SET key value => OK");
    change(&mut client, "shards 1");
    assert_eq!(last.rest(), "");
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, server.port + 2)).is_err());
    client.talk("GET key => 'value'");
}

#[test]
fn without_threads_the_layout_stays() {
    let server = Server::start_on_faulty_machine("--shards 2");
    let mut client = server.client();
    client.fill("key:", 0..100, 1);
    let outage = server.inflict(Fault::NoThreads);
    client.talk("CONFIG SET shards 4 => -ERR CONFIG SET failed - cannot start a shard's thread...");
    change(&mut client, "shards 1");
    drop(outage);
    change(&mut client, "shards 4");
    assert_eq!(client.count("key:", 0..100), 100);
}
