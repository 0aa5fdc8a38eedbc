//! A port for each shard, and the Unix socket.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;

use nix::unistd::{Gid, Group, getegid, geteuid};
use rustix::process::{Signal, kill_process};

use crate::harness::{Client, Fields, MB, Server, eventually};

/// A server, and a client of each shard's port. `b`, `c` and `a` are on shards 0, 1 and 2.
fn three_ports() -> (Server, [Client; 3]) {
    let server = Server::start("--shards 3 --shard-base-port {port+1} --maxmemory 30mb");
    let clients = [1, 2, 3].map(|offset| server.client_at(offset));
    (server, clients)
}

#[test]
fn any_port_serves_any_key_but_lists_only_its_own() {
    let (server, [mut zero, mut one, mut two]) = three_ports();
    assert!(server.log().contains(&format!(":{}-{}", server.port + 1, server.port + 3)));
    zero.talk("MSET a 1 b 2 c 3 {a}2 4 => OK\nKEYS * => ['b']");
    one.talk("MGET a b => ['1', '2']\nDBSIZE => 1\nRANDOMKEY => 'c'");
    assert_eq!(two.scan(), ["a", "{a}2"]);
    assert!(two.info("keyspace")["db0"].starts_with("keys=2,"));
    server.client().talk("DBSIZE => 4");
}

#[test]
fn a_loan_earlier_in_the_pipeline_does_not_widen_the_view() {
    let (_server, [mut zero, ..]) = three_ports();
    let replies = zero.pipeline(["MSET a 1 c 3", "RENAME a b", "KEYS *", "RENAME b a", "DBSIZE"]);
    assert_eq!(replies, ["OK", "OK", "['b']", "OK", "0"]);
}

#[test]
fn info_and_config_concern_the_port_s_shard() {
    let (server, [mut zero, mut one, _]) = three_ports();
    one.talk(
        "CONFIG SET maxmemory 1mb maxmemory-policy allkeys-lru timeout 900 => OK
         CONFIG GET maxmemory => ['maxmemory', '1048576']
         GET c => nil",
    );
    zero.talk(
        "CONFIG GET maxmemory-policy timeout => ['maxmemory-policy', 'noeviction', 'timeout', '900']
         CONFIG GET shard.1.maxmemory => ['shard.1.maxmemory', '1048576']
         CONFIG RESETSTAT => OK",
    );
    assert_eq!([zero.figure("maxmemory"), one.figure("maxmemory")], [10 * MB, MB]);
    assert_eq!([zero.figure("keyspace_misses"), one.figure("keyspace_misses")], [0, 1]);
    assert_eq!(server.client().figure("maxmemory"), 21 * MB);
    assert_eq!(one.figure("tcp_port"), usize::from(server.port + 2));
    assert_eq!(zero.shard(2).number("port"), usize::from(server.port + 3));
}

#[test]
fn flushes_clear_every_shard_and_shard_flush_one() {
    let (_server, [mut zero, ..]) = three_ports();
    zero.talk(
        "MSET a 1 b 2 c 3 => OK
         SHARD FLUSH 3 => -ERR shards are numbered 0 to 2
         SHARD FLUSH 1 => OK
         MGET a b c => ['1', '2', nil]
         FLUSHDB => OK
         EXISTS a b => 0
         SET a 1 => OK
         FLUSHALL => OK
         EXISTS a => 0",
    );
}

#[test]
fn a_shard_s_port_leads_to_its_thread() {
    let (server, _) = three_ports();
    for shard in 0..3 {
        // A thread whose CPU is crowded may hand a connection on.
        eventually("a new connection is on the shard's thread", || {
            let info = server.client_at(1 + shard).text("CLIENT INFO");
            Fields::parse(&info, " ", '=').number("io-thread") == usize::from(shard)
        });
    }
}

#[test]
fn a_shard_s_port_in_use_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let refusal = Server::refusal("", &format!("--shards 1 --shard-base-port {}", address.port()));
    assert!(refusal.contains(&format!("cannot listen on {address}")), "{refusal}");
}

#[test]
fn a_unix_socket_serves_and_is_removed_at_the_end() {
    let mut server = Server::start("--port 0 --unixsocket cache.sock --unixsocketperm 660");
    let path = server.path("cache.sock");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o660);
    let mut client = Client::over(UnixStream::connect(&path).unwrap().into());
    client.talk("MSET a 1 b 2 => OK\nDBSIZE => 2");
    let info = Fields::parse(&client.text("CLIENT INFO"), " ", '=');
    assert_eq!([&info["addr"], &info["flags"]], ["cache.sock:0", "U"]);
    kill_process(server.pid(), Signal::TERM).unwrap();
    assert!(server.wait().success() && !path.exists());
}

#[test]
fn only_an_abandoned_socket_is_replaced() {
    let mut first = Server::start("--unixsocket cache.sock");
    let flags = |path: std::path::PathBuf| format!("--port 0 --unixsocket '{}'", path.display());
    for name in ["cache.sock", "cache.conf"] {
        assert!(Server::refusal("", &flags(first.path(name))).contains("cannot listen on"));
        assert!(first.path(name).exists());
    }
    kill_process(first.pid(), Signal::KILL).unwrap();
    first.wait();
    let _second = Server::start(&flags(first.path("cache.sock")));
    Client::over(UnixStream::connect(first.path("cache.sock")).unwrap().into())
        .talk("PING => PONG");
}

#[test]
fn a_unix_socket_gets_its_group() {
    // Only root may give a file to a group that it is not in.
    let wanted = if geteuid().is_root() { Gid::from_raw(1) } else { getegid() };
    let name = Group::from_gid(wanted).unwrap().unwrap().name;
    let server = Server::start(&format!("--unixsocket cache.sock --unixsocketgroup {name}"));
    assert_eq!(server.path("cache.sock").metadata().unwrap().gid(), wanted.as_raw());
    let refusal = Server::refusal("", "--unixsocket cache.sock --unixsocketgroup no-such-group");
    assert!(refusal.contains("there is no group 'no-such-group'"), "{refusal}");
}
