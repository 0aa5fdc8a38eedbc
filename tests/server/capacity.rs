//! `slotcache replay`, `SHARD FORECAST` and `shard-rebalance`.

mod snapshots;

use std::fs;

use rustix::process::{Signal, kill_process};

use crate::harness::{Fields, KB, MB, Server, binary, eventually, run_to_end};

const LIMITED: &str = "--shards 1 --maxmemory 2mb --maxmemory-policy allkeys-lru";

/// The figures of the first outcome of `slotcache replay`.
fn replay(flags: &str) -> serde_json::Value {
    let text = run_to_end(&format!("replay --json {flags}"));
    serde_json::from_str::<Vec<_>>(&text).expect(&text).remove(0)
}

fn hit_ratio(outcome: &serde_json::Value) -> f64 {
    outcome["hit_ratio"].as_f64().unwrap()
}

#[test]
fn a_live_replay_agrees_with_an_offline_one() {
    let server = Server::start("--shards 2 --maxmemory 512kb --maxmemory-policy allkeys-adaptive");
    let workload = "--workload scan --keys 20000 --requests 60000";
    let live = replay(&format!("{workload} --server 127.0.0.1:{}", server.port));
    let offline =
        replay(&format!("{workload} --shards 2 --maxmemory 512kb --policy allkeys-adaptive"));
    assert!((hit_ratio(&live) - hit_ratio(&offline)).abs() < 0.01, "{live} {offline}");
    assert_eq!((&live["maxmemory"], &live["policy"]), (&offline["maxmemory"], &offline["policy"]));
    assert_eq!(live["hits"], server.client().figure("keyspace_hits"));
}

#[test]
fn a_live_replay_overwrites_only_when_told_to() {
    let server = Server::start("");
    let (mut client, trace) = (server.client(), server.path("trace.csv"));
    client.talk("SET a precious => OK");
    fs::write(&trace, "key,op,size,ttl\nb,get,3,100\nb,get\na,set,2\n").unwrap();
    let flags = format!("{} --server 127.0.0.1:{}", trace.display(), server.port);
    let refusal = binary().arg("replay").args(flags.split(' ')).output().unwrap().stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("--overwrite"));
    assert_eq!(client.text("GET a"), "precious");
    assert_eq!(hit_ratio(&replay(&format!("{flags} --overwrite"))), 0.5);
    assert_eq!([client.text("GET a"), client.text("GET b")], ["xx", "xxx"]);
    assert!((1..=100).contains(&client.number("TTL b")));
}

#[test]
fn an_offline_replay_follows_a_config() {
    let directory = tempfile::tempdir().unwrap();
    let replay_with = |more: &str, requests: u32| {
        let config = directory.path().join("slotcache.conf");
        let text = format!("shards 8\nmaxmemory 2mb\nmaxmemory-policy allkeys-lru\n{more}");
        fs::write(&config, text).unwrap();
        replay(&format!(
            "--workload hot-tag --keys 12000 --skew 0 --requests {requests} --config {}",
            config.display()
        ))
    };
    let (plain, mixed) = (
        replay_with("shard-rebalance no", 100_000),
        replay_with("shard.3.maxmemory-policy noeviction", 1),
    );
    assert_eq!((&plain["maxmemory"], &plain["shards"]), (&(2 * MB).into(), &8.into()));
    assert_eq!(mixed["policy"], "allkeys-lru+noeviction");
    let lending = replay_with("", 100_000);
    assert!(plain["keys"].as_u64() < Some(9000) && lending["keys"].as_u64() > Some(11_000));
}

#[test]
fn what_ifs_come_as_lists_tables_and_plots() {
    let directory = tempfile::tempdir().unwrap();
    let plot = directory.path().join("time.svg");
    let text = run_to_end(&format!(
        "replay --workload zipf --requests 50000 --shards 2,3 --maxmemory 600kb --policy allkeys-lru \
         --warmup 10% --at 0.2s:add,80%:lose=0 --per-shard --timeline {}",
        plot.display()
    ));
    let first_cells = text.lines().filter_map(|line| line.split_whitespace().next());
    let expected = "shards 2 3 600kb, shard 0 1 2 600kb, shard 0 1 2 3";
    assert_eq!(first_cells.collect::<Vec<_>>().join(" "), expected, "{text}");
    assert!(text.contains("gone") && fs::read_to_string(plot).unwrap().contains("lose=0"));
}

#[test]
fn the_forecast_appears_once_there_is_traffic() {
    let server = Server::start(LIMITED);
    let mut client = server.client();
    assert!(client.ask("SHARD FORECAST").contains("too little traffic"));
    client.talk("SHARD FORECAST 1 => -ERR shards are numbered 0 to 0");

    replay(&format!(
        "--workload zipf --skew 0 --keys 30000 --requests 250000 --server 127.0.0.1:{}",
        server.port
    ));
    let reply = client.ask("SHARD FORECAST 0");
    assert!(["ready", "0.25x", "4x", "allkeys-adaptive"].iter().all(|word| reply.contains(word)));
    let forecast = Fields::parse(&client.info("forecast")["forecast0"], ",", '=');
    let ratios =
        ["limit_x0.5", "limit_x1", "limit_x4"].map(|name| forecast[name].parse::<f64>().unwrap());
    assert!(ratios[0] + 0.1 < ratios[1] && ratios[1] + 0.1 < ratios[2], "{reply}");
    assert!(client.text("MEMORY DOCTOR").contains("with a limit of 4.00M"));

    client.talk("CONFIG SET maxmemory-forecast no => OK");
    assert!(client.ask("SHARD FORECAST 0").contains("off"));
}

#[test]
fn lending_keeps_the_total_and_spares_own_limits() {
    let server = Server::start(
        "cache.conf --shards 3 --maxmemory 3mb --shard.2.maxmemory 1mb --maxmemory-policy allkeys-lru \
         --shard-rebalance yes",
    );
    let (mut client, mut writer) = (server.client(), server.client());
    let tag = client.tag_of(0);
    eventually("the busy shard has grown", || {
        writer.fill(&tag, 0..2000, KB);
        assert_eq!(client.figure("maxmemory"), 3 * MB);
        client.shard(0).number("maxmemory") > MB + 32 * KB
    });
    assert_eq!(client.shard(2).number("maxmemory"), MB);

    client.talk("CONFIG SET hz 20 => OK");
    kill_process(server.pid(), Signal::HUP).unwrap();
    eventually("it reloads", || server.log().contains("reloaded"));
    assert!(client.shard(0).number("maxmemory") > MB);
    client.talk("CONFIG SET shard-rebalance no => OK");
    assert_eq!(client.shard(0).number("maxmemory"), MB);
}
