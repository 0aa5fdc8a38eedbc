//! Compression in a whole server: its trainer, its files, its replicas and its figures.

use crate::harness::data::document;
use crate::harness::{Client, KB, MB, Server, eventually, run_to_end};

const LIMIT: usize = 12 * MB;
const VALUE_BYTES: usize = 2 * KB;
/// They come to twice the limit.
const KEYS: usize = 2 * LIMIT / VALUE_BYTES;

fn flags(policy: &str) -> String {
    format!("--shards 3 --maxmemory {LIMIT} --maxmemory-policy {policy} --compression yes")
}

fn write(client: &mut Client, keys: usize) {
    for ids in Vec::from_iter(0..keys).chunks(100) {
        let replies = client
            .pipeline(ids.iter().map(|&id| format!("SET {id} {}", document(id, VALUE_BYTES))));
        assert!(replies.iter().all(|reply| reply == "OK"), "{replies:?}");
    }
}

#[track_caller]
fn assert_holds_all(client: &mut Client) {
    eventually("it is within its limit", || client.figure("used_memory") <= LIMIT);
    assert_eq!(client.number("DBSIZE"), KEYS);
    let ids = (0..KEYS).step_by(7);
    let replies = client.pipeline(ids.clone().map(|id| format!("GET {id}")));
    assert!(ids.map(|id| format!("'{}'", document(id, VALUE_BYTES))).eq(replies));
}

#[test]
fn it_compresses_before_it_refuses_and_says_so() {
    let server = Server::start(&flags("noeviction"));
    let mut client = server.client();
    write(&mut client, KEYS);
    assert_holds_all(&mut client);
    assert!(client.figure("compression_saved_bytes") > LIMIT);
    assert!((MB..3 * 3 * MB / 2).contains(&client.figure("mem_compression")));
    for name in ["compressed_keys", "compression_saved_bytes", "compression_cpu_usec"] {
        assert!((0..3).map(|shard| client.shard(shard).number(name)).sum::<usize>() > 0, "{name}");
    }
    let screen = run_to_end(&format!("top -p {} -n 1 -i 0.05", server.port));
    assert!(screen.contains("compressed") && screen.contains("CPU spent"), "{screen}");
    client.talk("FLUSHALL => OK");
    assert_eq!(client.figure("compression_dictionaries") + client.figure("mem_compression"), 0);
}

#[test]
fn values_move_only_if_they_will_fit_once_expanded() {
    let server = Server::start(&flags("noeviction"));
    let mut client = server.client();
    write(&mut client, KEYS);
    let refusal = client.ask("CONFIG SET compression no shards 2");
    assert!(refusal.contains("keys that may not be evicted"), "{refusal}");
    client.talk("CONFIG SET shards 2 => OK");
    client.await_field("layout_changing", "0");
    assert_holds_all(&mut client);
}

#[test]
fn no_key_is_lost_over_a_restart_or_an_aof_load() {
    let flags = flags("allkeys-lru");
    let with_aof = format!("{flags} --appendonly yes");
    let mut server = Server::start(&with_aof);
    let mut client = server.client();
    write(&mut client, KEYS);
    client.talk("SAVE => OK\nWAITAOF 1 0 0 => [1, 0]");
    assert_holds_all(&mut server.restart(&with_aof));
    assert_holds_all(&mut server.restart(&flags));
}

#[test]
fn replicas_compress_as_they_go_and_lose_no_key_when_promoted() {
    let master = Server::start(&flags("allkeys-lru"));
    let follow = || {
        Server::start(&format!("{} --replicaof 127.0.0.1 {}", flags("allkeys-lru"), master.port))
    };
    let streamed = follow();
    streamed.client().await_field("master_link_status", "up");
    write(&mut master.client(), KEYS);
    for replica in [streamed, follow()] {
        let mut client = replica.client();
        eventually("it has every key", || {
            client.ask("DBSIZE") == KEYS.to_string() && client.figure("loading") == 0
        });
        assert_holds_all(&mut client);
        client.talk("REPLICAOF NO ONE => OK");
        assert_holds_all(&mut client);
    }
}

#[test]
fn the_doctor_says_what_it_would_gain_and_one_shard_can_have_it() {
    let server =
        Server::start(&format!("--shards 2 --maxmemory {LIMIT} --maxmemory-policy allkeys-lru"));
    let mut client = server.client();
    write(&mut client, KEYS / 3);
    assert!(client.text("MEMORY DOCTOR").contains("set compression to yes"));
    client.talk("CONFIG SET shard.1.compression yes => OK");
    write(&mut client, KEYS);
    let compressed = [0, 1].map(|shard| client.shard(shard).number("compressed_keys"));
    assert!(compressed[0] == 0 && compressed[1] > 0, "{compressed:?}");
    client.talk("CONFIG SET shard.0.compression yes => OK");
    assert!(!client.text("MEMORY DOCTOR").contains("compress"));
}
