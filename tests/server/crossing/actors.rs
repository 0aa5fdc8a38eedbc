//! The clients. Each has a thread, and visits again and again for as long as an act lasts.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use rand::RngExt;

use super::commands::{self, ENDLESS_WAITS, LARGE_READS, LARGE_WRITES, REGISTRATIONS, WAITS};
use super::stage::{Role, Script, Visit, lines};
use super::{PAUSE, Row};
use crate::harness::{Client, KB, data, request};

pub const ACTORS: &[Row<Script>] = &[
    ("a writer of small values", write_small_values),
    ("a writer of large values", |visit| converse(visit, Role::Master, LARGE_WRITES)),
    ("another writer of large values", |visit| converse(visit, Role::Master, LARGE_WRITES)),
    ("a reader of the replica", |visit| converse(visit, Role::Replica, LARGE_READS)),
    ("a blocked client", |visit| converse(visit, Role::Master, WAITS)),
    ("a bookkeeper", keep_books),
    ("a slow script", run_slow_script),
    ("a slow reader", read_slowly),
    ("clients that vanish", vanish),
];

/// The ledger has this database to itself.
pub const LEDGER_DB: usize = 3;

fn write_small_values(visit: &mut Visit) -> Option<()> {
    let mut client = visit.connect(Role::Master)?;
    let commands = data::random_commands(visit.rng.random(), 120);
    commands.chunks(60).try_for_each(|chunk| ask_in_order(&mut client, chunk.to_vec()))
}

fn converse(visit: &mut Visit, role: Role, forms: &[&str]) -> Option<()> {
    let mut client = visit.connect(role)?;
    (0..3).try_for_each(|_| {
        let count = visit.rng.random_range(1..8);
        ask_in_order(&mut client, commands::draw(forms, count, &mut visit.rng))
    })
}

/// Each command gets exactly one reply.
fn ask_in_order(client: &mut Client, mut commands: Vec<String>) -> Option<()> {
    commands.push("ECHO last".into());
    let last = client.try_ask(&commands)?.pop()?;
    let is_in_place = ["'last'", "QUEUED", "-LOADING", "-BUSY", "-ERR max number of clients"];
    assert!(is_in_place.iter().any(|start| last.starts_with(start)), "out of step: {last:.200}");
    Some(())
}

/// Moves amounts between accounts on different shards, and counts the transfers in the same step.
fn keep_books(visit: &mut Visit) -> Option<()> {
    const TRANSFERS: &[&str] = &[
        "MULTI; DEBIT account# 5; INCRBY account# 5; INCR transfers; EXEC",
        "EVAL \"redis.call('decr', KEYS[1]) redis.call('incr', KEYS[2]) \
         return {redis.call('incr', KEYS[3])}\" 3 account# account# transfers",
    ];
    let mut client = visit.connect(Role::Master)?;
    (client.try_ask(&[format!("SELECT {LEDGER_DB}")])? == ["OK"]).then_some(())?;
    for _ in 0..10 {
        let reply = client.try_ask(&commands::draw(TRANSFERS, 1, &mut visit.rng))?.pop()?;
        let count = reply.strip_suffix(']')?.rsplit(['[', ' ']).next()?.parse().ok()?;
        visit.stage.ledger.acknowledged.store(count, Relaxed);
    }
    Some(())
}

/// Replies are waiting to be sent when the script starts, and it writes on either side of its wait.
fn run_slow_script(visit: &mut Visit) -> Option<()> {
    const SCRIPT: &str = "EVAL \"redis.pcall('set', KEYS[1], ARGV[1]) for _ = 1, #000000 do end \
        return redis.pcall('rpush', KEYS[2], ARGV[1])\" 2 big# l# %";
    let mut commands = commands::draw(LARGE_READS, 6, &mut visit.rng);
    commands.extend(commands::fill_in(SCRIPT, &mut visit.rng));
    ask_in_order(&mut visit.connect(Role::Master)?, commands)?;
    thread::sleep(5 * PAUSE);
    Some(())
}

/// Asks for megabytes, takes a little at a time while the values change, and leaves the rest.
fn read_slowly(visit: &mut Visit) -> Option<()> {
    let mut client = visit.connect(Role::Master)?;
    client.socket().set_recv_buffer_size(16 * KB).ok()?;
    client.send_until_closed(&encode(&commands::draw(LARGE_READS, 100, &mut visit.rng)));
    client.socket().set_read_timeout(Some(PAUSE)).ok()?;
    for _ in 0..8 {
        thread::sleep(PAUSE);
        let _ = client.socket().read(&mut [0; 16 * KB]);
    }
    Some(())
}

/// They read nothing, and leave in the middle of a wait, a transaction, a request or a snapshot.
fn vanish(visit: &mut Visit) -> Option<()> {
    let mut clients = Vec::new();
    for forms in [ENDLESS_WAITS, REGISTRATIONS, REGISTRATIONS, LARGE_READS, LARGE_WRITES] {
        let mut client = visit.connect(Role::Master)?;
        let bytes = encode(&commands::draw(forms, 2, &mut visit.rng));
        client.send_until_closed(&bytes[..bytes.len() - visit.rng.random_range(0..2)]);
        clients.push(client);
    }
    if visit.rng.random_ratio(1, 8) {
        let role = visit.either_role();
        let mut client = visit.connect(role)?;
        client.send_until_closed(&encode(&lines("REPLCONF capa eof; PSYNC ? -1")));
        clients.push(client);
    }
    thread::sleep(3 * PAUSE);
    for client in clients {
        // With no time to linger, closing resets the connection.
        client.socket().set_linger(visit.rng.random::<bool>().then_some(Duration::ZERO)).ok()?;
    }
    Some(())
}

fn encode(commands: &[String]) -> Vec<u8> {
    Vec::from_iter(commands.iter().map(|line| request(line))).concat()
}
