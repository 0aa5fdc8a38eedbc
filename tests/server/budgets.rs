//! Memory limits and eviction.

use crate::harness::{Client, KB, MB, OOM, Server, eventually};

/// Fills a shard that does not evict until even a small write is refused.
fn fill_to_the_brim(client: &mut Client, prefix: &str) {
    assert!(client.fill(prefix, 0..2000, KB) < 2000);
    assert!(client.fill(prefix, 2000..4000, 1) < 2000);
}

#[test]
fn a_full_cache_evicts_and_then_refuses_when_told_to() {
    let server = Server::start("--shards 2 --maxmemory 2mb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    assert_eq!(client.fill("key", 0..6000, KB), 6000);
    let used = client.figure("used_memory");
    assert!((2 * MB * 9 / 10..=2 * MB).contains(&used), "{used}");
    assert_eq!(client.figure("evicted_keys") + client.number("DBSIZE"), 6000);

    client.talk("CONFIG SET maxmemory-policy noeviction => OK");
    let accepted = client.fill("more", 0..1000, KB);
    assert!(accepted < 100);
    assert_eq!(client.figure("oom_rejections"), 1000 - accepted);
}

#[test]
fn a_full_shard_serves_reads_and_deletes_while_others_take_writes() {
    let server = Server::start("--shards 2 --maxmemory 512kb --shard-rebalance no");
    let mut client = server.client();
    let (full, other) = (client.tag_of(0), client.tag_of(1));
    fill_to_the_brim(&mut client, &full);
    let value = "v".repeat(100);
    client.talk(&format!(
        "SET {full}new {value} => {OOM}
         MSET {other}a 1 {full}new {value} => {OOM}
         EXISTS {other}a => 0
         SET {other}a 1 => OK
         STRLEN {full}0 => 1024
         DEL {full}0 {full}1 => 2
         SET {full}new {value} => OK"
    ));
    assert_eq!(client.shard(1).number("oom_rejections"), 0);
}

#[test]
fn each_shard_has_its_own_policy() {
    let server =
        Server::start("--shards 2 --maxmemory 512kb --shard.1.maxmemory-policy allkeys-lfu");
    let mut client = server.client();
    let (refusing, evicting) = (client.tag_of(0), client.tag_of(1));
    assert!(client.fill(&refusing, 0..1000, KB) < 256);
    assert_eq!(client.fill(&evicting, 0..1000, KB), 1000);
    assert_eq!(client.shard(0).number("evicted_keys"), 0);
    assert_eq!(client.info("memory")["maxmemory_policy"], "mixed");
}

#[test]
fn lowering_one_shard_s_limit_shrinks_it_alone_and_the_total_follows() {
    let server = Server::start("--shards 2 --maxmemory 8mb --maxmemory-policy allkeys-random");
    let mut client = server.client();
    client.fill("key", 0..4000, KB);
    client.talk(
        "CONFIG SET shard.0.maxmemory 1mb => OK
         CONFIG GET maxmemory => ['maxmemory', '5242880']",
    );
    eventually("shard 0 fits its limit", || client.shard(0).number("used_memory") <= MB);
    assert_eq!(client.shard(1).number("evicted_keys"), 0);
    assert_eq!(client.figure("maxmemory"), 5 * MB);
}

#[test]
fn volatile_policies_evict_only_keys_with_a_deadline() {
    let server = Server::start("--shards 1 --maxmemory 512kb");
    let mut client = server.client();
    let value = "v".repeat(KB);
    for policy in ["lru", "lfu", "lrm", "random", "ttl"] {
        client
            .talk(&format!("FLUSHALL => OK\nCONFIG SET maxmemory-policy volatile-{policy} => OK"));
        client.fill("kept", 0..100, KB);
        let replies = client.pipeline((0..2000).map(|id| format!("SET {id} {value} EX 1000")));
        assert!(replies.iter().all(|reply| reply == "OK"), "{policy}");
        assert!(client.fill("lasting", 0..1000, KB) < 1000, "{policy}");
        assert_eq!(client.count("kept", 0..100), 100, "{policy}");
        assert_eq!(client.shard(0).number("expires"), 0, "{policy}");
    }
}

#[test]
fn lru_and_lfu_keep_the_keys_in_use() {
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let server =
            Server::start(&format!("--shards 1 --maxmemory 2mb --maxmemory-policy {policy}"));
        let mut client = server.client();
        client.fill("hot", 0..50, KB);
        for round in 0..60 {
            client.pipeline((0..50).map(|id| format!("STRLEN hot{id}")));
            client.fill("cold", round * 100..(round + 1) * 100, KB);
        }
        assert!(client.count("hot", 0..50) >= 45, "{policy}");
        assert!(client.count("cold", 0..1000) < 500, "{policy}");
    }
}

#[test]
fn a_value_that_can_never_fit_costs_no_keys() {
    let server = Server::start("--shards 1 --maxmemory 1mb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    client.fill("key", 0..100, KB);
    assert!(client.ask(&format!("SET huge {}", "v".repeat(2 * MB))).starts_with("-OOM"));
    client.talk("DBSIZE => 100");
}
