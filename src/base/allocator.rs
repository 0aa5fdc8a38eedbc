//! The heap, kept near the memory limit.
//!
//! Small values and collections compact themselves. Large strings live here and mostly do not move,
//! so when their sizes shift, freed blocks stay resident between the ones still in use. While the
//! process is above its ceiling, a large block therefore gives its pages back as it is freed.
//! Below the ceiling nothing is given back, since faulting pages in again is slow.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_long;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use mimalloc::MiMalloc;
use rustix::param::page_size;

const LARGE_BYTES: usize = 16 << 10;
/// Resident memory is read again each time this much has been freed.
const CHECK_EVERY_BYTES: usize = 1 << 20;
/// What the process takes beside its keys.
const BASE_BYTES: u64 = 10 << 20;

/// How long mimalloc keeps wholly free pages for reuse. Its own default is a second.
const PURGE_DELAY_MS: c_long = 10;

static STATM: OnceLock<Option<File>> = OnceLock::new();
/// The resident size above which freed pages are given back. Zero while there is no limit.
static CEILING_BYTES: AtomicU64 = AtomicU64::new(0);
static FREED_BYTES: AtomicUsize = AtomicUsize::new(0);
static IS_ABOVE_CEILING: AtomicBool = AtomicBool::new(false);

/// Sets the ceiling from `maxmemory`, which is 0 if there is no limit.
pub(crate) fn follow(maxmemory: u64) {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    STATM.get_or_init(|| File::open("/proc/self/statm").ok());
    let ceiling = maxmemory.saturating_add(maxmemory / 32 + BASE_BYTES);
    CEILING_BYTES.store(if maxmemory == 0 { 0 } else { ceiling }, Relaxed);
}

/// Gives back what this thread has no use for, which includes what other threads have freed of its
/// blocks. Nothing else does that for a size that it has stopped allocating.
pub(crate) fn collect() {
    shard::release_spare_pages();
    mimalloc::collect(true);
}

/// Has one thread [`collect`] whenever the process grows while it is above its ceiling.
#[derive(Default)]
pub(crate) struct GrowthWatch {
    checked_at_ms: u64,
    /// The least that was resident since the last collection.
    least_bytes: u64,
}

impl GrowthWatch {
    const PERIOD_MS: u64 = 5;
    const TOLERATED_BYTES: u64 = 2 << 20;

    #[inline]
    pub fn check(&mut self, now_ms: u64) {
        let ceiling = CEILING_BYTES.load(Relaxed);
        if ceiling == 0 || now_ms.abs_diff(self.checked_at_ms) < Self::PERIOD_MS {
            return;
        }
        self.checked_at_ms = now_ms;
        let resident = resident_bytes().unwrap_or(0);
        self.least_bytes = self.least_bytes.min(resident);
        if resident > ceiling.max(self.least_bytes + Self::TOLERATED_BYTES) {
            collect();
            self.least_bytes = resident_bytes().unwrap_or(0);
        }
    }
}

pub struct Allocator;

// SAFETY: every call is passed on to mimalloc unchanged.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are the ones that this needs.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are the ones that mimalloc needs.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's guarantees are the ones that mimalloc needs.
        unsafe { MiMalloc.realloc(block, layout, new_size) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() > LARGE_BYTES && should_release(layout.size()) {
            // SAFETY: the block is still ours, and its contents are no longer wanted.
            unsafe { shard::release_pages(block, layout.size()) };
        }
        // SAFETY: the caller's guarantees are the ones that mimalloc needs.
        unsafe { MiMalloc.dealloc(block, layout) }
    }
}

/// Runs inside the allocator, so it must not allocate.
#[inline(never)]
fn should_release(bytes: usize) -> bool {
    let ceiling = CEILING_BYTES.load(Relaxed);
    if ceiling == 0 {
        return false;
    }
    if FREED_BYTES.fetch_add(bytes, Relaxed) + bytes >= CHECK_EVERY_BYTES {
        FREED_BYTES.store(0, Relaxed);
        IS_ABOVE_CEILING
            .store(resident_bytes().is_some_and(|resident| resident > ceiling), Relaxed);
    }
    IS_ABOVE_CEILING.load(Relaxed)
}

/// The process's resident size. Reading it costs the same however large the process is.
pub(crate) fn resident_bytes() -> Option<u64> {
    let mut text = [0; 128];
    let len = STATM.get()?.as_ref()?.read_at(&mut text, 0).ok()?;
    let pages: u64 = str::from_utf8(&text[..len]).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * page_size() as u64)
}
