//! Giving memory back to the system, which takes only whole pages of its own size.

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

/// Returns the whole system pages among `len` bytes, which then read as zeros. If the system
/// refuses, as it does locked pages, they merely stay as they are. It does not allocate.
///
/// # Safety
///
/// The bytes are heap memory that the caller may write, and their contents are no longer wanted.
pub unsafe fn release_pages(start: *mut u8, len: usize) {
    let skipped = start.align_offset(page_size());
    let len = len.saturating_sub(skipped) / page_size() * page_size();
    if len > 0 {
        // SAFETY: these pages lie within the caller's bytes.
        let _ = unsafe { madvise(start.add(skipped).cast(), len, Advice::LinuxDontNeed) };
    }
}
