//! The most memory that the shards have used, each and together.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use shard::MAX_SHARDS;

use crate::base::{Locked, clock};

/// A shard reports only changes of this size, so that most batches write nothing shared.
const STEP_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Default)]
pub struct Peak {
    pub bytes: u64,
    pub unix_seconds: u64,
}

pub struct MemoryPeaks {
    /// What each shard used at its last report.
    reported: [AtomicU64; MAX_SHARDS],
    state: Locked<State>,
}

struct State {
    /// The sum of the reports.
    used: u64,
    of_all: Peak,
    of_each: [Peak; MAX_SHARDS],
}

impl MemoryPeaks {
    pub fn new() -> Self {
        let state = State { used: 0, of_all: Peak::default(), of_each: [Peak::default(); _] };
        Self { reported: [const { AtomicU64::new(0) }; _], state: Locked::new(state) }
    }

    /// For a shard's holder, after a batch.
    #[inline]
    pub fn follow(&self, shard: usize, used: usize) {
        if self.reported[shard].load(Relaxed).abs_diff(used as u64) >= STEP_BYTES {
            self.report(shard, used as u64);
        }
    }

    #[cold]
    fn report(&self, shard: usize, used: u64) {
        let state = &mut *self.state.lock();
        state.used = state.used + used - self.reported[shard].swap(used, Relaxed);
        state.of_each[shard].raise(used);
        state.of_all.raise(state.used);
    }

    /// The peak of all shards and that of each, given exactly what each uses now.
    pub fn read(&self, used: &[u64]) -> (Peak, Vec<Peak>) {
        let state = &mut *self.state.lock();
        state.of_all.raise(used.iter().sum());
        state.of_each.iter_mut().zip(used).for_each(|(peak, &used)| peak.raise(used));
        (state.of_all, state.of_each[..used.len()].to_vec())
    }
}

impl Peak {
    fn raise(&mut self, bytes: u64) {
        if bytes > self.bytes || self.unix_seconds == 0 {
            *self = Self { bytes, unix_seconds: clock::since_epoch().as_secs() };
        }
    }
}
