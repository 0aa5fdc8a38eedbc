//! Choosing how much memory to try.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::Op;
use crate::offline::{Replayer, Trial};
use crate::peer::Server;
use crate::report::{Outcome, percent};
use crate::traffic::fingerprint;

const SAMPLED_KEYS: usize = 16 << 10;
/// About what a key costs beyond its name and value.
const KEY_OVERHEAD_BYTES: u64 = 24;
/// Below this, a shard's fixed costs crowd its keys out.
const MIN_SHARD_BYTES: u64 = 32 << 10;
const RANGE_LEN: usize = 8;
const PROBES_PER_PASS: u32 = 3;
/// A search ends when its bounds are within this factor.
const PRECISION: f64 = 1.01;

/// Totals that double, up to the first that would hold every key of the trace.
pub fn range(replayer: &Replayer, server: Server, shards: usize) -> Result<Vec<u64>> {
    let sample = replayer.traffic.sample;
    let idle = server.idle_bytes(shards);
    let least = (idle + sample.whole_of(MIN_SHARD_BYTES) * shards as u64).next_power_of_two();
    let affordable = 1 << sample.whole_of(replayer.allowance).max(1).ilog2();
    // The others take up to twice the memory for a key.
    let all_keys = footprint(replayer)? * (1 + u64::from(server != Server::Slotcache));
    let most = (idle + all_keys).next_power_of_two().min(affordable).max(least.saturating_mul(4));
    let halves = (0..RANGE_LEN).rev().map(|halvings| most >> halvings);
    Ok(halves.filter(|&total| total >= least).collect())
}

/// Estimates the bytes of all distinct keys from those with the lowest hashes.
fn footprint(replayer: &Replayer) -> Result<u64> {
    let (mut sample, mut ceiling) = (BTreeMap::new(), u64::MAX);
    replayer.traffic.begin()?.run(replayer.progress, |chunk| {
        for (key, request) in chunk.iter() {
            let hash = fingerprint(request.db, key);
            if hash < ceiling && (request.may_grow() || request.op == Op::Load) {
                let bytes = key.len() as u64 + u64::from(request.value_bytes);
                let most = sample.entry(hash).or_default();
                *most = (bytes + bytes / 32 + KEY_OVERHEAD_BYTES).max(*most);
                if sample.len() > SAMPLED_KEYS {
                    ceiling = sample.pop_last().map_or(ceiling, |(hash, _)| hash);
                }
            }
        }
        Ok(())
    })?;
    let bytes = sample.values().sum::<u64>() as f64 * (u64::MAX as f64 / ceiling as f64);
    Ok(replayer.traffic.sample.whole_of(bytes as u64).min(u64::MAX >> 4))
}

/// The outcome of the smallest total, to 1%, whose hit ratio reaches `target`. `trial` gives the
/// configuration with a total, or says why there is none.
pub fn smallest_total(
    replayer: &Replayer,
    target: f64,
    trial: impl Fn(u64) -> Result<Trial>,
) -> Result<Outcome> {
    let ample = trial(u64::MAX >> 2)?;
    let unlimited = replayer.run(&[ample])?.remove(0);
    ensure!(unlimited.hit_ratio() >= target, out_of_reach(&unlimited, target));
    let fullest = unlimited.shards.iter().map(|shard| shard.peak_memory).max().unwrap_or(0);
    let roomy = (fullest + fullest / 8 + 4 * MIN_SHARD_BYTES) * unlimited.shards.len() as u64;
    // Shards with limits of their own take their part of the total whether they need it or not.
    let mut doublings = (0..roomy.leading_zeros()).filter_map(|times| trial(roomy << times).ok());
    let mut best = loop {
        let next = doublings.next().context("no total reaches the target")?;
        let outcome = replayer.run(&[next])?.remove(0);
        if outcome.hit_ratio() >= target {
            break outcome;
        }
    };
    let mut too_small = 1024.0;
    while best.maxmemory as f64 > (too_small * PRECISION).max(too_small + 4096.0) {
        let step = (best.maxmemory as f64 / too_small).powf(1.0 / f64::from(PROBES_PER_PASS + 1));
        let totals = (1..=PROBES_PER_PASS as i32).map(|power| too_small * step.powi(power));
        let totals: Vec<_> = totals.map(|total| (total as u64).next_multiple_of(1024)).collect();
        let trials: Vec<_> = totals.iter().filter_map(|&total| trial(total).ok()).collect();
        let reached = replayer.run(&trials)?.into_iter().find(|tried| tried.hit_ratio() >= target);
        best = reached.unwrap_or(best);
        let below = totals.into_iter().rfind(|&total| total < best.maxmemory);
        too_small = below.map_or(too_small, |total| total as f64);
    }
    Ok(Outcome { is_found: true, ..best })
}

/// Why even the `unlimited` cache misses the target.
fn out_of_reach(unlimited: &Outcome, target: f64) -> String {
    let reads = unlimited.reads;
    let (most, first_reads) = (reads.hit_ratio(), reads.share(reads.first_reads));
    if most + first_reads < target {
        return format!(
            "no amount of memory reaches a hit ratio of {target}: the most is {most:.4}, since reads \
             of keys that have expired, were deleted or never existed always miss"
        );
    }
    format!(
        "the trace cannot tell what reaches a hit ratio of {target}: with any amount of memory it gets \
         {most:.4} at most, but {} of its reads are a key's first, and a cache that had been running \
         might hit those; give --snapshot, or a longer trace and --warmup",
        percent(first_reads, 1)
    )
}
