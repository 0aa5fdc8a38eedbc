//! `MEMORY DOCTOR`.

use crate::harness::{Client, KB, Server};

#[track_caller]
fn assert_says(client: &mut Client, phrases: &[&str]) {
    let report = client.text("MEMORY DOCTOR");
    let says_all = |line: &str| phrases.iter().all(|phrase| line.contains(phrase));
    assert!(report.lines().any(says_all), "{report}");
}

fn set_with_ttls(client: &mut Client, keys: usize, seconds: impl Fn(usize) -> usize) {
    let value = "v".repeat(200);
    client.pipeline((0..keys).map(|id| format!("SET key{id} {value} EX {}", seconds(id))));
}

#[test]
fn a_healthy_cache_has_no_findings() {
    let server = Server::start("--shards 2 --maxmemory 8mb --maxmemory-policy volatile-lru");
    let mut client = server.client();
    assert_says(&mut client, &["No memory problems"]);
    set_with_ttls(&mut client, 2000, |id| 1000 + id);
    assert_says(&mut client, &["No memory problems"]);
}

#[test]
fn it_names_a_shard_that_will_refuse_writes() {
    let server = Server::start("--shards 2 --maxmemory 1mb --shard-rebalance no");
    let mut client = server.client();
    let tag = client.tag_of(1);
    client.fill(&tag, 0..450, KB);
    assert_says(&mut client, &["Shard 1:", "under noeviction", "shard.1.maxmemory-policy"]);
    assert_says(&mut client, &["Shard 1:", "much fuller", "shard-rebalance yes"]);
    client.talk("CONFIG SET maxmemory-policy volatile-lru => OK");
    assert_says(&mut client, &["Shard 1:", "450 of 450 keys have no TTL", "allkeys-adaptive"]);
    assert!(!client.text("MEMORY DOCTOR").contains("Shard 0"));
}

#[test]
fn it_takes_shards_that_lend_as_one() {
    let server = Server::start("--shards 16 --maxmemory 2mb");
    let mut client = server.client();
    let tag = client.tag_of(1);
    client.fill(&tag, 0..900, KB);
    assert_says(&mut client, &["No memory problems"]);
    client.fill(&tag, 0..1800, KB);
    assert_says(&mut client, &["The pool of 16 shards:", "of its limit of 2.00M under noeviction"]);
    assert_eq!(client.text("MEMORY DOCTOR").matches("of its limit").count(), 1);
}

#[test]
fn it_notices_ttls_that_are_bunched_or_never_reached() {
    let server = Server::start("--shards 1 --maxmemory 512kb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    set_with_ttls(&mut client, 5000, |_| 86_400);
    assert_says(&mut client, &["Shard 0:", "evicted before their TTL", "raise maxmemory"]);
    assert_says(&mut client, &["Shard 0:", "deadlines are bunched", "jitter"]);
}
