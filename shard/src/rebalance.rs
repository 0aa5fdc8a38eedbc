//! Moving budget from shards that do not need it to shards that do.
//!
//! A shard is needy if it has evicted or refused since the last turn. In a turn, each other shard
//! may give one small step to a needy one: out of its unused room or, if it may evict any key, when
//! the forecasts say that the bytes would earn clearly more hits there. What one loses the other
//! gains, so the total never changes.

use crate::settings::{Settings, Victims};
use crate::shard::Shard;

/// Shares of the mean limit: one step, and the least that a shard is left with.
const STEPS_PER_SHARE: u64 = 64;
const FLOOR_DIVISOR: u64 = 4;
/// Unused room is what lies beyond an eighth more than the shard holds, and this much.
const HEADROOM_BYTES: u64 = 16 << 10;
/// How many times the hits a byte must earn elsewhere before keys are evicted to free it.
const CLEAR_GAIN: f64 = 1.5;
/// The share of a shard's count of recent reads that outlasts a turn.
const READS_KEPT: f64 = 0.95;

#[derive(Clone, Copy, Default)]
struct History {
    reads: u64,
    shortages: u64,
    recent_reads: f64,
}

struct Standing {
    number: usize,
    limit: u64,
    used: u64,
    is_needy: bool,
    may_shrink: bool,
    /// The recent hits that one byte more or less stands for, if there is a forecast.
    hits_per_byte: Option<f64>,
}

#[derive(Default)]
pub struct Rebalancer {
    histories: Vec<History>,
}

impl Rebalancer {
    /// Takes one turn among the shards numbered in `movable`.
    pub fn turn(&mut self, all_shards: &mut [Box<Shard>], movable: &[usize]) {
        self.histories.resize(all_shards.len(), History::default());
        let standings: Vec<_> =
            movable.iter().filter_map(|&number| self.assess(&all_shards[number])).collect();
        let total: u64 = standings.iter().map(|standing| standing.limit).sum();
        let share = total / standings.len().max(1) as u64;
        let step = share / STEPS_PER_SHARE;
        let needy: Vec<_> = standings.iter().filter(|standing| standing.is_needy).collect();
        let worth = |standing: &Standing| standing.hits_per_byte.unwrap_or(0.0);
        let mut served = vec![0_u32; all_shards.len()];
        for giver in standings.iter().filter(|giver| giver.limit >= share / FLOOR_DIVISOR + step) {
            let takers = needy.iter().filter(|taker| giver.yields_to(taker, share, step));
            let taker = takers.min_by(|a, b| {
                served[a.number].cmp(&served[b.number]).then(worth(b).total_cmp(&worth(a)))
            });
            if let Some(taker) = taker {
                served[taker.number] += 1;
                change_limit(&mut all_shards[giver.number], |limit| limit - step);
                change_limit(&mut all_shards[taker.number], |limit| limit + step);
            }
        }
    }

    fn assess(&mut self, shard: &Shard) -> Option<Standing> {
        let (stats, limit) = (shard.stats, shard.settings().maxmemory?);
        let reads = stats.keyspace_hits + stats.keyspace_misses;
        let shortages = stats.evicted_keys + stats.oom_rejections;
        let history = &mut self.histories[shard.number()];
        let recent_reads =
            history.recent_reads * READS_KEPT + reads.saturating_sub(history.reads) as f64;
        let before = std::mem::replace(history, History { reads, shortages, recent_reads });
        let hits_per_byte = shard.forecast().estimates().map(|estimates| {
            (estimates.at(2.0) - estimates.at(0.5)).max(0.0) * recent_reads / (1.5 * limit as f64)
        });
        Some(Standing {
            number: shard.number(),
            limit,
            used: shard.used_memory() as u64,
            is_needy: shortages > before.shortages,
            may_shrink: shard.settings().policy.victims() == Victims::All,
            hits_per_byte,
        })
    }
}

impl Standing {
    fn yields_to(&self, taker: &Self, share: u64, step: u64) -> bool {
        if !self.is_needy && self.used + self.used / 8 + HEADROOM_BYTES + step <= self.limit {
            return true;
        }
        self.may_shrink
            && match (self.hits_per_byte, taker.hits_per_byte) {
                (Some(here), Some(there)) => there > CLEAR_GAIN * here,
                // With nothing to judge by, a shard gets back what it gave.
                (_, None) => taker.limit + step <= share && self.limit >= share + step,
                (None, Some(_)) => false,
            }
    }
}

fn change_limit(shard: &mut Shard, change: impl FnOnce(u64) -> u64) {
    let settings = *shard.settings();
    shard.configure(Settings { maxmemory: settings.maxmemory.map(change), ..settings });
}
