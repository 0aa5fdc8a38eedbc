//! A memory of evicted keys, so that one that comes back is not taken for new.
//!
//! A key's hash selects a word of four 16-bit slots, which are replaced oldest first. A slot holds
//! a fingerprint, never zero, and the key's class.

use super::CLASS_BITS;
use crate::prefetch::prefetch;

const SLOT_BITS: u32 = 16;
const CLASS_MASK: u16 = (1 << CLASS_BITS) - 1;

#[derive(Default)]
pub struct Ghost {
    words: Vec<u64>,
}

impl Ghost {
    /// Takes most of `bytes`, and never more. It forgets everything when it changes size, so it
    /// does that only once the allowance has moved a good way.
    #[inline]
    pub fn fit(&mut self, bytes: usize) {
        let most = bytes / size_of::<u64>();
        if !(most * 3 / 4..=most).contains(&self.words.len()) {
            self.words = vec![0; most - most / 16];
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    #[inline]
    pub fn remember(&mut self, hash: u64, class: u8) {
        if let Some(word) = self.word(hash) {
            *word = *word << SLOT_BITS | u64::from(fingerprint(hash) | u16::from(class));
        }
    }

    /// The class that the key had, if it is remembered. It is then forgotten.
    #[inline]
    pub fn recall(&mut self, hash: u64) -> Option<u8> {
        let word = self.word(hash)?;
        let slot_at = |shift: u32| (*word >> shift) as u16;
        let mut shifts = (0..u64::BITS).step_by(SLOT_BITS as usize);
        let shift = shifts.find(|&shift| slot_at(shift) & !CLASS_MASK == fingerprint(hash))?;
        let class = (slot_at(shift) & CLASS_MASK) as u8;
        let newer = (1 << shift) - 1;
        *word = *word & newer | *word >> SLOT_BITS & !newer;
        Some(class)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.words.get(self.index(hash)).inspect(|word| prefetch(*word));
    }

    #[inline]
    fn word(&mut self, hash: u64) -> Option<&mut u64> {
        let index = self.index(hash);
        self.words.get_mut(index)
    }

    #[inline]
    fn index(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.words.len() as u128) >> u64::BITS) as usize
    }
}

#[inline]
fn fingerprint(hash: u64) -> u16 {
    ((hash >> 16) as u16 & !CLASS_MASK).max(1 << CLASS_BITS)
}
