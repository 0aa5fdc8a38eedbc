//! How well `maxmemory` holds, and what holding it costs.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::{Figure, Figures, MB, probe, start_lru};
use crate::client::TIMEOUT;
use crate::load::{self, Generator, Ids, Template, Until};
use crate::server::{Contender, Launch};
use crate::speed::{SET, SET_EX};

/// RSS as a multiple of the limit, against a bound of 1.1 times the limit plus 16 MB.
fn rss_figure(label: &'static str, rss_bytes: f64, limit: u64) -> Figure {
    Figure::new(label, rss_bytes / limit as f64).at_most(1.1 + (16 * MB) as f64 / limit as f64)
}

/// Writes twice the limit in values of each size.
pub fn shifting_sizes(contender: &Contender) -> Figures {
    const LIMIT: u64 = 128 * MB;
    let server = start_lru(contender, LIMIT)?;
    let (mut next, mut refused) = (0, 0);
    for value_bytes in [100, 2048, 300] {
        let end = next + (2 * LIMIT / value_bytes) as u32;
        let template = Template::parse(SET, value_bytes as usize)?;
        refused += load::sweep(server.port, template, next..end)?.contents.errors;
        next = end;
    }
    let peak = rss_figure("peak RSS, times the limit", server.peak_rss_bytes()?, LIMIT);
    Ok(vec![peak, Figure::refused_writes(refused)])
}

pub fn lowered(contender: &Contender) -> Figures {
    const LOWERED: u64 = 100 * MB;
    let server = start_lru(contender, 400 * MB)?;
    // A peer may refuse a few of these while its table grows.
    load::sweep(server.port, Template::parse(SET, 100)?, 0..3_600_000)?;
    let mut client = server.connect()?;
    let (rss_bytes, latency) = probe::during(&server, || {
        client.set_maxmemory(LOWERED)?;
        thread::sleep(Duration::from_secs(5));
        server.rss_bytes()
    })?;
    Ok(vec![rss_figure("RSS after 5 s, times the limit", rss_bytes, LOWERED), latency])
}

/// One `SET` that takes the room of a million tiny keys.
pub fn large_write(contender: &Contender, shards: u32) -> Figures {
    const LIMIT: u64 = 128 * MB;
    let flags = &format!("--maxmemory {LIMIT} --maxmemory-policy allkeys-lru");
    let server = contender.start(Launch { flags, shards: Some(shards), ..Launch::DEFAULT })?;
    load::sweep(server.port, Template::parse(SET, 8)?, 0..4_000_000)?;
    let (mut client, value) = (server.connect()?, "v".repeat(50 * MB as usize));
    let (seconds, longest) = probe::longest_wait(&server, || {
        let started = Instant::now();
        client.call(&["SET", "large", &value])?;
        while client.used_memory()? > LIMIT + MB {
            ensure!(started.elapsed() < TIMEOUT, "it stays over its limit");
            thread::sleep(Duration::from_millis(10));
        }
        Ok(started.elapsed().as_secs_f64())
    })?;
    Ok(vec![longest.at_most(10.0), Figure::new("until it is within its limit, s", seconds)])
}

/// Raises the limit more slowly than keys arrive, so that the cache is full whenever its table
/// grows, and watches for the key count to fall back.
pub fn table_growth(contender: &Contender) -> Figures {
    const FIRST_LIMIT: u64 = 16 * MB;
    const KEYS_PER_STEP: usize = 200;
    const BYTES_PER_STEP: usize = 24 * KEYS_PER_STEP;
    let server = start_lru(contender, FIRST_LIMIT)?;
    let (template, ids) = (Template::parse(SET, 16)?, Ids::starting_at(0));
    let mut writer = Generator::connect(server.port, template, ids, 1, KEYS_PER_STEP)?;
    let mut refused = writer.run(Until::Operations(600_000))?.contents.errors;
    let mut client = server.connect()?;
    let (mut most_keys, mut worst_fall) = (0.0, 0.0);
    for limit in (FIRST_LIMIT..4 * FIRST_LIMIT).step_by(BYTES_PER_STEP) {
        client.set_maxmemory(limit)?;
        refused += writer.run(Until::Operations(KEYS_PER_STEP))?.contents.errors;
        let keys = client.key_count()?;
        most_keys = keys.max(most_keys);
        worst_fall = (1.0 - keys / most_keys).max(worst_fall);
    }
    let fall = Figure::new("largest fall in the key count, %", worst_fall * 100.0).at_most(0.5);
    Ok(vec![fall, Figure::refused_writes(refused)])
}

/// Every write must find a victim among 100 volatile keys beside 5M others. The volatile values
/// are large enough to outweigh the drift of client buffers, and there is one shard so that no
/// other can run out of them.
pub fn few_volatile(contender: &Contender) -> Figures {
    const PERSISTENT: u32 = 5_000_000;
    const VOLATILE: u32 = 100;
    const VOLATILE_BYTES: usize = 4000;
    const WRITES: usize = 5000;
    let flags = "--maxmemory-policy volatile-lru";
    let server = contender.start(Launch { flags, ..Launch::ONE_CORE })?;
    server.sweep(SET, 0..PERSISTENT, 16)?;
    let writer = |template, ids| {
        Generator::connect(server.port, Template::parse(template, VOLATILE_BYTES)?, ids, 1, 1)
    };
    let micros_per_write = |writer: &mut Generator| {
        let tally = writer.run(Until::Operations(WRITES))?.without_errors()?;
        anyhow::Ok(tally.elapsed.as_secs_f64() * 1e6 / WRITES as f64)
    };
    let mut overwriter = writer("SET volatile:{id} {value} EX 3600", Ids::uniform(VOLATILE))?;
    let mut evicter = writer(SET_EX, Ids::starting_at(PERSISTENT))?;
    let overwriting = micros_per_write(&mut overwriter)?;

    let mut client = server.connect()?;
    let used = client.used_memory()?;
    client.set_maxmemory(used)?;
    let evicting = micros_per_write(&mut evicter)?;
    let volatile = client.key_count()? - f64::from(PERSISTENT);
    ensure!((1.0..WRITES as f64 / 2.0).contains(&volatile), "{volatile} volatile keys are left");
    Ok(vec![
        Figure::new("a write that evicts, µs", evicting),
        Figure::new("the same, times a write that does not", evicting / overwriting).at_most(2.0),
    ])
}
