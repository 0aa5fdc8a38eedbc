//! A growable address space whose pages can be handed back to the system one by one, which a
//! general allocator does not promise.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;

use rustix::param::page_size;

use crate::block::release_pages;

/// No slice of an arena crosses a multiple of this.
pub const REGION_BYTES: usize = 1 << 20;
/// Up to this size an arena takes only what it needs, since a server may have very many.
const SMALL_ARENA_BYTES: usize = 32 << 10;
const CACHE_LINE_BYTES: usize = 64;

#[derive(Default)]
pub struct Arena {
    regions: Vec<Region>,
    len: usize,
}

impl Arena {
    /// Makes offsets below `end` usable. They start as zeros, and take no memory until written.
    #[inline]
    pub fn grow_to(&mut self, end: usize) {
        while self.len < end {
            self.grow(end);
        }
    }

    #[cold]
    fn grow(&mut self, end: usize) {
        if self.len >= REGION_BYTES {
            self.regions.push(Region::zeroed(REGION_BYTES));
            self.len += REGION_BYTES;
            return;
        }
        let len = if end > SMALL_ARENA_BYTES { REGION_BYTES } else { end.max(self.len / 4 * 5) };
        let mut first = Region::zeroed(len);
        if let Some(old) = self.regions.first() {
            first[..self.len].copy_from_slice(old);
        }
        (self.regions, self.len) = (vec![first], len);
    }

    #[inline(always)]
    pub fn get(&self, offset: usize, len: usize) -> &[u8] {
        &self.regions[offset / REGION_BYTES][within_region(offset, len)]
    }

    /// For prefetching.
    #[inline(always)]
    pub fn address(&self, offset: usize) -> *const u8 {
        self.regions[offset / REGION_BYTES].as_ptr().wrapping_add(offset % REGION_BYTES)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        &mut self.regions[offset / REGION_BYTES][within_region(offset, len)]
    }

    pub fn copy(&mut self, from: usize, to: usize, len: usize) {
        let (source, target) = (from % REGION_BYTES, to % REGION_BYTES);
        match self.regions.get_disjoint_mut([from / REGION_BYTES, to / REGION_BYTES]) {
            Ok([from, to]) => to[target..][..len].copy_from_slice(&from[source..][..len]),
            Err(_) => self.regions[to / REGION_BYTES].copy_within(source..source + len, target),
        }
    }

    /// Returns the whole system pages within `range`. Their contents become unspecified.
    pub fn release(&mut self, range: Range<usize>) {
        let end = range.end.min(self.len);
        if range.start < end {
            release(self.get_mut(range.start, end - range.start));
        }
    }
}

fn release(bytes: &mut [u8]) {
    // SAFETY: they are in a region, and zeros are as good as any other bytes.
    unsafe { release_pages(bytes.as_mut_ptr(), bytes.len()) }
}

/// No slice is longer than a region. Saying so lets one comparison check both ends.
#[inline(always)]
fn within_region(offset: usize, len: usize) -> Range<usize> {
    let start = offset % REGION_BYTES;
    start..start + len as u32 as usize
}

/// A `Box<[u8]>` that is aligned to a cache line, or to a system page if it is of full size.
struct Region(NonNull<[u8]>);

// SAFETY: a region owns its bytes, as a box does.
unsafe impl Send for Region {}

impl Region {
    fn zeroed(len: usize) -> Self {
        assert!(len > 0);
        let layout = Self::layout(len);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        let mut region = Self(NonNull::slice_from_raw_parts(start, len));
        if len == REGION_BYTES {
            // Clearing memory that had another use has made it resident.
            release(&mut region);
        }
        region
    }

    fn layout(len: usize) -> Layout {
        let align = if len == REGION_BYTES { page_size() } else { CACHE_LINE_BYTES };
        Layout::from_size_align(len, align).expect("both are powers of two")
    }
}

impl Deref for Region {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and are this region's until it is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Region {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised, and `&mut self` proves that nothing else borrows them.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: `zeroed` allocated it with this layout.
        unsafe { alloc::dealloc(self.0.as_ptr().cast(), Self::layout(self.0.len())) }
    }
}
