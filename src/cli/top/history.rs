//! Rates between successive samples.

use std::collections::VecDeque;

use super::sample::{Figures, Sample};

/// As many intervals as the widest chart has columns.
const KEPT_INTERVALS: usize = 512;

/// What one row did in one interval, per second. It is all zeros for an interval that is unknown.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    pub commands: f64,
    pub evictions: f64,
    pub expiries: f64,
    pub refusals: f64,
    /// Absent if nothing was read.
    pub hit_ratio: Option<f64>,
    /// The share of one CPU that its work took.
    pub load: f64,
}

pub struct History {
    pub latest: Sample,
    /// The newest first, each with the rates of every row.
    intervals: VecDeque<Vec<Rates>>,
}

impl History {
    pub fn new(first: Sample) -> Self {
        Self { latest: first, intervals: VecDeque::new() }
    }

    pub fn add(&mut self, sample: Sample) {
        let before = std::mem::replace(&mut self.latest, sample);
        let seconds = self.latest.time.saturating_sub(before.time).as_secs_f64();
        if before.run_id != self.latest.run_id || seconds == 0.0 {
            return self.add_gap();
        }
        let rows = before.rows.iter().zip(&self.latest.rows);
        let mut rows: Vec<_> =
            rows.map(|(before, after)| Rates::between(before, after, seconds)).collect();
        share_out_load(&mut rows);
        self.push(rows);
    }

    pub fn add_gap(&mut self) {
        self.push(Vec::new());
    }

    /// One row's rates, the newest first.
    pub fn of(&self, row: usize) -> impl Iterator<Item = Rates> {
        self.intervals.iter().map(move |rows| rows.get(row).copied().unwrap_or_default())
    }

    fn push(&mut self, rows: Vec<Rates>) {
        self.intervals.push_front(rows);
        self.intervals.truncate(KEPT_INTERVALS);
    }
}

impl Rates {
    fn between(before: &Figures, after: &Figures, seconds: f64) -> Self {
        // `CONFIG RESETSTAT` makes counters fall.
        let rate = |n: usize| after.counters[n].saturating_sub(before.counters[n]) as f64 / seconds;
        let [commands, hits, misses, evictions, expiries, refusals] = std::array::from_fn(rate);
        let hit_ratio = (hits + misses > 0.0).then(|| hits / (hits + misses));
        Self { commands, evictions, expiries, refusals, hit_ratio, load: after.thread_load }
    }

    fn work(&self) -> f64 {
        self.commands + self.evictions + self.expiries
    }
}

/// Any thread may do a shard's work, and its own may sleep meanwhile. So the load of all the threads
/// goes to the shards by the work that each had.
fn share_out_load(rows: &mut [Rates]) {
    if let [all, shards @ ..] = rows
        && all.work() > 0.0
    {
        shards.iter_mut().for_each(|shard| shard.load = all.load * shard.work() / all.work());
    }
}
