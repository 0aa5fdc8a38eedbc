//! The memory of large collections.
//!
//! A general allocator keeps a freed block resident for as long as its neighbours are in use. So all
//! but the smallest collections take blocks of whole pages, from [regions] that give them back to the
//! system one by one. Smaller blocks are on the heap, and are moved when the [census] finds that sparse.
#![allow(unsafe_code)]

pub(crate) mod census;
mod regions;
mod system;

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use self::census::BLOCKS;
pub use self::regions::release_spare_pages;
pub use self::system::release_pages;
use crate::prefetch::CACHE_LINE_BYTES;

pub const PAGE_BYTES: usize = 4096;

/// How much room a collection of `bytes` takes ahead of its need. A write is admitted with a 256th
/// of the limit to spare, so this never takes a shard past that.
pub fn growth_step(bytes: usize) -> usize {
    (bytes / 8).min(PAGE_BYTES).max(bytes / 256)
}

fn allocate(layout: Layout) -> NonNull<u8> {
    assert!(layout.size() > 0);
    // SAFETY: the layout is not empty.
    NonNull::new(unsafe { alloc::alloc(layout) })
        .unwrap_or_else(|| alloc::handle_alloc_error(layout))
}

/// How a block comes from the global allocator, or `None` if it comes from a region.
fn heap_layout(len: usize) -> Option<Layout> {
    let is_run = len.is_multiple_of(PAGE_BYTES) && len <= regions::MAX_RUN_BYTES;
    let align = if len.is_power_of_two() { len.min(CACHE_LINE_BYTES) } else { align_of::<u64>() };
    (!is_run).then(|| Layout::from_size_align(len, align).expect("it is a power of two"))
}

/// Moves a vector's items to a new buffer of the same capacity, and lets `relocate` move what they own.
pub fn relocate_all<T>(items: &mut Vec<T>, relocate: impl FnMut(&mut T)) {
    let mut moved = Vec::with_capacity(items.capacity());
    moved.append(items);
    moved.iter_mut().for_each(relocate);
    *items = moved;
}

/// Bytes with one owner. They are aligned to a word, and a power of two of them to a cache line.
pub struct Block(NonNull<[u8]>);

// SAFETY: a block owns its bytes, as a box does.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// At least `len` bytes, as many as the allocator would set aside, with any contents.
    pub fn new(len: usize) -> Self {
        let len = Self::len_for(len);
        let Some(start) = heap_layout(len).map(allocate) else {
            return Self(NonNull::slice_from_raw_parts(regions::take(len), len));
        };
        // SAFETY: these are the bytes just allocated. `alloc_zeroed` would also touch, and so make
        // resident, what the allocator has rounded them up by.
        unsafe { start.write_bytes(0, len) };
        let block = Self(NonNull::slice_from_raw_parts(start, len));
        BLOCKS.count(start.as_ptr(), len, true);
        block
    }

    /// Moves it if it keeps freed memory around it resident.
    pub fn relocate(&mut self) {
        if !self.len().is_multiple_of(PAGE_BYTES) && BLOCKS.is_stranded(self.as_ptr(), self.len()) {
            *self = self.clone();
        }
    }

    pub fn len_for(len: usize) -> usize {
        len.max(1).next_multiple_of((len.next_power_of_two() / 8).clamp(16, PAGE_BYTES))
    }

    /// A block of at least `len` bytes that starts with `bytes`.
    pub fn starting_with(bytes: &[u8], len: usize) -> Self {
        let mut block = Self::new(len);
        block[..bytes.len()].copy_from_slice(bytes);
        block
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        Self::starting_with(self, self.len())
    }
}

impl Deref for Block {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and are this block's until it is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Block {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `&mut self` proves that nothing else borrows them.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (start, len) = (self.0.cast::<u8>(), self.0.len());
        match heap_layout(len) {
            Some(layout) => {
                BLOCKS.count(start.as_ptr(), len, false);
                // SAFETY: `new` allocated it with this layout.
                unsafe { alloc::dealloc(start.as_ptr(), layout) }
            }
            // SAFETY: `new` took it from a region.
            None => unsafe { regions::give_back(start, len) },
        }
    }
}

const NO_BYTES: NonNull<[u8]> = NonNull::slice_from_raw_parts(NonNull::dangling(), 0);

/// A block that its clones share. It is an `Arc<Block>` whose bytes are one step nearer.
#[derive(Clone)]
pub struct SharedBlock {
    bytes: NonNull<[u8]>,
    owner: Option<Arc<Block>>,
}

// SAFETY: the bytes are written only through `&mut self`, and only while there is no clone.
unsafe impl Send for SharedBlock {}
// SAFETY: as above.
unsafe impl Sync for SharedBlock {}

impl SharedBlock {
    /// What it takes beside its bytes.
    const OWNER_BYTES: usize = size_of::<(Block, usize, usize)>();

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.len() + self.owner.as_ref().map_or(0, |_| Self::OWNER_BYTES)
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| Arc::strong_count(owner) > 1)
    }

    /// The memory that dropping it would free.
    pub fn unshared_bytes(&self) -> usize {
        if self.is_shared() { 0 } else { self.heap_bytes() }
    }

    /// Moves its owner, and the block if that is stranded. Moving a shared one would free nothing.
    pub fn relocate(&mut self) {
        if !self.is_shared()
            && let Some(mut block) = std::mem::take(self).owner.and_then(Arc::into_inner)
        {
            block.relocate();
            *self = block.into();
        }
    }

    /// Copies the bytes first if they are shared.
    #[inline]
    pub fn make_mut(&mut self) -> &mut [u8] {
        if self.is_shared() {
            self.unshare();
        }
        // Orders the reads of a clone that has just been dropped before the writes to come.
        fence(Ordering::Acquire);
        // SAFETY: there is no clone, and none can be made while `self` is borrowed.
        unsafe { self.bytes.as_mut() }
    }

    #[cold]
    fn unshare(&mut self) {
        *self = Block::starting_with(self, self.len()).into();
    }
}

impl Default for SharedBlock {
    fn default() -> Self {
        Self { bytes: NO_BYTES, owner: None }
    }
}

impl From<Block> for SharedBlock {
    fn from(block: Block) -> Self {
        Self { bytes: block.0, owner: Some(Arc::new(block)) }
    }
}

impl Deref for SharedBlock {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: `owner` keeps the bytes alive, and no clone writes them while this one exists.
        unsafe { self.bytes.as_ref() }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn blocks_keep_their_bytes_while_others_come_and_go() {
        let (mut rng, mut blocks) = (SmallRng::seed_from_u64(1), Vec::new());
        for step in 0..3000 {
            if blocks.is_empty() || rng.random_bool(if step % 1000 < 500 { 0.8 } else { 0.2 }) {
                let most = 1 << rng.random_range(4..=21);
                let mut block = Block::new(rng.random_range(1..most));
                block.fill(step as u8);
                blocks.push((block, step as u8));
            } else {
                let (block, filler) = blocks.swap_remove(rng.random_range(0..blocks.len()));
                assert!(block.iter().step_by(PAGE_BYTES / 2).all(|byte| *byte == filler));
            }
        }
    }
}
