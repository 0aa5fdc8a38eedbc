//! Commands whose keys are on different shards, and large values.

use proto::{Value, write_request};

use crate::harness::{MB, Server};

/// With three shards, `b`, `c` and `a` are on shards 0, 1 and 2.
const THREE_SHARDS: &str = "--shards 3";

#[test]
fn multi_key_commands_span_shards() {
    Server::start(THREE_SHARDS).client().talk(
        "MSET a 1 b 2 c 3 => OK
         MSET a 1 b => -ERR wrong number of arguments for 'mset' command
         MGET c nope a b a => ['3', nil, '1', '2', '1']
         EXISTS a b nope a => 3
         MSETNX d 4 a 9 => 0
         EXPIRE a 1000 => 1
         RENAMENX a b => 0
         RENAME a b => OK
         PERSIST b => 1
         COPY b a => 1
         LCS a b => '1'
         MSETEX 2 a x c y XX KEEPTTL => 1
         DEL a b c d a => 3
         DBSIZE => 0",
    );
}

#[test]
fn databases_are_apart_on_every_shard() {
    let server = Server::start(THREE_SHARDS);
    let (mut zero, mut five) = (server.client(), server.client());
    zero.talk("MSET a 1 b 2 c 3 => OK\nMOVE a 5 => 1\nCOPY b c DB 5 => 1");
    five.talk("SELECT 5 => OK\nMGET a b c => ['1', nil, '2']\nSWAPDB 0 5 => OK");
    zero.talk("MGET a b c => ['1', nil, '2']\nFLUSHDB => OK\nRANDOMKEY => nil");
    five.talk("DBSIZE => 2\nFLUSHALL => OK\nDBSIZE => 0");
}

#[test]
fn one_cursor_covers_every_shard() {
    let server = Server::start("--shards 5");
    let mut client = server.client();
    client.fill("key", 0..3000, 1);
    let keys = client.names("KEYS *");
    assert_eq!(keys.len(), 3000);
    assert_eq!(client.scan(), keys);
}

#[test]
fn large_values_come_back_whole() {
    let server = Server::start(THREE_SHARDS);
    let mut client = server.client();
    for len in [4095, 4096, 65_537, 20 * MB] {
        let value: Vec<_> = (0..len).map(|index| (index % 251) as u8).collect();
        let mut mset = Vec::new();
        write_request(&mut mset, &[b"MSET", &b"a"[..], &value, b"c", b"small"]);
        client.send(mset);
        assert_eq!(client.receive(), Value::Status("OK".into()));
        client.talk("RENAME a b => OK");
        let (large, small) = (Value::bulk(&value), Value::bulk("small"));
        assert!(client.call("MGET b c b") == Value::Array(vec![large.clone(), small, large]));
    }
}

#[test]
fn a_pipeline_of_misses_finds_nothing_of_earlier_hits() {
    let server = Server::start("--shards 1");
    let mut client = server.client();
    client.talk("MSET a 1 b 2 other 3 => OK");
    assert_eq!(client.pipeline(["GET x", "GET y", "GET z"]), ["nil"; 3]);
    assert_eq!(client.pipeline(["GET a", "GET b"]), ["'1'", "'2'"]);
    client.talk("DEL a => 1 \n DEL b => 1");
    assert_eq!(client.pipeline(["GET a", "GET b"]), ["nil"; 2]);
}
