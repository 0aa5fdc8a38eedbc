//! Giving memory back to the system, which takes only whole pages of its own size.

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

/// Gives back the whole system pages among `len` bytes, and returns how many bytes now read as zeros
/// for it. If the system refuses, as it does locked pages, they stay as they are. It does not allocate.
///
/// # Safety
///
/// The bytes are heap memory that the caller may write, and their contents are no longer wanted.
pub unsafe fn release_pages(start: *mut u8, len: usize) -> usize {
    let skipped = start.align_offset(page_size());
    let len = len.saturating_sub(skipped) / page_size() * page_size();
    // SAFETY: these pages lie within the caller's bytes.
    let release = || unsafe { madvise(start.add(skipped).cast(), len, Advice::LinuxDontNeed) };
    if len > 0 && release().is_ok() { len } else { 0 }
}
