//! What operators do, and what clients do only now and then.
//! An event leaves the servers' settings and roles as it found them.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Instant;
use std::{fs, thread};

use rand::seq::IndexedRandom;
use rustix::process::{Signal, kill_process};

use super::stage::Role::{Master, Replica};
use super::stage::{MAXMEMORY, MAXMEMORY_CLIENTS, Role, Script, Visit, lines, yes_or_no};
use super::{PAUSE, Row};
use crate::harness::PATIENCE;
use crate::harness::Server;

pub type Event = Script;

pub const EVENTS: &[Row<Event>] = &[
    ("BGSAVE", |visit| visit.send(Master, "BGSAVE SCHEDULE")),
    ("SAVE", |visit| visit.send(Master, "SAVE")),
    ("BGSAVE on the replica", |visit| visit.send(Replica, "BGSAVE SCHEDULE")),
    ("BGREWRITEAOF", |visit| visit.send(Master, "BGREWRITEAOF")),
    ("CLIENT PAUSE", |visit| visit.send(Master, "CLIENT PAUSE 30 ALL")),
    ("CLIENT PAUSE WRITE", |visit| visit.send(Master, "CLIENT PAUSE 60 WRITE")),
    ("FLUSHDB", |visit| visit.send(Master, "FLUSHDB ASYNC")),
    ("FLUSHALL", |visit| {
        visit.stage.ledger.waive();
        visit.send(Master, "FLUSHALL")
    }),
    ("SCRIPT FLUSH", |visit| visit.send(Master, "SCRIPT FLUSH; MEMORY PURGE")),
    ("a broken link", |visit| visit.send(Master, "CLIENT KILL TYPE replica")),
    ("a lower limit", |visit| set_for_a_while(visit, "maxmemory", "3mb", &MAXMEMORY.to_string())),
    ("fixed limits", |visit| set_for_a_while(visit, "shard-rebalance", "no", "auto")),
    ("another policy", |visit| {
        let policy = ["noeviction", "volatile-lfu", "volatile-ttl"].choose(&mut visit.rng)?;
        set_for_a_while(visit, "maxmemory-policy", policy, &visit.stage.policy)
    }),
    ("compression switched", |visit| {
        let is_on = visit.stage.compresses;
        set_for_a_while(visit, "compression", yes_or_no(!is_on), yes_or_no(is_on))
    }),
    ("another number of shards", |visit| {
        let shards = [1, 2, 5, 9].choose(&mut visit.rng)?;
        change_layout(
            visit,
            &format!("shards {shards}"),
            &format!("shards {}", visit.stage.shards()),
        )
    }),
    ("a tenant", |visit| change_layout(visit, "shard.1.prefixes 'big h'", "shard.1.prefixes ''")),
    ("a reserved database", |visit| {
        change_layout(visit, "shard.2.databases 1", "shard.2.databases ''")
    }),
    ("notifications", |visit| set_for_a_while(visit, "notify-keyspace-events", "KEA", "''")),
    ("no AOF", |visit| {
        visit.stage.ledger.waive();
        set_for_a_while(visit, "appendonly", "no", "yes")
    }),
    ("a promotion", |visit| {
        let follow = format!("REPLICAOF 127.0.0.1 {}", visit.stage.server(Master).port);
        for_a_while(visit, Replica, "REPLICAOF NO ONE; SET stray 1", &follow)
    }),
    ("a demotion", |visit| {
        let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let follow = format!("REPLICAOF 127.0.0.1 {}", silent.local_addr().unwrap().port());
        for_a_while(visit, Master, &follow, "REPLICAOF NO ONE")
    }),
    ("MIGRATE", migrate),
    ("a failover that cannot log in", |visit| {
        let begin = "MULTI; CONFIG SET masterauth wrong; FAILOVER TIMEOUT 50; EXEC";
        for_a_while(visit, Master, begin, "MULTI; FAILOVER ABORT; CONFIG SET masterauth ''; EXEC")
    }),
    ("an import", |visit| for_a_while(visit, Master, "CLIENT IMPORT ON", "CLIENT IMPORT OFF")),
    ("SIGHUP", reload),
    ("CONFIG REWRITE", |visit| visit.send(Master, "CONFIG SET slowlog-max-len 99; CONFIG REWRITE")),
    ("a huge reply", |visit| {
        let reads = (0..2000).map(|id| format!("GETRANGE big{} 0 60000; ", id % 9 + 1));
        visit.send(Master, &format!("MULTI; {}EXEC", String::from_iter(reads)))
    }),
    ("a huge request", |visit| {
        let (mut client, bytes) = (visit.connect(Master)?, 4 * MAXMEMORY_CLIENTS);
        client.send_until_closed(format!("*2\r\n$4\r\nECHO\r\n${bytes}\r\n").as_bytes());
        client.send_until_closed(&vec![0; bytes]);
        Some(())
    }),
];

fn set_for_a_while(visit: &Visit, name: &str, value: &str, usual: &str) -> Option<()> {
    let set = |value| format!("CONFIG SET {name} {value}");
    for_a_while(visit, Master, &set(value), &set(usual))
}

/// One connection does both, so that a server that takes no new ones is not left changed.
fn for_a_while(visit: &Visit, role: Role, change: &str, undo: &str) -> Option<()> {
    let mut client = visit.connect(role)?;
    client.try_ask(&lines(change))?;
    thread::sleep(3 * PAUSE);
    let replies = client.try_ask(&lines(undo))?;
    assert!(replies[0].starts_with("OK"), "{undo}: {replies:?}");
    Some(())
}

/// The change may be refused. Undoing it is refused only until the server is ready for that.
fn change_layout(visit: &mut Visit, change: &str, undo: &str) -> Option<()> {
    let role = visit.either_role();
    let mut client = visit.connect(role)?;
    let mut ask = |line: String| Some(client.try_ask(&[line])?.remove(0));
    ask(format!("CONFIG SET {change}"))?;
    thread::sleep(3 * PAUSE);
    let started = Instant::now();
    while !ask(format!("CONFIG SET {undo}"))?.starts_with("OK")
        || ask("INFO shards".into())?.contains("layout_changing:1")
    {
        assert!(started.elapsed() < PATIENCE, "the layout does not go back to {undo}");
        thread::sleep(PAUSE);
    }
    Some(())
}

/// Keys that the actors keep changing leave for another server.
fn migrate(visit: &mut Visit) -> Option<()> {
    let (target, keys) = (Server::start("--shards 1"), "h1 h2 big1 big2 bulk111");
    visit.send(Master, &format!("MIGRATE 127.0.0.1 {} '' 0 60000 KEYS {keys}", target.port))
}

fn reload(visit: &mut Visit) -> Option<()> {
    let role = visit.either_role();
    let (server, hz) = (visit.stage.server(role), [10, 20, 50].choose(&mut visit.rng)?);
    fs::write(server.path("cache.conf"), format!("hz {hz}\n")).unwrap();
    kill_process(server.pid(), Signal::HUP).ok()
}
