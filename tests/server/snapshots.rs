//! RDB files: saving, loading, and what can go wrong with either.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use rustix::process::{Signal, kill_process};

use crate::harness::data::{check_books, contents, populate, transfer_until};
use crate::harness::faults::Fault;
use crate::harness::{Client, KB, MB, Server, eventually, request};

fn bgsave(client: &mut Client) {
    client.talk("BGSAVE => Background saving started");
    client.await_field("rdb_bgsave_in_progress", "0");
}

/// With a checksum of zero, which is not checked.
fn rdb(items: &[u8]) -> Vec<u8> {
    [b"REDIS0012", items, b"\xff\0\0\0\0\0\0\0\0"].concat()
}

#[test]
fn everything_comes_back_under_any_layout() {
    let mut server = Server::start("--shards 3");
    let mut client = server.client();
    populate(&mut client);
    let before = contents(&mut client);
    assert!(client.figure("rdb_changes_since_last_save") > 0);
    client.talk("SAVE => OK");
    assert_eq!(client.figure("rdb_changes_since_last_save"), 0);
    assert_eq!(client.figure("rdb_last_save_time"), client.number("LASTSAVE"));
    for flags in ["--shards 1", "--shards 7", "--shards 4 --shard.3.prefixes long-"] {
        let mut client = server.restart(flags);
        assert_eq!(contents(&mut client), before);
        assert_eq!(client.figure("rdb_last_load_keys_loaded"), before.len() - 1);
        assert_eq!(client.figure("rdb_changes_since_last_save"), 0);
        client.talk("FCALL one 0 => 1");
    }
}

#[test]
fn use_is_kept_in_files_and_on_replicas() {
    let flags = "--shards 16 --maxmemory 64mb --maxmemory-policy allkeys-adaptive";
    let mut server = Server::start(flags);
    // Both of Redis's fields, and a lesson that is of no use.
    let items = b"\xfa\x12slotcache-lesson-1\x070 1 NaN\xf8\x43\xe8\xf9\x09\x00\x01a\x01v";
    fs::write(server.path("dump.rdb"), rdb(items)).unwrap();
    server.restart(flags).talk("SET b v => OK\nSAVE => OK");
    let replica =
        Server::start(&format!("{flags} --shards 3 --replicaof 127.0.0.1 {}", server.port));
    replica.client().await_field("master_link_status", "up");
    for mut client in [replica.client(), server.restart(flags)] {
        assert!((1000..1200).contains(&client.number("OBJECT IDLETIME a")));
        assert!(client.number("OBJECT IDLETIME b") < 200);
    }
    let mut client = server.restart("--maxmemory-policy allkeys-lfu --lfu-decay-time 0");
    client.talk("OBJECT FREQ a => 9\nOBJECT FREQ b => 5");
}

#[test]
fn rdbcompression_decides_the_size_of_the_file_and_not_its_contents() {
    let mut server = Server::start("--shards 16");
    let mut client = server.client();
    populate(&mut client);
    client.fill("key", 0..100, KB);
    let before = contents(&mut client);
    let [compressed, plain] = [
        "CONFIG GET rdbcompression => ['rdbcompression', 'yes']",
        "CONFIG SET rdbcompression no => OK",
    ]
    .map(|setting| {
        server.client().talk(&format!("{setting}\nSAVE => OK"));
        assert_eq!(contents(&mut server.restart("--shards 16")), before);
        fs::metadata(server.path("dump.rdb")).unwrap().len() as usize
    });
    assert!(plain > 100 * KB && compressed < plain / 3, "{compressed} and {plain}");
}

#[test]
fn files_of_released_versions_still_open() {
    let mut server = Server::start("--save ''");
    populate(&mut server.client());
    let expected = contents(&mut server.client());
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let versions: Vec<_> =
        fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!versions.is_empty());
    for version in versions {
        fs::copy(version.join("dump.rdb"), server.path("dump.rdb")).unwrap();
        assert_eq!(contents(&mut server.restart("")), expected);
        fs::remove_file(server.path("dump.rdb")).unwrap();
        fs::create_dir(server.path("appendonlydir")).unwrap();
        for part in fs::read_dir(version.join("appendonlydir")).unwrap().map(Result::unwrap) {
            fs::copy(part.path(), server.path("appendonlydir").join(part.file_name())).unwrap();
        }
        assert_eq!(contents(&mut server.restart("--appendonly yes")), expected);
        fs::remove_dir_all(server.path("appendonlydir")).unwrap();
    }
}

#[test]
fn a_snapshot_is_of_the_moment_of_bgsave() {
    let mut server = Server::start("--shards 3 --save ''");
    let mut client = server.client();
    populate(&mut client);
    let element = "e".repeat(KB);
    client.pipeline((0..900).map(|n| format!("RPUSH large{} {n}{element}", n % 3)));
    let before = contents(&mut client);
    client.fill("key", 0..20_000, 10);
    client.pipeline(["BGSAVE", "SET text later", "SET new 1", "DEL key7 long-set", "LPOP large0"]);
    client.pipeline(["RENAME large1 moved", "RPUSH moved later", "SWAPDB 0 3", "FLUSHALL"]);
    client.await_field("rdb_bgsave_in_progress", "0");
    assert!(client.figure("rdb_changes_since_last_save") > 0);

    let mut client = server.restart("--shards 2");
    assert_eq!(
        client.number(&(0..20_000).fold("DEL".into(), |line, n| format!("{line} key{n}"))),
        20_000
    );
    assert_eq!(contents(&mut client), before);
}

#[test]
fn a_snapshot_during_transfers_keeps_their_sum() {
    let (server, mut reader) = (Server::start("--shards 5"), Server::start(""));
    let (mut client, is_over) = (server.client(), &AtomicBool::new(false));
    client.fill("ballast", 0..10_000, 100);
    let files = thread::scope(|scope| {
        for (writer, client) in (0..3).map(|writer| (writer, server.client())) {
            scope.spawn(move || transfer_until(client, writer, || is_over.load(Relaxed)));
        }
        eventually("transfers run", || client.number("EXISTS twin0") == 1);
        let files = [(); 5].map(|()| {
            bgsave(&mut client);
            fs::read(server.path("dump.rdb")).unwrap()
        });
        is_over.store(true, Relaxed);
        files
    });
    for file in files {
        fs::write(reader.path("dump.rdb"), file).unwrap();
        assert!(check_books(&mut reader.restart("--shards 2"), 3).iter().sum::<usize>() > 0);
    }
}

#[test]
fn expired_keys_are_left_out_and_limits_apply_by_policy() {
    let mut server = Server::start("--shards 2");
    let mut client = server.client();
    client.fill("key", 0..4000, KB);
    client.talk("SAVE => OK");
    let mut client = server.restart("--shards 2 --maxmemory 2mb --maxmemory-policy allkeys-lru");
    assert!(
        (1000..2100).contains(&client.number("DBSIZE")) && client.figure("used_memory") <= 2 * MB
    );
    for policy in ["noeviction", "volatile-lru"] {
        let mut client =
            server.restart(&format!("--shards 2 --maxmemory 2mb --maxmemory-policy {policy}"));
        client.talk("DBSIZE => 4000\nSET more 1 => -OOM...");
    }

    fs::write(server.path("dump.rdb"), rdb(b"\xfc\x05\0\0\0\0\0\0\0\0\x03old\x01v\0\x03new\x01v"))
        .unwrap();
    let mut client = server.restart("");
    client.talk("DBSIZE => 1");
    assert_eq!(client.figure("rdb_last_load_keys_expired"), 1);
}

#[test]
fn a_damaged_or_foreign_file_is_refused_and_kept() {
    let mut server = Server::start("");
    populate(&mut server.client());
    server.client().talk("SAVE => OK");
    let good = fs::read(server.path("dump.rdb")).unwrap();
    let flipped = |at: usize| {
        Vec::from_iter(good.iter().enumerate().map(|(i, byte)| byte ^ u8::from(i == at)))
    };
    let json = b"\x07\x03doc\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\0";
    let mut cases = vec![
        (Vec::new(), "ends inside"),
        (b"not a snapshot".to_vec(), "not an RDB file"),
        (b"REDIS0099\xff".to_vec(), "version 99"),
        (good[..good.len() - 3].to_vec(), "ends inside"),
        (flipped(good.len() - 1), "checksum is wrong"),
        (rdb(json), "the key 'doc' has the type ReJSON-RL"),
        (rdb(b"\x1c\x02a\n\0"), "the key 'a\\n' has the type array"),
        (rdb(b"\x02\x01s\x02\x01a\x01a"), "the key 's'"),
        (rdb(b"\xfe\x10\0\x01k\x01v"), "database 16"),
        (rdb(b"\xfa\x0erepl-stream-db\x0299"), "database 99"),
    ];
    cases.extend((1..8).map(|eighth| (flipped(good.len() * eighth / 8), "")));
    for (file, reason) in cases {
        fs::write(server.path("dump.rdb"), &file).unwrap();
        let refusal = server.refusal_to_restart("");
        assert!(refusal.contains("dump.rdb") && refusal.contains(reason), "{refusal}");
        assert_eq!(fs::read(server.path("dump.rdb")).unwrap(), file);
    }
}

#[test]
fn a_full_disk_leaves_the_last_file_and_stops_writes() {
    let mut server = Server::start("--rdbcompression no");
    let mut client = server.client();
    client.talk("SET kept 1 => OK\nSAVE => OK");
    let good = fs::read(server.path("dump.rdb")).unwrap();
    client.fill("key", 0..500, KB);
    server.limit_files_to(Some(64 << 10));
    bgsave(&mut client);
    assert_eq!(client.info("persistence")["rdb_last_bgsave_status"], "err");
    client.talk(
        "SET a 1 => -MISCONF...
         EVAL \"return redis.call('set', 'a', 1)\" 0 => -MISCONF...
         GET kept => '1'
         SAVE => -ERR...
         SHUTDOWN => -ERR Errors trying to SHUTDOWN. Check logs.
         CONFIG SET stop-writes-on-bgsave-error no => OK
         SET a 1 => OK
         CONFIG SET stop-writes-on-bgsave-error yes => OK",
    );
    assert_eq!(fs::read(server.path("dump.rdb")).unwrap(), good);
    assert_eq!(fs::read_dir(server.path("")).unwrap().count(), 3, "no temporary file stays");

    server.limit_files_to(None);
    client.talk("SAVE => OK\nSET b 1 => OK");
    server.restart("").talk("DBSIZE => 502");
}

#[test]
fn a_kill_during_a_save_leaves_a_whole_file() {
    let mut server = Server::start("");
    let mut client = server.client();
    client.talk("SET first 1 => OK\nSAVE => OK");
    client.fill("key", 0..10_000, KB);
    client.talk("BGSAVE => Background saving started");
    assert!([1, 10_001].contains(&server.restart("").number("DBSIZE")));
    assert_eq!(fs::read_dir(server.path("")).unwrap().count(), 3, "no temporary file stays");
}

#[test]
fn rules_and_shutdowns_save() {
    let mut server = Server::start("--save 1 2 --save 900 1");
    let mut client = server.client();
    client.talk("CONFIG GET save => ['save', '1 2 900 1']\nMSET a 1 b 2 => OK");
    client.await_field("rdb_saves", "1");

    let mut client = server.restart("");
    client.talk("CONFIG GET save => ['save', '3600 1 300 100 60 10000']\nINCR a => 2");
    kill_process(server.pid(), Signal::TERM).unwrap();
    assert!(server.wait().success());
    for (flags, shutdown, value) in [
        ("", "SHUTDOWN NOSAVE", 3),
        ("--save ''", "SHUTDOWN", 3),
        ("--save ''", "SHUTDOWN SAVE", 3),
        ("", "SHUTDOWN", 4),
    ] {
        let mut client = server.restart(flags);
        assert_eq!(client.number("INCR a"), value);
        client.send(request(shutdown));
        assert!(server.wait().success());
    }
    server.restart("").talk(
        "GET a => '4'
         MULTI => OK
         BGSAVE => QUEUED
         EXEC => [Background saving scheduled]",
    );
    server.client().await_field("rdb_saves", "1");
}

#[test]
fn clients_are_told_of_a_load_and_a_stop_meanwhile_saves_nothing() {
    let mut server = Server::start("");
    server.kill();
    // A pipe makes a load last for as long as the test likes.
    let path = server.path("dump.rdb");
    rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RWXU).unwrap();
    server.respawn("");
    let _pipe = fs::OpenOptions::new().write(true).open(&path).unwrap();
    let mut client = server.client();
    client.talk(
        "GET a => -LOADING...\nSET a 1 => -LOADING...\nPING => -LOADING...\nSAVE => -LOADING...",
    );
    assert_eq!(client.figure("loading"), 1);
    client.send(request("SHUTDOWN SAVE"));
    assert!(server.wait().success() && !path.is_file());
}

#[test]
fn a_dir_that_cannot_be_written_is_reported() {
    assert!(Server::start("--dir /proc").log().contains("cannot write in the dir /proc"));
    assert!(!Server::start("--dir /proc --save ''").log().contains("cannot write"));
    assert!(
        Server::refusal("", "--dir /proc --appendonly yes")
            .contains("cannot create /proc/appendonlydir")
    );
}

#[test]
fn writes_to_large_values_fail_no_snapshot() {
    let server = Server::start("--shards 2");
    let (mut client, is_over, element) =
        (server.client(), &AtomicBool::new(false), "e".repeat(64 * KB));
    client.pipeline((0..400).map(|n| format!("RPUSH list{} {element}", n % 4)));
    thread::scope(|scope| {
        for (list, mut writer) in (0..4).map(|list| (list, server.client())) {
            scope.spawn(move || {
                while !is_over.load(Relaxed) {
                    writer.ask(&format!("LSET list{list} 0 x"));
                }
            });
        }
        let replies = [(); 4].map(|()| client.ask("SAVE"));
        is_over.store(true, Relaxed);
        assert_eq!(replies, ["OK"; 4]);
    });
}

#[test]
fn flushed_keys_stay_gone_after_a_crash() {
    let flags = "--shards 2 --shard-base-port {port+1}";
    let mut server = Server::start(flags);
    for (port, flush) in [
        (0, "FLUSHALL"),
        (0, "FLUSHALL ASYNC"),
        (0, "MULTI; FLUSHALL; EXEC"),
        (0, "EVAL \"redis.call('flushall')\" 0"),
        (0, "SHARD FLUSH 0"),
        (1, "FLUSHALL"),
    ] {
        let mut client = server.client();
        let key = client.tag_of(0);
        client.talk(&format!("SET {key} 1 => OK\nSAVE => OK"));
        server.client_at(port).pipeline(flush.split("; "));
        assert_eq!(server.restart(flags).number("DBSIZE"), 0, "after {flush}");
    }
    Server::start("--dir /proc").client().talk("FLUSHALL => OK\nSET a 1 => OK");
}

#[test]
fn a_failed_save_is_tried_again_before_any_rule_is_due() {
    let server = Server::start("--rdbcompression no");
    let mut client = server.client();
    client.fill("key", 0..100, KB);
    server.limit_files_to(Some(64 << 10));
    client.talk("SAVE => -ERR...\nSET a 1 => -MISCONF...");
    server.limit_files_to(None);
    eventually("writes are taken", || client.ask("SET a 1") == "OK");
}

fn stop(server: &mut Server, signal: Signal) {
    kill_process(server.pid(), signal).unwrap();
    assert!(server.wait().success());
}

#[test]
fn the_shipped_config_is_warm_after_a_stop_and_never_stale_after_a_crash() {
    let shipped = include_str!("../../deploy/slotcache.conf");
    let mut server = Server::start_with_file(shipped, "cache.conf");
    server.client().talk("MSET kept 1 invalidated 1 => OK");
    for _ in 0..2 {
        stop(&mut server, Signal::TERM);
        server.restart("cache.conf").talk("DBSIZE => 2");
    }
    server.client().talk("DEL invalidated => 1");
    server.restart("cache.conf").talk("DBSIZE => 0\nSET kept 1 => OK");

    stop(&mut server, Signal::TERM);
    server.restart("cache.conf --appendonly yes").talk("INCR kept => 2");
    stop(&mut server, Signal::TERM);
    assert!(!server.path("dump.rdb").exists());
    server.restart("cache.conf --appendonly yes").talk("GET kept => '2'");
}

#[test]
fn a_stop_that_is_called_off_leaves_no_file_for_a_warm_restart() {
    let server = Server::start_on_faulty_machine("--save '' --warm-restart yes");
    let outage = server.inflict(Fault::StalledSyncs);
    kill_process(server.pid(), Signal::TERM).unwrap();
    outage.await_stall();
    server.client().talk("SHUTDOWN ABORT => OK");
    drop(outage);
    eventually("it is removed", || server.log().contains("as warm-restart asks"));
    assert!(!server.path("dump.rdb").exists());
}

#[test]
fn each_signal_stops_on_the_terms_that_it_is_given() {
    let mut server = Server::start("");
    for (flags, signal, value) in [
        ("--save '' --shutdown-on-sigterm save", Signal::TERM, 1),
        ("--save '' --shutdown-on-sigterm save", Signal::INT, 2),
        ("--shutdown-on-sigint nosave now", Signal::INT, 2),
        ("--shutdown-on-sigint nosave now", Signal::TERM, 2),
        ("--shutdown-on-sigterm default", Signal::TERM, 3),
    ] {
        assert_eq!(server.restart(flags).number("INCR a"), value, "with {flags}");
        stop(&mut server, signal);
    }
    let mut server = Server::start("--dir /proc");
    server.client().talk(
        "CONFIG SET shutdown-on-sigterm 'save nosave' => -ERR CONFIG SET failed...
         CONFIG SET shutdown-on-sigterm failover => -ERR CONFIG SET failed...
         CONFIG GET shutdown-on-sigterm => ['shutdown-on-sigterm', 'default']
         CONFIG SET shutdown-on-sigterm 'FORCE now save' => OK
         CONFIG GET shutdown-on-sigterm => ['shutdown-on-sigterm', 'save now force']",
    );
    stop(&mut server, Signal::TERM);
    assert!(server.log().contains("stopping all the same"));
}
