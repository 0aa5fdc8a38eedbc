//! A shard's counters.

use std::time::Duration;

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
    pub evicted_bytes: u64,
    /// The evicted keys that had a deadline, and the sum of the times that they had left.
    pub evicted_volatile_keys: u64,
    pub evicted_ttl_seconds: u64,
    pub oom_rejections: u64,
    /// The `commands` that came from another thread's connections.
    pub forwarded_commands: u64,
    /// How long the latest evicted keys had been unused: a moving average of a sample of them.
    pub evicted_idle_ms: u64,
    pub compressions: u64,
    /// Tries that saved too little to be kept.
    pub failed_compressions: u64,
    pub decompressions: u64,
    pub dictionary_trainings: u64,
    /// Choosing and compressing values, and training dictionaries.
    pub compression_time: Duration,
    pub decompression_time: Duration,
    /// Keys given to other shards as the layout changed.
    pub moved_keys: u64,
}

impl Stats {
    /// Takes over the counts of a shard that has left.
    pub(crate) fn absorb(&mut self, other: Self) {
        macro_rules! sum {
            ($($count:ident)*) => {
                Self { $($count: self.$count + other.$count,)* evicted_idle_ms: self.evicted_idle_ms }
            };
        }
        *self = sum!(
            commands keyspace_hits keyspace_misses expired_keys expired_subkeys evicted_keys
            evicted_bytes evicted_volatile_keys evicted_ttl_seconds oom_rejections forwarded_commands
            compressions failed_compressions decompressions dictionary_trainings compression_time
            decompression_time moved_keys
        );
    }
}
