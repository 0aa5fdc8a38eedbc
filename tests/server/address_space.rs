//! A system that has little more memory to give, as under `ulimit -v`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use crate::harness::{Client, KB, MB, Server, binary, eventually, request, show};

const LARGE_BYTES: usize = 40 * MB;

/// A server that holds a large string and a large set, and has been filled until it refuses writes.
/// Then it has had a little room made for small ones.
fn starved_server() -> (Server, Client) {
    let server = Server::start_on_faulty_machine("--shards 16 --save ''");
    let mut client = server.client();
    client.talk(&format!(
        "SETRANGE text {LARGE_BYTES} x => {}
         EVAL \"for n = 1, 1000 do redis.call('sadd', 'set', n .. ('m'):rep(40000)) end\" 0 => nil
         ZUNIONSTORE zset 1 set => 1000",
        LARGE_BYTES + 1
    ));
    server.limit_address_space_to(128 * MB);
    let mut fill = |id| client.ask(&format!("SETRANGE filler{id} {} x", 2 * MB));
    assert!((0..1000).any(|id| fill(id).starts_with("-OOM")));
    server.limit_address_space_to(72 * MB);
    (server, client)
}

#[test]
fn a_command_that_needs_more_than_the_system_has_is_refused() {
    let (_server, mut client) = starved_server();
    for command in [
        "SETRANGE other 400000000 x",
        "DUMP text",
        "SORT set ALPHA",
        "SUNION set set",
        "SUNIONSTORE other set set",
        "SINTERSTORE other set set",
        "ZUNIONSTORE other 2 set zset",
        "ZDIFFSTORE other 1 zset",
        "ZRANGESTORE other zset 0 -1",
    ] {
        let reply = client.ask(command);
        assert!(reply.starts_with("-OOM"), "{command}: {reply:.100}");
    }
    let results = client.pipeline((0..8).map(|id| format!("BITOP NOT other{id} text")));
    assert!(results[7].starts_with("-OOM"), "{results:?}");
    client.talk("SCARD set => 1000");
}

#[test]
fn a_small_cache_works_in_two_gigabytes() {
    let server = Server::start("--shards 16 --maxmemory 16mb --maxmemory-policy allkeys-lru");
    // This is with the gigabyte that the allocator takes unless a limit is there from the start.
    server.limit_address_space_to(2048 * MB - server.address_space());
    let mut client = server.client();
    for db in 0..16 {
        client.talk(&format!("SELECT {db} => OK"));
        for bytes in [8, 100, KB, 4 * KB, 15 * KB] {
            assert_eq!(client.fill(&format!("{bytes}:"), 0..100, bytes), 100);
        }
    }
}

#[test]
fn it_starts_under_a_limit_that_leaves_little_beside_a_gigabyte() {
    let mut shell = Command::new("sh");
    let start = "ulimit -v 1200000 && exec \"$0\" --port 0 --unixsocket s --shards 16 --save ''";
    let directory = tempfile::tempdir().unwrap();
    shell.args(["-c", start]).arg(binary().get_program()).current_dir(&directory);
    let mut server = shell.env_remove("RUST_LOG").stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let is_ready = log.any(|line| line.contains("is ready"));
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(is_ready);
}

#[test]
fn a_string_is_not_changed_while_the_system_could_not_hold_the_copy_that_this_takes() {
    let server = Server::start_on_faulty_machine("--shards 16 --save ''");
    let (mut client, mut reader) = (server.client(), server.client());
    client.talk("SETRANGE text 299999999 x => 300000000");
    server.limit_address_space_to(128 * MB);
    reader.send(request("GET text"));
    reader.socket().read_exact(&mut [0]).unwrap();
    client.talk("SETRANGE text 5 x => -OOM...\n SETBIT text 5 1 => -OOM...");
    drop(reader);
    eventually("it is no longer shared", || client.ask("SETBIT text 5 1") == "0");
}

#[test]
fn a_script_that_needs_more_than_the_system_has_fails() {
    let (_server, mut client) = starved_server();
    for script in [
        "return #('x'):rep(3e8)",
        "local all = {} for n = 1, 3000 do all[n] = n .. ('x'):rep(1e5) end",
        "return #redis.call('mget', 'text', 'text', 'text', 'text', 'text', 'text')",
        "return #redis.call('srandmember', 'set', -10000)",
    ] {
        let reply = client.ask(&format!("EVAL \"{script}\" 0"));
        assert!(reply.starts_with('-') && reply.contains("memory"), "{script}: {reply}");
    }
    client.talk("EVAL \"return #('x'):rep(1e5)\" 0 => 100000");
}

#[test]
fn a_request_or_reply_that_the_system_has_no_memory_for_ends_its_connection() {
    let (server, mut client) = starved_server();
    for (count, bytes) in [(1, 400 * MB), (4000, 100 * KB), (400_000, KB)] {
        let mut sender = server.client();
        sender.send(format!("*{}\r\n$3\r\nDEL\r\n", count + 1));
        let argument = [format!("${bytes}\r\n").as_bytes(), &vec![0; bytes], b"\r\n"].concat();
        (0..count).for_each(|_| sender.send_until_closed(&argument));
        let refusal = "-ERR Protocol error: the system has no memory for this request";
        assert_eq!(show(&sender.receive()), refusal);
    }
    let mut sender = server.client();
    sender.send("MULTI\r\n");
    let queued = request(&format!("ECHO {}", "x".repeat(20 * KB)));
    (0..20_000).for_each(|_| sender.send_until_closed(&queued));
    sender.rest();
    let mut reader = server.client();
    reader.send(format!("MULTI\r\n{}EXEC\r\n", "GETRANGE text 0 10000000\r\n".repeat(40)));
    assert!(reader.rest().len() < KB);
    client.talk("SCARD set => 1000");
}
