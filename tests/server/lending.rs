//! One limit for sixteen shards, at default settings.

use std::fs;

use crate::harness::{Client, KB, MB, OOM, Server, eventually};

const CACHE: &str = "--shards 16 --maxmemory 8mb --maxmemory-policy allkeys-lru";

fn push(client: &mut Client, key: &str, kilobytes: usize) -> usize {
    let line = format!("RPUSH {key} {}", "v".repeat(KB));
    let replies = client.pipeline(std::iter::repeat_n(line, kilobytes));
    replies.iter().filter(|reply| !reply.starts_with('-')).count()
}

fn sum_of_limits(client: &mut Client) -> usize {
    (0..16).map(|shard| client.shard(shard).number("maxmemory")).sum()
}

#[test]
fn one_key_has_the_whole_limit_and_the_limits_add_up() {
    for policy in ["allkeys-lru", "allkeys-adaptive", "noeviction"] {
        let server = Server::start(&format!("{CACHE} --maxmemory-policy {policy}"));
        let mut client = server.client();
        let pushed = push(&mut client, "queue", 9000);
        assert!((8 * MB * 95 / 100..=8 * MB).contains(&client.figure("used_memory")), "{policy}");
        assert_eq!((client.number("LLEN queue"), client.figure("evicted_keys")), (pushed, 0));
        assert_eq!(sum_of_limits(&mut client), 8 * MB);
    }
}

#[test]
fn a_writer_never_sees_the_limit_passed() {
    let server = Server::start(CACHE);
    let mut client = server.client();
    client.fill("key", 0..40_000, 200);
    for (key, bytes) in [("a", 6 * MB), ("b", 5 * MB), ("c", MB)] {
        client.talk(&format!("SET {key} {} => OK", "v".repeat(bytes)));
        assert!(client.figure("used_memory") <= 8 * MB);
        assert_eq!(client.number(&format!("STRLEN {key}")), bytes);
    }
    assert_eq!(push(&mut client, "queue", 6000), 6000);
    assert!(client.figure("used_memory") <= 8 * MB);
    client.talk("LLEN queue => 6000");
}

#[test]
fn writers_at_once_all_finish_within_the_limit() {
    let server = Server::start(CACHE);
    std::thread::scope(|scope| {
        for writer in 0..6 {
            let mut client = server.client();
            let (prefix, bytes) = (format!("{{{}}}{writer}:", writer % 3), 100 << (2 * writer));
            let count = (12 * MB / bytes).min(10_000);
            scope.spawn(move || assert_eq!(client.fill(&prefix, 0..count, bytes), count));
        }
    });
    let mut client = server.client();
    eventually("it is within its limit", || client.figure("used_memory") <= 8 * MB);
    assert!(client.figure("used_memory") > 7 * MB);
}

#[test]
fn transactions_are_refused_and_accepted_by_the_state_of_the_pool() {
    let server = Server::start("--shards 16 --maxmemory 4mb");
    let mut client = server.client();
    let (full, other) = (client.tag_of(0), client.tag_of(1));
    client.fill(&full, 0..5000, KB);
    client.talk(&format!(
        "MULTI => OK
         SET {other} 1 => {OOM}
         DISCARD => OK
         FLUSHALL => OK
         MULTI => OK
         SET {other} 1 => QUEUED
         EXEC => [OK]"
    ));
}

#[test]
fn nodes_and_shards_with_settings_of_their_own_lend_only_when_told_to() {
    let lenders = |flags: &str| {
        let server = Server::start(&format!("--shards 3 --maxmemory 3mb {flags}"));
        let mut client = server.client();
        [0, 1, 2].map(|shard| client.shard(shard).number("lends"))
    };
    for (flags, by_default, when_told) in [
        ("", [1, 1, 1], [1, 1, 1]),
        ("--cluster-enabled yes", [0, 0, 0], [1, 1, 1]),
        ("--shard-base-port {port+1}", [0, 0, 0], [1, 1, 1]),
        ("--shard.0.prefixes a:", [0, 1, 1], [1, 1, 1]),
        ("--shard.1.maxmemory-policy allkeys-lru", [1, 0, 1], [1, 1, 1]),
        ("--shard.2.maxmemory 1mb", [1, 1, 0], [1, 1, 0]),
    ] {
        assert_eq!(lenders(flags), by_default, "{flags}");
        assert_eq!(lenders(&format!("{flags} --shard-rebalance yes")), when_told, "{flags}");
    }
    assert_eq!(lenders("--shard-rebalance no"), [0, 0, 0]);
}

#[test]
fn a_key_larger_than_a_share_survives_a_restart_and_a_promotion() {
    let mut master = Server::start(CACHE);
    let mut client = master.client();
    client.fill("key", 0..1000, KB);
    push(&mut client, "queue", 4000);
    client.talk("SAVE => OK");
    master.restart(CACHE).talk("LLEN queue => 4000 \n DBSIZE => 1001");

    let replica = Server::start(&format!("{CACHE} --replicaof 127.0.0.1 {}", master.port));
    let mut client = replica.client();
    client.await_field("master_link_status", "up");
    client.talk("REPLICAOF NO ONE => OK \n SET more 1 => OK \n LLEN queue => 4000");
    assert_eq!((client.number("DBSIZE"), client.figure("evicted_keys")), (1002, 0));
}

#[test]
fn the_log_says_what_a_load_a_promotion_or_a_lower_limit_evicts() {
    let master = Server::start("--shards 2");
    let mut client = master.client();
    client.fill("key", 0..6000, KB);
    push(&mut client, "queue", 9000);
    client.talk("SAVE => OK");
    let says = |server: &Server, text: &str| eventually(text, || server.log().contains(text));

    let mut server = Server::start(&format!("{CACHE} --replicaof 127.0.0.1 {}", master.port));
    let mut client = server.client();
    client.await_field("master_link_status", "up");
    says(&server, "a promotion may evict a key of ");
    client.talk("REPLICAOF NO ONE => OK");
    says(&server, "evicted 1 keys of ");
    says(&server, "8388608 bytes: the keys that it held as a replica did not fit");
    client.talk("DBSIZE => 6000 \n CONFIG SET maxmemory 4mb => OK");
    says(&server, "4194304 bytes: the limit was lowered");
    assert!(client.figure("used_memory") <= 4 * MB);

    fs::copy(master.path("dump.rdb"), server.path("dump.rdb")).unwrap();
    let mut client = server.restart(&format!("{CACHE} --maxmemory 4mb"));
    says(&server, "not loading a key of ");
    says(&server, "the keys that were loaded did not fit");
    let evicted = client.figure("evicted_keys");
    says(&server, &format!("evicted {evicted} keys"));
    assert_eq!(client.number("DBSIZE") + evicted, 6001);
}

#[test]
fn memory_that_the_system_refuses_is_an_error_for_the_write() {
    let server = Server::start("--shards 16 --save ''");
    let mut client = server.client();
    server.limit_address_space_to(256 * MB);
    let value = "v".repeat(15 * KB);
    let refusal = (0..10_000).find_map(|batch| {
        let replies = client.pipeline((0..64).map(|id| format!("SET {batch}:{id} {value}")));
        replies.into_iter().find(|reply| reply != "OK")
    });
    assert!(refusal.unwrap().contains("The system has no more memory"));
    client.talk("STRLEN 0:0 => 15360 \n FLUSHALL SYNC => OK");
    eventually("writes are taken again", || client.ask(&format!("SET key {value}")) == "OK");
}

#[test]
fn a_debtor_does_not_wait_for_evictions_that_a_pause_has_stopped() {
    let server = Server::start(CACHE);
    let mut client = server.client();
    client.fill("key", 0..40_000, 200);
    let replies = client.pipeline(["SETRANGE large 6000000 x", "CLIENT PAUSE 600000 WRITE"]);
    assert_eq!(replies, ["6000001", "OK"]);
    client.talk("STRLEN large => 6000001 \n CLIENT UNPAUSE => OK");
    eventually("it is within its limit", || client.figure("used_memory") <= 8 * MB);
}
