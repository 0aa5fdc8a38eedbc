//! The memory of large collections.
//!
//! A general allocator keeps a freed block resident for as long as its neighbours are in use. So all
//! but the smallest collections take blocks of whole pages, which go back to the system one by one.
//! A few are kept as spares, since faulting a page in again is slow.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex};

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

pub const PAGE_BYTES: usize = 4096;
/// The allocator gives a larger block a mapping of its own.
const MAX_SPARE_BLOCK_BYTES: usize = 2 << 20;
const MAX_SPARE_BYTES: usize = 6 << 20;
/// Spares go back this much at a time, so that neighbours share a system call.
const RELEASED_BYTES: usize = 512 << 10;

static SPARES: Mutex<Spares> = Mutex::new(Spares { by_len: BTreeMap::new(), bytes: 0 });

/// Bytes from the global allocator. A power of two of them is aligned to its size, up to a page.
struct Allocation(NonNull<[u8]>);

// SAFETY: an allocation owns its bytes, as a box does.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn zeroed(len: usize) -> Self {
        assert!(len > 0);
        let layout = Self::layout(len);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) });
        let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: these are the bytes just allocated. `alloc_zeroed` would also touch, and so make
        // resident, what the allocator has rounded them up by.
        unsafe { start.write_bytes(0, len) };
        Self(NonNull::slice_from_raw_parts(start, len))
    }

    fn layout(len: usize) -> Layout {
        let align = match len {
            _ if len.is_multiple_of(PAGE_BYTES) => PAGE_BYTES,
            _ if len.is_power_of_two() => len,
            _ => align_of::<u64>(),
        };
        Layout::from_size_align(len, align).expect("the alignment is a power of two")
    }

    fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { alloc::dealloc(self.start(), Self::layout(self.0.len())) }
        }
    }
}

struct Spares {
    by_len: BTreeMap<usize, Vec<Allocation>>,
    bytes: usize,
}

impl Spares {
    fn take(&mut self, len: usize) -> Option<Allocation> {
        let spare = self.by_len.get_mut(&len)?.pop()?;
        self.bytes -= len;
        Some(spare)
    }

    /// Returns the spares that there is no more room for: the oldest of the commonest size.
    fn keep(&mut self, spare: Allocation) -> Vec<Allocation> {
        self.bytes += spare.0.len();
        self.by_len.entry(spare.0.len()).or_default().push(spare);
        let mut excess = Vec::new();
        while self.bytes > MAX_SPARE_BYTES
            && let Some((len, spares)) =
                self.by_len.iter_mut().max_by_key(|(len, spares)| **len * spares.len())
        {
            let count = RELEASED_BYTES.div_ceil(*len).min(spares.len());
            self.bytes -= count * len;
            excess.extend(spares.drain(..count));
        }
        excess
    }
}

fn release(mut spares: Vec<Allocation>) {
    spares.sort_unstable_by_key(Allocation::start);
    for run in spares.chunk_by(|low, high| low.start().wrapping_add(low.0.len()) == high.start()) {
        let skipped = run[0].start().align_offset(page_size());
        let bytes: usize = run.iter().map(|spare| spare.0.len()).sum();
        let len = bytes.saturating_sub(skipped) / page_size() * page_size();
        let start = run[0].start().wrapping_add(skipped);
        // SAFETY: these pages lie within allocations that are still ours, and that nothing will
        // read again. If the system refuses, they merely stay resident.
        let _ = unsafe { madvise(start.cast(), len, Advice::LinuxDontNeed) };
    }
}

fn is_kept_as_spare(len: usize) -> bool {
    len.is_multiple_of(PAGE_BYTES) && (1..=MAX_SPARE_BLOCK_BYTES).contains(&len)
}

/// How much room a collection of `bytes` takes ahead of its need. A write is admitted with a 256th
/// of the limit to spare, so this never takes a shard past that.
pub fn growth_step(bytes: usize) -> usize {
    (bytes / 8).min(PAGE_BYTES).max(bytes / 256)
}

/// Bytes with one owner.
pub struct Block(Allocation);

impl Block {
    /// At least `len` bytes, as many as the allocator would set aside, with any contents.
    pub fn new(len: usize) -> Self {
        let len = Self::len_for(len);
        let spare = is_kept_as_spare(len).then(|| SPARES.lock().ok()?.take(len)).flatten();
        Self(spare.unwrap_or_else(|| Allocation::zeroed(len)))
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
        unsafe { self.0.0.as_ref() }
    }
}

impl DerefMut for Block {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `&mut self` proves that nothing else borrows them.
        unsafe { self.0.0.as_mut() }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if is_kept_as_spare(self.len()) {
            let spare = std::mem::replace(&mut self.0, Allocation(NO_BYTES));
            let excess = SPARES.lock().map(|mut spares| spares.keep(spare)).unwrap_or_default();
            release(excess);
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
        Self { bytes: block.0.0, owner: Some(Arc::new(block)) }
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
