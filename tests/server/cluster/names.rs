//! `shard.N.name`, and the reports that tell of every node.

use crate::harness::{KB, Server, eventually, run_to_end};

const NAMED: &str = "--shards 2 --shard.1.name sessions --shard.1.prefixes session:";

#[test]
fn a_name_shows_in_the_reports() {
    let server =
        Server::start(&format!("{NAMED} --shard.1.maxmemory 1mb --metrics-port {{port+1}}"));
    let mut client = server.client();
    assert_eq!(client.shard(1)["name"], "sessions");
    assert!(!client.shard(0).0.contains_key("name"));
    let top = run_to_end(&format!("top -p {} -n 1 -i 0.05", server.port));
    assert!(top.contains(" sessions 1 noeviction"), "{top}");
    let table = run_to_end(&format!("check-config deploy/slotcache.conf {NAMED}"));
    assert!(table.contains("\n1 sessions  "), "{table}");
    let mut scraper = server.client_at(1);
    scraper.send("GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert!(scraper.rest().contains(r#"slotcache_keys{shard="1",name="sessions"} 0"#));
    client.fill("session:", 0..2000, KB);
    assert!(client.text("MEMORY DOCTOR").contains("Shard 1 (sessions):"));
}

#[test]
fn a_name_stands_for_the_number_and_can_change() {
    let server = Server::start(NAMED);
    server.client().talk(
        "MSET session:1 a other b => OK
         SHARD FORECAST sessions => ['shard', 1, ...
         SHARD FLUSH sessions => OK
         KEYS * => ['other']
         CONFIG SET shard.1.name logins => OK
         SHARD FLUSH sessions => -ERR no shard is named 'sessions'
         CONFIG SET shard.1.name '' => OK
         SHARD FLUSH logins => -ERR no shard is named 'logins'",
    );
}

#[test]
fn a_name_that_could_mislead_is_refused() {
    let server = Server::start(NAMED);
    for name in ["sessions", "7", "total", "'a b'", "a,b=c", "\"a\\n\"", &"a".repeat(33)] {
        server
            .client()
            .talk(&format!("CONFIG SET shard.0.name {name} => -ERR CONFIG SET failed..."));
    }
}

#[test]
fn any_node_gives_the_forecast_of_every_node() {
    const KEYS: usize = 20_000;
    let (_server, [mut zero, mut one, _]) = super::cluster("--maxmemory 3mb");
    one.fill("{c}", 0..KEYS, 10);
    eventually("node 1 has a forecast", || {
        one.pipeline((0..KEYS).map(|id| format!("GET {{c}}{id}")));
        zero.info("").0.contains_key("forecast1")
    });
    assert!(!zero.info("shard.0").0.contains_key("forecast1"));
}
