//! Where prefetching saw the keys that are about to be looked up.
//!
//! A lookup recognises its sighting by the address of its key, and so neither hashes nor probes
//! again. That is only a hint: the key is still compared with the record that it leads to.

use super::database::Found;
use super::slab::Extent;
use super::table::{Hash, Spot};

/// How many keys' cache misses are overlapped at a time.
pub const PREFETCH_WINDOW: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Sighting {
    /// Zero for a key that is absent.
    pub key_address: usize,
    pub db: usize,
    pub hash: Hash,
    pub spot: Spot,
    /// The entry that a lookup would try first, which is nearly always the key's, and its slot.
    pub found: Found,
    pub extent: Extent,
}

pub struct Sightings {
    /// In the order of the lookups, and followed by an absent one.
    present: [Sighting; PREFETCH_WINDOW + 1],
    len: usize,
    current: usize,
    /// No entry has come, gone or moved since they were made.
    pub are_exact: bool,
}

impl Default for Sightings {
    fn default() -> Self {
        Self { present: [Sighting::default(); _], len: 0, current: 0, are_exact: false }
    }
}

impl Sightings {
    /// Forgets them all. [`complete`](Self::complete) makes usable those that `begin` then writes
    /// and counts.
    #[inline(always)]
    pub fn begin(&mut self, begin: impl FnOnce(&mut [Sighting]) -> usize) {
        (self.len, self.are_exact) = (begin(&mut self.present[..PREFETCH_WINDOW]), false);
    }

    /// Keeps those for which `find` finds an entry.
    #[inline(always)]
    pub fn complete(&mut self, mut find: impl FnMut(&mut Sighting) -> bool) {
        let mut kept = 0;
        for index in 0..self.len.min(PREFETCH_WINDOW) {
            if find(&mut self.present[index]) {
                if kept < index {
                    self.present[kept] = self.present[index];
                }
                kept += 1;
            }
        }
        self.present[kept].key_address = 0;
        // A lookup always considers the first two, so neither may be left from `begin`.
        self.present[kept.max(1)].key_address = 0;
        (self.len, self.current, self.are_exact) = (0, 0, true);
    }

    /// That of `key`, if it is the last key that was asked for or the one after it.
    #[inline(always)]
    pub fn of(&mut self, db: usize, key: &[u8]) -> Option<&Sighting> {
        let (address, mut current) = (key.as_ptr().addr(), self.current % PREFETCH_WINDOW);
        if self.present[current + 1].key_address == address {
            current += 1;
            self.current = current;
        }
        Some(&self.present[current]).filter(|it| it.key_address == address && it.db == db)
    }
}
