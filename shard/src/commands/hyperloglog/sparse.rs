//! The sparse encoding: runs of registers with the same rank.
//!
//! | bits | run |
//! |---|---|
//! | `00nnnnnn` | 1 to 64 empty registers |
//! | `01nnnnnn nnnnnnnn` | 1 to 16,384 empty registers |
//! | `1rrrrrnn` | 1 to 4 registers with a rank from 1 to 32 |
//!
//! Clients can store any bytes, so nothing here trusts the runs to add up.

use std::ops::Range;

use wide::u8x16;

use super::registers::{Histogram, REGISTERS, Registers};
use crate::command::{Error, Result};

pub const MAX_RANK: u8 = 32;
/// The most bytes that raising one register adds.
pub const MAX_GROWTH: usize = 3;
const CORRUPT: Error = Error::fixed("INVALIDOBJ Corrupted HLL object detected");

const LONG_GAP: u8 = 0x40;
const RANKED: u8 = 0x80;
const MAX_SHORT_GAP: usize = 64;
const MAX_RANKED: usize = 4;

#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
}

impl Run {
    /// The run at `body[at]`, and where it ends.
    #[inline(always)]
    fn read(body: &[u8], at: usize) -> Option<(Self, usize)> {
        let byte = *body.get(at)?;
        if byte & (RANKED | LONG_GAP) == LONG_GAP {
            let len = u16::from_be_bytes([byte & !LONG_GAP, *body.get(at + 1).unwrap_or(&0)]);
            return Some((Self { rank: 0, len: usize::from(len) + 1 }, body.len().min(at + 2)));
        }
        let ranked = ((byte >> 2 & 31) + 1, byte & 3);
        let (rank, len) = std::hint::select_unpredictable(byte >= RANKED, ranked, (0, byte));
        Some((Self { rank, len: usize::from(len) + 1 }, at + 1))
    }

    fn write(self, body: &mut Vec<u8>) {
        match self {
            Self { len: 0, .. } => {}
            Self { rank: 0, len: len @ ..=MAX_SHORT_GAP } => body.push(len as u8 - 1),
            Self { rank: 0, len } => {
                body.extend([LONG_GAP | ((len - 1) >> 8) as u8, (len - 1) as u8])
            }
            Self { rank, len } => body.extend(
                (0..len).step_by(MAX_RANKED).map(|done| ranked(rank, MAX_RANKED.min(len - done))),
            ),
        }
    }
}

fn ranked(rank: u8, len: usize) -> u8 {
    RANKED | (rank - 1) << 2 | (len as u8 - 1)
}

/// The run that holds one register.
pub struct Place {
    run: Run,
    /// How many of the run's registers come before that one.
    skipped: usize,
    bytes: Range<usize>,
    /// Where the run before it starts.
    previous: usize,
}

impl Place {
    /// Looks among the runs from `bytes[start]` on.
    pub fn find(bytes: &[u8], start: usize, index: usize) -> Result<Self> {
        let (mut previous, mut at, mut skipped) = (start, start, index);
        loop {
            let (run, end) = Run::read(bytes, at).ok_or(CORRUPT)?;
            if skipped < run.len {
                return Ok(Self { run, skipped, bytes: at..end, previous });
            }
            (previous, at, skipped) = (at, end, skipped - run.len);
        }
    }

    pub fn rank(&self) -> u8 {
        self.run.rank
    }

    /// Splits the run around its register. Fails, changing nothing, if the rank is too high for
    /// this encoding or `bytes` would have to grow past `max_bytes`.
    pub fn raise(self, bytes: &mut Vec<u8>, rank: u8, max_bytes: usize) -> bool {
        if rank > MAX_RANK {
            return false;
        }
        let end = bytes.len();
        Run { len: self.skipped, ..self.run }.write(bytes);
        Run { rank, len: 1 }.write(bytes);
        Run { len: self.run.len - self.skipped - 1, ..self.run }.write(bytes);
        let added = bytes.len() - end;
        if added > self.bytes.len() && bytes.len() - self.bytes.len() > max_bytes {
            bytes.truncate(end);
            return false;
        }
        bytes[self.bytes.end..].rotate_right(added);
        bytes.drain(self.bytes);
        join_neighbours(bytes, self.previous);
        true
    }
}

/// Joins runs of one rank among the few from `at` on that a split can have affected.
fn join_neighbours(bytes: &mut Vec<u8>, mut at: usize) {
    for _ in 0..5 {
        let Some((run, end)) = Run::read(bytes, at) else { return };
        match Run::read(bytes, end) {
            Some((Run { rank: rank @ 1.., len }, _))
                if rank == run.rank && run.len + len <= MAX_RANKED =>
            {
                bytes[at] = ranked(rank, run.len + len);
                bytes.remove(end);
            }
            _ => at = end,
        }
    }
}

pub fn merge_into(body: &[u8], union: &mut Registers) -> Result {
    for_each_run(body, |first, run| {
        // Gaps and single registers alternate at random, so they share a path.
        union.0[first] = run.rank.max(union.0[first]);
        if usize::from(run.rank) * (run.len - 1) > 0 {
            union.0[first..][..run.len].iter_mut().for_each(|rank| *rank = run.rank.max(*rank));
        }
    })
}

pub fn histogram(body: &[u8]) -> Result<Histogram> {
    let mut histogram = Histogram::default();
    for_each_run(body, |_, run| histogram.0[usize::from(run.rank)] += run.len)?;
    Ok(histogram)
}

/// No rank may be above [`MAX_RANK`].
pub fn encode(registers: &Registers, bytes: &mut Vec<u8>) {
    let mut rest = &registers.0[..];
    while let Some(&rank) = rest.first() {
        let len = run_len(rest, rank);
        Run { rank, len }.write(bytes);
        rest = &rest[len..];
    }
}

/// How many of the first `ranks` are `rank`.
#[inline]
fn run_len(ranks: &[u8], rank: u8) -> usize {
    let (blocks, tail) = ranks.as_chunks::<16>();
    for (number, block) in blocks.iter().enumerate() {
        let equal = u8x16::from(*block).simd_eq(u8x16::splat(rank)).to_bitmask().trailing_ones();
        if equal < 16 {
            return 16 * number + equal as usize;
        }
    }
    16 * blocks.len() + tail.iter().take_while(|&&other| other == rank).count()
}

/// Visits each run with its first register, and fails unless they cover the registers exactly.
fn for_each_run(body: &[u8], mut visit: impl FnMut(usize, Run)) -> Result {
    let (mut at, mut first) = (0, 0);
    while let Some((run, end)) = Run::read(body, at) {
        if first + run.len > REGISTERS {
            return Err(CORRUPT);
        }
        visit(first, run);
        (at, first) = (end, first + run.len);
    }
    if first == REGISTERS { Ok(()) } else { Err(CORRUPT) }
}
