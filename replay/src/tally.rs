//! Counting reads, in all and over time.

use std::ops::AddAssign;

use crate::traffic::Sample;
use crate::{Novelty, Request};

/// When a trace outlasts this many periods, they merge in pairs.
const MAX_PERIODS: usize = 200;

/// All but `reads` are of the keys in the sample.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    reads: u64,
    sampled_reads: u64,
    misses: u64,
    bytes: u64,
    missed_bytes: u64,
    /// The misses that are their key's first read.
    first_reads: u64,
    /// Those of them that a cache which had been running would have had room to hit.
    cold_misses: u64,
}

impl AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.reads += other.reads;
        self.sampled_reads += other.sampled_reads;
        self.misses += other.misses;
        self.bytes += other.bytes;
        self.missed_bytes += other.missed_bytes;
        self.first_reads += other.first_reads;
        self.cold_misses += other.cold_misses;
    }
}

/// What some reads came to, for all keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    pub hits: u64,
    pub misses: u64,
    pub byte_hit_ratio: f64,
    pub first_reads: u64,
    pub cold_misses: u64,
}

impl Reads {
    /// It is zero if there were none.
    pub fn hit_ratio(&self) -> f64 {
        self.share(self.hits)
    }

    pub fn count(&self) -> u64 {
        self.hits + self.misses
    }

    pub fn share(&self, reads: u64) -> f64 {
        reads as f64 / self.count().max(1) as f64
    }
}

impl Counts {
    #[inline]
    pub fn of(read: &Request, is_hit: bool, has_filled: bool) -> Self {
        let (miss, bytes) = (u64::from(!is_hit), u64::from(read.value_bytes));
        Self {
            reads: read.stands_for.into(),
            sampled_reads: 1,
            misses: miss,
            bytes,
            missed_bytes: miss * bytes,
            first_reads: miss * u64::from(read.novelty != Novelty::Known),
            cold_misses: miss * u64::from(read.novelty == Novelty::Older && !has_filled),
        }
    }

    /// A sample has too many reads or too few by the luck of drawing the hottest keys, and those
    /// hit. So only the misses are scaled up, and the rest of all reads are the hits.
    pub fn scaled(&self, sample: Sample) -> Reads {
        let misses = sample.whole_of(self.misses).min(self.reads);
        let bytes = self.bytes as f64 / self.sampled_reads.max(1) as f64;
        let hit_bytes = (self.bytes - self.missed_bytes) as f64;
        let hit_size = match self.sampled_reads - self.misses {
            0 => bytes,
            hits => hit_bytes / hits as f64,
        };
        let hit_bytes = hit_size * (self.reads - misses) as f64;
        let all_bytes = hit_bytes + sample.whole_of(self.missed_bytes) as f64;
        Reads {
            hits: self.reads - misses,
            misses,
            byte_hit_ratio: hit_bytes / all_bytes.max(1.0),
            first_reads: sample.whole_of(self.first_reads).min(misses),
            cold_misses: sample.whole_of(self.cold_misses).min(misses),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    /// Without the warm-up.
    pub counted: Counts,
    /// These include the warm-up. Each period is 2 to the power of `period_bits` milliseconds.
    periods: Vec<Counts>,
    period_bits: u32,
}

impl Tally {
    #[inline]
    pub fn add(&mut self, time_ms: u64, counts: Counts, is_counted: bool) {
        if is_counted {
            self.counted += counts;
        }
        if (time_ms >> self.period_bits) as usize >= self.periods.len() {
            self.extend_to(time_ms);
        }
        self.periods[(time_ms >> self.period_bits) as usize] += counts;
    }

    #[cold]
    fn extend_to(&mut self, time_ms: u64) {
        while time_ms >> self.period_bits >= MAX_PERIODS as u64 {
            let sum = |pair: &[Counts]| {
                let mut sum = pair[0];
                sum += pair.get(1).copied().unwrap_or_default();
                sum
            };
            self.periods = self.periods.chunks(2).map(sum).collect();
            self.period_bits += 1;
        }
        self.periods.resize((time_ms >> self.period_bits) as usize + 1, Counts::default());
    }

    /// The start of each period that has reads, and their hit ratio.
    pub fn timeline(&self, sample: Sample) -> Vec<(u64, f64)> {
        let periods = (0..).zip(&self.periods).filter(|(_, counts)| counts.reads > 0);
        periods
            .map(|(at, counts)| (at << self.period_bits, counts.scaled(sample).hit_ratio()))
            .collect()
    }
}
