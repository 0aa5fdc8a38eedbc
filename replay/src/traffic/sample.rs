//! Sampling by key: a share of the keys, with all their requests, in the same share of the memory.

use ahash::RandomState;

/// Stands for a key and its database. Two keys with one fingerprint are taken for the same.
#[inline]
pub fn fingerprint(db: u16, key: &[u8]) -> u64 {
    RandomState::with_seeds(1, 2, 3, 4).hash_one((db, key))
}

/// The share of the keys that is replayed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample(f64);

impl Sample {
    pub const ALL: Self = Self(1.0);

    pub fn new(share: f64) -> Option<Self> {
        (share > 0.0 && share <= 1.0).then_some(Self(share))
    }

    pub fn share(self) -> f64 {
        self.0
    }

    /// It goes by the low half of the fingerprint, which leaves the high half free for other draws.
    #[inline]
    pub(crate) fn has(self, fingerprint: u64) -> bool {
        f64::from(fingerprint as u32) <= self.0 * f64::from(u32::MAX)
    }

    /// The sample's part of an amount.
    pub fn part_of(self, whole: u64) -> u64 {
        if self == Self::ALL { whole } else { (whole as f64 * self.0) as u64 }
    }

    /// The amount of which this is the sample's part.
    pub fn whole_of(self, part: u64) -> u64 {
        if self == Self::ALL { part } else { (part as f64 / self.0).round() as u64 }
    }
}
