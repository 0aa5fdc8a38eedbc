//! Where prefetching saw the keys that are about to be looked up.
//!
//! A lookup recognises its sighting by the address of its key, and so neither hashes nor probes
//! again. That is only a hint: the record that a sighting leads to is still checked.

use super::database::Found;
use super::table::{Hash, Spot};

/// How many keys' cache misses are overlapped at a time.
pub const PREFETCH_WINDOW: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Sighting {
    /// Zero for no key.
    pub key_address: usize,
    pub hash: Hash,
    /// Where the key's database is among those that exist.
    pub position: u32,
    pub spot: Spot,
    /// The entry that a lookup would try first, which is nearly always the key's.
    pub found: Option<Found>,
}

pub struct Sightings {
    /// In the order of the lookups, and followed by one for no key.
    all: [Sighting; PREFETCH_WINDOW + 1],
    len: usize,
    current: usize,
}

impl Default for Sightings {
    fn default() -> Self {
        Self { all: [Sighting::default(); _], len: 0, current: 0 }
    }
}

impl Sightings {
    /// Takes as many as fit.
    #[inline(always)]
    pub fn replace(&mut self, mut sightings: impl Iterator<Item = Sighting>) {
        let mut len = 0;
        while len < PREFETCH_WINDOW
            && let Some(sighting) = sightings.next()
        {
            self.all[len] = sighting;
            len += 1;
        }
        self.all[len].key_address = 0;
        (self.len, self.current) = (len, 0);
    }

    #[inline(always)]
    pub fn as_mut_slice(&mut self) -> &mut [Sighting] {
        &mut self.all[..self.len]
    }

    /// That of `key`, if it is the last key that was asked for or the one after it.
    #[inline(always)]
    pub fn of(&mut self, key: &[u8]) -> Option<(Hash, Found)> {
        let (address, current) = (key.as_ptr().addr(), self.current % PREFETCH_WINDOW);
        self.current = current + usize::from(self.all[current + 1].key_address == address);
        let sighting = &self.all[self.current];
        sighting
            .found
            .filter(|_| sighting.key_address == address)
            .map(|found| (sighting.hash, found))
    }
}
