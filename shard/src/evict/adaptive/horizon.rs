//! How long LRU would keep an unused key, under the shard's present traffic.
//!
//! With a horizon of `h` epochs, LRU holds each value that is used for `h` epochs, or until its
//! next use if that is sooner. The horizon is the longest for which all of that fits the limit.

use super::ages::{BIN_EDGES, BINS};

/// The weight of the latest fit in the rates.
const SMOOTHING: f32 = 0.25;
const MAX_EPOCHS: usize = 128;

#[derive(Clone, Default)]
pub struct Horizon {
    /// Shares of the memory that are hit in an epoch, by the age at which they are hit.
    reused: [f32; BINS],
    /// The share of the memory that is evicted in an epoch, and so is also missed in one.
    missed: f32,
    epochs: usize,
}

impl Horizon {
    #[inline]
    pub fn epochs(&self) -> usize {
        self.epochs
    }

    pub fn update(&mut self, reused: [f32; BINS], missed: f32) {
        let weight = if self.missed == 0.0 { 1.0 } else { SMOOTHING };
        self.missed += weight * (missed - self.missed);
        for (rate, latest) in self.reused.iter_mut().zip(reused) {
            *rate += weight * (latest - *rate);
        }
        self.solve();
    }

    /// All that it has learnt. After a change, [`solve`](Self::solve) must follow.
    pub fn figures(&mut self) -> impl Iterator<Item = &mut f32> {
        self.reused.iter_mut().chain([&mut self.missed])
    }

    pub fn solve(&mut self) {
        // Each step supposes that the horizon lies just past one more bin. A wrong supposition
        // overestimates what LRU holds, so the longest of the solutions is the true one.
        let mut room = 1.0;
        let mut held_to_horizon = self.missed + self.reused.iter().sum::<f32>();
        let mut epochs: f32 = 0.0;
        for (rate, edges) in self.reused.iter().zip(BIN_EDGES.windows(2)) {
            room -= rate * (edges[0] + edges[1] - 1) as f32 / 2.0;
            held_to_horizon -= rate;
            epochs = epochs.max(room / held_to_horizon.max(self.missed));
        }
        self.epochs = (epochs.ceil() as usize).min(MAX_EPOCHS);
    }
}
