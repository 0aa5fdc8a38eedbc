//! Shards reserved by key prefix.

use crate::harness::{KB, Server};

#[test]
fn the_longest_prefix_wins_and_other_keys_keep_out() {
    let server = Server::start(
        "--shards 3 --shard.0.prefixes 'session: lock:' --shard.2.prefixes session:admin:",
    );
    let mut client = server.client();
    client.talk(
        "SHARD OF session:1 => 0
         SHARD OF lock: => 0
         SHARD OF session:admin => 0
         SHARD OF session:admin:{1} => 2
         SHARD OF session => 1
         SHARD OF {session:1} => 1
         SHARD OF '' => 1
         CONFIG SET shard.0.prefixes * => -ERR CONFIG SET failed...",
    );
    client.fill("page:", 0..500, 1);
    assert_eq!([0, 1, 2].map(|shard| client.shard(shard).number("keys")), [0, 500, 0]);
    assert_eq!([0, 1, 2].map(|shard| client.shard(shard).number("slots")), [0, 16384, 0]);
}

#[test]
fn shards_with_the_same_prefix_share_its_keys_by_slot() {
    let server = Server::start("--shards 3 --shard.1.prefixes s: --shard.2.prefixes s:");
    let mut client = server.client();
    client.talk("SHARD OF s:{b}1 => 1\nSHARD OF s:{b}2 => 1\nSHARD OF s:{a} => 2");
    client.fill("s:", 0..1000, 1);
    assert!((400..600).contains(&client.shard(1).number("keys")));
    assert_eq!(client.shard(0).number("keys"), 0);
}

#[test]
fn a_flood_of_pages_evicts_no_session() {
    let server = Server::start(
        "--shards 3 --maxmemory 3mb --maxmemory-policy allkeys-lru --shard.0.prefixes session:",
    );
    let mut client = server.client();
    client.fill("session:", 0..500, KB);
    client.fill("page:", 0..10_000, KB);
    assert!(client.figure("evicted_keys") > 7000);
    assert_eq!(client.count("session:", 0..500), 500);
}

#[test]
fn multi_key_commands_cross_the_line() {
    Server::start("--shards 3 --shard.1.prefixes session:").client().talk(
        "MSET session:1 a page:1 b => OK
         RENAME page:1 session:2 => OK
         COPY session:1 page:2 => 1
         MGET session:1 session:2 page:1 page:2 => ['a', 'b', nil, 'a']
         DEL session:1 session:2 page:2 => 3",
    );
}
