//! `MULTI`, `EXEC` and `WATCH`, over any shards.

use std::thread;

use crate::harness::{Server, eventually};

#[test]
fn queued_commands_run_together_and_an_error_stops_none_of_the_rest() {
    let server = Server::start("--shards 7");
    server.client().talk(
        r#"MULTI => OK
        SET a text => QUEUED
        INCR a => QUEUED
        RENAME a b => QUEUED
        SELECT 1 => QUEUED
        SET c 1 => QUEUED
        DBSIZE => QUEUED
        EXEC => [OK, -ERR value is not an integer or out of range, OK, OK, OK, 1]
        EXISTS b c => 1
        EXEC => -ERR EXEC without MULTI"#,
    );
}

#[test]
fn a_command_that_cannot_be_queued_dooms_the_transaction() {
    let server = Server::start("--shards 2");
    server.client().talk(
        "MULTI => OK
        SET a 1 => QUEUED
        GET => -ERR wrong number of arguments for 'get' command
        EXEC => -EXECABORT Transaction discarded because of previous errors.
        EXISTS a => 0",
    );
}

#[test]
fn pipelined_transactions_keep_the_database_they_were_sent_in() {
    let server = Server::start("--shards 4");
    let mut client = server.client();
    client.pipeline(["MULTI", "SET a 0", "EXEC", "SELECT 1", "MULTI", "SET b 1", "EXEC"]);
    client.talk("EXISTS b => 1\nEXISTS a => 0\nSELECT 0 => OK\nEXISTS a => 1");
}

#[test]
fn every_kind_of_change_trips_a_watch() {
    let server = Server::start("--shards 4");
    let (mut watcher, mut other) = (server.client(), server.client());
    let changes = [
        "APPEND k x",
        "DEL k",
        "EXPIRE k 100",
        "RENAME k j",
        "FLUSHDB",
        "FLUSHALL",
        "SWAPDB 0 1",
        "MOVE k 2",
    ];
    for change in changes {
        watcher.talk("SET k 1 => OK\nWATCH k unrelated => OK");
        other.call(change);
        assert_eq!(watcher.pipeline(["MULTI", "PING", "EXEC"])[2], "nil", "{change}");
    }
    watcher.talk("SET k 1 => OK\nWATCH k => OK");
    other.pipeline(["GET k", "SET j 1", "SETNX k 2", "SELECT 1", "SET k 3", "FLUSHDB"]);
    assert_eq!(watcher.pipeline(["MULTI", "PING", "EXEC"])[2], "[PONG]");
}

#[test]
fn expiry_and_eviction_trip_a_watch() {
    let server = Server::start("--shards 1 --maxmemory-policy allkeys-lru");
    let (mut watcher, mut other) = (server.client(), server.client());
    watcher.pipeline(["SET k 1 PX 300", "WATCH k"]);
    eventually("the key expires", || other.number("DBSIZE") == 0);
    assert_eq!(watcher.pipeline(["MULTI", "EXEC"])[1], "nil");

    watcher.pipeline(["SET k 1", "WATCH k"]);
    other.call("CONFIG SET maxmemory 1");
    eventually("the key is evicted", || other.number("DBSIZE") == 0);
    assert_eq!(watcher.pipeline(["MULTI", "EXEC"])[1], "nil");
}

#[test]
fn a_full_shard_refuses_a_transaction_whole() {
    let server = Server::start("--shards 2 --shard.0.maxmemory 256kb");
    let (mut client, mut filler) = (server.client(), server.client());
    let (full, roomy) = (client.tag_of(0), client.tag_of(1));
    client.pipeline(["MULTI".into(), format!("SET {roomy} 1"), format!("SET {full} 1")]);
    filler.fill(&full, 0..5000, 100);
    assert!(client.ask("EXEC").starts_with("-EXECABORT Transaction discarded because of: OOM"));
    assert_eq!(client.number(&format!("EXISTS {roomy} {full}")), 0);
}

#[test]
fn transfers_between_shards_keep_their_sum() {
    const ACCOUNTS: usize = 8;
    let server = Server::start("--shards 7");
    let all: String = (0..ACCOUNTS).map(|account| format!(" n{account}")).collect();
    server.client().pipeline((0..ACCOUNTS).map(|account| format!("SET n{account} 100")));
    thread::scope(|scope| {
        for stride in 1..4 {
            let (mut client, all) = (server.client(), &all);
            scope.spawn(move || {
                for from in 0..300 {
                    let (from, to) = (from % ACCOUNTS, (from + stride) % ACCOUNTS);
                    client.pipeline([
                        "MULTI",
                        &format!("DECRBY n{from} 7"),
                        &format!("INCRBY n{to} 7"),
                        "EXEC",
                    ]);
                    let balances = client.call(&format!("MGET{all}"));
                    let balances = balances.as_slice().unwrap().iter();
                    let sum: i64 =
                        balances.map(|it| it.as_str().unwrap().parse::<i64>().unwrap()).sum();
                    assert_eq!(sum, 100 * ACCOUNTS as i64);
                }
            });
        }
    });
}

#[test]
fn racing_watchers_lose_no_update() {
    let server = Server::start("--shards 7");
    server.client().call("SET counter 0");
    thread::scope(|scope| {
        for _ in 0..4 {
            let mut client = server.client();
            scope.spawn(move || {
                let mut done = 0;
                while done < 100 {
                    client.call("WATCH counter");
                    let next = client.text("GET counter").parse::<u64>().unwrap() + 1;
                    let sets = ["counter", "mirror"].map(|key| format!("SET {key} {next}"));
                    done += usize::from(
                        client.pipeline(["MULTI", &sets[0], &sets[1], "EXEC"])[3] != "nil",
                    );
                }
            });
        }
    });
    let mut client = server.client();
    assert_eq!([client.text("GET counter"), client.text("GET mirror")], ["400", "400"]);
}

#[test]
fn a_blocked_client_gets_nothing_that_a_transaction_takes_back() {
    let server = Server::start("--shards 16");
    let (mut client, mut waiter) = (server.client(), server.client());
    waiter.send(crate::harness::request("BLPOP queue 0"));
    client.await_field("blocked_clients", "1");
    // One in some of them runs under a loan, to be timed. The others are split.
    for _ in 0..40 {
        let replies = client.pipeline([
            "MULTI",
            "RPUSH queue a",
            "INCR other",
            "LPOP queue",
            "DEL other",
            "EXEC",
        ]);
        assert_eq!(replies[5], "[1, 1, 'a', 1]");
        let replies =
            client.pipeline(["MULTI", "RPUSH queue a", "HLEN queue", "LPOP queue", "EXEC"]);
        assert!(replies[4].starts_with("[1, -WRONGTYPE") && replies[4].ends_with(", 'a']"));
    }
    let replies = client.pipeline(["MULTI", "RPUSH queue b", "LLEN queue", "EXEC", "LLEN queue"]);
    assert_eq!(replies[3..], ["[1, 1]", "0"]);
    assert_eq!(crate::harness::show(&waiter.receive()), "['queue', 'b']");
}
