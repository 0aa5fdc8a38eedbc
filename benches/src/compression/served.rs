//! The rows that are measured on a running server.

use std::ops::Range;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail, ensure};
use proto::Value;
use tempfile::TempDir;

use super::corpus::{DOCUMENTS, INCOMPRESSIBLE, PAGES, ROWS, SESSIONS, Values, key};
use super::{Bench, MB, Target};
use crate::client::{Client, TIMEOUT, number_field};
use crate::server::{Contender, Launch, Server};

const RATIOS: [(&str, f64); 4] = [(ROWS, 1.85), (SESSIONS, 1.9), (DOCUMENTS, 3.1), (PAGES, 3.8)];
const PIPELINE: usize = 64;
/// Times the limit, in values as they come. It replaces every key even at the best of the ratios.
const WRITTEN_LIMITS: usize = 7;
const SPEED_RUNS: usize = 9;

impl Bench<'_> {
    fn start(&self, compresses: bool) -> Result<Server> {
        self.start_in(&self.contenders[0], TempDir::new()?, compresses, "")
    }

    fn start_in(
        &self,
        contender: &Contender,
        directory: TempDir,
        compresses: bool,
        more: &str,
    ) -> Result<Server> {
        let flags = &format!("--maxmemory {} --maxmemory-policy allkeys-lru {more}", self.limit);
        let own_flags = if compresses { "--compression yes" } else { "" };
        contender.start_in(directory, Launch { flags, own_flags, ..Launch::ONE_CORE })
    }

    /// Returns how many keys it holds afterwards.
    fn fill(&self, server: &Server, values: &Values, limits: usize) -> Result<f64> {
        write(server, values, 0..values.count_in(limits * self.limit))?;
        settled_keys(server)
    }
}

pub fn keys_held(bench: &Bench) -> Result<()> {
    let incompressible = INCOMPRESSIBLE.map(|kind| (kind, 0.97));
    for (kind, target) in RATIOS.into_iter().chain(incompressible) {
        let (values, server) = (bench.corpus.read(kind)?, bench.start(true)?);
        let held = bench.fill(&server, &values, WRITTEN_LIMITS)?;
        let overhead = figure(&server, "mem_compression")? / MB as f64;
        drop(server);
        let without = bench.fill(&bench.start(false)?, &values, 2)?;
        bench.row(&format!("{kind}: keys held"), held, Target::None)?;
        bench.row("  over those without compression", held / without, Target::AtLeast(target))?;
        for peer in &bench.contenders[1..] {
            let theirs =
                bench.fill(&bench.start_in(peer, TempDir::new()?, false, "")?, &values, 2)?;
            bench.row(&format!("  over those of {}", peer.name), held / theirs, Target::None)?;
        }
        bench.row("  contexts and dictionaries, MB", overhead, Target::AtMost(1.5))?;
    }
    Ok(())
}

/// Each figure is the speed with compression on, as a percentage of that with it off.
pub fn speed(bench: &Bench) -> Result<()> {
    const HOT_KEYS: usize = 1000;
    const OPERATIONS: usize = 200_000;
    let rows = bench.corpus.read(ROWS)?;
    let read_hot = |server: &Server, _| {
        let keys: Vec<_> = (0..HOT_KEYS).map(key).collect();
        pipeline(server, 0..OPERATIONS, |client, id| client.queue(&["GET", &keys[id % HOT_KEYS]]))
    };
    let pair = || anyhow::Ok([bench.start(true)?, bench.start(false)?]);

    let servers = pair()?;
    let few = rows.count_in(bench.limit / 4);
    let rewrite = |server: &Server, _| write(server, &rows, 0..few);
    bench.row(
        "SET while there is room, % of the speed",
        compare(&servers, rewrite)?,
        Target::AtLeast(97.0),
    )?;
    bench.row(
        "GET while there is room, % of the speed",
        compare(&servers, read_hot)?,
        Target::AtLeast(97.0),
    )?;
    for server in &servers {
        bench.fill(server, &rows, 3)?;
        write(server, &rows, 0..HOT_KEYS)?;
    }
    bench.row(
        "hot GET in a full shard, % of the speed",
        compare(&servers, read_hot)?,
        Target::AtLeast(97.0),
    )?;

    for kind in INCOMPRESSIBLE {
        let (values, servers) = (bench.corpus.read(kind)?, pair()?);
        let count = values.count_in(2 * bench.limit);
        let write_new =
            |server: &Server, run| write(server, &values, run * count..(run + 1) * count);
        let label = format!("{kind}: SET in a full shard, % of the speed");
        bench.row(&label, compare(&servers, write_new)?, Target::AtLeast(90.0))?;
    }
    Ok(())
}

/// The median, over runs that take turns, of the second server's CPU time as a percentage of the
/// first's. Run 0 only warms them up.
fn compare(servers: &[Server; 2], work: impl Fn(&Server, usize) -> Result<()>) -> Result<f64> {
    let cost = |server: &Server, run| {
        let before = server.cpu_time()?;
        work(server, run)?;
        anyhow::Ok((server.cpu_time()? - before).as_secs_f64())
    };
    let ratio = |run| Ok(100.0 * cost(&servers[1], run)? / cost(&servers[0], run)?);
    let mut ratios = (0..=SPEED_RUNS).map(ratio).collect::<Result<Vec<_>>>()?.split_off(1);
    ratios.sort_by(f64::total_cmp);
    Ok(ratios[SPEED_RUNS / 2])
}

/// A turnover is as many keys as a shard holds that has only ever had the new kind.
pub fn shift(bench: &Bench) -> Result<()> {
    const FIRST_NEW_ID: usize = 50_000_000;
    for (old, new) in
        [(ROWS, DOCUMENTS), (DOCUMENTS, SESSIONS), (SESSIONS, PAGES), (INCOMPRESSIBLE[0], ROWS)]
    {
        let values = bench.corpus.read(new)?;
        let usual = bench.fill(&bench.start(true)?, &values, WRITTEN_LIMITS)?;
        let server = bench.start(true)?;
        bench.fill(&server, &bench.corpus.read(old)?, WRITTEN_LIMITS)?;
        write(&server, &values, FIRST_NEW_ID..FIRST_NEW_ID + 2 * usual as usize)?;
        let label = format!("{old}, then two turnovers of {new}: % of its ratio");
        bench.row(&label, 100.0 * settled_keys(&server)? / usual, Target::AtLeast(90.0))?;
    }
    Ok(())
}

pub fn reload(bench: &Bench) -> Result<()> {
    const AOF: &str = "--appendonly yes --auto-aof-rewrite-percentage 0";
    let most_rss = Target::AtMost(1.1 + (16 * MB) as f64 / bench.limit as f64);
    for kind in [ROWS, PAGES] {
        let start =
            |directory, flags: &str| bench.start_in(&bench.contenders[0], directory, true, flags);
        let master = start(TempDir::new()?, AOF)?;
        let held = bench.fill(&master, &bench.corpus.read(kind)?, WRITTEN_LIMITS)?;
        let report = |event: &str, server: &Server| {
            let label = format!("{kind}: keys kept over {event}, %");
            bench.row(&label, 100.0 * settled_keys(server)? / held, Target::AtLeast(95.0))?;
            bench.row(
                "  peak RSS, times the limit",
                server.peak_rss_bytes()? / bench.limit as f64,
                most_rss,
            )
        };

        master.connect()?.call(&["SAVE"])?;
        let directory = TempDir::new()?;
        fs::copy(master.path("dump.rdb"), directory.path().join("dump.rdb"))?;
        report("a restart", &start(directory, "")?)?;

        let directory = TempDir::new()?;
        let files = directory.path().join("appendonlydir");
        fs::create_dir(&files)?;
        for file in fs::read_dir(master.path("appendonlydir"))? {
            let file = file?;
            fs::copy(file.path(), files.join(file.file_name()))?;
        }
        report("an AOF load", &start(directory, AOF)?)?;

        let replica = start(TempDir::new()?, &format!("--replicaof 127.0.0.1 {}", master.port))?;
        wait_until(|| Ok(replica.connect()?.info()?.contains("master_link_status:up")))?;
        report("a full sync", &replica)?;
        replica.connect()?.call(&["REPLICAOF", "NO", "ONE"])?;
        report("a promotion", &replica)?;
    }
    Ok(())
}

fn write(server: &Server, values: &Values, ids: Range<usize>) -> Result<()> {
    pipeline(server, ids, |client, id| client.queue(&[b"SET", key(id).as_bytes(), values.of(id)]))
}

fn pipeline(
    server: &Server,
    ids: Range<usize>,
    queue: impl Fn(&mut Client, usize) -> std::io::Result<()>,
) -> Result<()> {
    let mut client = server.connect()?;
    for start in ids.clone().step_by(PIPELINE) {
        let mut batch = start..ids.end.min(start + PIPELINE);
        batch.clone().try_for_each(|id| queue(&mut client, id))?;
        client.flush()?;
        batch.try_for_each(|_| match client.receive()? {
            // A peer may refuse a few writes while its table grows.
            Value::Error(error) if !error.starts_with("OOM") => {
                bail!("the server answered: {error}")
            }
            _ => Ok(()),
        })?;
    }
    Ok(())
}

/// The keys that it holds once it has loaded them all and is within its limit.
fn settled_keys(server: &Server) -> Result<f64> {
    let is_loaded =
        || Ok(Client::connect(server.port).is_ok() && figure(server, "loading")? == 0.0);
    wait_until(is_loaded)?;
    // A peer's buffers count against its limit, so it may stay a little over.
    wait_until(|| Ok(figure(server, "used_memory")? <= 1.005 * figure(server, "maxmemory")?))?;
    server.connect()?.key_count()
}

fn figure(server: &Server, name: &str) -> Result<f64> {
    Ok(number_field(&server.connect()?.info()?, name)? as f64)
}

fn wait_until(holds: impl Fn() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !holds().unwrap_or(false) {
        ensure!(started.elapsed() < 2 * TIMEOUT, "the server does not settle");
        thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
