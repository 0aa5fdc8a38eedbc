//! The order in which a load visits keys.

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::Zipf;

/// Ids stay below this, so that they fit in [`Digits`].
pub const ID_LIMIT: u32 = 100_000_000;

const SEED: u64 = 1;
const ZIPF_EXPONENT: f64 = 0.99;
const ZIPF_DRAWS: usize = 2_000_000;

/// An id in decimal, padded with zeros.
pub type Digits = [u8; 8];

/// An endless sequence of ids. Every server is sent the same one.
#[derive(Clone)]
pub enum Ids {
    Ascending { next: u32 },
    Uniform { rng: SmallRng, count: u32 },
    Replayed { draws: Vec<u32>, position: usize },
}

impl Ids {
    pub fn starting_at(next: u32) -> Self {
        Self::Ascending { next }
    }

    pub fn uniform(count: u32) -> Self {
        Self::uniform_for(0, count)
    }

    /// A sequence of its own for each `thread` of a generator.
    pub fn uniform_for(thread: usize, count: u32) -> Self {
        Self::Uniform { rng: SmallRng::seed_from_u64(SEED + thread as u64), count }
    }

    /// Each of `draws` in turn, then again.
    pub fn cycle(draws: Vec<u32>) -> Self {
        Self::Replayed { draws, position: 0 }
    }

    pub fn shuffled(mut ids: Vec<u32>) -> Self {
        ids.shuffle(&mut SmallRng::seed_from_u64(SEED));
        Self::cycle(ids)
    }

    /// Drawn ahead of time, because one draw costs a good part of what a `GET` does.
    pub fn zipf(count: u32) -> Result<Self> {
        let ranks = Zipf::new(f64::from(count), ZIPF_EXPONENT)?;
        // A prime stride scatters the hot keys, which would otherwise have been stored together.
        let scatter = |rank: f64| (rank as u64 * 2_654_435_761 % u64::from(count)) as u32;
        let rng = SmallRng::seed_from_u64(SEED);
        let draws = rng.sample_iter(ranks).take(ZIPF_DRAWS).map(scatter).collect();
        Ok(Self::cycle(draws))
    }

    #[inline]
    pub fn draw(&mut self) -> u32 {
        match self {
            Self::Ascending { next } => std::mem::replace(next, *next + 1),
            Self::Uniform { rng, count } => {
                ((u64::from(rng.next_u32()) * u64::from(*count)) >> 32) as u32
            }
            Self::Replayed { draws, position } => {
                *position = if *position + 1 == draws.len() { 0 } else { *position + 1 };
                draws[*position]
            }
        }
    }
}

#[inline]
pub fn digits(id: u32) -> Digits {
    let pairs = [id / 1_000_000, id / 10_000 % 100, id / 100 % 100, id % 100];
    let lanes = pairs.iter().rev().fold(0, |lanes, &pair| lanes << 16 | u64::from(pair));
    // Below 100, multiplying by 103 and shifting by 10 divides by ten, here in four lanes at once.
    let tens = ((lanes * 103) >> 10) & 0x000f_000f_000f_000f;
    let ones = lanes - tens * 10;
    (tens | ones << 8 | u64::from_le_bytes([b'0'; 8])).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_written_in_decimal() {
        for id in (0..ID_LIMIT).step_by(9973).chain([ID_LIMIT - 1]) {
            assert_eq!(digits(id), format!("{id:08}").as_bytes());
        }
    }

    #[test]
    fn random_ids_cover_their_range_and_no_more() {
        for mut ids in [Ids::uniform(10), Ids::zipf(10).unwrap()] {
            let seen: std::collections::BTreeSet<_> = (0..1000).map(|_| ids.draw()).collect();
            assert!(seen.into_iter().eq(0..10));
        }
    }
}
