//! Compares the eviction policies of a real shard with exact LRU and S3-FIFO.

mod baselines;
mod sizes;
mod traces;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use shard::{Caller, Deadline, Keyspace, Layout, Policy, Settings, Shard};

use sizes::{MAX_VALUE_BYTES, SizedTrace};
use traces::Trace;

const PERCENTS: [usize; 3] = [1, 10, 30];
const VALUE_BYTES: usize = 32;

/// Compares misses with exact LRU's, when holding 1%, 10% and 30% of each trace's keys.
///
/// Every request is taken for a read, and all values have one size unless `--sizes` is given.
#[derive(Parser)]
struct Options {
    /// Traces in any format that `slotcache replay` reads [default: generated workloads]
    directory: Option<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "allkeys-lru,allkeys-adaptive")]
    policy: Vec<Policy>,
    /// Requests a second
    #[arg(long, default_value_t = 100_000.0)]
    rate: f64,
    /// Mix and shift the sizes of values, and compare missed requests and bytes with allkeys-lru's
    #[arg(long)]
    sizes: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let traces =
        options.directory.as_deref().map_or_else(traces::generated, traces::from_directory)?;
    if options.sizes {
        return compare_with_sizes(&traces, &options);
    }
    compare(&traces, &options);
    Ok(())
}

fn compare(traces: &[Trace], options: &Options) {
    let names: Vec<_> = options.policy.iter().map(Policy::to_string).collect();
    println!("| trace | keys held | exact LRU's miss ratio | S3-FIFO | {} |", names.join(" | "));
    println!("|---|---|---|---|{}", "---|".repeat(names.len()));
    let mut columns = vec![Vec::new(); 1 + names.len()];
    for trace in traces {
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
}

fn compare_with_sizes(traces: &[Trace], options: &Options) -> Result<()> {
    let mut sized = if options.directory.is_none() { sizes::generated()? } else { Vec::new() };
    for trace in traces {
        sized.extend([sizes::mixed(trace, 0.5)?, sizes::mixed(trace, 1.5)?]);
    }
    println!("| trace | policy | missed requests | missed bytes |\n|---|---|---|---|");
    for trace in &sized {
        let lru = replay_sized(trace, Policy::AllkeysLru, options.rate);
        for &policy in options.policy.iter().filter(|&&policy| policy != Policy::AllkeysLru) {
            let ours = replay_sized(trace, policy, options.rate);
            let [requests, bytes] = [0, 1].map(|by| 100.0 * (ours[by] / lru[by] - 1.0));
            println!("| {} | {policy} | {requests:+.1}% | {bytes:+.1}% |", trace.name);
        }
    }
    Ok(())
}

/// The requests and the bytes that were missed.
fn replay_sized(trace: &SizedTrace, policy: Policy, rate: f64) -> [f64; 2] {
    let mut cache = Cache::new(trace.limit, policy, rate);
    let missed = trace.reads.iter().filter(|&&(key, len)| cache.fetch(key, len));
    missed.fold([0.0; 2], |[requests, bytes], &(_, len)| [requests + 1.0, bytes + len as f64])
}

/// The misses of a shard whose limit is about `capacity` keys, and the keys that it held on
/// average once it was full.
fn replay(trace: &Trace, capacity: usize, policy: Policy, rate: f64) -> (u64, usize) {
    let filled = |limit: usize, keys: usize| {
        let mut cache = Cache::new(limit as u64, policy, rate);
        (0..keys as u32).for_each(|key| _ = cache.fetch(key, VALUE_BYTES));
        cache.shard
    };
    // Admission keeps some of the limit free, so a trial shows how much to add.
    let bytes = filled(usize::MAX, capacity)[0].used_memory();
    let keys_short =
        (filled(bytes, 2 * capacity)[0].stats.evicted_keys as usize).saturating_sub(capacity);
    let mut cache = Cache::new((bytes + keys_short * bytes / capacity) as u64, policy, rate);
    let (mut held, mut counts) = (0, 0);
    for &key in &trace.reads {
        cache.fetch(key, VALUE_BYTES);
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
    requests: u64,
    rate: f64,
}

impl Cache {
    fn new(limit: u64, policy: Policy, rate: f64) -> Self {
        let settings = Settings { maxmemory: Some(limit), policy, ..Settings::default() };
        let shard = [Box::new(Shard::new(0, settings, 1, 0))];
        Self { shard, layout: Layout::even(1, 1), requests: 0, rate }
    }

    /// Reads a key, writes it if that misses, and returns whether it missed.
    fn fetch(&mut self, key: u32, len: usize) -> bool {
        static VALUE: [u8; MAX_VALUE_BYTES] = [0; _];
        self.shard[0].set_time((self.requests as f64 * 1000.0 / self.rate) as u64);
        self.requests += 1;
        let mut keys = Keyspace::new(&mut self.shard, &self.layout, Caller::default());
        let key = key.to_le_bytes();
        let missed = keys.read(&key).is_none();
        if missed && keys.admit(&key, len).is_ok() {
            keys.set(&key, VALUE[..len].into(), Deadline::Clear);
            self.shard[0].take_garbage();
        }
        missed
    }
}
