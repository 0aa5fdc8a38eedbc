//! Starting and stopping.

use std::net::{Ipv4Addr, TcpListener};

use rustix::process::{Signal, kill_process};

use crate::harness::{Server, request, run_to_end};

#[test]
fn help_and_version_start_nothing() {
    assert!(run_to_end("--help").contains("--maxmemory-policy"));
    let version = concat!("slotcache server v=7.4.0 slotcache_version=", env!("CARGO_PKG_VERSION"));
    assert!(run_to_end("--version").starts_with(version));
}

#[test]
fn one_line_tells_the_address_the_shards_and_their_limits() {
    let server =
        Server::start("--bind 127.0.0.1 --shards 3 --maxmemory 5mb --shard.2.maxmemory 1mb");
    let expected = format!(
        "is ready on 127.0.0.1:{} with 3 shards: 2 x (2.00M, noeviction, lending), \
         1 x (1.00M, noeviction)",
        server.port
    );
    assert!(server.log().contains(&expected));
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let refusal = Server::refusal("", &format!("--port {}", address.port()));
    assert!(refusal.contains(&format!("cannot listen on {address}")), "{refusal}");
}

#[test]
fn it_must_listen_somewhere() {
    assert!(Server::refusal("", "--port 0").contains("nowhere to listen"));
}

#[test]
fn only_an_optional_address_may_be_unavailable() {
    // An IPv6 socket that takes only IPv6 cannot be bound to a mapped IPv4 address.
    let unavailable = "::ffff:127.0.0.1";
    Server::start(&format!("--bind 127.0.0.1 -{unavailable}")).client().talk("PING => PONG");
    let refusal = Server::refusal("", &format!("--bind 127.0.0.1 {unavailable}"));
    assert!(refusal.contains(&format!("cannot listen on [{unavailable}]")), "{refusal}");
}

#[test]
fn signals_stop_it_cleanly() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::start("--shards 4 --pidfile pid");
        assert_eq!(server.read("pid").trim(), server.pid().as_raw_nonzero().to_string());
        let mut client = server.client();
        client.fill("key", 0..100, 10);
        kill_process(server.pid(), signal).unwrap();
        assert!(server.wait().success());
        assert_eq!(client.rest(), "");
        assert!(!server.path("pid").exists());
    }
}

#[test]
fn shutdown_answers_the_commands_before_it_and_stops() {
    let mut server = Server::start("--shards 4");
    let mut client = server.client();
    client.talk(
        "SHUTDOWN ABORT => -ERR No shutdown in progress.
         SHUTDOWN SAVE NOSAVE => -ERR syntax error",
    );
    client.send([request("SET a b"), request("SHUTDOWN NOSAVE NOW"), request("PING")].concat());
    assert_eq!(client.rest(), "+OK\r\n");
    assert!(server.wait().success());
}

#[test]
fn shards_are_pinned_unless_told_not_to_be() {
    let cpus = |flags| {
        let server = Server::start(flags);
        (0..3).map(|shard| server.client().shard(shard)["cpu"].clone()).collect::<Vec<_>>()
    };
    assert!(cpus("--shards 3").iter().all(|cpu| cpu.parse::<usize>().is_ok()));
    assert_eq!(cpus("--shards 3 --pin-shards no"), ["-1"; 3]);
}

#[test]
fn it_runs_with_the_most_shards() {
    let server = Server::start("--shards 256");
    let mut client = server.client();
    client.fill("key", 0..2000, 10);
    assert_eq!(client.scan().len(), 2000);
    assert_eq!(client.shard(255).number("slots"), 64);
}
