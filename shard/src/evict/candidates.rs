//! The few lowest-ranked keys that the hand has passed.
//!
//! Each rank carries its slot in its low bits, so finding the lowest or the highest is a plain
//! minimum or maximum, with no branch to mispredict and nothing to move.

use wide::f64x2;

const SLOT_BITS: u32 = 4;
pub const MAX_CANDIDATES: usize = 1 << SLOT_BITS;
/// Higher ranks are cut down to this.
const MAX_RANK: u64 = VACANT - 1;
const VACANT: u64 = u64::MAX >> (SLOT_BITS + 2);

pub struct Candidates<T> {
    ranks: [u64; MAX_CANDIDATES],
    slots: [Option<T>; MAX_CANDIDATES],
    highest: u64,
}

impl<T> Default for Candidates<T> {
    fn default() -> Self {
        let ranks = std::array::from_fn(|slot| VACANT << SLOT_BITS | slot as u64);
        Self { ranks, slots: [const { None }; _], highest: ranks[MAX_CANDIDATES - 1] }
    }
}

impl<T> Candidates<T> {
    /// Takes the item if there is room, or in place of one that ranks higher.
    #[inline(always)]
    pub fn offer(&mut self, rank: u64, item: impl FnOnce() -> T) {
        let rank = rank.min(MAX_RANK);
        if rank < self.highest >> SLOT_BITS {
            let slot = self.highest as usize % MAX_CANDIDATES;
            self.ranks[slot] = rank << SLOT_BITS | slot as u64;
            self.slots[slot] = Some(item());
            self.highest = extreme(self.ranks, f64x2::fast_max);
        }
    }

    #[inline]
    pub fn take_lowest(&mut self) -> Option<T> {
        let slot = extreme(self.ranks, f64x2::fast_min) as usize % MAX_CANDIDATES;
        self.ranks[slot] = VACANT << SLOT_BITS | slot as u64;
        self.highest = self.ranks[slot];
        self.slots[slot].take()
    }
}

/// Every CPU compares floats two at a time, and with their top two bits clear they are in the order
/// of their bits. The rounds of a tournament let the comparisons overlap.
#[inline(always)]
fn extreme<const LEN: usize>(ranks: [u64; LEN], pick: impl Fn(f64x2, f64x2) -> f64x2) -> u64 {
    let mut pairs: [f64x2; 1 << (SLOT_BITS - 1)] = bytemuck::cast(ranks);
    for round in 2..=SLOT_BITS {
        let left = LEN >> round;
        (0..left).for_each(|index| pairs[index] = pick(pairs[index], pairs[left + index]));
    }
    let [first, second] = pairs[0].to_array();
    pick(pairs[0], [second, first].into()).to_array()[0].to_bits()
}
