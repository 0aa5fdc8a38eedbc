//! Asking the CPU to fetch memory that is about to be read.
#![allow(unsafe_code)]

pub const CACHE_LINE_BYTES: usize = 64;

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint with no effect on memory, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch is a hint with no effect on memory, the stack or the flags.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// The first few lines of `bytes`. Beyond those, the CPU's own prefetcher takes over.
#[inline(always)]
pub fn prefetch_bytes(bytes: &[u8]) {
    let bytes = &bytes[..bytes.len().min(2 * CACHE_LINE_BYTES)];
    if let [first, .., last] = bytes {
        prefetch(first);
        prefetch(&bytes[bytes.len() / 2]);
        prefetch(last);
    }
}
