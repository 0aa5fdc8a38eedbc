//! What one client may cost the server and the other clients.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use proto::Value;

use crate::harness::{Client, KB, MB, Server, eventually, request, show};

const FULL: &str = "-ERR max number of clients reached\r\n";

/// The start of a `SET` whose value never ends.
fn unfinished_set(sent_bytes: usize) -> Vec<u8> {
    format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${}\r\n{}", 400 * MB, "v".repeat(sent_bytes)).into()
}

/// A server whose one shard is nearly full, and a client of it.
fn nearly_full_cache() -> (Server, Client) {
    let server = Server::start("--shards 1 --maxmemory 4mb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    client.fill("key", 0..3000, KB);
    (server, client)
}

#[track_caller]
fn assert_takes_writes_and_lost_nothing(client: &mut Client) {
    client.fill("key", 3000..3100, KB);
    client.talk("DBSIZE => 3100");
}

#[test]
fn maxclients_refuses_one_too_many() {
    let server = Server::start("--maxclients 2");
    let (mut first, mut second) = (server.client(), server.client());
    assert_eq!(server.client().rest(), FULL);
    second.talk("QUIT => OK");
    second.rest();
    server.client().talk("PING => PONG");
    assert_eq!(first.figure("rejected_connections"), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn running_out_of_descriptors_refuses_clients_and_recovers() {
    use rustix::process::{Resource, Rlimit, prlimit};

    let server = Server::start("--shards 2");
    let mut admin = server.client();
    admin.talk("PING => PONG");
    let limit = Rlimit { current: Some(40), maximum: Some(40) };
    prlimit(Some(server.pid()), Resource::Nofile, limit).unwrap();
    let mut crowd: Vec<_> = (0..60).map(|_| server.client()).collect();
    // A connection that is left waiting is what would make the acceptor spin.
    assert_eq!(crowd[59].rest(), FULL);
    assert_eq!(admin.figure("connected_clients") + admin.figure("rejected_connections"), 61);
    drop(crowd);
    eventually("the crowd has left", || admin.figure("connected_clients") == 1);
    server.client().talk("PING => PONG");
}

#[test]
fn timeout_closes_an_idle_client() {
    let server = Server::start("--timeout 1");
    assert_eq!(server.client().rest(), "");
}

#[test]
fn the_query_buffer_limit_closes_a_client() {
    let server = Server::start("--client-query-buffer-limit 1mb");
    let mut client = server.client();
    client.send_until_closed(&unfinished_set(3 * MB));
    assert_eq!(client.rest(), "");
    assert_eq!(server.client().figure("client_query_buffer_limit_disconnections"), 1);
}

#[test]
fn the_output_buffer_limits_close_a_client() {
    for limits in ["2mb 0 0", "0 512kb 1"] {
        let server = Server::start(&format!("--client-output-buffer-limit normal {limits}"));
        let (mut admin, mut client) = (server.client(), server.client());
        admin.fill("big", 0..1, MB);
        client.send(request("GET big0").repeat(100));
        eventually("it is closed", || {
            admin.figure("client_output_buffer_limit_disconnections") == 1
        });
        assert!(client.rest().len() < 100 * MB);
    }
}

#[test]
fn a_client_that_never_reads_costs_no_keys_and_little_memory() {
    let (server, mut admin) = nearly_full_cache();
    let mut deaf = server.client();
    let before = admin.info("");
    let requests = request("GET key1").repeat(200_000);
    deaf.send(&requests);
    let all_sent = before.number("total_net_input_bytes") + requests.len();
    eventually("it has all been read", || admin.figure("total_net_input_bytes") >= all_sent);
    let limit = before.number("used_memory_rss") + requests.len() + 32 * MB;
    assert!(admin.figure("used_memory_rss") < limit);
    assert_takes_writes_and_lost_nothing(&mut admin);
    assert_eq!(admin.figure("connected_clients"), 2);
}

#[test]
fn declared_lengths_cost_nothing() {
    let (server, mut admin) = nearly_full_cache();
    let mut clients: Vec<_> = (0..40).map(|_| server.client()).collect();
    for (client, number) in clients.iter_mut().zip(0..) {
        let start = if number % 2 == 0 { unfinished_set(1) } else { b"*100000000\r\n".into() };
        client.send([request("PING"), start].concat());
        client.receive();
    }
    assert!(admin.figure("mem_clients_normal") < 8 * MB);
    assert_takes_writes_and_lost_nothing(&mut admin);
}

#[test]
fn a_million_commands_may_be_written_before_any_reply_is_read() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.fill("key", 0..1, 50);
    client.send([request("INCR n"), request("GET key0")].concat().repeat(500_000));
    for count in 1..=500_000 {
        assert_eq!(client.receive(), Value::Integer(count));
        assert_eq!(client.receive(), Value::bulk([b'v'; 50]));
    }
}

#[test]
fn maxmemory_clients_drops_the_greediest() {
    let (server, mut admin) = nearly_full_cache();
    admin.talk("CONFIG SET maxmemory-clients 8mb => OK");
    let [mut modest, mut exempt, mut greedy] = [(); 3].map(|()| server.client());
    exempt.talk("CLIENT NO-EVICT ON => OK");
    modest.send(unfinished_set(500 * KB));
    exempt.send(unfinished_set(12 * MB));
    greedy.send_until_closed(&unfinished_set(12 * MB));
    assert_eq!(greedy.rest(), "");
    eventually("it is counted", || admin.figure("evicted_clients") == 1);
    assert_eq!(admin.figure("connected_clients"), 3);
    assert_takes_writes_and_lost_nothing(&mut admin);
}

fn unix_client(server: &Server) -> Client {
    Client::over(UnixStream::connect(server.path("cache.sock")).unwrap().into())
}

#[test]
fn replies_keep_flowing_while_the_same_clients_script_runs() {
    let server = Server::start("--shards 2 --unixsocket cache.sock --busy-reply-threshold 10");
    let (mut admin, mut client) = (server.client(), unix_client(&server));
    admin.fill("key", 0..1, 3000);
    // These fill the socket, but are too few to hold the script back.
    client.send(request("GET key0").repeat(280));
    admin.await_field("keyspace_hits", "280");
    client.send(request("EVAL 'while true do end' 0"));
    eventually("the script runs", || admin.ask("PING").starts_with("-BUSY"));
    for _ in 0..280 {
        assert_eq!(client.receive(), Value::bulk([b'v'; 3000]));
    }
    admin.talk("SCRIPT KILL => OK");
    assert!(show(&client.receive()).contains("killed"));
}

#[test]
fn every_command_that_arrived_runs_though_its_client_has_gone() {
    let server = Server::start("--shards 16 --unixsocket cache.sock");
    let mut admin = server.client();
    admin.fill("key", 0..1, 1000);
    // The replies are far more than a socket holds, so most commands are waiting when it closes.
    let commands = [request("INCR n"), request("GET key0")].concat().repeat(20_000);
    for mut client in [server.client(), unix_client(&server)] {
        admin.talk("SET n 0 => OK");
        let (mut polled, before) = (0, admin.figure("total_net_input_bytes"));
        client.send(&commands);
        eventually("it has all arrived", || {
            polled += request("INFO").len();
            admin.figure("total_net_input_bytes") >= before + commands.len() + polled
        });
        assert_ne!(admin.ask("GET n"), "'20000'");
        drop(client);
        eventually("they have all run", || admin.ask("GET n") == "'20000'");
    }
    admin.await_field("connected_clients", "1");
}

#[test]
fn commands_behind_a_slow_one_run_after_the_end_of_the_input() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.send("SAVE\r\nINCR n\r\nBLPOP nothing 0\r\nINCR n\r\n");
    client.socket().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.rest(), "+OK\r\n:1\r\n");
}
