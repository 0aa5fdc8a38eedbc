//! `FAILOVER`, and an upgrade that uses it.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use proto::Value;
use rustix::process::{Signal, kill_process};

use super::{caught_up, replica_of, syncs};
use crate::harness::data::{contents, populate};
use crate::harness::{Client, Server, eventually, request, show};

fn await_stage(client: &mut Client, stage: &str) {
    client.await_field("master_failover_state", stage);
}

fn is_master(client: &mut Client) -> bool {
    client.info("replication")["role"] == "master"
}

/// Writes and reads back until `is_over`, and goes to the other server whenever it is turned away.
fn use_cache(servers: [&Server; 2], own: usize, rounds: &AtomicUsize, is_over: &AtomicBool) {
    let (mut at, mut client, mut count) = (0, servers[0].client(), 0);
    while !is_over.load(Relaxed) {
        let replies = client.pipeline([format!("GET old{}", count % 100), format!("INCR n{own}")]);
        assert_eq!(replies[0], "'vvv'", "a miss");
        if replies[1].starts_with("-READONLY") {
            at = 1 - at;
            client = servers[at].client();
        } else {
            count += 1;
            assert_eq!(replies[1], count.to_string(), "a lost write");
            rounds.fetch_add(1, Relaxed);
        }
    }
}

#[test]
fn clients_that_reconnect_lose_no_write_and_see_no_miss() {
    let old = Server::start("--shards 16");
    populate(&mut old.client());
    old.client().fill("old", 0..100, 3);
    let (new, bystander) = (replica_of(&old, "--shards 3"), replica_of(&old, "--shards 1"));
    let (rounds, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let (servers, rounds, is_over) = ([&old, &new], &rounds, &is_over);
        let users =
            [0, 1, 2].map(|own| scope.spawn(move || use_cache(servers, own, rounds, is_over)));
        let serve_some = || {
            let wanted = rounds.load(Relaxed) + 100;
            let has_failed = || users.iter().any(|user| user.is_finished());
            eventually("clients are served", || rounds.load(Relaxed) > wanted || has_failed());
        };
        for [from, to] in [[&old, &new], [&new, &old], [&old, &new]] {
            serve_some();
            let mut client = from.client();
            client.talk(&format!("FAILOVER TO 127.0.0.1 {} => OK", to.port));
            await_stage(&mut client, "no-failover");
            client.await_field("master_link_status", "up");
            assert!(is_master(&mut to.client()));
            // A stream keeps only one earlier name.
            bystander.client().await_field("master_replid", &client.info("")["master_replid"]);
        }
        serve_some();
        is_over.store(true, Relaxed);
    });
    let expected = contents(&mut new.client());
    assert_eq!(contents(&mut caught_up(&new, &old)), expected);
    assert_eq!(contents(&mut caught_up(&new, &bystander)), expected);
    assert_eq!([syncs(&old)[0], syncs(&new)[0]], [2, 0], "no switch needs a snapshot");
}

#[test]
fn blocked_clients_are_released_when_the_master_steps_down() {
    let master = Server::start("--shards 2");
    let (_replica, mut client) = (replica_of(&master, "--shards 1"), master.client());
    let mut blocked = master.client();
    blocked.send(request("BLPOP jobs 0"));
    client.await_field("blocked_clients", "1");
    client.talk("SET a 1 => OK\nWAIT 1 0 => 1\nFAILOVER => OK");
    assert!(show(&blocked.receive()).starts_with("-UNBLOCKED"));
}

#[test]
fn it_is_refused_as_in_redis() {
    let master = Server::start("--shards 2");
    let mut client = master.client();
    client.talk(
        "FAILOVER => -ERR FAILOVER requires connected replicas.
         FAILOVER ABORT => -ERR No failover in progress.
         FAILOVER ABORT FORCE => -ERR syntax error
         FAILOVER TO host => -ERR syntax error
         FAILOVER FORCE FORCE => -ERR syntax error
         FAILOVER TO host port => -ERR value is not an integer or out of range
         FAILOVER TIMEOUT 0 => -ERR FAILOVER timeout must be greater than 0
         PSYNC id 1 FAILOVER => -ERR PSYNC FAILOVER can't be sent to a master.",
    );
    let mut tool = master.client();
    tool.send(request("SYNC"));
    tool.skip_snapshot();
    client.talk("FAILOVER => -ERR FAILOVER requires connected replicas.");
    let replica = replica_of(&master, "--shards 1");
    client.talk(
        "FAILOVER TO 127.0.0.1 0 => -ERR FAILOVER target HOST and PORT is not a replica.
         FAILOVER FORCE TIMEOUT 1 => -ERR FAILOVER with force option requires both...",
    );
    replica.client().talk(
        "FAILOVER => -ERR FAILOVER is not valid when server is a replica.
         PSYNC id 1 FAILOVER => -ERR PSYNC FAILOVER replid must match my replid.",
    );
    let cluster = Server::start("--shards 1 --cluster-enabled yes");
    cluster.client().talk("FAILOVER => -ERR FAILOVER not allowed in cluster mode.");
}

/// A master with a write that its replica, which is frozen, has not confirmed.
fn master_ahead() -> (Server, Server, Client) {
    let master = Server::start("--shards 2");
    let (replica, mut client) = (replica_of(&master, "--shards 1"), master.client());
    client.talk("SET before 1 => OK\nWAIT 1 0 => 1");
    kill_process(replica.pid(), Signal::STOP).unwrap();
    client.fill("late", 0..100, 1000);
    (master, replica, client)
}

#[test]
fn held_writes_go_on_after_a_timeout_or_an_abort() {
    let (master, replica, mut client) = master_ahead();
    client.talk("FAILOVER TIMEOUT 20 => OK\nSET a 1 => OK\nSET brief 1 PX 1 => OK\nFAILOVER => OK");
    let mut writer = master.client();
    writer.send(request("INCR a"));
    client.talk(
        "FAILOVER => -ERR FAILOVER already in progress.
         REPLICAOF NO ONE => -ERR REPLICAOF not allowed while failing over.
         SYNC => -NOMASTERLINK Can't SYNC while failing over
         CLIENT UNPAUSE => OK",
    );
    await_stage(&mut client, "waiting-for-sync");
    client.talk("GET a => '1'\nFAILOVER ABORT => OK");
    assert_eq!(show(&writer.receive()), "2");
    client.await_field("expired_keys", "1");
    kill_process(replica.pid(), Signal::CONT).unwrap();
    caught_up(&master, &replica).talk("GET a => '2'");
    assert_eq!(syncs(&master), [1, 0]);
}

#[test]
fn a_forced_one_can_be_aborted_or_carried_through() {
    let (master, replica, mut client) = master_ahead();
    let force = format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 10 FORCE => OK", replica.port);
    client.talk(&force);
    await_stage(&mut client, "failover-in-progress");
    kill_process(replica.pid(), Signal::CONT).unwrap();
    client.await_field("master_link_status", "up");
    replica.client().talk("SET after 1 => OK");
    caught_up(&replica, &master).talk("MGET before after => ['1', '1']");

    let (_master, replica, mut client) = master_ahead();
    client.talk(&format!("FAILOVER TO 127.0.0.1 {} TIMEOUT 10 FORCE => OK", replica.port));
    await_stage(&mut client, "failover-in-progress");
    client.talk("FAILOVER ABORT => OK\nSET after 1 => OK\nDBSIZE => 102");
}

#[test]
fn a_replica_that_refuses_leaves_the_master_as_it_was() {
    let master = Server::start("--shards 2");
    let (replica, mut client) = (replica_of(&master, "--shards 1"), master.client());
    for (refusal, undo) in [("-psync", "+psync"), ("-@all +acl", "+@all")] {
        let mut operator = caught_up(&master, &replica);
        operator.talk(&format!("ACL SETUSER default {refusal} => OK"));
        client.talk("FAILOVER => OK\nINCR writes => ...");
        operator.talk(&format!("ACL SETUSER default {undo} => OK"));
        assert!(is_master(&mut client) && !is_master(&mut operator));
    }
    caught_up(&master, &replica).talk("GET writes => '2'");
}

#[test]
fn a_master_stays_down_if_its_successor_may_have_taken_over() {
    let successor = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let master = Server::start("--shards 1");
    let port = successor.local_addr().unwrap().port();
    let _replica = replica_of(&master, &format!("--shards 1 --replica-announce-port {port}"));
    let mut client = master.client();
    client.talk("SET a 1 => OK\nWAIT 1 0 => 1\nFAILOVER => OK");
    let await_psync = || {
        let mut link = Client::over(successor.accept().unwrap().0.into());
        loop {
            match link.receive() {
                Value::Array(words) if words[0] == Value::bulk("PSYNC") => {
                    return (link, words.len());
                }
                _ => link.send("+OK\r\n"),
            }
        }
    };
    assert_eq!(await_psync().1, 4);
    drop(successor.accept());
    let (mut link, _) = await_psync();
    await_stage(&mut client, "failover-in-progress");
    link.send("-ERR PSYNC FAILOVER can't be sent to a master.\r\n");
    assert_eq!(await_psync().1, 3);
    client.talk("SET a 2 => -READONLY...");
}
