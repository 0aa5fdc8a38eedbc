//! Building a packed collection from names that should all differ, without a search for each.

use xxhash_rust::xxh3::xxh3_64;

const WORDS: usize = 128;

/// A Bloom filter, sized for the most names that are packed.
pub struct Sieve([u64; WORDS]);

impl Default for Sieve {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

impl Sieve {
    /// Notes a name. True if it is certain not to have been noted before.
    #[inline]
    pub(super) fn is_surely_new(&mut self, name: &[u8]) -> bool {
        let hash = xxh3_64(name);
        let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63);
        let word = &mut self.0[hash as usize % WORDS];
        let is_new = *word & bits != bits;
        *word |= bits;
        is_new
    }
}
