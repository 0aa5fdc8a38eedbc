//! What must hold at every moment, and what must hold once all has come to rest.

use std::collections::BTreeMap;
use std::time::Instant;
use std::{fmt, fs, thread};

use rand::RngExt;
use rand::rngs::SmallRng;

use super::PAUSE;
use super::actors::LEDGER_DB;
use super::stage::{MAXMEMORY, MAXMEMORY_CLIENTS, Role, SHARDS, Stage};
use crate::harness::{Client, Fields, KB, MB, PATIENCE, Server, data, eventually};

/// The most that one command, transaction or script of the actors adds.
const LARGEST_WRITE: usize = MAXMEMORY;
/// What a policy that cannot evict is left with beyond the limit. A transaction is admitted whole,
/// and while limits are fixed, some shards fill up although others are over theirs.
const OVERSHOOT: usize = MAXMEMORY / 2;
const MOST_DATA: usize = 2 * MAXMEMORY + LARGEST_WRITE;
/// What a process takes beside all that `INFO` counts: its code, and 2 MB a shard.
const BASE_RSS: usize = (32 + 2 * SHARDS) * MB;

/// Figures of `INFO`, and the most that each may ever be.
const BOUNDS: &[(&str, usize)] = &[
    ("used_memory", MOST_DATA),
    // A client that has passed the limit holds its memory until its thread closes it.
    ("mem_clients_normal", 2 * MAXMEMORY_CLIENTS),
    ("mem_snapshot_buffer", MOST_DATA),
    ("mem_aof_buffer", 64 * MB + LARGEST_WRITE),
    ("mem_replication_backlog", 256 * MB),
    ("mem_explain_keys", MOST_DATA / 50 + SHARDS * 64 * KB),
    ("mem_lazyfree_pending", MOST_DATA + SHARDS * 4 * MB),
];

/// Figures of `INFO` that are 0 once the actors have left.
const LEFTOVERS: &[&str] = &[
    "blocked_clients",
    "pubsub_clients",
    "tracking_clients",
    "watching_clients",
    "total_watched_keys",
    "total_blocking_keys",
    "mem_clients_pinned",
    "mem_clients_registered",
    "mem_snapshot_buffer",
    "mem_lazyfree_pending",
    "rdb_bgsave_in_progress",
    "aof_rewrite_in_progress",
    "aof_rewrite_scheduled",
    "loading",
];

/// Watches both servers during an act.
pub struct Watch {
    clients: [Client; 2],
    peaks: [BTreeMap<&'static str, usize>; 2],
}

impl Watch {
    pub fn new(stage: &Stage) -> Self {
        let clients = [Role::Master, Role::Replica].map(|role| inspector(stage.server(role)));
        Self { clients, peaks: Default::default() }
    }

    /// Both servers answer a read of many shards, whatever has failed, and are within their bounds.
    pub fn look(&mut self) {
        for (client, peaks) in self.clients.iter_mut().zip(&mut self.peaks) {
            let reply = client.ask("EXISTS a b c d e f g h i j k l m n o p");
            assert!(reply == "0" || reply.starts_with("-LOADING"), "{reply}");
            let info = client.info("");
            let mut peak = |name| {
                let peak = peaks.entry(name).or_default();
                *peak = info.number(name).max(*peak);
                *peak
            };
            for &(name, most) in BOUNDS {
                assert!(peak(name) <= most, "{name} is over {most}: {info:?}");
            }
            let counted = ["used_memory", "mem_not_counted_for_evict", "mem_lazyfree_pending"];
            let most =
                BASE_RSS + 2 * MAXMEMORY_CLIENTS + 2 * counted.map(&mut peak).iter().sum::<usize>();
            assert!(peak("used_memory_rss") <= most, "RSS is over {most}: {info:?}");
        }
    }
}

impl fmt::Display for Watch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the master's peaks in MB:")?;
        self.peaks[0].iter().try_for_each(|(name, bytes)| write!(out, " {name} {}", bytes / MB))
    }
}

pub fn at_rest(stage: &mut Stage, rng: &mut SmallRng) {
    let [mut master, mut replica] = [Role::Master, Role::Replica].map(|role| {
        assert!(stage.server_mut(role).is_running(), "the {role:?} has died");
        inspector(stage.server(role))
    });
    await_nothing_left(&mut master);
    check_memory(stage, &mut master);
    check_books(stage, &mut master);
    let contents = check_replica(&mut master, &mut replica);
    await_nothing_left(&mut replica);
    let server = stage.server(Role::Master);
    let (what, mut reloaded) = match rng.random() {
        true => ("the AOF", reload_aof(server, &mut master)),
        false => ("the snapshot", reload_snapshot(server, &mut master)),
    };
    assert_same(what, &contents, &data::contents(&mut reloaded.client()));
    reloaded.kill();
}

fn inspector(server: &Server) -> Client {
    let mut client = server.client();
    client.talk("CLIENT NO-EVICT ON => OK");
    client
}

/// Waits until `find_fault` finds none in `INFO`, and reports the last one if that never happens.
fn await_info(client: &mut Client, find_fault: impl Fn(&Fields) -> Option<String>) {
    let started = Instant::now();
    loop {
        let info = client.info("");
        let Some(fault) = find_fault(&info) else { return };
        assert!(started.elapsed() < PATIENCE, "at rest, {fault}: {info:?}");
        thread::sleep(PAUSE);
    }
}

fn await_nothing_left(client: &mut Client) {
    await_info(client, |info| {
        let left = LEFTOVERS.iter().find(|name| info.number(name) > 0);
        // The inspector is a client, and so is a replica's link.
        let expected = 1 + usize::from(info["role"] == "slave");
        left.or((info.number("connected_clients") > expected).then_some(&"connected_clients"))
            .map(|name| format!("{name} is too high"))
    });
}

fn check_memory(stage: &Stage, master: &mut Client) {
    let most = MAXMEMORY + if stage.evicts_any_key() { 0 } else { OVERSHOOT };
    await_info(master, |info| {
        let most_rss = BASE_RSS + most * 3 / 2 + info.number("mem_not_counted_for_evict");
        let over = [("used_memory", most), ("used_memory_rss", most_rss)];
        let over = over.iter().find(|(name, most)| info.number(name) > *most);
        over.map(|(name, most)| format!("{name} is over {most}"))
    });
    let shards = master.info("shards");
    let limit =
        |shard| Fields::parse(&shards[&format!("shard{shard}")], ",", '=').number("maxmemory");
    assert_eq!((0..stage.shards()).map(limit).sum::<usize>(), MAXMEMORY, "{shards:?}");
}

/// No transfer is half done, and none that was acknowledged is lost.
fn check_books(stage: &Stage, master: &mut Client) {
    if stage.evicts_any_key() {
        return;
    }
    master.talk(&format!("SELECT {LEDGER_DB} => OK"));
    let mut stored =
        |key: &str| master.call(&format!("GET {key}")).as_str().map_or(0, |n| n.parse().unwrap());
    let balances: Vec<i64> = (1..=9).map(|number| stored(&format!("account{number}"))).collect();
    assert_eq!(balances.iter().sum::<i64>(), 0, "a transfer is half done: {balances:?}");
    let transfers = stored("transfers") as usize;
    let acknowledged = stage.ledger.close(transfers);
    assert!(transfers >= acknowledged, "{transfers} of {acknowledged} transfers are left");
}

type Contents = BTreeMap<String, String>;

/// Returns what both hold. Expiry and eviction may still be at work, which the offset shows.
fn check_replica(master: &mut Client, replica: &mut Client) -> Contents {
    let position = |client: &mut Client| {
        let info = client.info("replication");
        let is_up = info.0.get("master_link_status").is_none_or(|status| status == "up");
        is_up.then(|| (info["master_replid"].clone(), info.number("master_repl_offset")))
    };
    // Whatever had moments left is gone after this.
    thread::sleep(PAUSE);
    loop {
        let mut before = None;
        eventually("the replica has caught up", || {
            before = position(master);
            position(replica) == before && replica.figure("loading") == 0
        });
        let (original, copy) = (data::contents(master), data::contents(replica));
        if position(master) == before {
            assert_same("the replica", &original, &copy);
            return original;
        }
    }
}

/// Starts a server with other shards and no limit from a copy of the master's files.
fn reload_aof(server: &Server, master: &mut Client) -> Server {
    master.talk("WAITAOF 1 0 0 => [1, ...");
    let mut other = Server::start("--shards 3");
    let manifest = || server.read("appendonlydir/appendonly.aof.manifest");
    fs::create_dir(other.path("appendonlydir")).unwrap();
    eventually("no rewrite disturbs the copying", || {
        let before = manifest();
        let names = before.lines().filter_map(|line| line.split(' ').nth(1));
        let mut paths =
            names.chain(["appendonly.aof.manifest"]).map(|name| format!("appendonlydir/{name}"));
        paths.all(|path| fs::copy(server.path(&path), other.path(&path)).is_ok())
            && manifest() == before
    });
    other.restart("--shards 3 --appendonly yes");
    other
}

fn reload_snapshot(server: &Server, master: &mut Client) -> Server {
    eventually("it saves", || master.ask("SAVE") == "OK");
    let mut other = Server::start("--shards 3");
    fs::copy(server.path("dump.rdb"), other.path("dump.rdb")).unwrap();
    other.restart("--shards 3");
    other
}

fn assert_same(what: &str, original: &Contents, copy: &Contents) {
    for key in original.keys().chain(copy.keys()) {
        let [ours, theirs] =
            [original, copy].map(|of| of.get(key).map_or("absent", String::as_str));
        let same = ours.bytes().zip(theirs.bytes()).take_while(|(a, b)| a == b).count();
        let from = ours.floor_char_boundary(same.saturating_sub(60));
        assert!(
            ours == theirs,
            "{what} differs at byte {same} of {key}:\n{:.200}\n{:.200}",
            &ours[from..],
            &theirs[from..]
        );
    }
}
