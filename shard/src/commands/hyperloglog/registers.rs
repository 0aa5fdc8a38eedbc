//! The registers of a HyperLogLog, and the estimate that they give.
//!
//! An element's hash picks one of 2^14 registers with its low bits. Its rank is the position of
//! the lowest one among the other 50, and a register keeps the highest rank it has seen. The
//! estimator is Otmar Ertl's, which needs only how many registers hold each rank. Its standard
//! error is 0.81%.

use wide::u8x16;

const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;
/// The rank of a hash with no ones above its index.
const TOP_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;
/// How many ranks a stored register can spell.
const RANKS: usize = 64;
const HASH_SEED: u64 = 0xadc8_3b19;

/// What an element tells its register.
#[derive(Clone, Copy)]
pub struct Observation {
    pub index: usize,
    pub rank: u8,
}

impl Observation {
    pub fn of(element: &[u8]) -> Self {
        let hash = murmur2::murmur64a(element, HASH_SEED);
        let rest = hash >> INDEX_BITS | 1 << (TOP_RANK - 1);
        Self { index: hash as usize % REGISTERS, rank: rest.trailing_zeros() as u8 + 1 }
    }
}

/// Every register's rank, a byte each.
pub struct Registers(pub [u8; REGISTERS]);

impl Default for Registers {
    fn default() -> Self {
        Self([0; REGISTERS])
    }
}

impl Registers {
    /// A block of registers holds only a few different ranks, and a vector pass for each of them
    /// is much quicker than a count for each register.
    pub fn estimate(&self) -> u64 {
        const BLOCK: usize = 512;
        let mut histogram = Histogram::default();
        for block in self.0.as_chunks::<BLOCK>().0 {
            let lowest = block.iter().copied().fold(u8::MAX, u8::min);
            let mut uncounted = BLOCK;
            for rank in lowest + 1..highest(block) + 1 {
                let count = count_of(rank, block);
                histogram.0[usize::from(rank)] += count;
                uncounted -= count;
            }
            histogram.0[usize::from(lowest)] += uncounted;
        }
        histogram.estimate()
    }

    pub fn highest_rank(&self) -> u8 {
        highest(&self.0)
    }
}

#[inline]
fn highest(ranks: &[u8]) -> u8 {
    ranks.iter().copied().fold(0, u8::max)
}

/// A lane counts to 255, so `ranks` must be fewer than 16 times that.
#[inline]
fn count_of(rank: u8, ranks: &[u8]) -> usize {
    // A lane that compares equal is all ones, which is minus one.
    let add =
        |lanes: u8x16, ranks: &[u8; 16]| lanes - u8x16::from(*ranks).simd_eq(u8x16::splat(rank));
    let lanes = ranks.as_chunks().0.iter().fold(u8x16::ZERO, add);
    lanes.to_array().into_iter().map(u32::from).sum::<u32>() as usize
}

/// How many registers hold each rank.
pub struct Histogram(pub [usize; RANKS]);

impl Default for Histogram {
    fn default() -> Self {
        Self([0; RANKS])
    }
}

impl Histogram {
    /// It fits an `i64`.
    pub fn estimate(&self) -> u64 {
        let m = REGISTERS as f64;
        let share = |rank: usize| self.0[rank] as f64 / m;
        let saturated = m * tau(1.0 - share(TOP_RANK));
        let middle = self.0[1..TOP_RANK].iter().rev();
        let sum = middle.fold(saturated, |sum, &registers| (sum + registers as f64) / 2.0);
        let alpha = std::f64::consts::LOG2_E / 2.0;
        ((alpha * m * m / (sum + m * sigma(share(0)))).round() as i64).cast_unsigned()
    }
}

/// x + Σ x^(2^k) · 2^(k−1), which corrects for empty registers.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let terms = std::iter::successors(Some((x * x, 1.0)), |(power, weight)| {
        Some((power * power, weight * 2.0))
    });
    converge(x, terms.map(|(power, weight)| power * weight))
}

/// (1 − x − Σ (1 − x^(2^−k))² · 2^−k) / 3, which corrects for registers at the top rank.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let terms = std::iter::successors(Some((x.sqrt(), 0.5)), |(root, weight)| {
        Some((root.sqrt(), weight / 2.0))
    });
    converge(1.0 - x, terms.map(|(root, weight)| -(1.0 - root).powi(2) * weight)) / 3.0
}

/// Adds terms until one makes no difference.
fn converge(mut sum: f64, terms: impl Iterator<Item = f64>) -> f64 {
    for term in terms {
        if sum + term == sum {
            break;
        }
        sum += term;
    }
    sum
}
