//! Generated traces.

use std::cell::Cell;
use std::iter;

use anyhow::{Context, Result};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use strum::{Display, EnumString, VariantNames};

use crate::{Chunk, Event, Source, Stream};

/// How many times a trace scans, or moves its hot set.
const PHASES: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Pattern {
    /// Keys are drawn independently, by a fixed popularity.
    Zipf,
    /// Zipf, but the last quarter of each phase reads keys that are never read again.
    Scan,
    /// Zipf, but each phase makes other keys popular.
    Shift,
    /// Zipf, but every other key has the same hash tag, and so the same shard.
    HotTag,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub pattern: Pattern,
    pub keys: u64,
    pub requests: u64,
    /// The Zipf exponent. Zero is uniform.
    pub skew: f64,
    pub seed: u64,
}

impl Workload {
    /// The prefix and number of the key at `position`, given a draw of a popularity rank.
    fn key(&self, position: u64, rank: u64) -> (&'static str, u64) {
        let phase_len = self.requests.div_ceil(PHASES);
        match self.pattern {
            Pattern::Scan if position % phase_len >= phase_len - phase_len / 4 => {
                ("scan:", position)
            }
            Pattern::Shift => {
                ("key:", (rank + position / phase_len * self.keys.div_ceil(PHASES)) % self.keys)
            }
            Pattern::HotTag if rank.is_multiple_of(2) => ("{hot}:", rank),
            _ => ("key:", rank),
        }
    }
}

/// A workload as a trace.
pub struct Generator {
    workload: Workload,
    position: Cell<u64>,
}

impl From<Workload> for Generator {
    fn from(workload: Workload) -> Self {
        Self { workload, position: Cell::new(0) }
    }
}

impl Source for Generator {
    fn open(&self) -> Result<Stream<'_>> {
        let Self { workload, position: shown_position } = self;
        let zipf = Zipf::new(workload.keys as f64, workload.skew)
            .context("a workload needs at least one key and a skew of zero or more")?;
        let mut rng = SmallRng::seed_from_u64(workload.seed);
        let (mut position, mut key) = (0, Vec::new());
        Ok(Box::new(iter::from_fn(move || {
            let mut chunk = Chunk::default();
            while position < workload.requests && !chunk.is_full() {
                let (prefix, number) = workload.key(position, rng.sample(zipf) as u64);
                key.clear();
                key.extend_from_slice(prefix.as_bytes());
                key.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
                chunk.push(&key, Event::FETCH, 0);
                position += 1;
            }
            shown_position.set(position);
            (!chunk.is_empty()).then_some(Ok(chunk))
        })))
    }

    fn progress(&self) -> Option<f64> {
        Some(self.position.get() as f64 / self.workload.requests as f64)
    }
}
