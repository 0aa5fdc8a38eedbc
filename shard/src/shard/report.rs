//! A shard's figures.

use super::Shard;
use crate::settings::Settings;
use crate::store::Usage;

/// Counters since the start, or since they were last reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub commands: u64,
    pub keyspace_hits: u64,
    pub keyspace_misses: u64,
    pub expired_keys: u64,
    /// Fields of hashes.
    pub expired_subkeys: u64,
    pub evicted_keys: u64,
    pub oom_rejections: u64,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub number: usize,
    pub settings: Settings,
    pub stats: Stats,
    pub used_memory: usize,
    /// The databases that hold keys, in order.
    pub databases: Vec<DatabaseReport>,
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
        Report {
            number: self.number,
            settings: self.settings,
            stats: self.stats,
            used_memory: self.used_memory(),
            databases,
        }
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
