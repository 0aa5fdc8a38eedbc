//! What a replay found, as text or as JSON.

pub mod inventory;
pub mod json;
pub mod text;
mod units;

use std::cmp::Reverse;

pub use self::units::{duration, memory_size, parse_duration, percent};
use crate::doubt::Doubt;
use crate::peer::Server;
pub use crate::tally::Reads;

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub server: Server,
    /// At the start. Zero is no limit.
    pub maxmemory: u64,
    /// Whether `maxmemory` is what a search has found, and so the answer.
    pub is_found: bool,
    /// How many there were at the start.
    pub first_shards: usize,
    pub policy: String,
    pub requests: u64,
    pub reads: Reads,
    pub evictions: u64,
    pub expiries: u64,
    pub refused_writes: u64,
    /// The shards of an offline replay, or the servers of a live one.
    pub shards: Vec<ShardOutcome>,
    /// The hit ratio from each of some times on, the warm-up included.
    pub timeline: Vec<(u64, f64)>,
    pub doubts: Vec<Doubt>,
    /// The hit ratios that those leave possible, where they are far apart and can be told.
    pub range: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ShardOutcome {
    pub maxmemory: u64,
    pub used_memory: u64,
    pub peak_memory: u64,
    pub keys: u64,
    pub evictions: u64,
    pub reads: u64,
    pub hits: u64,
    /// When it first evicted a key or refused a write.
    pub filled_ms: Option<u64>,
    /// It was removed or lost.
    pub is_gone: bool,
}

impl Outcome {
    pub fn hit_ratio(&self) -> f64 {
        self.reads.hit_ratio()
    }

    pub fn keys(&self) -> u64 {
        self.shards.iter().map(|shard| shard.keys).sum()
    }

    /// The numbers of the fullest and the emptiest shard. Among full shards, evictions decide.
    fn extremes(&self) -> [usize; 2] {
        let fullness = |&number: &usize| {
            let shard = self.shards[number];
            (shard.percent_full(), shard.evictions, shard.used_memory, Reverse(number))
        };
        let numbers = (0..self.shards.len()).filter(|&number| !self.shards[number].is_gone);
        [numbers.clone().max_by_key(fullness), numbers.min_by_key(fullness)]
            .map(|number| number.expect("a cache has a shard"))
    }
}

impl ShardOutcome {
    fn percent_full(&self) -> Option<u64> {
        let share = self.used_memory as f64 / self.maxmemory as f64;
        (self.maxmemory > 0).then(|| (100.0 * share).round() as u64)
    }

    fn hit_ratio(&self) -> Option<f64> {
        (self.reads > 0).then(|| self.hits as f64 / self.reads as f64)
    }
}

/// Whether the outcomes differ in something, which a report must then show.
pub(crate) fn differ<T: PartialEq>(outcomes: &[Outcome], part: impl Fn(&Outcome) -> T) -> bool {
    outcomes.windows(2).any(|pair| part(&pair[0]) != part(&pair[1]))
}
