//! What the policy has learnt, as a list of numbers that can outlast the process.
//!
//! Ticks mean nothing to another clock, so the list gives the edges of the age bins as idle times, like
//! the keys that are saved with it. The ghost is left out: it goes by a hash that is keyed anew at each start.

use super::Adaptive;
use super::ages::{Ages, BINS};

/// Far more than any true figure, and small enough that sums and products stay finite.
const LARGEST: f32 = 1e15;

impl Adaptive {
    pub fn lesson(&self, present: u64, idle_ms_of: impl Fn(u64) -> u64) -> Vec<f32> {
        let mut numbers = Vec::from(self.ages.edges(present).map(|tick| idle_ms_of(tick) as f32));
        numbers.extend([(self.large_bytes as f32).min(LARGEST), self.turnover_ms]);
        numbers.extend(self.horizon.clone().figures().map(|figure| *figure));
        numbers.extend(self.model.clone().figures().map(|figure| *figure));
        numbers
    }

    /// Changes nothing unless the numbers are a whole lesson.
    pub fn relearn(&mut self, numbers: &[f32], tick_of: impl Fn(u64) -> u64) {
        let Some((edges, [large_bytes, turnover_ms, rest @ ..])) =
            numbers.split_first_chunk::<{ BINS - 1 }>()
        else {
            return;
        };
        let expected = self.horizon.figures().chain(self.model.figures()).count();
        if rest.len() != expected || !numbers.iter().all(|it| (0.0..=LARGEST).contains(it)) {
            return;
        }
        for (figure, number) in self.horizon.figures().chain(self.model.figures()).zip(rest) {
            *figure = *number;
        }
        // Until its first fit, a policy has no large keys and no horizon.
        if *large_bytes < LARGEST {
            self.horizon.solve();
        }
        self.model.estimate();
        self.ages = Ages::with_edges(edges.map(|idle_ms| tick_of(idle_ms as u64)));
        (self.large_bytes, self.turnover_ms) = (*large_bytes as usize, *turnover_ms);
    }
}
