//! How densely the small blocks lie in the heap, which the allocator does not tell.
//!
//! It keeps blocks of one size together, and gives memory back only by whole stretches. So a few
//! survivors among many freed blocks keep all of them resident, until they are moved.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU32};

const STRETCH_BYTES: usize = 64 << 10;
const EIGHTH_BYTES: u32 = STRETCH_BYTES as u32 / 8;
/// Each thread has a part-used stretch for each size of block, so this much waste means nothing.
const TOLERATED_BYTES: isize = 2 << 20;

/// The bytes of the blocks that start in each stretch. Stretches 64 GB apart share a count.
static STRETCHES: [AtomicU32; 1 << 20] = [const { AtomicU32::new(0) }; _];
/// The [`excess`] of all stretches together.
static EXCESS_EIGHTHS: AtomicIsize = AtomicIsize::new(0);

fn stretch(block: &[u8]) -> &'static AtomicU32 {
    &STRETCHES[block.as_ptr().addr() / STRETCH_BYTES % STRETCHES.len()]
}

/// How many eighths of a stretch are free, beyond the one that is tolerated.
fn excess(bytes: u32) -> isize {
    if bytes == 0 { 0 } else { 7 - bytes.div_ceil(EIGHTH_BYTES).min(8) as isize }
}

/// Counts a block in, or out. A block larger than a stretch has its memory to itself.
pub fn count(block: &[u8], is_new: bool) {
    if block.len() <= STRETCH_BYTES {
        let change = if is_new { block.len() as u32 } else { (block.len() as u32).wrapping_neg() };
        let before = stretch(block).fetch_add(change, Relaxed);
        let change = excess(before.wrapping_add(change)) - excess(before);
        if change != 0 {
            EXCESS_EIGHTHS.fetch_add(change, Relaxed);
        }
    }
}

/// Whether a block that was counted lies in a stretch that is more than a quarter free.
pub fn is_stranded(block: &[u8]) -> bool {
    block.len() <= STRETCH_BYTES && excess(stretch(block).load(Relaxed)) > 0
}

/// Whether moving the stranded blocks is worth a search for them.
pub fn is_heap_sparse() -> bool {
    EXCESS_EIGHTHS.load(Relaxed) * EIGHTH_BYTES as isize > TOLERATED_BYTES
}
