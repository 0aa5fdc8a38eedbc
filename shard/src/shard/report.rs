//! A shard's figures.

use super::{Role, Shard};
use crate::forecast::Forecast;
use crate::observe::ObservedKeys;
use crate::settings::Settings;
use crate::stats::Stats;
use crate::store::Usage;

#[derive(Clone, Debug)]
pub struct Report {
    pub number: usize,
    pub settings: Settings,
    pub stats: Stats,
    pub used_memory: usize,
    /// See [`Shard::changes`].
    pub changes: u64,
    /// How long ago the earliest deadline that is yet to be dealt with passed.
    pub expiry_lag_ms: u64,
    pub observed: ObservedKeys,
    pub forecast: Forecast,
    pub compression: CompressionReport,
    /// What its notes on keys take. That is not in `used_memory`.
    pub explainer_bytes: usize,
    /// The databases that hold keys, in order.
    pub databases: Vec<DatabaseReport>,
}

#[derive(Clone, Copy, Debug)]
pub struct CompressionReport {
    pub keys: usize,
    /// How much longer their values really are.
    pub saved_bytes: usize,
    pub dictionaries: usize,
    /// The share of `used_memory` that those and the contexts have.
    pub overhead_bytes: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DatabaseReport {
    pub number: usize,
    pub keys: usize,
    pub expires: usize,
    /// The hashes that have a field with a deadline.
    pub subexpiry: usize,
    /// The sum of the times left to the keys that have a deadline.
    pub total_ttl_ms: u128,
    /// The table's share of `used_memory`.
    pub table_bytes: usize,
    /// Freed slab space that waits for reuse or compaction. It is not in `used_memory`.
    pub hole_bytes: usize,
}

impl Report {
    /// With the limits [shared out](Self::share_out_limits).
    pub fn of_all(all_shards: &[Box<Shard>]) -> Vec<Self> {
        let mut reports: Vec<_> = all_shards.iter().map(|shard| shard.report()).collect();
        Self::share_out_limits(&mut reports);
        reports
    }

    /// Gives each shard that lends the part of the pool's limit that it has at present, so that the
    /// limits add up. A shard that has passed its even share has what it uses, at the cost of the
    /// others in proportion to their room.
    pub fn share_out_limits(all_reports: &mut [Self]) {
        let mut lenders: Vec<_> = all_reports.iter_mut().filter(|of| of.settings.lends).collect();
        let share = |report: &Self| u128::from(report.settings.maxmemory.unwrap_or(0));
        let room = |report: &Self| share(report).saturating_sub(report.used_memory as u128);
        let total: u128 = lenders.iter().map(|report| share(report)).sum();
        let used: u128 = lenders.iter().map(|report| report.used_memory as u128).sum();
        // Over the limit, the shards have it in proportion to what they use.
        let is_over = used > total;
        let weight = |of: &Self| if is_over { of.used_memory as u128 } else { room(of) };
        let mut left = if is_over { total } else { total - used };
        let mut weights: u128 = lenders.iter().map(|report| weight(report)).sum();
        for report in &mut lenders {
            let part = (left * weight(report)).checked_div(weights).unwrap_or(0);
            (left, weights) = (left - part, weights - weight(report));
            let own = if is_over { 0 } else { report.used_memory as u64 };
            report.settings.maxmemory = Some(own + part as u64);
        }
    }
}

impl Shard {
    pub fn report(&self) -> Report {
        let occupied = self.databases.iter().filter(|(_, database)| database.len() > 0);
        let mut databases: Vec<_> = occupied
            .map(|(number, database)| DatabaseReport {
                number,
                keys: database.len(),
                expires: database.volatile_len(),
                subexpiry: database.fields().len(),
                total_ttl_ms: (database.deadline_sum())
                    .saturating_sub(database.volatile_len() as u128 * u128::from(self.now)),
                table_bytes: database.table_bytes(),
                hole_bytes: database.hole_bytes(),
            })
            .collect();
        databases.sort_by_key(|database| database.number);
        let lag_ms = self.now.saturating_sub(self.databases.summary().earliest_deadline);
        Report {
            expiry_lag_ms: if self.role == Role::Master { lag_ms } else { 0 },
            observed: self.observers.counts(),
            number: self.number,
            settings: self.settings,
            stats: self.stats,
            used_memory: self.used_memory(),
            changes: self.changes(),
            forecast: self.forecast(),
            compression: CompressionReport {
                keys: self.census().compressed_keys,
                saved_bytes: self.census().saved_bytes,
                dictionaries: self.compressor.dictionaries(),
                overhead_bytes: self.compressor.bytes(),
            },
            explainer_bytes: self.explainer.bytes(),
            databases,
        }
    }

    /// Sets the counters to zero, with those of each prefix.
    pub fn reset_stats(&mut self) {
        self.stats = Stats::default();
        self.explainer.reset_prefixes();
    }

    pub fn forecast(&self) -> Forecast {
        self.forecaster.forecast()
    }

    /// How long ago a key of this shard with this usage was last used.
    pub fn idle_seconds(&self, usage: Usage) -> u64 {
        self.tracker.idle_seconds(usage)
    }

    /// The logarithmic access counter of a key of this shard with this usage.
    pub fn frequency(&self, usage: Usage) -> u8 {
        self.tracker.frequency(usage)
    }
}
