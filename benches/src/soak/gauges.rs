//! What a light client sees of the server during one lap.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use proto::Fields;

use crate::client::number_field;
use crate::server::Server;

const PAUSE: Duration = Duration::from_millis(20);

pub struct Gauges {
    /// For a command that needs every shard.
    wait_micros: Histogram<u64>,
    /// The longest of those waits, less what a busy machine explains.
    longest_stall: Duration,
    rss_bytes: Vec<f64>,
    /// From the first to the last of a run of readings with one shard over its limit.
    longest_excess: Duration,
}

impl Gauges {
    pub fn follow(server: &Server, is_over: &AtomicBool) -> Result<Self> {
        let mut client = server.connect()?;
        let (mut wait_micros, mut rss_bytes) = (Histogram::new(3)?, Vec::new());
        let (mut over_since, mut longest_excess) = (Vec::new(), Duration::ZERO);
        let mut threads = Threads::of(number_field(&client.info()?, "process_id")?)?;
        let mut longest_stall = Duration::ZERO;
        while !is_over.load(Relaxed) {
            threads.take_time_kept_from_cpus();
            let sent = Instant::now();
            let reply = client.call(&["INFO", "shards"])?;
            let wait = sent.elapsed();
            wait_micros.record(wait.as_micros() as u64)?;
            longest_stall =
                longest_stall.max(wait.saturating_sub(threads.take_time_kept_from_cpus()));
            rss_bytes.push(server.rss_bytes()?);

            let are_over = are_over_their_limits(reply.as_str().context("INFO gave no text")?)?;
            over_since.resize(are_over.len(), None);
            for (since, is_over) in over_since.iter_mut().zip(are_over) {
                *since = is_over.then(|| since.unwrap_or(sent));
                longest_excess = longest_excess.max(sent - since.unwrap_or(sent));
            }
            thread::sleep(PAUSE);
        }
        Ok(Self { wait_micros, longest_stall, rss_bytes, longest_excess })
    }

    pub fn wait_ms(&self, quantile: f64) -> f64 {
        self.wait_micros.value_at_quantile(quantile) as f64 / 1e3
    }

    pub fn longest_stall_ms(&self) -> f64 {
        self.longest_stall.as_secs_f64() * 1e3
    }

    pub fn mean_rss_bytes(&self) -> f64 {
        self.rss_bytes.iter().sum::<f64>() / self.rss_bytes.len() as f64
    }

    pub fn longest_excess_ms(&self) -> f64 {
        self.longest_excess.as_secs_f64() * 1e3
    }
}

/// The scheduler's file for this thread and each of the server's, and the delay that it last gave.
struct Threads(Vec<(PathBuf, u64)>);

impl Threads {
    fn of(process_id: u64) -> Result<Self> {
        let mut directories = vec![PathBuf::from("/proc/thread-self")];
        for entry in fs::read_dir(format!("/proc/{process_id}/task"))? {
            directories.push(entry?.path());
        }
        Ok(Self(directories.iter().map(|directory| (directory.join("schedstat"), 0)).collect()))
    }

    /// How long the threads could have run but had no CPU, in all, since the last call.
    fn take_time_kept_from_cpus(&mut self) -> Duration {
        let delays = self.0.iter_mut().filter_map(|(path, last)| {
            let nanos = fs::read_to_string(path).ok()?.split(' ').nth(1)?.parse().ok()?;
            Some(nanos - std::mem::replace(last, nanos))
        });
        Duration::from_nanos(delays.sum())
    }
}

fn are_over_their_limits(info: &str) -> Result<Vec<bool>> {
    let is_over = |(_, line)| {
        let bytes = |name| Fields::of_list(line).get::<u64>(name);
        Some(bytes("used_memory")? > bytes("maxmemory")?)
    };
    let shards: Vec<_> = Fields::of_lines(info).iter().filter_map(is_over).collect();
    ensure!(!shards.is_empty(), "INFO lists no shard");
    Ok(shards)
}
