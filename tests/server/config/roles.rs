//! Directives that change who expires and who evicts.

use crate::harness::{KB, MB, Server, eventually};

const CACHE: &str = "--shards 16 --maxmemory 4mb --maxmemory-policy allkeys-lru";

#[test]
fn a_replica_keeps_to_its_limit_only_if_told_to() {
    let master = Server::start("--shards 3");
    let mut writer = master.client();
    writer.fill("synced", 0..6000, KB);
    let replica = Server::start(&format!("{CACHE} --replicaof 127.0.0.1 {}", master.port));
    let mut reader = replica.client();
    reader.await_field("master_link_status", "up");
    reader.talk("DBSIZE => 6000\nCONFIG SET replica-ignore-maxmemory no => OK");
    eventually("it has shrunk", || reader.figure("used_memory") <= 4 * MB);

    writer.fill("streamed", 0..12_000, KB);
    writer.talk("WAIT 1 0 => 1\nDBSIZE => 18000");
    eventually("it has shrunk again", || reader.figure("used_memory") <= 4 * MB);
    assert_eq!(reader.number("DBSIZE") + reader.figure("evicted_keys"), 18_000);
    assert!(reader.number("DBSIZE") > 2000);
    assert_eq!(writer.figure("sync_full"), 1);
}

#[test]
fn during_an_import_only_the_source_finds_expired_keys() {
    let flags = "--shards 16 --import-mode yes";
    let mut server = Server::start(flags);
    let (mut source, mut other) = (server.client(), server.client());
    source.talk(
        "CLIENT IMPORT-SOURCE ON => OK
         SET a 1 PXAT 5 => OK
         SET b 1 PXAT 5 => OK
         HSETEX h PXAT 5 FIELDS 1 f v => 1
         INCR a => 2
         MGET a b => ['2', '1']
         TTL a => 0
         HGET h f => 'v'
         HTTL h FIELDS 1 f => [0]
         EVAL \"return redis.call('GET', 'b')\" 0 => '1'",
    );
    other.talk("MGET a b => [nil, nil]\nHGET h f => nil\nKEYS * => []\nDBSIZE => 3\nSAVE => OK");

    let mut source = server.restart(flags);
    source.talk(
        "CLIENT IMPORT-SOURCE ON => OK
         PERSIST a => 1
         CONFIG SET import-mode no => OK
         CLIENT IMPORT-SOURCE ON => -ERR Server is not in import mode",
    );
    eventually("the others expire", || source.number("DBSIZE") == 1);
    source.talk("GET a => '2'");
}

#[test]
fn an_import_is_refused_rather_than_evicted() {
    let server = Server::start(&format!("{CACHE} --import-mode yes"));
    let mut client = server.client();
    let accepted = client.fill("key", 0..6000, KB);
    assert!(accepted < 6000);
    assert_eq!(client.number("DBSIZE"), accepted);
    client.talk("CONFIG SET import-mode no => OK");
    assert_eq!(client.fill("more", 0..1000, KB), 1000);
}

#[test]
fn a_client_s_import_ends_with_its_session() {
    let server = Server::start(CACHE);
    let mut other = server.client();
    for ending in ["CLIENT IMPORT OFF => OK", "RESET => RESET", "QUIT => OK"] {
        let mut importer = server.client();
        importer.talk("CLIENT IMPORT ON => OK\nSET a 1 PXAT 5 => OK\nDBSIZE => 1");
        importer.talk(ending);
        eventually("the key expires", || other.number("DBSIZE") == 0);
    }
}
