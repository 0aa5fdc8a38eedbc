//! `FCALL` and `FUNCTION`.

use proto::Value;

use crate::harness::{Client, Server, show};
use crate::scripts::overrun;

const COUNTER: &str =
    "local n = 0 redis.register_function('count', function() n = n + 1 return n end)";

/// A quoted library.
fn library(name: &str, code: &str) -> String {
    format!(r##""#!lua name={name}\n{code}""##)
}

fn restore(client: &mut Client, payload: &[u8], policy: &str) -> String {
    let mut request = Vec::new();
    proto::write_request(&mut request, &[b"FUNCTION", &b"RESTORE"[..], payload, policy.as_bytes()]);
    client.send(request);
    show(&client.receive())
}

#[test]
fn every_client_sees_one_library_and_its_variables() {
    let server = Server::start("--shards 3");
    let mut clients: Vec<_> = (0..3).map(|_| server.client()).collect();
    let counter = library("counter", COUNTER);
    clients[0].talk(&format!("FUNCTION LOAD {counter} => 'counter'"));
    let counts: Vec<_> = clients.iter_mut().map(|client| client.number("FCALL Count 0")).collect();
    assert_eq!(counts, [1, 2, 3]);
    let replaced =
        clients[1].pipeline([&format!("FUNCTION LOAD REPLACE {counter}"), "FCALL count 0"]);
    assert_eq!(replaced, ["'counter'", "1"]);
    clients[2]
        .talk("FUNCTION DELETE counter => OK\nFUNCTION DELETE counter => -ERR Library not found");
    clients[0].talk("FCALL count 0 => -ERR Function not found");
}

#[test]
fn flags_decide_what_a_function_may_do() {
    let server = Server::start("--shards 4");
    let code = "local function set(keys, args) return redis.call('set', keys[1], args[1]) end \
        redis.register_function('set', set) \
        redis.register_function{function_name='ro', callback=set, flags={'no-writes'}, description='d'}";
    server.client().talk(&format!(
        "FUNCTION LOAD {} => 'lib'
        FCALL set 1 k v => OK
        GET k => 'v'
        FCALL_RO set 1 k v => -ERR Can not execute a script with write flag using *_ro command.
        FCALL ro 1 k v => -ERR Write commands are not allowed from read-only scripts. script: ro, on @user_function:2.
        FUNCTION LIST LIBRARYNAME x* => []
        FUNCTION LIST => [['library_name', 'lib', 'engine', 'LUA', 'functions', [\
            ['name', 'set', 'description', nil, 'flags', []], \
            ['name', 'ro', 'description', 'd', 'flags', [no-writes]]]]]",
        library("lib", code)
    ));
}

#[test]
fn a_load_that_fails_changes_nothing() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.talk(&format!("FUNCTION LOAD {} => 'a'", library("a", COUNTER)));
    let registering = "-ERR Error registering functions: ERR";
    for (name, code, error) in [
        ("b", COUNTER, "-ERR Function count already exists".to_owned()),
        ("a", "return 1", "-ERR No functions registered".to_owned()),
        ("a", "not lua", "-ERR Error compiling function...".to_owned()),
        ("a", "while true do end", format!("{registering} FUNCTION LOAD timeout")),
        ("a", "redis.call('ping')", format!("{registering} user_function:2: Script attempted...")),
        ("a", &format!("{COUNTER} {COUNTER}"), format!("{registering} Function already exists...")),
    ] {
        client.talk(&format!("FUNCTION LOAD REPLACE {} => {error}", library(name, code)));
    }
    client.talk("FCALL count 0 => 1");
    assert_eq!(client.figure("number_of_libraries"), 1);
}

#[test]
fn a_dump_restores_whole_or_not_at_all() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.call(&format!("FUNCTION LOAD {}", library("a", COUNTER)));
    let Value::Bulk(payload) = client.call("FUNCTION DUMP") else { panic!("a dump is a string") };
    assert_eq!(restore(&mut client, &payload, "APPEND"), "-ERR Library a already exists");
    assert_eq!(restore(&mut client, &payload, "REPLACE"), "OK");
    client.talk(&format!("FUNCTION FLUSH => OK\nFUNCTION LOAD {} => 'b'", library("b", COUNTER)));
    assert_eq!(restore(&mut client, &payload, "REPLACE"), "-ERR Function count already exists");
    assert!(restore(&mut client, &payload[1..], "FLUSH").ends_with("checksum are wrong"));
    assert!(client.ask("FUNCTION LIST").starts_with("[['library_name', 'b'"));
    assert_eq!(restore(&mut client, &payload, "FLUSH"), "OK");
    client.talk("FUNCTION DELETE b => -ERR Library not found\nFCALL count 0 => 1");
}

#[test]
fn an_endless_function_shows_in_the_stats_and_can_be_killed() {
    let server = Server::start("--shards 1");
    let code = "redis.register_function('spin', function() while true do end end)";
    server.client().call(&format!("FUNCTION LOAD {}", library("lib", code)));
    let (mut runner, mut other) = overrun(&server, "FCALL spin 0");
    other.talk(
        "FUNCTION STATS => ['running_script', ['name', 'spin', 'command', ['FCALL', 'spin', '0']...
        SCRIPT KILL => -BUSY Redis is busy running a script. You can only call FUNCTION KILL...
        FUNCTION KILL => OK",
    );
    assert!(show(&runner.receive()).starts_with("-ERR Script killed by user"));
    other.talk("FUNCTION STATS => ['running_script', nil...");
}
