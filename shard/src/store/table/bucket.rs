//! One cache line of the table.

use bytemuck::{Pod, Zeroable};
use wide::u8x16;

use crate::prefetch::CACHE_LINE_BYTES;
use crate::store::slab::Handle;

pub const SLOTS: usize = 12;
const ALL_SLOTS: u32 = (1 << SLOTS) - 1;
const EMPTY_TAG: u8 = 0;
/// A bound is a small float: offsets below 2^14 ms are exact, larger ones are rounded down.
const MANTISSA_BITS: u32 = 14;
pub const EXACT_OFFSET_MS: u64 = 1 << MANTISSA_BITS;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Bucket {
    tags: [u8; SLOTS],
    /// Low 12 bits: the slots that have a deadline. High 20: a lower bound on the earliest of
    /// them, as an offset from the segment's base time.
    expiry: u32,
    handles: [Handle; SLOTS],
}

const _: () = assert!(size_of::<Bucket>() == CACHE_LINE_BYTES);

/// A set of slot numbers, iterated in ascending order.
#[derive(Clone, Copy)]
pub struct Slots(u32);

impl Slots {
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    #[inline(always)]
    pub fn contains(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }

    /// These slots, then those of a `second` bucket, each with whether it is the second's. One
    /// loop over both spares a branch that cannot be predicted.
    #[inline(always)]
    pub fn then(self, second: Self) -> impl Iterator<Item = (bool, usize)> {
        Self(self.0 | second.0 << 16).map(|bit| (bit >= 16, bit % 16))
    }
}

impl Iterator for Slots {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let slot = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(slot)
    }
}

impl Bucket {
    #[inline(always)]
    pub fn matching(&self, tag: u8) -> Slots {
        Slots(self.tag_lanes().simd_eq(u8x16::splat(tag)).to_bitmask() & ALL_SLOTS)
    }

    /// The slots whose tag is in `first..=last`.
    #[inline]
    pub fn tagged_between(&self, first: u8, last: u8) -> Slots {
        let tags = self.tag_lanes();
        let clamped = tags.max(u8x16::splat(first.max(1))).min(u8x16::splat(last));
        Slots(tags.simd_eq(clamped).to_bitmask() & self.occupied().0)
    }

    #[inline(always)]
    pub fn vacant(&self) -> Slots {
        self.matching(EMPTY_TAG)
    }

    #[inline(always)]
    pub fn occupied(&self) -> Slots {
        Slots(!self.vacant().0 & ALL_SLOTS)
    }

    #[inline(always)]
    pub fn is_occupied(&self, slot: usize) -> bool {
        self.tags[slot] != EMPTY_TAG
    }

    #[inline(always)]
    pub fn volatile(&self) -> Slots {
        Slots(self.expiry & ALL_SLOTS)
    }

    #[inline(always)]
    pub fn tag(&self, slot: usize) -> u8 {
        self.tags[slot]
    }

    #[inline(always)]
    pub fn handle(&self, slot: usize) -> Handle {
        self.handles[slot]
    }

    #[inline(always)]
    pub fn set_handle(&mut self, slot: usize, handle: Handle) {
        self.handles[slot] = handle;
    }

    #[inline(always)]
    pub fn fill(&mut self, slot: usize, tag: u8, handle: Handle) {
        self.tags[slot] = tag;
        self.handles[slot] = handle;
    }

    #[inline(always)]
    pub fn clear(&mut self, slot: usize) {
        self.tags[slot] = EMPTY_TAG;
        self.set_deadline(slot, None, 0);
    }

    /// No deadline here is earlier than this. `None` if no slot has one.
    #[inline]
    pub fn bound(&self, base: u64) -> Option<u64> {
        let code = self.expiry >> SLOTS;
        let offset = u64::from(code % (1 << MANTISSA_BITS)) << (code >> MANTISSA_BITS);
        // Zero also stands for deadlines before the base.
        (!self.volatile().is_empty()).then_some(if offset == 0 { 0 } else { base + offset })
    }

    pub fn set_bound(&mut self, bound: u64, base: u64) {
        self.expiry = encode(bound, base) << SLOTS | self.volatile().0;
    }

    /// Notes whether `slot` has a deadline. This only ever lowers the bound.
    #[inline(always)]
    pub fn set_deadline(&mut self, slot: usize, deadline: Option<u64>, base: u64) {
        self.expiry &= !(1 << slot);
        if let Some(deadline) = deadline {
            let others = if self.volatile().is_empty() { u32::MAX } else { self.expiry >> SLOTS };
            self.expiry =
                encode(deadline, base).min(others) << SLOTS | self.volatile().0 | 1 << slot;
        }
    }

    #[inline(always)]
    fn tag_lanes(&self) -> u8x16 {
        bytemuck::cast_ref::<_, [u8x16; 4]>(self)[0]
    }
}

/// Order-preserving, so that bounds compare without being decoded.
#[inline(always)]
fn encode(deadline: u64, base: u64) -> u32 {
    let offset = deadline.saturating_sub(base);
    let shift = (u64::BITS - offset.leading_zeros()).saturating_sub(MANTISSA_BITS);
    shift << MANTISSA_BITS | (offset >> shift) as u32
}
