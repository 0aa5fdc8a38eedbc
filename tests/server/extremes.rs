//! Arguments and settings at the edges of what is accepted. The server must outlive them all.

use std::net::Shutdown;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::harness::extremes::{self, Choose, Request, USAGES, Usage};
use crate::harness::{Client, Server, request};

/// These would stop or hold the server, or have it connect to another.
const LEFT_OUT: [&str; 5] = ["SHUTDOWN", "CLIENT PAUSE", "REPLICAOF", "SLAVEOF", "FAILOVER"];

/// Sends the requests on a connection of their own, and waits until the server is done with it.
fn send_all(server: &Server, requests: impl IntoIterator<Item = Request>) {
    let (mut client, mut bytes) = (server.client(), Vec::new());
    requests.into_iter().for_each(|request| proto::write_request(&mut bytes, &request));
    client.send_until_closed(&bytes);
    let _ = client.socket().shutdown(Shutdown::Write);
    client.rest();
}

/// Mostly `usage`, in one of the ways that a command can be run.
fn conversation(usage: &Usage, others: &[&Usage], choose: Choose) -> Vec<Request> {
    let mut requests: Vec<_> = (0..12)
        .map(|_| if choose(4) > 0 { usage } else { others[choose(others.len())] }.request(choose))
        .collect();
    match choose(4) {
        0 => requests.insert(0, extremes::words_of("HELLO 3")),
        1 => {
            requests.insert(0, extremes::words_of("MULTI"));
            requests.push(extremes::words_of("EXEC"));
        }
        2 => {
            let script = ["EVAL", "return redis.call(unpack(ARGV))", "0"];
            requests.iter_mut().for_each(|words| drop(words.splice(..0, script.map(Vec::from))));
        }
        _ => {}
    }
    requests
}

/// `EXTREME_ROUNDS` makes it search for longer.
fn outlives_every_command(flags: &str) {
    let rounds = std::env::var("EXTREME_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let server = Server::start(&format!("{flags} --maxmemory 16mb --proto-max-bulk-len 1mb"));
    let usages = Vec::from_iter(USAGES.iter().filter(|usage| !LEFT_OUT.contains(&usage.name)));
    let mut rng = SmallRng::seed_from_u64(flags.len() as u64);
    for (step, usage) in usages.iter().cycle().take(rounds * usages.len()).enumerate() {
        if step % 64 == 0 {
            let samples = extremes::sample_keys().flat_map(extremes::making);
            send_all(&server, [extremes::words_of("FLUSHALL")].into_iter().chain(samples));
        }
        send_all(&server, conversation(usage, &usages, &mut |bound| rng.random_range(..bound)));
    }
    server.client().talk("PING => PONG");
}

#[test]
fn no_arguments_upset_the_server() {
    outlives_every_command("--shards 3 --notify-keyspace-events KEA --slowlog-log-slower-than 0");
}

#[test]
fn no_arguments_upset_a_cluster_node() {
    outlives_every_command("--shards 2 --cluster-enabled yes");
}

#[test]
fn no_huge_setting_upsets_the_server() {
    // It leaves out the directives that are only accepted.
    const MANUAL: &str = include_str!("../../docs/configuration.md");
    let server = Server::start("--shards 2");
    let mut client = server.client();
    let (settings, mut accepted) = (client.call("CONFIG GET *"), 0);
    for setting in settings.as_slice().unwrap().chunks(2) {
        let [name, old] = [0, 1].map(|at| setting[at].as_str().unwrap());
        if old.parse::<i64>().is_err() || !MANUAL.contains(&format!("| `{name}`")) {
            continue;
        }
        for value in ["0", "2147483647", "9223372036854775807", "18446744073709551615"] {
            if client.ask(&format!("CONFIG SET {name} {value}")) == "OK" {
                use_everything(&mut client);
                client.talk(&format!("CONFIG SET {name} {old} => OK"));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 40, "{accepted}");
}

fn use_everything(client: &mut Client) {
    let replies = client.pipeline([
        "SETRANGE a 9000000000000000000 x",
        "SET a 1 PX 1",
        "XADD s MAXLEN ~ 0 * a b",
        "EVAL 'for i = 1, 2e4 do end' 0",
        "AUTH nobody wrong",
        "SHARD FORECAST",
        "MEMORY DOCTOR",
        "MEMORY STATS",
        "INFO",
    ]);
    assert!(replies[0].starts_with('-'), "{}", replies[0]);
}

#[test]
fn a_reply_without_values_is_bounded_too() {
    let server = Server::start("--shards 2 --maxmemory-clients 1mb");
    let mut bystander = server.client();
    bystander
        .talk(&format!("RPUSH l{} => 30000\nSETRANGE v1 20000 x => 20001", " 1".repeat(30_000)));
    for pattern in ["nothing", "v*"] {
        let mut client = server.client();
        client.send(request(&format!(
            "SORT l BY nosort{}",
            format!(" GET {pattern}").repeat(30_000)
        )));
        assert_eq!(client.rest(), "");
    }
    let mut client = server.client();
    client.send(format!("MULTI\r\n{}SET done 1\r\nEXEC\r\n", "LPOS l 1 COUNT 0\r\n".repeat(9)));
    assert!(!client.rest().contains(':'));
    bystander.talk("GET done => '1'");
}
