//! `metrics-port`, and the figures that Redis lacks.

use std::net::{Ipv4Addr, TcpListener};

use rustix::process::{Signal, kill_process};

use crate::harness::{Client, Fields, KB, MB, Server, eventually, run_to_end};

fn fetch(server: &Server, request: &str) -> String {
    let mut client = server.client_at(1);
    client.send(request);
    client.rest()
}

fn get(server: &Server, path: &str) -> String {
    fetch(server, &format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

fn scrape(server: &Server) -> Fields {
    let response = get(server, "/metrics");
    assert!(response.starts_with("HTTP/1.1 200 OK\r\n"), "{response}");
    Fields::parse(&response.split_once("\r\n\r\n").unwrap().1.replace("slotcache_", ""), "\n", ' ')
}

fn value(metrics: &Fields, name: &str) -> f64 {
    metrics[name].parse().unwrap()
}

/// Returns once each knows that the other is there.
fn replica_of(master: &Server) -> Server {
    let flags = format!("--replicaof 127.0.0.1 {} --metrics-port {{port+1}}", master.port);
    let replica = Server::start(&format!("--shards 1 {flags}"));
    replica.client().await_field("master_link_status", "up");
    eventually("it is online", || master.client().text("INFO").contains("state=online"));
    replica
}

#[test]
fn a_stalled_replica_lags_by_what_was_written_since() {
    let master = Server::start("--repl-diskless-sync-delay 0 --metrics-port {port+1}");
    let replica = replica_of(&master);
    let lag = |unit: &str| {
        let name = format!(r#"replica_lag_{unit}{{replica="127.0.0.1:{}"}}"#, replica.port);
        value(&scrape(&master), &name)
    };
    kill_process(replica.pid(), Signal::STOP).unwrap();
    eventually("it is silent", || lag("seconds") > 1.2);
    master.client().fill("key", 0..100, KB);
    assert!(lag("bytes") >= 100.0 * KB as f64);
    kill_process(replica.pid(), Signal::CONT).unwrap();
    eventually("it has caught up", || lag("bytes") == 0.0);
}

#[test]
fn latencies_and_evicted_bytes_add_up_and_name_no_key() {
    let server = Server::start(
        "--shards 1 --maxmemory 1mb --maxmemory-policy allkeys-lru --metrics-port {port+1}",
    );
    let mut client = server.client();
    client.fill("secret", 0..2000, KB);
    client.pipeline(["KEYS secret1*"; 7]);
    let metrics = scrape(&server);
    let latency = |part: &str| value(&metrics, &format!("command_latency_seconds_{part}"));
    assert_eq!(latency(r#"count{command="keys"}"#), 7.0);
    assert_eq!(latency(r#"bucket{command="keys",le="+Inf"}"#), 7.0);
    assert_eq!(latency(r#"bucket{command="keys",le="1e-06"}"#), 0.0);
    let seconds = value(&metrics, r#"command_duration_seconds_total{command="keys"}"#);
    assert_eq!(latency(r#"sum{command="keys"}"#), seconds);
    let [keys, bytes] =
        ["keys", "bytes"].map(|of| value(&metrics, &format!(r#"evicted_{of}_total{{shard="0"}}"#)));
    assert!((1024.0..1100.0).contains(&(bytes / keys)), "{bytes} in {keys}");
    assert_eq!(client.figure("evicted_bytes") as f64, bytes);
    assert!(!get(&server, "/metrics").contains("secret"));
}

#[test]
fn each_shard_has_its_own_series() {
    let server = Server::start("--shards 2 --shard.1.maxmemory 1mb --metrics-port {port+1}");
    // `b` is on shard 0 and `a` on shard 1.
    server.client().talk(
        "SET a 1 EX 1000 => OK
         SET {a}2 x => OK
         GET a => '1'
         GET b => nil
         INCR {a}2 => -ERR...",
    );
    let metrics = scrape(&server);
    for (name, expected) in [
        (r#"keys{shard="0"}"#, 0.0),
        (r#"keys{shard="1"}"#, 2.0),
        (r#"evictable_keys{shard="1"}"#, 0.0),
        (r#"no_ttl_ratio{shard="1"}"#, 0.5),
        (r#"keyspace_hits_total{shard="1"}"#, 1.0),
        (r#"keyspace_misses_total{shard="0"}"#, 1.0),
        (r#"memory_limit_bytes{shard="1"}"#, MB as f64),
        (r#"policy_info{shard="1",policy="noeviction"}"#, 1.0),
        (r#"command_calls_total{command="get"}"#, 2.0),
        (r#"errors_total{code="ERR"}"#, 1.0),
        ("commands_total", 5.0),
        ("connections_total", 1.0),
    ] {
        assert_eq!(value(&metrics, name), expected, "{name}");
    }
    assert!(!metrics.0.contains_key(r#"memory_limit_bytes{shard="0"}"#));
}

#[test]
fn the_forecast_is_among_the_metrics() {
    let server = Server::start(
        "--shards 1 --maxmemory 1mb --maxmemory-policy allkeys-lru --metrics-port {port+1}",
    );
    let workload = "--workload zipf --skew 0 --keys 30000 --requests 200000";
    run_to_end(&format!("replay {workload} --server 127.0.0.1:{}", server.port));
    let metrics = scrape(&server);
    let [present, larger] = [1, 4].map(|factor| {
        let labels = format!(r#"shard="0",limit_factor="{factor}",policy="allkeys-lru""#);
        value(&metrics, &format!("forecast_hit_ratio{{{labels}}}"))
    });
    assert!(present + 0.2 < larger, "{present} {larger}");
}

#[test]
fn the_alerts_and_the_dashboard_use_only_metrics_that_exist() {
    let server = Server::start(
        "--shards 1 --maxmemory 1mb --maxmemory-policy allkeys-lru --metrics-port {port+1} \
         --repl-diskless-sync-delay 0",
    );
    server.client().fill("key", 0..2000, KB);
    server.client().talk("NOPE => -ERR...");
    let replica = replica_of(&server);
    let mut metrics = scrape(&server);
    metrics.0.extend(scrape(&replica).0);
    let text = concat!(
        include_str!("../../deploy/monitoring/alerts.yml"),
        include_str!("../../deploy/monitoring/dashboard.json")
    );
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter_map(|word| word.strip_prefix("slotcache_")) {
        // Only Linux tells how long a thread has run.
        let is_due = cfg!(target_os = "linux") || name != "thread_cpu_seconds_total";
        assert_eq!(
            metrics.0.keys().any(|key| key.split('{').next() == Some(name)),
            is_due,
            "{name}"
        );
    }
}

#[test]
fn other_requests_get_the_status_that_fits() {
    let server = Server::start("--requirepass sesame --metrics-port {port+1}");
    assert!(get(&server, "/healthz?probe=1").ends_with("\r\n\r\nok\n"));
    assert!(fetch(&server, "HEAD /healthz HTTP/1.0\r\n\r\n").ends_with("close\r\n\r\n"));
    let many_headers = format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(101));
    for (request, status) in [
        ("GET / HTTP/1.1\r\n\r\n", "404"),
        ("POST /metrics HTTP/1.1\r\n\r\n", "405"),
        ("*1\r\n$4\r\nPING\r\n", "400"),
        (&many_headers, "431"),
    ] {
        assert!(fetch(&server, request).starts_with(&format!("HTTP/1.1 {status} ")), "{request}");
    }
}

#[test]
fn clients_that_stall_keep_no_scraper_out() {
    let server = Server::start("--metrics-port {port+1}");
    let mut stalled: Vec<Client> = (0..100).map(|_| server.client_at(1)).collect();
    stalled[99].send("GET /hea");
    assert!(get(&server, "/healthz").ends_with("ok\n"));
    stalled[99].send("lthz HTTP/1.1\r\n\r\n");
    assert!(stalled[99].rest().ends_with("ok\n"));
}

#[test]
fn the_port_must_be_free() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let refusal = Server::refusal("", &format!("--metrics-port {}", address.port()));
    assert!(refusal.contains(&format!("cannot listen on {address}")), "{refusal}");
    let refusal = Server::refusal("", "--shard-base-port {port+1} --metrics-port {port+1}");
    assert!(refusal.contains("metrics-port: clients already use"), "{refusal}");
}

#[test]
fn evictions_tell_how_long_their_keys_were_idle() {
    let server = Server::start("--shards 1 --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    client.fill("key", 0..2000, KB);
    eventually("the keys are idle", || client.number("OBJECT IDLETIME key1999") >= 1);
    client.talk("CONFIG SET maxmemory 1mb => OK");
    eventually("keys are evicted", || client.figure("evicted_keys") > 0);
    assert!((1000..600_000).contains(&client.shard(0).number("evicted_idle_ms")));
}

#[test]
fn commands_for_another_threads_shard_count_as_forwarded() {
    let server = Server::start("--shards 2 --shard-base-port {port+1}");
    let (mut first, mut second) = (server.client_at(1), server.client_at(2));
    first.talk("GET b => nil\nGET a => nil");
    second.talk("GET a => nil\nGET a => nil\nGET a => nil");
    assert_eq!(first.shard(0)["forwarded_ratio"], "0.00");
    assert_eq!(first.shard(1)["forwarded_ratio"], "0.25");
    assert_eq!(server.client().info("stats")["forwarded_ratio"], "0.20");
}

#[test]
fn rates_follow_the_traffic() {
    let server = Server::start("--shards 1");
    let mut client = server.client();
    eventually("the load shows", || {
        client.fill("key", 0..5000, 10);
        let stats = client.info("stats");
        stats.number("instantaneous_ops_per_sec") > 100
            && (stats["thread_load"] != "0.00" || cfg!(not(target_os = "linux")))
    });
}
