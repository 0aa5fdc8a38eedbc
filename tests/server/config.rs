//! The file, the flags and `CONFIG`, as far as they need a running server.

mod disk;
mod renames;
mod roles;
mod tls;

use crate::harness::Server;

#[test]
fn flags_override_a_file_as_people_save_it() {
    let file = "\u{feff}MAXMEMORY\t10MB # plenty\r\nhz 20\r\nio-threads 4\r\n";
    let server = Server::start_with_file(file, "cache.conf --hz 30");
    server.client().talk(
        "CONFIG GET maxmemory hz => ['hz', '30', 'maxmemory', '10485760']
         CONFIG GET io-threads => ['io-threads', '4']
         CONFIG GET nothing* => []",
    );
    assert_eq!(server.log().matches("io-threads").count(), 1);
}

#[test]
fn mistakes_and_missing_features_stop_start_up() {
    let typo = Server::refusal("hz 10\nmaxmemroy 1gb\n", "cache.conf");
    assert!(typo.contains("cache.conf:2: unknown directive 'maxmemroy'; did you mean 'maxmemory'"));
    assert!(Server::refusal("", "--tls-port 1").contains("tls-cert-file: TLS needs it"));
    let limits = "--shards 2 --maxmemory 3mb --shard.0.maxmemory 2mb --shard.1.maxmemory 2mb";
    assert!(Server::refusal("", limits).contains("2mb (shard 0) + 2mb (shard 1) = 4mb"));
}

#[test]
fn config_set_is_all_or_nothing() {
    Server::start("").client().talk(
        "CONFIG SET hz 50 timeout x => -ERR CONFIG SET failed (possibly related to argument 'timeout')...
         CONFIG SET hz 50 databases 1 => -ERR CONFIG SET failed (possibly related to argument 'databases')...
         CONFIG SET hz 50 nope 1 => -ERR Unknown option or number of arguments for CONFIG SET - 'nope'
         CONFIG SET hz 50 timeout => -ERR syntax error
         CONFIG GET hz => ['hz', '10']
         CONFIG SET hz 50 timeout 900 => OK
         HELLO 3 => {...
         CONFIG GET hz timeout => {'hz': '50', 'timeout': '900'}",
    );
}

#[test]
fn a_change_applies_to_the_next_command_of_a_pipeline() {
    let replies = Server::start("--shards 2").client().pipeline([
        "SET a 1",
        "CONFIG SET maxmemory 1",
        "SET b 1",
        "CONFIG GET maxmemory",
    ]);
    assert_eq!(replies[..2], ["OK", "OK"]);
    assert!(replies[2].starts_with("-OOM"));
    assert_eq!(replies[3], "['maxmemory', '1']");
}

#[test]
fn rewrite_keeps_comments() {
    let server = Server::start_with_file("# Mine.\nhz 20 # faster\n", "cache.conf");
    server.client().talk("CONFIG SET hz 40 maxmemory 1gb => OK\nCONFIG REWRITE => OK");
    let file = server.read("cache.conf");
    assert!(file.starts_with("# Mine.\nhz 40 # faster\n") && file.contains("\nmaxmemory 1gb\n"));
    let without = Server::start("");
    without.client().talk("CONFIG REWRITE => -ERR The server is running without a config file");
}

#[test]
fn a_node_of_a_stream_ends_at_its_size() {
    let server = Server::start("--stream-node-max-entries 0");
    let mut client = server.client();
    for (bytes, nodes) in [(1, 30), (4096, 10), (0, 1)] {
        client.talk(&format!("CONFIG SET stream-node-max-bytes {bytes} => OK"));
        client.pipeline(vec![format!("XADD s{bytes} * f {}", "v".repeat(1100)); 30]);
        assert_eq!(client.number(&format!("XTRIM s{bytes} MAXLEN ~ 1")), 30 - 30 / nodes);
    }
}

#[test]
fn clients_are_told_the_availability_zone() {
    let server = Server::start(r#"--availability-zone "east\n1""#);
    let mut client = server.client();
    assert_eq!(client.info("server")["availability_zone"], r"east\n1");
    assert!(client.ask("HELLO 3").ends_with("'availability_zone': 'east\n1'}"));
}
