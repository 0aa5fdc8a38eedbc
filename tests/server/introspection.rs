//! `COMMAND`, `TIME`, `LOLWUT` and `SHARD OF`.

use std::time::SystemTime;

use crate::harness::Server;

#[test]
fn command_info_has_the_shape_that_clients_parse() {
    Server::start("").client().talk(
        "COMMAND INFO GET nope => [['get', 2, [readonly, fast], 1, 1, 1, [@read, @string, @fast], [], [['flags', [RO, access], 'begin_search', ['type', 'index', 'spec', ['index', 1]], 'find_keys', ['type', 'range', 'spec', ['lastkey', 0, 'keystep', 1, 'limit', 0]]]], []], nil]
         COMMAND INFO mset => [['mset', -3, [write, denyoom], 1, -1, 2,...
         COMMAND INFO rename => [['rename', 3, [write], 1, 2, 1,...
         COMMAND INFO msetex => [['msetex', -4, [write, denyoom, movablekeys], 0, 0, 0,...
         COMMAND INFO config|get => [['config|get', -3, [admin, noscript, loading, stale], 0, 0, 0, [@admin, @slow, @dangerous], [], [], []]]",
    );
}

#[test]
fn every_form_lists_the_same_commands() {
    let server = Server::start("");
    let mut client = server.client();
    let count = client.number("COMMAND COUNT");
    assert_eq!(client.call("COMMAND").as_slice().unwrap().len(), count);
    assert_eq!(client.call("COMMAND DOCS").as_slice().unwrap().len(), 2 * count);
    assert_eq!(
        client.names("COMMAND LIST").iter().filter(|name| !name.contains('|')).count(),
        count
    );
    assert_eq!(
        client.names("COMMAND LIST FILTERBY PATTERN CONFIG|?ET"),
        ["config|get", "config|set"]
    );
    let strings = client.names("COMMAND LIST FILTERBY ACLCAT string");
    assert!(strings.contains(&"append".into()) && !strings.contains(&"del".into()));
}

#[test]
fn docs_give_the_arguments_as_a_tree() {
    let server = Server::start("");
    let mut client = server.client();
    client.call("HELLO 3");
    for (command, expected) in [
        ("mset", "'type': 'block', 'flags': ~[multiple], 'arguments': [{'name': 'key',"),
        (
            "expire",
            "'type': 'oneof', 'flags': ~[optional], 'arguments': [{'name': 'nx', 'type': 'pure-token', 'token': 'NX',",
        ),
        ("scan", "{'name': 'pattern', 'type': 'string', 'token': 'MATCH', 'flags': ~[optional],"),
        ("info", "{'name': 'section', 'type': 'string', 'flags': ~[optional, multiple],"),
        ("config", "'subcommands': {'config|help': {'summary':"),
    ] {
        let docs = client.ask(&format!("COMMAND DOCS {command}"));
        assert!(docs.contains(expected), "{docs}");
    }
}

#[test]
fn keys_are_found_among_arguments() {
    Server::start("").client().talk(
        "COMMAND GETKEYS MSET a 1 b 2 => ['a', 'b']
         COMMAND GETKEYS MSETEX 2 a 1 b 2 EX 5 => ['a', 'b']
         COMMAND GETKEYS OBJECT FREQ a => ['a']
         COMMAND GETKEYSANDFLAGS COPY a b => [['a', [RO, access]], ['b', [OW, update]]]
         COMMAND GETKEYS nope => -ERR Invalid command specified
         COMMAND GETKEYS PING => -ERR The command has no key arguments
         COMMAND GETKEYS GET a b => -ERR Invalid number of arguments specified for command
         COMMAND GETKEYS MSETEX 9 a 1 => -ERR Invalid arguments specified for command",
    );
}

#[test]
fn time_is_the_wall_clock() {
    let server = Server::start("");
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros();
    let (before, reply, after) = (now(), server.client().call("TIME"), now());
    let part = |index: usize| reply.as_slice().unwrap()[index].as_str().unwrap().parse::<u128>();
    assert!((before..=after).contains(&(part(0).unwrap() * 1_000_000 + part(1).unwrap())));
}

#[test]
fn a_key_s_shard_follows_its_slot() {
    // The slots of these are 3300, 7365 and 15495.
    Server::start("--shards 3").client().talk(
        "SHARD OF b => 0
         SHARD OF c => 1
         SHARD OF a => 2
         SHARD OF x{b}y => 0",
    );
}

#[test]
fn lolwut_tells_the_version() {
    let server = Server::start("");
    let mut client = server.client();
    assert!(client.text("LOLWUT VERSION 5").contains(env!("CARGO_PKG_VERSION")));
    client.talk("LOLWUT VERSION x => -ERR value is not an integer or out of range");
}
