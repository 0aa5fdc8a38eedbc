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
}
