//! A slow disk or link stops no read, and fails no snapshot.

use std::io::Read;
use std::thread;
use std::time::Duration;

use rustix::process::{Signal, kill_process};

use crate::harness::faults::Fault;
use crate::harness::{Client, KB, MB, Server, eventually, request, show};

const HASHES: usize = 400;
const HASH_BYTES: usize = 50 * KB;
const DATA_BYTES: usize = HASHES * HASH_BYTES;

fn fill_hashes(client: &mut Client) {
    let value = "v".repeat(HASH_BYTES);
    client.pipeline((0..HASHES).map(|key| format!("HSET hash{key} ballast {value} count 0")));
}

/// Makes a snapshot preserve every key, and checks that this is reported and bounded.
fn change_every_hash(client: &mut Client) {
    for count in ["1", "2"] {
        let replies = client.pipeline((0..HASHES).map(|key| format!("HINCRBY hash{key} count 1")));
        assert_eq!(replies, [count; HASHES]);
        let held = client.figure("mem_snapshot_buffer");
        assert!((DATA_BYTES * 3 / 4..DATA_BYTES * 5 / 4).contains(&held), "{held}");
    }
}

#[test]
fn a_save_outlasts_a_stalled_disk_while_clients_go_on() {
    let mut server = Server::start_on_faulty_machine("--shards 16 --rdbcompression no");
    let mut client = server.client();
    fill_hashes(&mut client);
    let outage = server.inflict(Fault::StalledWrites);
    client.talk("BGSAVE => Background saving started");
    outage.await_stall();
    change_every_hash(&mut client);
    drop(outage);
    client.await_field("rdb_saves", "1");
    assert_eq!(client.info("")["rdb_last_bgsave_status"], "ok");
    assert_eq!(client.figure("mem_snapshot_buffer"), 0);
    let counts =
        server.restart("").pipeline((0..HASHES).map(|key| format!("HGET hash{key} count")));
    assert_eq!(counts, ["'0'"; HASHES]);
}

#[test]
fn old_values_do_not_count_against_a_slow_replica() {
    let server = Server::start(
        "--shards 16 --rdbcompression no --client-output-buffer-limit replica 1mb 0 0",
    );
    let (mut client, mut replica) = (server.client(), server.client());
    fill_hashes(&mut client);
    client.talk("SETRANGE large 8000000 x => 8000001");
    replica.socket().set_recv_buffer_size(64 * KB).unwrap();
    replica.talk("REPLCONF capa eof => OK");
    replica.send(request("PSYNC ? -1"));
    eventually("it begins", || client.text("INFO replication").contains("send_bulk"));
    client.talk("DEL large => 1");
    client.pipeline((0..HASHES).map(|key| format!("HINCRBY hash{key} count 1")));
    assert!(client.figure("mem_snapshot_buffer") > 8 * MB);

    replica.socket().read_exact(&mut vec![0; DATA_BYTES + 8_000_000]).unwrap();
    client.await_field("rdb_bgsave_in_progress", "0");
    replica.send(request("REPLCONF ACK 0"));
    eventually("it is online", || client.text("INFO replication").contains("state=online"));
    assert_eq!(client.figure("sync_full"), 1);
}

#[test]
fn a_stalled_aof_holds_back_only_the_writers() {
    let mut server = Server::start_on_faulty_machine("--shards 16 --appendonly yes");
    let mut reader = server.client();
    reader.talk("SET kept 1 => OK");
    let outage = server.inflict(Fault::StalledWrites);
    // The end of a pause puts each thread's connections in one round.
    let mut pairs = Vec::from_iter((0..24).map(|_| (server.client(), server.client())));
    reader.talk("CLIENT PAUSE 100 => OK");
    for (number, (writer, reader)) in pairs.iter_mut().enumerate() {
        writer.send(match number % 3 {
            0 => [request("SET brief 1 PX 1"), request("INCR count")].concat(),
            1 => request("EVAL \"return redis.call('incr', KEYS[1])\" 1 count"),
            _ => ["MULTI", "INCR count", "EXEC"].map(request).concat(),
        });
        reader.send([request("GET kept"), request("SUNION no sets"), request("TIME")].concat());
    }
    outage.await_stall();
    for (_, reader) in &mut pairs {
        assert_eq!([(); 2].map(|()| show(&reader.receive())), ["'1'", "[]"]);
    }
    eventually("all have run", || reader.ask("MGET count brief") == "['24', nil]");
    assert!(reader.figure("mem_aof_buffer") > 0);
    for (writer, _) in pairs.iter().skip(1).step_by(3) {
        writer.socket().set_nonblocking(true).unwrap();
        assert!(writer.socket().read(&mut [0]).is_err(), "a write was acknowledged");
        writer.socket().set_nonblocking(false).unwrap();
    }

    drop(outage);
    for (number, (writer, _)) in pairs.iter_mut().enumerate() {
        let replies = Vec::from_iter((0..[2, 1, 3][number % 3]).map(|_| show(&writer.receive())));
        assert!(replies[replies.len() - 1].trim_matches(['[', ']']).parse::<u8>().is_ok());
    }
    server.restart("--appendonly yes").talk("GET count => '24'");
}

#[test]
fn a_stalled_sync_holds_back_nobody_under_everysec() {
    let server = Server::start_on_faulty_machine("--appendonly yes");
    let (mut client, outage) = (server.client(), server.inflict(Fault::StalledSyncs));
    client.talk("SET a 1 => OK");
    outage.await_stall();
    client.talk("INCR a => 2\nWAITAOF 1 0 10 => [0, 0]");
    drop(outage);
    client.talk("WAITAOF 1 0 0 => [1, 0]");
}

#[test]
fn flushall_calls_off_a_save_and_is_answered_once_the_keys_are_gone_from_the_disk() {
    let mut server = Server::start_on_faulty_machine("--shards 16 --rdbcompression no");
    let (mut client, mut other) = (server.client(), server.client());
    fill_hashes(&mut client);
    client.talk("SAVE => OK");
    let outage = server.inflict(Fault::StalledSyncs);
    client.talk("BGSAVE => Background saving started");
    outage.await_stall();
    client.send(request("FLUSHALL"));
    eventually("others see it", || other.number("DBSIZE") == 0);
    eventually("the keys are counted", || other.figure("mem_snapshot_buffer") > MB);
    other.talk("SET later 1 => OK");
    drop(outage);
    assert_eq!(show(&client.receive()), "OK");
    assert_eq!(other.info("")["rdb_last_bgsave_status"], "ok");
    server.restart("").talk("KEYS * => ['later']");
}

#[test]
fn a_full_sync_does_not_call_off_the_last_save_of_a_replica() {
    let mut master = Server::start("--save ''");
    fill_hashes(&mut master.client());
    let follow = format!("--replicaof 127.0.0.1 {} --repl-diskless-load swapdb", master.port);
    let mut replica = Server::start_on_faulty_machine(&format!("--rdbcompression no {follow}"));
    let mut reader = replica.client();
    reader.await_field("master_link_status", "up");
    let outage = replica.inflict(Fault::StalledWrites);
    kill_process(replica.pid(), Signal::TERM).unwrap();
    outage.await_stall();
    let mut restarted = master.restart("--save ''");
    restarted.await_field("sync_full", "1");
    // Time for the replica to receive the snapshot, and to want to load it.
    thread::sleep(Duration::from_millis(300));
    drop(outage);
    assert!(replica.wait().success());
    assert_eq!(replica.restart("").number("DBSIZE"), HASHES);
}

#[test]
fn a_directory_that_cannot_be_synced_fails_nothing() {
    let server = Server::start_on_faulty_machine("");
    let _outage = server.inflict(Fault::UnsyncableDirectories);
    server.client().talk("SAVE => OK\nCONFIG SET appendonly yes => OK\nWAITAOF 1 0 0 => [1, 0]");
}
