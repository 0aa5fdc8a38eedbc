//! A HyperLogLog as a string, in Redis's format, so that values move between servers.
//!
//! | bytes | meaning |
//! |---|---|
//! | 0 to 3 | `HYLL` |
//! | 4 | 0 if the registers are [dense], 1 if they are [sparse] |
//! | 8 to 15 | the last estimate, little-endian; its top bit says that it is stale |
//! | 16 on | the registers |

use std::borrow::Cow;
use std::ops::Range;

use super::registers::{Observation, Registers};
use super::{dense, sparse};
use crate::command::{Error, Result};

const HEADER_BYTES: usize = 16;
const ENCODING: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHED_COUNT: Range<usize> = 8..HEADER_BYTES;
const STALE: u8 = 0x80;
/// Redis's default `hll-sparse-max-bytes`.
const MAX_SPARSE_BYTES: usize = 3000;

/// A string with a sound header. Sparse registers may still be corrupt.
#[derive(Clone, Copy)]
pub struct Sketch<'a>(&'a [u8]);

impl<'a> Sketch<'a> {
    pub const EMPTY: Self = Self(b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff");

    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        match (bytes, bytes.len().checked_sub(HEADER_BYTES)) {
            ([b'H', b'Y', b'L', b'L', DENSE, ..], Some(dense::BYTES))
            | ([b'H', b'Y', b'L', b'L', SPARSE, ..], Some(_)) => Ok(Self(bytes)),
            _ => Err(Error::fixed("WRONGTYPE Key is not a valid HyperLogLog string value.")),
        }
    }

    pub fn is_dense(self) -> bool {
        self.0[ENCODING] == DENSE
    }

    pub fn cached_count(self) -> Option<u64> {
        let count = i64::from_le_bytes(*self.0[CACHED_COUNT].first_chunk()?);
        count.try_into().ok()
    }

    pub fn count(self) -> Result<u64> {
        if !self.is_dense() {
            return Ok(sparse::histogram(self.body())?.estimate());
        }
        let mut registers = Registers::default();
        dense::merge_into(self.body(), &mut registers);
        Ok(registers.estimate())
    }

    pub fn merge_into(self, union: &mut Registers) -> Result {
        if !self.is_dense() {
            return sparse::merge_into(self.body(), union);
        }
        dense::merge_into(self.body(), union);
        Ok(())
    }

    /// Whether an observation would change a dense sketch.
    pub fn is_news(self, seen: Observation) -> bool {
        dense::rank(self.body(), seen.index) < seen.rank
    }

    /// A sparse sketch's bytes with more observations: borrowed if those change nothing, and dense
    /// if they no longer fit.
    pub fn add_to_sparse(
        self,
        mut observations: impl ExactSizeIterator<Item = Observation>,
    ) -> Result<Cow<'a, [u8]>> {
        let mut bytes = Cow::Borrowed(self.0);
        while let Some(seen) = observations.next() {
            let place = sparse::Place::find(&bytes, HEADER_BYTES, seen.index)?;
            if place.rank() >= seen.rank {
                continue;
            }
            if let Cow::Borrowed(old) = bytes {
                let growth = MAX_SPARSE_BYTES.min((observations.len() + 2) * sparse::MAX_GROWTH);
                let mut copy = Vec::with_capacity(old.len() + growth);
                copy.extend_from_slice(old);
                mark_stale(&mut copy);
                bytes = Cow::Owned(copy);
            }
            if !place.raise(bytes.to_mut(), seen.rank, MAX_SPARSE_BYTES) {
                let mut dense = Sketch(&bytes).to_dense()?;
                add_to_dense(&mut dense, [seen].into_iter().chain(observations));
                return Ok(dense.into());
            }
        }
        Ok(bytes)
    }

    /// This sketch's header with other registers, which are sparse if they may and can be.
    pub fn with_registers(self, registers: &Registers, must_be_dense: bool) -> Vec<u8> {
        let mut bytes = self.0[..HEADER_BYTES].to_vec();
        mark_stale(&mut bytes);
        if !must_be_dense && registers.highest_rank() <= sparse::MAX_RANK {
            bytes[ENCODING] = SPARSE;
            sparse::encode(registers, &mut bytes);
            if bytes.len() <= MAX_SPARSE_BYTES {
                return bytes;
            }
        }
        bytes[ENCODING] = DENSE;
        bytes.resize(HEADER_BYTES + dense::BYTES, 0);
        dense::encode(registers, &mut bytes[HEADER_BYTES..]);
        bytes
    }

    fn to_dense(self) -> Result<Vec<u8>> {
        let mut registers = Registers::default();
        self.merge_into(&mut registers)?;
        Ok(self.with_registers(&registers, true))
    }

    fn body(self) -> &'a [u8] {
        &self.0[HEADER_BYTES..]
    }
}

pub fn add_to_dense(sketch: &mut [u8], observations: impl Iterator<Item = Observation>) {
    observations.for_each(|seen| dense::raise(&mut sketch[HEADER_BYTES..], seen));
    mark_stale(sketch);
}

pub fn overwrite_dense(sketch: &mut [u8], registers: &Registers) {
    dense::encode(registers, &mut sketch[HEADER_BYTES..]);
    mark_stale(sketch);
}

pub fn cache_count(sketch: &mut [u8], count: u64) {
    sketch[CACHED_COUNT].copy_from_slice(&count.to_le_bytes());
}

fn mark_stale(sketch: &mut [u8]) {
    sketch[CACHED_COUNT.end - 1] |= STALE;
}
