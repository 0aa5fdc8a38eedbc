//! `EVAL` and `SCRIPT`.

use std::thread;

use rustix::process::{Signal, WaitOptions, kill_process, waitpid};

use crate::harness::{Client, OOM, Server, eventually, request, show};

/// Runs lines of `script => reply`, as [`Client::talk`] runs commands.
#[track_caller]
fn evaluate(client: &mut Client, conversation: &str) {
    for (script, reply) in conversation.lines().map(|line| line.rsplit_once(" => ").unwrap()) {
        let script = script.trim().replace('\\', "\\\\").replace('"', "\\\"");
        client.talk(&format!("EVAL \"{script}\" 0 => {reply}"));
    }
}

/// Sends `command`, and returns its client and another once the server is busy.
pub fn overrun(server: &Server, command: &str) -> (Client, Client) {
    let (mut runner, mut other) = (server.client(), server.client());
    other.talk("CONFIG SET lua-time-limit 10 => OK");
    runner.send(request(command));
    eventually("the server is busy", || other.ask("PING").starts_with("-BUSY"));
    (runner, other)
}

#[test]
fn values_are_converted_both_ways() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.talk(r#"EVAL "return {KEYS, ARGV}" 2 a b c => [['a', 'b'], ['c']]"#);
    evaluate(
        &mut client,
        "return {1.9, 'x', true, false, {ok='fine'}, {err='MY fault'}, nil, 2} => [1, 'x', 1, nil, fine, -MY fault]
        return redis.error_reply('oops') => -ERR oops
        return {redis.call('set', 'n', 2^53).ok, redis.call('get', 'n')} => ['OK', '9007199254740992']
        return redis.call('get', 'absent') == false => 1
        redis.call('set', 'big', ('x'):rep(1e5)) return #redis.call('mget', 'n', 'big')[2] => 100000
        redis.call('hset', 'h', 'f', 1) redis.setresp(3) return redis.call('hgetall', 'h').map.f => '1'
        return {{map={a=1}}, {set={b=true}}, {double=0.5}} => [['a', 1], ['b'], '0.5']",
    );
    client.call("HELLO 3");
    evaluate(
        &mut client,
        "return {{map={a=1}}, {set={b=1}}, {double=0.5}} => [{'a': 1}, ~['b'], 0.5]",
    );
}

#[test]
fn errors_name_the_script_and_the_line() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    evaluate(
        &mut client,
        r#"error("x") => -ERR user_script:1: x script: ada89932db851ca262f39d814ce59006e53278cc, on @user_script:1.
        retur 1 => -ERR Error compiling script (new function): user_script:1: '=' expected near '1'
        redis.call('nope') => -ERR Unknown Redis command called from script script: ...
        return redis.pcall('get') => -ERR Wrong number of args calling Redis command from script
        return redis.pcall('multi') => -ERR This Redis command is not allowed from script
        return redis.pcall('get', {}) => -ERR Lua redis lib command arguments must be strings or integers
        return {pcall(redis.call, 'select', 99)} => [nil, 'ERR DB index is out of range']
        return {xpcall(function() error({}) end, type)} => [nil, 'table']"#,
    );
    client.talk(
        r#"EVAL "return 1" 2 a => -ERR Number of keys can't be greater than number of args
        EVAL_RO "redis.call('del', KEYS[1])" 1 a => -ERR Write commands are not allowed from read-only..."#,
    );
}

#[test]
fn scripts_are_atomic_with_declared_keys_and_without() {
    let server = Server::start("--shards 4");
    let moves = [
        r#"EVAL "redis.call('decr', KEYS[1]) return redis.call('incr', KEYS[2])" 2 a b"#,
        r#"EVAL "redis.call('decr', 'b') return redis.call('incr', 'c')" 0"#,
    ];
    let sum =
        r#"EVAL "local v = redis.call('mget', unpack(KEYS)) return v[1] + v[2] + v[3]" 3 a b c"#;
    server.client().talk("MSET a 0 b 0 c 0 => OK");
    thread::scope(|scope| {
        for command in moves {
            let mut client = server.client();
            scope.spawn(move || {
                for _ in 0..50 {
                    assert_eq!(client.pipeline([command, command, sum])[2], "0");
                }
            });
        }
    });
    server.client().talk("MGET a b c => ['-100', '0', '100']");
}

#[test]
fn pipelines_and_transactions_keep_their_order_and_their_database() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    let replies = client.pipeline([
        r#"SCRIPT LOAD "return redis.call('get',KEYS[1])""#,
        r#"EVAL "redis.call('select', 1) redis.call('set', 'k', 'one')" 0"#,
        "EVALSHA fd758d1589d044dd850a6f05d52f2eefd27f033f 1 k",
        "SELECT 1",
        "MULTI",
        r#"EVAL "redis.call('select', 2)" 0"#,
        "EVALSHA FD758D1589D044DD850A6F05D52F2EEFD27F033F 1 k",
        "EXEC",
    ]);
    assert_eq!((&*replies[2], &*replies[7]), ("nil", "[nil, 'one']"));
}

#[test]
fn the_cache_is_bounded_and_a_flush_reaches_every_thread() {
    let server = Server::start("--shards 3");
    let mut clients: Vec<_> = (0..3).map(|_| server.client()).collect();
    let loaded = clients[0].text(r#"SCRIPT LOAD "return 'loaded'""#);
    clients[0].pipeline((1..=600).map(|number| format!(r#"EVAL "return {number}" 0"#)));
    assert_eq!(clients[0].figure("number_of_cached_scripts"), 501);
    assert_eq!(clients[0].figure("evicted_scripts"), 100);
    clients[0].talk("EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 0 => -NOSCRIPT...");
    clients.iter_mut().for_each(|client| client.talk(&format!("EVALSHA {loaded} 0 => 'loaded'")));
    clients[0].talk(&format!("SCRIPT FLUSH => OK\nSCRIPT EXISTS {loaded} => [0]"));
    clients
        .iter_mut()
        .for_each(|client| client.talk(&format!("EVALSHA {loaded} 0 => -NOSCRIPT...")));
}

#[test]
fn a_full_shard_refuses_a_script_at_its_start_or_its_first_write() {
    let server = Server::start("--shards 2");
    server.client().talk(&format!(
        r##"SET k 0 => OK
        CONFIG SET maxmemory 2 => OK
        EVAL "return redis.call('exists', KEYS[1])" 1 k => 1
        EVAL "return redis.pcall('set', KEYS[1], 1)" 1 k => {OOM}
        MULTI => OK
        EVAL "return redis.pcall('set', KEYS[1], 1)" 1 k => QUEUED
        EXEC => [{OOM}]
        EVAL "#!lua\nreturn 1" 1 k => {OOM}
        EVAL "#!lua flags=no-writes\nreturn 1" 1 k => 1
        EVAL "#!lua flags=allow-oom\nreturn redis.call('incr', KEYS[1])" 1 k => 1
        EVAL "redis.call('del', KEYS[1]) return redis.call('incr', KEYS[1])" 1 k => 1"##
    ));
}

#[test]
fn an_endless_script_can_be_killed_whatever_it_catches() {
    for shards in [1, 3] {
        let server = Server::start(&format!("--shards {shards}"));
        for script in [
            "while true do redis.call('get', 'k') end",
            "while true do pcall(function() while true do end end) end",
            "local function f() while true do end end while true do xpcall(f, f) end",
            "('a'):rep(99):find(('.-'):rep(99) .. 'b')",
            "pcall(string.gsub, ('('):rep(1e6), '%b()', '')",
            "('ab'):gsub('.', function() ('a'):rep(99):match(('a*'):rep(99) .. 'b') end)",
            "local function f(n) for i = 1, n do coroutine.resume(coroutine.create(f), n - 1) end end f(50)",
        ] {
            let (mut runner, mut other) = overrun(&server, &format!(r#"EVAL "{script}" 0"#));
            other.talk("GET k => -BUSY...\nFUNCTION KILL => -BUSY...\nSCRIPT KILL => OK");
            assert!(show(&runner.receive()).starts_with("-ERR Script killed by user"), "{script}");
            other.talk("GET k => nil\nSCRIPT KILL => -NOTBUSY...");
        }
    }
}

#[test]
fn clients_that_were_read_together_with_an_endless_script_are_answered() {
    let server = Server::start("--shards 1 --lua-time-limit 10");
    let [mut before, mut runner, mut after] = [(); 3].map(|()| server.client());
    runner.talk("MSET a 1 b 2 => OK");
    [&mut before, &mut after].into_iter().for_each(|client| client.talk("PING => PONG"));
    // All three requests are there when the server next looks.
    kill_process(server.pid(), Signal::STOP).unwrap();
    waitpid(Some(server.pid()), WaitOptions::UNTRACED).unwrap();
    before.send(request("GET a"));
    runner.send([request("GET b"), request(r#"EVAL "while true do end" 0"#)].concat());
    after.send(request("ECHO c"));
    kill_process(server.pid(), Signal::CONT).unwrap();
    assert_eq!([before.receive(), after.receive()].each_ref().map(show), ["'1'", "'c'"]);
    eventually("the script is killed", || after.ask("SCRIPT KILL") == "OK");
    assert_eq!(show(&runner.receive()), "'2'");
    assert!(show(&runner.receive()).starts_with("-ERR Script killed by user"));
}

#[test]
fn a_script_that_has_written_ends_only_with_the_server() {
    for by_signal in [false, true] {
        let mut server = Server::start("--shards 2");
        let (_runner, mut other) =
            overrun(&server, r#"EVAL "redis.call('set', 'k', 1) while 1 do end" 0"#);
        other.talk("SCRIPT KILL => -UNKILLABLE...\nSHUTDOWN => -BUSY...");
        if by_signal {
            kill_process(server.pid(), Signal::TERM).unwrap();
        } else {
            other.send(request("SHUTDOWN NOSAVE"));
        }
        assert!(server.wait().success());
    }
}

#[test]
fn a_script_leaves_the_next_one_its_memory_and_its_collector() {
    let server = Server::start("--shards 1 --lua-memory-limit 8mb");
    let mut client = server.client();
    let large = "x".repeat(5 << 20);
    for _ in 0..2 {
        client.send(request(&format!(r#"EVAL "return #ARGV[1]" 0 {large}"#)));
        assert_eq!(show(&client.receive()), large.len().to_string());
    }
    evaluate(
        &mut client,
        "for i = 1, 3e5 do local garbage = {} end => nil
        collectgarbage('stop') => nil
        for i = 1, 3e5 do local garbage = {} end => nil",
    );
}

#[test]
fn what_passes_a_limit_is_an_error() {
    let server = Server::start("--shards 1 --lua-memory-limit 8mb");
    evaluate(
        &mut server.client(),
        r"local t = {} while true do t[#t + 1] = {} end => -ERR not enough memory...
        local function f() ('x'):gsub('.', f) end f() => -ERR C stack overflow...
        local t = {} t[1] = t cjson.encode_max_depth(1e9) cjson.encode(t) => -ERR user_script:1: stack overflow...
        local s = ('x'):rep(1e6) redis.call('rpush', 'l', s, s, s, s, s, s, s, s, s) => -ERR not enough memory...
        local t = {} t[1] = t t[2] = t return t => -ERR the script's reply is too large
        local t = {} for i = 1, 7990 do t[i] = i end return select(2, pcall(redis.call, 'rpush', 'l', unpack(t))) => 7990",
    );
}
