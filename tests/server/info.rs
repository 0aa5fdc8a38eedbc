//! `INFO` and `MEMORY STATS`.

use crate::harness::{Client, Fields, KB, MB, Server, eventually};

fn titles(client: &mut Client, sections: &str) -> String {
    let text = client.text(&format!("INFO {sections}"));
    text.lines().filter_map(|line| line.strip_prefix("# ")).collect::<Vec<_>>().join(" ")
}

#[test]
fn sections_are_chosen_by_name() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    let all = titles(&mut client, "");
    assert!(all.starts_with("Server Clients Memory") && all.ends_with("Shards Forecast Keyspace"));
    assert_eq!(titles(&mut client, "default"), all);
    let everything = all.replace("Errorstats", "Commandstats Errorstats Latencystats");
    assert_eq!(titles(&mut client, "everything"), everything);
    assert_eq!(titles(&mut client, "KEYSPACE cpu cpu"), "CPU Keyspace");
    assert_eq!(titles(&mut client, "shard.1"), "Memory Stats Forecast Keyspace");
    assert_eq!(titles(&mut client, "nope shard.2 shard.-1"), "");
    let info = client.info("server");
    assert_eq!(info["redis_version"], "7.4.0");
    assert_eq!(info["slotcache_version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(info.number("tcp_port"), usize::from(server.port));
}

#[test]
fn totals_are_the_sums_of_the_shards() {
    let server = Server::start("--shards 2 --maxmemory 8mb");
    let mut client = server.client();
    client.fill("key", 0..100, KB);
    // `b` is on shard 0 and `a` on shard 1.
    client.talk("SET a 1 EX 1000 => OK\nGET a => '1'\nGET b => nil\nGET b => nil");
    let (info, shards) = (client.info(""), [client.shard(0), client.shard(1)]);
    for name in ["used_memory", "maxmemory", "keyspace_hits", "keyspace_misses"] {
        assert_eq!(info.number(name), shards[0].number(name) + shards[1].number(name), "{name}");
        assert_eq!(client.info("shard.1")[name], shards[1][name], "{name}");
    }
    assert_eq!((&*info["keyspace_hits"], &*shards[0]["keyspace_misses"]), ("1", "2"));
    assert_eq!((&*info["maxmemory_human"], &*shards[0]["slots"]), ("8.00M", "8192"));
    assert_eq!(info.number("total_commands_processed"), 105);
    assert_eq!(shards[0].number("commands") + shards[1].number("commands"), 104);
    assert!(info.number("used_memory") > 100 * KB && info.number("used_memory_rss") > MB);

    let database = Fields::parse(&info["db0"], ",", '=');
    assert_eq!((database.number("keys"), database.number("expires")), (101, 1));
    assert!((900_000..=1_000_000).contains(&database.number("avg_ttl")));
    let stats = client.ask("MEMORY STATS");
    assert!(stats.starts_with(&format!("['total.allocated', {},", info["used_memory"])));
    assert!(stats.contains("'keys.count', 101,"));
}

#[test]
fn resetstat_clears_counters_and_keeps_keys() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    client.talk("SET a 1 => OK\nMGET a b => ['1', nil]\nCONFIG RESETSTAT => OK");
    let info = client.info("");
    for name in ["keyspace_hits", "keyspace_misses", "total_connections_received"] {
        assert_eq!(info[name], "0", "{name}");
    }
    assert_eq!(info["total_commands_processed"], "1");
    assert!(info["db0"].starts_with("keys=1,"));
}

#[test]
fn the_allocator_reports_and_purges() {
    let server = Server::start("--shards 2");
    let mut client = server.client();
    assert!(client.text("MEMORY MALLOC-STATS").contains("\"committed\""));
    client.talk("MSET a 1 b 2 => OK\nMEMORY PURGE => OK\nMGET a b => ['1', '2']");
}

#[test]
fn the_peak_outlasts_keys_that_no_info_saw() {
    let server = Server::start("--shards 16");
    let mut client = server.client();
    assert_eq!(client.figure("used_memory"), client.figure("used_memory_startup"));
    client.fill("key", 0..400, 50 * KB);
    client.talk("FLUSHALL ASYNC => OK\nSET a 1 => OK");
    let info = client.info("memory");
    let peak = info.number("used_memory_peak");
    assert!((18 * MB..25 * MB).contains(&peak) && info.number("used_memory") < MB, "{peak}");
    assert!(
        info["used_memory_peak_human"].ends_with('M')
            && info["used_memory_peak_perc"].starts_with("0.")
    );
    assert!((100 * KB..4 * MB).contains(&client.info("shard.3").number("used_memory_peak")));
    assert!(client.ask("MEMORY STATS").contains(&format!("'peak.allocated', {peak},")));
    eventually("the keys are freed", || client.figure("lazyfreed_objects") > 0);
}

#[test]
fn fields_that_dashboards_read_follow_the_server() {
    let server = Server::start("--shards 2 --hz 25");
    let (mut client, mut slow) = (server.client(), server.client());
    let info = client.info("");
    for (name, value) in [("hz", "25"), ("process_supervised", "no"), ("latest_fork_usec", "0")] {
        assert_eq!(info[name], value, "{name}");
    }
    slow.send(format!("*2\r\n$4\r\nECHO\r\n$200000\r\n{}", "x".repeat(100 * KB)));
    eventually("its input shows", || client.figure("client_recent_max_input_buffer") >= 100 * KB);
}

#[test]
fn replication_traffic_and_slow_commands_are_counted_until_a_reset() {
    let master = Server::start("--shards 2 --slowlog-log-slower-than 0 --slowlog-max-len 1");
    let replica = Server::start(&format!("--shards 2 --replicaof 127.0.0.1 {}", master.port));
    let (mut client, mut follower) = (master.client(), replica.client());
    follower.await_field("master_link_status", "up");
    client.fill("key", 0..100, KB);
    client.talk("WAIT 1 0 => 1");
    assert!((100 * KB..200 * KB).contains(&follower.figure("total_net_repl_input_bytes")));
    eventually("it is counted", || client.figure("total_net_repl_output_bytes") > 100 * KB);
    assert!(client.figure("slowlog_commands_count") >= 100);
    client.talk("CONFIG RESETSTAT => OK");
    assert!(
        client.figure("total_net_repl_output_bytes") < KB
            && client.figure("slowlog_commands_count") < 20
    );
}
