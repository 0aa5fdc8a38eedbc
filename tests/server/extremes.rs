//! Arguments and settings at the edges of what is accepted. The server must outlive them all.

use std::net::Shutdown;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::harness::extremes::{self, Choose, Request, USAGES, Usage};
use crate::harness::{Client, Server, request, show};

/// These would stop or hold the server, or have it connect to another.
const LEFT_OUT: [&str; 7] =
    ["SHUTDOWN", "CLIENT PAUSE", "SHARD DOWN", "REPLICAOF", "SLAVEOF", "FAILOVER", "MIGRATE"];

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

/// Tries every command, and calls `review` now and then. `EXTREME_ROUNDS` makes it go on for longer.
fn try_every_command(flags: &str, review: impl Fn(&mut Server, &str)) {
    let rounds = std::env::var("EXTREME_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let flags = format!("{flags} --maxmemory 64mb --proto-max-bulk-len 1mb");
    let mut server = Server::start(&flags);
    let usages = Vec::from_iter(USAGES.iter().filter(|usage| !LEFT_OUT.contains(&usage.name)));
    let mut rng = SmallRng::seed_from_u64(flags.len() as u64);
    for _ in 0..rounds {
        for some in usages.chunks(64) {
            let samples = extremes::sample_keys().flat_map(extremes::making);
            send_all(&server, [extremes::words_of("FLUSHALL")].into_iter().chain(samples));
            for usage in some {
                let choose = &mut |bound| rng.random_range(..bound);
                send_all(&server, conversation(usage, &usages, choose));
            }
            review(&mut server, &flags);
        }
    }
}

#[test]
fn no_arguments_upset_the_server_or_its_log() {
    let flags = "--shards 3 --notify-keyspace-events KEA --slowlog-log-slower-than 0 \
                 --appendonly yes --appendfsync no";
    try_every_command(flags, |server, flags| {
        let before = keys_that_last(&mut server.client(), 10_000_000);
        let after = keys_that_last(&mut server.restart(flags), 0);
        before.iter().zip(&after).for_each(|(before, after)| assert_eq!(before, after));
        assert_eq!(before.len(), after.len());
    });
}

/// Every key with its deadline and value, after taking away the deadlines within `soon_ms`.
fn keys_that_last(client: &mut Client, soon_ms: u64) -> Vec<String> {
    const SCRIPT: &str = "
        local call, soon, all = redis.call, tonumber(ARGV[1]), {}
        local function sorted(list) table.sort(list) return list end
        local read = {
            string = function(key) return call('GET', key) end,
            list = function(key) return call('LRANGE', key, 0, -1) end,
            set = function(key) return sorted(call('SMEMBERS', key)) end,
            zset = function(key) return call('ZRANGE', key, 0, -1, 'WITHSCORES') end,
            stream = function(key)
                return {call('XRANGE', key, '-', '+'), call('XINFO', 'GROUPS', key)}
            end,
            hash = function(key)
                local fields = sorted(call('HKEYS', key))
                for at, name in ipairs(fields) do
                    local function ask(command) return call(command, key, 'FIELDS', 1, name)[1] end
                    if ask('HPTTL') < soon then ask('HPERSIST') end
                    fields[at] = {name, call('HGET', key, name), ask('HPEXPIRETIME')}
                end
                return fields
            end,
        }
        for db = 0, 15 do
            call('SELECT', db)
            for _, key in ipairs(sorted(call('KEYS', '*'))) do
                if call('PTTL', key) < soon then call('PERSIST', key) end
                local value = read[call('TYPE', key).ok]
                all[#all + 1] = value and {db, key, call('PEXPIRETIME', key), value(key)}
            end
        end
        return all";
    let reply = client.call(&format!(r#"EVAL "{SCRIPT}" 0 {soon_ms}"#));
    reply.as_slice().unwrap_or_else(|| panic!("{reply:?}")).iter().map(show).collect()
}

#[test]
fn no_arguments_upset_a_cluster_node() {
    let review = |server: &mut Server, _: &str| server.client().talk("PING => PONG");
    try_every_command("--shards 2 --cluster-enabled yes", review);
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
