//! Where prefetching saw the keys that are about to be looked up.
//!
//! A lookup recognises its sighting by the address of its key, and so neither hashes nor probes
//! again. That is only a hint: the key is still compared with the record that it leads to.

use super::database::Found;
use super::slab::Extent;
use super::table::Hash;

/// How many keys' cache misses are overlapped at a time.
pub const PREFETCH_WINDOW: usize = 32;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Sighting {
    pub key_address: usize,
    pub db: usize,
    pub hash: Hash,
    /// The entry that a lookup would try first, which is nearly always the key's, and its slot.
    pub found: Found,
    pub extent: Extent,
}

impl Sighting {
    /// In place of the database of a key that is absent.
    pub const NO_ENTRY: usize = usize::MAX;
}

pub struct Sightings {
    /// In the order of the lookups, and followed by one of no key.
    present: [Sighting; PREFETCH_WINDOW + 1],
    current: usize,
    /// No entry has come, gone or moved since they were made.
    pub are_exact: bool,
}

impl Default for Sightings {
    fn default() -> Self {
        Self { present: [Sighting::default(); _], current: 0, are_exact: false }
    }
}

impl Sightings {
    /// Where to write new ones. [`restart`](Self::restart) must follow.
    #[inline(always)]
    pub fn slots(&mut self) -> &mut [Sighting] {
        &mut self.present[..PREFETCH_WINDOW]
    }

    /// Has lookups use the first `len`.
    #[inline(always)]
    pub fn restart(&mut self, len: usize) {
        self.present[len].key_address = 0;
        // A lookup always considers the first two, so neither may be an old one.
        self.present[len.max(1)].key_address = 0;
        (self.current, self.are_exact) = (0, true);
    }

    /// [`of`](Self::of), while they are exact.
    #[inline(always)]
    pub fn exactly_of(&mut self, db: usize, key: &[u8]) -> Option<&Sighting> {
        if self.are_exact { self.of(db, key) } else { None }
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
