//! Deadlines on the real clock.

use crate::harness::{Server, eventually};

#[test]
fn no_command_sees_an_expired_key() {
    let server = Server::start("--shards 3 --hz 1");
    let mut client = server.client();
    client.pipeline((0..100).map(|id| format!("SET key{id} v PX 20")));
    client.talk("SET stays v PX 1000000 => OK\nSET last v PX 20 => OK");
    eventually("the last key expires", || client.ask("GET last") == "nil");
    assert_eq!(client.scan(), ["stays"]);
    client.talk("KEYS * => ['stays']\nRANDOMKEY => 'stays'\nTTL key1 => -2\nSETNX key2 v => 1");
}

#[test]
fn keys_that_nobody_asks_for_are_reclaimed_on_every_shard() {
    let server = Server::start("--shards 5");
    let mut client = server.client();
    client.pipeline((0..5000).map(|id| format!("SET key{id} v PX 50")));
    eventually("all have expired", || client.figure("expired_keys") == 5000);
    client.talk("DBSIZE => 0");
    assert_eq!(client.figure("keyspace_misses"), 0);
}
