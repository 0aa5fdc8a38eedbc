//! What every thread can reach of a shard: its gate, and hints about its state.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use shard::Shard;

use super::batch::Batch;
use super::gate::Gate;

pub const NEVER: u64 = u64::MAX;

/// What other threads can reach of a shard. The holders of its pool's shards write the hints.
pub struct Station {
    pub gate: CachePadded<Gate<Box<Shard>, Box<Batch>>>,
    pub background_due: AtomicU64,
    pub always_admitted_bytes: AtomicUsize,
    pub is_full: AtomicBool,
}

impl Station {
    pub fn new(shard: Box<Shard>) -> Self {
        Self {
            background_due: AtomicU64::new(NEVER),
            always_admitted_bytes: AtomicUsize::new(shard.always_admitted_bytes()),
            is_full: AtomicBool::new(shard.is_full()),
            gate: CachePadded::new(Gate::new(shard)),
        }
    }

    /// When the shard next wants a background batch, in Unix milliseconds.
    #[inline]
    pub fn background_due(&self) -> Option<u64> {
        Some(self.background_due.load(Relaxed)).filter(|&due| due != NEVER)
    }

    /// Whether the shard has run its batch of every round that has passed the gates.
    pub fn is_at_rest(&self) -> bool {
        self.gate.is_shelved()
    }

    /// Whether the shard has lately had to refuse any write.
    pub fn is_full(&self) -> bool {
        self.is_full.load(Relaxed)
    }

    /// Whether the shard takes a write of this size however full it is.
    #[inline]
    pub fn always_admits(&self, bytes: usize) -> bool {
        bytes <= self.always_admitted_bytes.load(Relaxed)
    }
}
