//! How densely the small blocks lie in the heap, which the allocator does not tell.
//!
//! It keeps blocks of one size together, and gives memory back only by whole stretches. So a few
//! survivors among many freed blocks keep all of them resident, until they are moved.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU32};

/// The blocks of collections.
pub static BLOCKS: Census<{ 64 << 10 }> = Census::new();
/// The strings that are too short to give many system pages back by themselves.
pub static STRINGS: Census<{ 512 << 10 }> = Census::new();

/// Each thread has a part-used stretch for each size of block, so this much waste means nothing.
const TOLERATED_BYTES: usize = 2 << 20;
const STRETCHES: usize = 1 << 20;

pub struct Census<const STRETCH_BYTES: usize> {
    /// The bytes of the blocks in each stretch. Those that are [`STRETCHES`] apart share a count.
    stretches: [AtomicU32; STRETCHES],
    /// The [`excess`](Self::excess) of all stretches together.
    excess_eighths: AtomicIsize,
}

impl<const STRETCH_BYTES: usize> Census<STRETCH_BYTES> {
    const fn new() -> Self {
        Self { stretches: [const { AtomicU32::new(0) }; _], excess_eighths: AtomicIsize::new(0) }
    }

    /// Counts a block in, or out.
    pub fn count(&self, start: *const u8, len: usize, is_new: bool) {
        for (stretch, bytes) in self.parts(start, len) {
            let change = if is_new { bytes } else { bytes.wrapping_neg() };
            let before = stretch.fetch_add(change, Relaxed);
            let change = Self::excess(before.wrapping_add(change)) - Self::excess(before);
            if change != 0 {
                self.excess_eighths.fetch_add(change, Relaxed);
            }
        }
    }

    /// Whether a block that was counted lies in a stretch that is more than a quarter free.
    pub fn is_stranded(&self, start: *const u8, len: usize) -> bool {
        self.parts(start, len).any(|(stretch, _)| Self::excess(stretch.load(Relaxed)) > 0)
    }

    /// Whether moving the stranded blocks is worth a search for them.
    pub fn is_sparse(&self) -> bool {
        self.excess_eighths.load(Relaxed) > (TOLERATED_BYTES / (STRETCH_BYTES / 8)) as isize
    }

    /// The stretches that a block lies in, with its bytes in each. One that is larger than a
    /// stretch has its memory to itself.
    fn parts(&self, start: *const u8, len: usize) -> impl Iterator<Item = (&AtomicU32, u32)> {
        let (first, room) =
            (start.addr() / STRETCH_BYTES, STRETCH_BYTES - start.addr() % STRETCH_BYTES);
        let parts = (first..).zip([len.min(room), len.saturating_sub(room)]);
        (parts.filter(move |&(_, bytes)| bytes > 0 && len <= STRETCH_BYTES))
            .map(|(at, bytes)| (&self.stretches[at % STRETCHES], bytes as u32))
    }

    /// How many eighths of a stretch are free, beyond the one that is tolerated.
    fn excess(bytes: u32) -> isize {
        if bytes == 0 { 0 } else { 7 - bytes.div_ceil(STRETCH_BYTES as u32 / 8).min(7) as isize }
    }
}
