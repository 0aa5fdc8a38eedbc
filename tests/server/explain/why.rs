//! Why a key is missing.

use super::fields;
use crate::harness::{Client, Fields, KB, OOM, Server, eventually};

fn why(client: &mut Client, key: &str) -> Fields {
    fields(&client.call(&format!("SHARD WHY {key}")))
}

#[track_caller]
fn assert_statuses(client: &mut Client, expected: &[(&str, &str)]) {
    for (key, status) in expected {
        assert_eq!(why(client, key)["status"], *status, "{key}");
    }
}

#[test]
fn each_cause_is_told_apart() {
    let server = Server::start("--shards 16");
    let mut client = server.client();
    let (tag, started) = (client.tag_of(5), client.figure("server_time_usec") / 1_000_000);
    client.talk(&format!(
        "SET {tag} 1 => OK
         SHARD FLUSH 5 => OK
         MSET kept 1 deleted 1 renamed 1 => OK
         SET expired 1 PX 1 => OK
         DEL deleted => 1
         RENAME renamed new => OK"
    ));
    client.await_field("expired_keys", "1");
    let causes = [("deleted", "deleted"), ("renamed", "deleted"), ("expired", "expired")];
    assert_statuses(&mut client, &causes);
    assert_statuses(&mut client, &[("kept", "present"), ("never", "unknown")]);
    let flushed = why(&mut client, &tag);
    assert_eq!(["status", "shard", "certain"].map(|name| &flushed[name]), ["flushed", "5", "1"]);
    let remembered = why(&mut client, "never").number("remembers_seconds");
    let now = client.figure("server_time_usec") / 1_000_000;
    assert!((started..=now).contains(&flushed.number("unix_time")));
    assert!(flushed.number("seconds_ago") <= remembered);
    assert_eq!(client.figure("keyspace_misses"), 0);
    client.talk("SELECT 1 => OK");
    assert_statuses(&mut client, &[("deleted", "unknown"), ("kept", "unknown")]);
}

#[test]
fn every_evicted_key_is_accounted_for_with_and_without_compression() {
    // Sixteen shards would each be too small to compress.
    for (shards, compression) in [(16, "no"), (2, "yes")] {
        let server = Server::start(&format!(
            "--shards {shards} --maxmemory 8mb --maxmemory-policy allkeys-adaptive \
             --compression {compression}"
        ));
        let (mut client, mut written) = (server.client(), 0);
        let value = |id: usize| -> String {
            (0..250)
                .map(|at| format!("{:016}", (id * 977 + at).wrapping_pow(5) % 999_999_937))
                .collect()
        };
        while client.figure("evicted_keys") < 200 {
            client
                .pipeline((written..written + 200).map(|id| format!("SET key:{id} {}", value(id))));
            written += 200;
        }
        assert_eq!(client.figure("compressed_keys") > 0, compression == "yes");
        client.talk("CONFIG SET maxmemory 1gb => OK");
        let answers = client.pipeline((0..written).map(|id| format!("SHARD WHY key:{id}")));
        let count = |word: &str| answers.iter().filter(|answer| answer.contains(word)).count();
        let (evicted, kept) = (client.figure("evicted_keys"), client.number("DBSIZE"));
        let counts = [count("'evicted'"), count("'idle_seconds'"), count("'present'")];
        assert_eq!(counts, [evicted, evicted, kept]);
    }
}

#[test]
fn a_refusal_is_remembered_however_the_write_came() {
    let server = Server::start("--shards 16 --maxmemory 2mb");
    let mut client = server.client();
    assert!(client.fill("key:", 0..2200, KB) < 2200);
    for write in [
        "MSET first 1 second 2",
        "EVAL \"return redis.call('set', KEYS[1], 1)\" 1 scripted",
        "EVAL \"#!lua\\nreturn redis.call('set', KEYS[1], 1)\" 1 declared",
    ] {
        assert!(client.ask(write).starts_with(OOM), "{write}");
    }
    assert_eq!(client.pipeline(["MULTI", "SET queued 1", "DISCARD"])[1], OOM);
    eventually("its shard has heard", || why(&mut client, "queued")["status"] == "refused");
    let keys = ["key:2199", "first", "second", "scripted", "declared"];
    assert_statuses(&mut client, &keys.map(|key| (key, "refused")));
}

#[test]
fn a_move_between_shards_is_no_departure_and_forgets_none() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.fill("key:", 0..300, 10);
    client.pipeline((0..100).map(|id| format!("DEL key:{id}")));
    for shards in [16, 5] {
        client.talk(&format!("CONFIG SET shards {shards} => OK"));
        for is_settled in [false, true] {
            if is_settled {
                client.await_field("layout_changing", "0");
            }
            let answers = client.pipeline((0..400).map(|id| format!("SHARD WHY key:{id}")));
            for (id, answer) in answers.iter().enumerate() {
                let status = ["'deleted'", "'present'", "'present'", "'unknown'"][id / 100];
                assert!(answer.contains(status), "key:{id} on {shards} shards: {answer}");
            }
        }
    }
}

#[test]
fn a_restart_remembers_nothing_of_what_it_replays() {
    const FLAGS: &str = "--appendonly yes --appendfsync always";
    let mut server = Server::start(FLAGS);
    server.client().talk("FLUSHALL => OK\nSET a 1 => OK\nDEL a => 1");
    let mut client = server.restart(FLAGS);
    assert_statuses(&mut client, &[("a", "unknown")]);
    assert!(!server.log().contains("FLUSHALL"));
}

#[test]
fn a_replica_knows_what_its_master_sent() {
    let master = Server::start("--repl-diskless-sync-delay 0");
    let replica = Server::start(&format!("--shards 3 --replicaof 127.0.0.1 {}", master.port));
    let (mut writer, mut reader) = (master.client(), replica.client());
    reader.await_field("master_link_status", "up");
    writer.talk("SET flushed 1 => OK\nFLUSHALL => OK\nSET deleted 1 => OK\nDEL deleted => 1");
    writer.talk("SET expired 1 PX 1 => OK");
    writer.await_field("expired_keys", "1");
    writer.talk("SET last 1 => OK\nWAIT 1 0 => 1");
    assert_statuses(&mut reader, &["flushed", "deleted", "expired"].map(|key| (key, key)));
    eventually("it is logged", || replica.log().contains("FLUSHALL from the master"));
}
