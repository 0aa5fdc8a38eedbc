//! Choosing which events to look at.
//!
//! The first thousand are all sampled, so that a quiet server's answers are exact. Then the gaps
//! widen with the count. Each is drawn at random, so that no rhythm in the traffic can hide in them.

use rand::{Rng, RngExt};

/// The mean gap is the count so far over this, and no more than the next.
const MIN_SAMPLES: f32 = 512.0;
const MAX_MEAN_GAP: f32 = 256.0;

pub struct Sampler {
    /// Events up to and including the next sample, from now and from the last one.
    left: u32,
    gap: u32,
    count: f32,
}

impl Default for Sampler {
    fn default() -> Self {
        Self { left: 1, gap: 1, count: 0.0 }
    }
}

impl Sampler {
    /// Counts an event. If it is due, [`take`](Self::take) must follow.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        self.left -= 1;
        self.left == 0
    }

    /// Counts an event unless it is due, and returns whether it did.
    #[inline(always)]
    pub fn count_unless_due(&mut self) -> bool {
        let counts = self.left > 1;
        if counts {
            self.left -= 1;
        }
        counts
    }

    /// Returns how many events the sample stands for. One that is not `wanted` is the last for long.
    pub fn take(&mut self, wanted: bool, rng: &mut impl Rng) -> Option<f32> {
        if !wanted {
            self.left = u32::MAX;
            return None;
        }
        let mean = (self.count / MIN_SAMPLES).clamp(1.0, MAX_MEAN_GAP) as u32;
        // A gap that was drawn before the count faded is mostly of events that have faded too.
        let events = self.gap.min(2 * mean) as f32;
        self.count += events;
        self.gap = rng.random_range(mean - mean / 2..=mean + mean / 2);
        self.left = self.gap;
        Some(events)
    }

    pub fn fade(&mut self, factor: f32) {
        self.count *= factor;
    }
}
