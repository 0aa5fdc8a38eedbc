//! Runs of whole pages, for all shards.
//!
//! They are cut from large regions, because an allocator wastes a page on each small block that it
//! aligns to one. A run that is given up goes back to the system by itself, whatever its neighbours
//! hold. A few are first kept as spares, since faulting a page in again is slow.

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard};

use super::{PAGE_BYTES, allocate, release_pages};

pub const MAX_RUN_BYTES: usize = 1 << 20;
const REGION_BYTES: usize = 4 << 20;
/// One page more than is used, so that the free runs of two regions never touch.
const REGION: Layout = match Layout::from_size_align(REGION_BYTES + PAGE_BYTES, PAGE_BYTES) {
    Ok(layout) => layout,
    Err(_) => unreachable!(),
};
const MAX_SPARE_BYTES: usize = 2 << 20;
/// Spares go back this much at a time, so that neighbours share a system call.
const RELEASED_BYTES: usize = 256 << 10;

type Start = NonNull<u8>;

static REGIONS: Mutex<Regions> = Mutex::new(Regions {
    spares: BTreeMap::new(),
    spare_bytes: 0,
    free: BTreeMap::new(),
    free_by_len: BTreeSet::new(),
});

struct Regions {
    /// By length, the oldest first.
    spares: BTreeMap<usize, Vec<Start>>,
    spare_bytes: usize,
    /// The lengths of the runs that are not resident. No two touch.
    free: BTreeMap<Start, usize>,
    free_by_len: BTreeSet<(usize, Start)>,
}

// SAFETY: it owns the runs that it points at.
unsafe impl Send for Regions {}

fn regions() -> MutexGuard<'static, Regions> {
    REGIONS.lock().expect("nothing panics while it holds the lock")
}

/// `len` initialised bytes: a multiple of a page, up to [`MAX_RUN_BYTES`].
pub fn take(len: usize) -> Start {
    let mut regions = regions();
    if let Some(spare) = regions.spares.get_mut(&len).and_then(Vec::pop) {
        regions.spare_bytes -= len;
        return spare;
    }
    // The spares are not of the length that is wanted now, so they make way.
    let most = regions.spare_bytes.saturating_sub(len).max(RELEASED_BYTES);
    let (start, excess) = (regions.cut(len), regions.take_spares_over(most));
    drop(regions);
    free(excess);
    // SAFETY: the run is in a region, and has just become ours alone.
    unsafe { start.write_bytes(0, len) };
    start
}

/// # Safety
///
/// `take(len)` returned `start`, and nothing will use that again.
pub unsafe fn give_back(start: Start, len: usize) {
    let mut regions = regions();
    regions.spare_bytes += len;
    regions.spares.entry(len).or_default().push(start);
    let excess = regions.take_spares_over(MAX_SPARE_BYTES);
    drop(regions);
    free(excess);
}

/// Returns to the system the pages that were kept for collections to use again.
pub fn release_spare_pages() {
    let spares = regions().take_spares_over(0);
    free(spares);
}

/// Returns to the system some runs that have left the spares.
fn free(mut excess: Vec<(Start, usize)>) {
    if excess.is_empty() {
        return;
    }
    excess.sort_unstable();
    let touch = |(low, len): &(Start, usize), (high, _): &(Start, usize)| *high == end(*low, *len);
    let join = |runs: &[(Start, usize)]| (runs[0].0, runs.iter().map(|(_, len)| len).sum());
    let runs: Vec<_> = excess.chunk_by(touch).map(join).collect();
    // SAFETY: these runs have left the spares and are not yet free, so they are ours alone.
    runs.iter().for_each(|&(start, len)| unsafe { release_pages(start.as_ptr(), len) });
    let mut regions = regions();
    runs.into_iter().for_each(|(start, len)| regions.add_free(start, len));
}

fn end(start: Start, len: usize) -> Start {
    start.map_addr(|address| address.saturating_add(len))
}

impl Regions {
    /// Takes the oldest spares of the commonest length, until no more than `bytes` are left.
    fn take_spares_over(&mut self, bytes: usize) -> Vec<(Start, usize)> {
        let mut excess = Vec::new();
        while self.spare_bytes > bytes
            && let Some((&len, spares)) =
                self.spares.iter_mut().max_by_key(|(len, spares)| **len * spares.len())
        {
            let count = RELEASED_BYTES.div_ceil(len).min(spares.len());
            self.spare_bytes -= count * len;
            excess.extend(spares.drain(..count).map(|start| (start, len)));
        }
        excess
    }

    /// From the smallest free run that is long enough.
    fn cut(&mut self, len: usize) -> Start {
        let fitting = self.free_by_len.range((len, Start::dangling())..).next().copied();
        let (available, start) = fitting.unwrap_or_else(|| {
            let region = allocate(REGION);
            // SAFETY: it is new. Its pages may be resident from an earlier use.
            unsafe { release_pages(region.as_ptr(), REGION.size()) };
            (REGION_BYTES, region)
        });
        self.remove_free(start);
        if available > len {
            self.add_free(end(start, len), available - len);
        }
        start
    }

    fn add_free(&mut self, mut start: Start, mut len: usize) {
        len += self.remove_free(end(start, len));
        if let Some((&before, &before_len)) = self.free.range(..start).next_back()
            && end(before, before_len) == start
        {
            len += self.remove_free(before);
            start = before;
        }
        if len == REGION_BYTES {
            // SAFETY: a free run of this length is a whole region, which `cut` allocated.
            return unsafe { alloc::dealloc(start.as_ptr(), REGION) };
        }
        self.free.insert(start, len);
        self.free_by_len.insert((len, start));
    }

    /// Returns the length of the free run at `start`, or 0 if there is none.
    fn remove_free(&mut self, start: Start) -> usize {
        let len = self.free.remove(&start).unwrap_or(0);
        self.free_by_len.remove(&(len, start));
        len
    }
}
