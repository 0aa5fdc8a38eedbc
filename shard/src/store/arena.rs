//! A growable address space whose pages can be handed back to the system one by one, which a
//! general allocator does not promise.
#![allow(unsafe_code)]

use std::ops::Range;

use memmap2::{MmapMut, MmapOptions, UncheckedAdvice};

/// No slice of an arena crosses a multiple of this.
pub const REGION_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Arena {
    regions: Vec<MmapMut>,
}

impl Arena {
    /// Makes offsets below `end` usable. They take no memory until they are written.
    pub fn grow_to(&mut self, end: usize) {
        while self.regions.len() * REGION_BYTES < end {
            let region = MmapOptions::new().len(REGION_BYTES).map_anon().expect("out of memory");
            // Huge pages would make resident what is unused. Kernels without them refuse the hint.
            #[cfg(target_os = "linux")]
            let _ = region.advise(memmap2::Advice::NoHugePage);
            self.regions.push(region);
        }
    }

    #[inline(always)]
    pub fn get(&self, offset: usize, len: usize) -> &[u8] {
        &self.regions[offset / REGION_BYTES][offset % REGION_BYTES..][..len]
    }

    #[inline(always)]
    pub fn get_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        &mut self.regions[offset / REGION_BYTES][offset % REGION_BYTES..][..len]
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
        let page = rustix::param::page_size();
        let (start, end) = (range.start.next_multiple_of(page), range.end / page * page);
        if start >= end {
            return;
        }
        let (region, offset) = (&mut self.regions[start / REGION_BYTES], start % REGION_BYTES);
        assert!(offset + (end - start) <= region.len());
        // SAFETY: the range is inside a private anonymous mapping, so this only zeroes it, and
        // `&mut self` proves that nothing borrows it meanwhile.
        let released = unsafe {
            region.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, end - start)
        };
        // Locked memory cannot be released; it stays usable.
        let _ = released;
    }
}
