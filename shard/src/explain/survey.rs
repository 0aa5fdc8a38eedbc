//! Questions about all the keys that look at few of them.
//!
//! Records are stored by size, so a database can list its keys as [runs](Run) of one size without
//! reading any. The largest keys are in the largest runs. A sample can favour large keys, which
//! have most of the memory and which an even sample would miss.

use std::cmp::Reverse;

use rand::RngExt;

use super::{PrefixFigures, Prefixes};
use crate::store::{Run, TABLE_BYTES_PER_KEY};
use crate::{Entry, Shard};

/// Half are drawn evenly and half by size. Up to half as many keys are all looked at.
const SAMPLED_KEYS: f64 = 8192.0;
/// Runs to consider beyond one for each key that is wanted, since all of one's keys may have expired.
const SPARE_RUNS: usize = 64;

#[derive(Clone, Debug)]
pub struct BigKey {
    pub shard: usize,
    pub db: usize,
    pub key: Box<[u8]>,
    pub type_name: &'static str,
    /// What `MEMORY USAGE` says.
    pub bytes: usize,
}

/// The `count` keys that take the most memory, with the largest first.
pub fn largest_keys(shards: &[&Shard], count: usize) -> Vec<BigKey> {
    let (mut runs, mut floor) = (Vec::new(), 0);
    let keep_largest = |runs: &mut Vec<(&Shard, usize, Run)>| {
        runs.sort_by_key(|(.., run)| Reverse(run.bytes));
        runs.truncate(count + SPARE_RUNS);
        runs.last().map_or(0, |(.., run)| run.bytes)
    };
    for &shard in shards {
        shard.visit_runs(|db, run| {
            if run.bytes > floor {
                runs.push((shard, db, run));
                if runs.len() == 2 * (count + SPARE_RUNS) {
                    floor = keep_largest(&mut runs);
                }
            }
        });
    }
    keep_largest(&mut runs);
    let keys = runs.into_iter().flat_map(|(shard, db, run)| {
        let entries = (0..run.len).filter_map(move |index| shard.entry_in_run(db, run, index));
        entries.map(move |entry @ Entry { key, value, .. }| {
            let (shard, type_name) = (shard.number(), value.type_name());
            BigKey { shard, db, key: key.into(), type_name, bytes: usage(&entry) }
        })
    });
    let mut keys: Vec<_> = keys.take(count).collect();
    keys.sort_by_key(|key| Reverse(key.bytes));
    keys
}

/// The figures of each prefix that matters, with the most memory first. A key counts under the
/// longest that it has, which may be the empty one.
pub fn prefixes(shards: &[&Shard]) -> Vec<(Box<[u8]>, PrefixFigures)> {
    let keys: usize = shards.iter().map(|shard| shard.key_count()).sum();
    let bytes: usize = shards.iter().map(|shard| shard.used_memory()).sum();
    let [per_key, per_byte] = [keys, bytes].map(|all| SAMPLED_KEYS / 2.0 / all.max(1) as f64);
    let mut prefixes = Prefixes::default();
    for shard in shards {
        let explainer = shard.explainer();
        let mut rng = explainer.rng.clone();
        // The keys lie along a line, each as long as its chance. One point falls in each unit of it.
        let (mut start, mut point) = (0.0, rng.random::<f64>());
        shard.visit_runs(|db, run| {
            let mut count = |index: usize, keys: f64| {
                let Some(entry) = shard.entry_in_run(db, run, index) else { return };
                let figures = prefixes.of_key(entry.key, explainer.fingerprint((db, entry.key)));
                figures.keys += keys;
                figures.bytes += keys * usage(&entry) as f64;
            };
            let chance = per_key + per_byte * run.bytes as f64;
            if chance >= 1.0 {
                return (0..run.len).for_each(|index| count(index, 1.0));
            }
            let end = start + chance * run.len as f64;
            while point < end {
                count((((point - start) / chance) as usize).min(run.len - 1), 1.0 / chance);
                point = point.floor() + 1.0 + rng.random::<f64>();
            }
            start = end;
        });
        prefixes.absorb(&explainer.prefixes);
    }
    prefixes.into_ranking()
}

fn usage(entry: &Entry) -> usize {
    entry.bytes + TABLE_BYTES_PER_KEY
}
