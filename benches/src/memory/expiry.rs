//! How soon expired keys give their room back, and what looking for them costs.

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::{Figure, Figures, probe};
use crate::client::TIMEOUT;
use crate::load::{self, Template};
use crate::server::{Contender, Launch, Server};
use crate::speed::SET_EX;

const VALUE_BYTES: usize = 64;
const IDLE_TARGET_PERCENT: f64 = 1.0;

/// Stores keys that all expire at the returned time, which is soon.
fn store_doomed(server: &Server, ids: Range<u32>) -> Result<Instant> {
    // A first pass shows how far off the deadline must be for the second to finish before it.
    let rehearsal = server.sweep(SET_EX, ids.clone(), VALUE_BYTES)?;
    let lifetime = 2 * rehearsal.elapsed + Duration::from_secs(1);
    let unix_millis = (SystemTime::now() + lifetime).duration_since(UNIX_EPOCH)?.as_millis();
    let deadline = Instant::now() + lifetime;
    server.sweep(&format!("SET {{key}} {{value}} PXAT {unix_millis}"), ids, VALUE_BYTES)?;
    Ok(deadline)
}

fn sleep_until(time: Instant) -> Result<()> {
    let left = time.checked_duration_since(Instant::now());
    thread::sleep(left.context("the keys expired before the scenario was set up")?);
    Ok(())
}

pub fn few_among_many(contender: &Contender) -> Figures {
    const LIVE: u32 = 1_000_000;
    const DOOMED: u32 = 80_000;
    let server = contender.start(Launch::DEFAULT)?;
    let mut client = server.connect()?;
    server.sweep(SET_EX, 0..LIVE, VALUE_BYTES)?;
    sleep_until(store_doomed(&server, LIVE..LIVE + DOOMED)?)?;
    thread::sleep(Duration::from_secs(1));
    let held = (client.key_count()? - f64::from(LIVE)) / f64::from(DOOMED);
    Ok(vec![Figure::new("expired keys still held after 1 s, %", held * 100.0).at_most(1.0)])
}

pub fn one_deadline(contender: &Contender) -> Figures {
    const KEYS: u32 = 1_000_000;
    let server = contender.start(Launch::DEFAULT)?;
    let mut client = server.connect()?;
    let deadline = store_doomed(&server, 0..KEYS)?;
    sleep_until(deadline)?;
    let (seconds, latency) = probe::during(&server, || {
        while client.key_count()? > f64::from(KEYS / 100) {
            ensure!(deadline.elapsed() < TIMEOUT, "the keys are still held after {TIMEOUT:?}");
            thread::sleep(Duration::from_millis(10));
        }
        Ok(deadline.elapsed().as_secs_f64())
    })?;
    Ok(vec![Figure::new("time to reclaim 99%, s", seconds).at_most(0.6), latency])
}

/// In a full cache, writes half as many keys as have just expired.
pub fn room(contender: &Contender, policy: &str) -> Figures {
    const LIVE: u32 = 500_000;
    const DOOMED: u32 = 40_000;
    /// Covers the uneven spread of keys over shards.
    const SLACK_BYTES: u64 = 256 * 1024;
    let flags = &format!("--maxmemory-policy {policy}");
    let server = contender.start(Launch { flags, ..Launch::DEFAULT })?;
    let mut client = server.connect()?;
    server.sweep(SET_EX, 0..LIVE, VALUE_BYTES)?;
    let stored = LIVE + DOOMED;
    let deadline = store_doomed(&server, LIVE..stored)?;
    let used = client.used_memory()?;
    client.set_maxmemory(used + SLACK_BYTES)?;
    sleep_until(deadline)?;
    // Deadlines are whole milliseconds, and a key lives through its last one.
    thread::sleep(Duration::from_millis(2));

    let template = Template::parse(SET_EX, VALUE_BYTES)?;
    let refused = load::sweep(server.port, template, stored..stored + DOOMED / 2)?.contents.errors;
    client.set_maxmemory(0)?;
    let evicted = server.sweep("GET {key}", 0..LIVE, 0)?.contents.misses;
    Ok(vec![
        Figure::new("live keys evicted", evicted as f64).at_most(0.0),
        Figure::refused_writes(refused),
    ])
}

pub fn idle(contender: &Contender) -> Figures {
    let percent = cpu_percent(&contender.start(Launch::DEFAULT)?)?;
    Ok(vec![Figure::new("CPU when empty, % of a core", percent).at_most(IDLE_TARGET_PERCENT)])
}

/// Holds 5M keys with distant deadlines, first alone and then beside a trickle of expiring ones.
pub fn sampler_cost(contender: &Contender) -> Figures {
    const STORED: u32 = 5_000_000;
    let server = contender.start(Launch::DEFAULT)?;
    server.sweep(SET_EX, 0..STORED, 16)?;
    thread::sleep(Duration::from_secs(2));
    let resting = cpu_percent(&server)?;
    for tenth in 1..=30 {
        let (first, millis) = (STORED + 100 * tenth, 100 * tenth);
        server.sweep(&format!("SET {{key}} {{value}} PX {millis}"), first..first + 100, 16)?;
    }
    Ok(vec![
        Figure::new("CPU with nothing due, % of a core", resting).at_most(IDLE_TARGET_PERCENT),
        Figure::new("CPU as 1,000 keys expire a second, %", cpu_percent(&server)?),
    ])
}

/// The server's CPU use over the next three seconds.
fn cpu_percent(server: &Server) -> Result<f64> {
    let (before, start) = (server.cpu_time()?, Instant::now());
    thread::sleep(Duration::from_secs(3));
    Ok((server.cpu_time()? - before).div_duration_f64(start.elapsed()) * 100.0)
}
