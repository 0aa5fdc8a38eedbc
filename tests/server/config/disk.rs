//! Directives that choose between stopping and going on when files are not as they should be.

use std::fs;

use crate::harness::{Server, eventually};

#[test]
fn a_newer_snapshot_loads_unless_it_has_a_new_type_or_the_check_is_strict() {
    let mut server = Server::start("--shards 1");
    for header in ["REDIS0015", "VALKEY081"] {
        let write = |server: &Server, form: u8| {
            let file = [header.as_bytes(), &[form], b"\x01k\x01v\xff", &[0; 8]].concat();
            fs::write(server.path("dump.rdb"), file).unwrap();
        };
        write(&server, 0);
        server.restart("--shards 16").talk("GET k => 'v'");
        let refusal = server.refusal_to_restart("--rdb-version-check strict");
        assert!(refusal.contains("rdb-version-check is strict"), "{refusal}");
        write(&server, 99);
        assert!(server.refusal_to_restart("").contains("the key 'k' has the type unknown"));
    }
}

#[test]
fn a_replica_whose_disk_fails_goes_on_unless_it_is_told_not_to() {
    let master = Server::start("--shards 2");
    let mut replica =
        Server::start(&format!("--appendonly yes --replicaof 127.0.0.1 {}", master.port));
    let mut client = replica.client();
    client.await_field("master_link_status", "up");
    client.await_field("aof_rewrite_in_progress", "0");
    replica.limit_files_to(Some(20_000));
    master.client().fill("key", 0..100, 1000);
    client.await_field("aof_last_write_status", "err");
    master.client().talk("SET a 1 => OK");
    eventually("it has followed", || client.ask("GET a") == "'1'");
    client.send("CONFIG SET replica-ignore-disk-write-errors no\r\n");
    assert_eq!(replica.wait().code(), Some(1));
    assert!(replica.log().contains("this replica cannot write its files"));
}
