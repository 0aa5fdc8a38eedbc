//! Compares the eviction policies of a real shard with exact LRU and S3-FIFO.

mod baselines;
mod traces;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use shard::{Caller, Deadline, Keyspace, Layout, Policy, Settings, Shard};

use traces::Trace;

const PERCENTS: [usize; 3] = [1, 10, 30];
const VALUE: &[u8] = &[0; 32];

/// Compares misses with exact LRU's, when holding 1%, 10% and 30% of each trace's keys.
///
/// Every request is taken for a read, and all values have one size.
#[derive(Parser)]
struct Options {
    /// Traces in any format that `slotcache replay` reads [default: generated workloads]
    directory: Option<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "allkeys-lru,allkeys-adaptive")]
    policy: Vec<Policy>,
    /// Requests a second
    #[arg(long, default_value_t = 100_000.0)]
    rate: f64,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let traces =
        options.directory.as_deref().map_or_else(traces::generated, traces::from_directory)?;
    let names: Vec<_> = options.policy.iter().map(Policy::to_string).collect();
    println!("| trace | keys held | exact LRU's miss ratio | S3-FIFO | {} |", names.join(" | "));
    println!("|---|---|---|---|{}", "---|".repeat(names.len()));
    let mut columns = vec![Vec::new(); 1 + names.len()];
    for trace in &traces {
        for percent in PERCENTS {
            let capacity = (trace.keys * percent / 100).max(2);
            let lru = |capacity| baselines::lru(&trace.reads, trace.keys, capacity) as f64;
            let (exact, s3_fifo) =
                (lru(capacity), baselines::s3_fifo(&trace.reads, trace.keys, capacity));
            print!("| {} | {percent}% | {:.3} |", trace.name, exact / trace.reads.len() as f64);
            let ours = options.policy.iter().map(|&policy| {
                let (misses, held) = replay(trace, capacity, policy, options.rate);
                misses as f64 / lru(held)
            });
            for (ratio, column) in
                [s3_fifo as f64 / exact].into_iter().chain(ours).zip(&mut columns)
            {
                column.push(100.0 * (ratio - 1.0));
                print!(" {:+.1}% |", 100.0 * (ratio - 1.0));
            }
            println!();
        }
    }
    let summary = |title: &str, of: fn(&[f64]) -> f64| {
        let cells: Vec<_> = columns.iter().map(|column| format!("{:+.2}%", of(column))).collect();
        println!("| **{title}** | | | {} |", cells.join(" | "));
    };
    summary("mean", |column| column.iter().sum::<f64>() / column.len() as f64);
    summary("worst", |column| column.iter().copied().fold(f64::MIN, f64::max));
    Ok(())
}

/// The misses of a shard whose limit is about `capacity` keys, and the keys that it held on
/// average once it was full.
fn replay(trace: &Trace, capacity: usize, policy: Policy, rate: f64) -> (u64, usize) {
    let settings = |limit| Settings { maxmemory: Some(limit), policy, ..Settings::default() };
    let mut sizing = Cache::new(settings(u64::MAX));
    (0..capacity as u32).for_each(|key| sizing.fetch(key));
    // Admission keeps two table segments free.
    let mut cache = Cache::new(settings(sizing.shard[0].used_memory() as u64 + 8192));
    let (mut held, mut counts) = (0, 0);
    for (position, &key) in trace.reads.iter().enumerate() {
        cache.shard[0].set_time((position as f64 * 1000.0 / rate) as u64);
        cache.fetch(key);
        let stats = cache.shard[0].stats;
        if stats.evicted_keys > 0 {
            held += stats.keyspace_misses - stats.evicted_keys;
            counts += 1;
        }
    }
    (cache.shard[0].stats.keyspace_misses, held.div_ceil(counts.max(1)) as usize)
}

struct Cache {
    shard: [Box<Shard>; 1],
    layout: Layout,
}

impl Cache {
    fn new(settings: Settings) -> Self {
        Self { shard: [Box::new(Shard::new(0, settings, 1, 0))], layout: Layout::even(1, 1) }
    }

    fn fetch(&mut self, key: u32) {
        let mut keys = Keyspace::new(&mut self.shard, &self.layout, Caller::default());
        let key = key.to_le_bytes();
        if keys.read(&key).is_none() && keys.admit(&key, VALUE.len()).is_ok() {
            keys.set(&key, VALUE.into(), Deadline::Clear);
        }
    }
}
