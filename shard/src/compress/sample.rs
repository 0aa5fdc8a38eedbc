//! Values to learn from.

use ahash::HashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const TRAINING_BYTES: usize = 320 << 10;
/// An estimate is sampled in one go, so it makes do with less, and errs on the low side.
const ESTIMATE_BYTES: usize = 96 << 10;
/// A longer value gives only a part, so that a sample has many different ones.
const PIECE_BYTES: usize = 4 << 10;
/// Values of one length that start alike for this long count as equal.
const COMPARED_BYTES: usize = 32 << 10;

/// Pieces of values, of which no two come from the same key or from equal values.
#[derive(Default)]
pub struct Sample {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Hashes of the keys and the values that have been offered.
    seen: HashSet<u64>,
    offered_bytes: usize,
    wanted_bytes: usize,
    /// How many keys have been looked at for it.
    pub visited_keys: usize,
}

impl Sample {
    pub fn for_training() -> Self {
        Self::of(TRAINING_BYTES)
    }

    /// For one of `parts` that will be [joined](Self::join).
    pub fn for_estimate(parts: usize) -> Self {
        Self::of(ESTIMATE_BYTES / parts)
    }

    fn of(wanted_bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(wanted_bytes + PIECE_BYTES),
            wanted_bytes,
            ..Self::default()
        }
    }

    pub fn join(&mut self, other: &Self) {
        for piece in other.pieces() {
            self.bytes.extend_from_slice(piece);
            self.ends.push(self.bytes.len());
        }
    }

    pub fn offer(&mut self, key: &[u8], value: &[u8]) {
        self.offered_bytes += value.len().min(PIECE_BYTES);
        if self.is_complete() || !self.seen.insert(!xxh3_64(key)) {
            return;
        }
        let hash = xxh3_64_with_seed(&value[..value.len().min(COMPARED_BYTES)], value.len() as u64);
        if self.seen.insert(hash) {
            // Pieces lie on a grid that ends with the value, so its start and its end get their share.
            let start = hash as usize % value.len().div_ceil(PIECE_BYTES) * PIECE_BYTES;
            let end = value.len().min(start + PIECE_BYTES);
            self.bytes.extend_from_slice(&value[end.saturating_sub(PIECE_BYTES)..end]);
            self.ends.push(self.bytes.len());
        }
    }

    /// Whether it is full, or most of what it is offered is nothing new.
    pub fn is_complete(&self) -> bool {
        self.bytes.len() >= self.wanted_bytes || self.offered_bytes >= 4 * self.wanted_bytes
    }

    pub fn pieces(&self) -> impl Iterator<Item = &[u8]> + Clone {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.bytes[start..end])
    }
}
