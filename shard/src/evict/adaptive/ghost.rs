//! A memory of evicted keys, so that one that comes back is not taken for new.
//!
//! A key's hash selects a word of four 16-bit slots, which are replaced oldest first. A slot holds
//! a fingerprint plus either a class, from 1 up, in the low bits, or the epoch of the eviction in
//! the high bits. Subtracting a key's fingerprint gives that back, or, from another's slot, noise.

use std::num::NonZero;

use wide::u16x8;

use super::CLASS_BITS;
use crate::prefetch::prefetch;

const SLOT_BITS: u32 = 16;
const CLASS_MASK: u16 = (1 << CLASS_BITS) - 1;

#[derive(Default)]
pub struct Ghost {
    words: Vec<u64>,
    /// The fewest low bits that can index every word.
    mask: usize,
    /// The latest hash and its slot, which waits for the next while its word is fetched.
    pending: Option<(u64, u16)>,
}

impl Ghost {
    /// Takes most of `bytes`, and never more.
    #[inline]
    pub fn fit(&mut self, bytes: usize) {
        let most = bytes / size_of::<u64>();
        if !(most * 3 / 4..=most).contains(&self.words.len()) {
            self.resize(most - most / 16);
        }
    }

    #[cold]
    fn resize(&mut self, words: usize) {
        self.words.reserve_exact(words.saturating_sub(self.words.len()));
        self.words.resize(words, 0);
        self.words.shrink_to_fit();
        self.mask = words.next_power_of_two() - 1;
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// Class 0 is remembered as class 1, which is promoted alike.
    #[inline]
    pub fn remember(&mut self, hash: u64, class: u8) {
        self.push(hash, fingerprint(hash) | u16::from(class.max(1)));
    }

    /// Remembers when a key was evicted instead of its class.
    #[inline]
    pub fn remember_epoch(&mut self, hash: u64, epoch: u16) {
        self.push(hash, fingerprint(hash).wrapping_add(epoch << CLASS_BITS));
    }

    /// The class that the key had, if it is remembered. It is then forgotten. A key remembered
    /// by its epoch counts only within `horizon` epochs of the `present` one, and had class 0.
    #[inline]
    pub fn recall(&mut self, hash: u64, present: u16, horizon: u16) -> Option<u8> {
        if let Some(pending) = self.pending.take_if(|pending| pending.0 == hash) {
            self.write(pending);
        }
        let word = self.word(hash)?;
        let slot_at = |shift: u32| word.checked_shr(shift).unwrap_or(0) as u16;
        let slots = u16x8::from_array(std::array::from_fn(|slot| slot_at(slot as u32 * SLOT_BITS)));
        let classes = slots - fingerprint(hash);
        let ages = u16x8::splat(present << CLASS_BITS) - classes;
        let by_class = (classes - 1).simd_lt(u16x8::splat(CLASS_MASK));
        let by_age = ages.simd_lt(u16x8::splat(horizon << CLASS_BITS))
            & (slots & u16x8::splat(CLASS_MASK)).simd_eq(u16x8::ZERO)
            & !slots.simd_eq(u16x8::ZERO);
        let matches = NonZero::new((by_class | by_age).to_bitmask())?;
        let shift = matches.trailing_zeros() * SLOT_BITS;
        let class = (slot_at(shift) & CLASS_MASK) as u8;
        let newer = (1 << shift) - 1;
        *word = *word & newer | *word >> SLOT_BITS & !newer;
        Some(class)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        if let Some(word) = self.words.get(self.index(hash)) {
            prefetch(word);
        }
    }

    #[inline]
    fn push(&mut self, hash: u64, slot: u16) {
        self.prefetch(hash);
        if let Some(earlier) = self.pending.replace((hash, slot)) {
            self.write(earlier);
        }
    }

    #[inline]
    fn write(&mut self, (hash, slot): (u64, u16)) {
        if let Some(word) = self.word(hash) {
            *word = *word << SLOT_BITS | u64::from(slot);
        }
    }

    #[inline]
    fn word(&mut self, hash: u64) -> Option<&mut u64> {
        let index = self.index(hash);
        self.words.get_mut(index)
    }

    /// Linear hashing: a change of size moves only the keys of the words that come or go.
    #[inline]
    fn index(&self, hash: u64) -> usize {
        let index = (hash >> 32) as usize & self.mask;
        std::hint::select_unpredictable(index < self.words.len(), index, index & (self.mask >> 1))
    }
}

#[inline]
fn fingerprint(hash: u64) -> u16 {
    (hash >> 16) as u16 & !CLASS_MASK
}
