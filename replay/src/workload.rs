//! Generated traces.

use std::iter;

use anyhow::{Context, Result};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;
use strum::{Display, EnumString, VariantNames};

use crate::{Chunk, Defaults, Source, Stream};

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
    pub defaults: Defaults,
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

impl Source for Workload {
    fn open<'a>(&'a self, progress: &'a dyn Fn(Option<f64>)) -> Result<Stream<'a>> {
        let zipf = Zipf::new(self.keys as f64, self.skew)
            .context("a workload needs at least one key and a skew of zero or more")?;
        let mut rng = SmallRng::seed_from_u64(self.seed);
        let (mut position, mut key) = (0, Vec::new());
        Ok(Box::new(iter::from_fn(move || {
            let mut chunk = Chunk::default();
            while position < self.requests && !chunk.is_full() {
                let (prefix, number) = self.key(position, rng.sample(zipf) as u64);
                key.clear();
                key.extend_from_slice(prefix.as_bytes());
                key.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
                chunk.push(&key, self.defaults.request(position));
                position += 1;
            }
            progress(Some(position as f64 / self.requests as f64));
            (!chunk.is_empty()).then_some(Ok(chunk))
        })))
    }
}
