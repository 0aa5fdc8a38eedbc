//! The patterns that a thread has parsed lately. Scripts use a few short ones over and over, and
//! parsing one costs as much as matching it.

use std::cell::Cell;

use super::matcher::Compiled;

const PLACES: usize = 128;
/// Together with the number of places, this holds a thread's cache to a few megabytes at worst.
const MAX_KEPT_PATTERN_BYTES: usize = 128;

thread_local! {
    static RECENT: [Cell<Option<Box<Compiled>>>; PLACES] = const { [const { Cell::new(None) }; _] };
}

/// Lends out the compiled form of `pattern`. It is out of the cache meanwhile, so `work` may run Lua
/// code that matches the same pattern.
#[inline]
pub fn with_compiled<R>(pattern: &[u8], work: impl FnOnce(&mut Compiled) -> R) -> R {
    // Lua keeps one copy of each string, so its address serves as a hash.
    let mixed = (pattern.as_ptr().addr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let place = (mixed >> (u64::BITS - PLACES.ilog2())) as usize;
    RECENT.with(|recent| {
        let mut compiled = recent[place].take().unwrap_or_default();
        if compiled.pattern.source != pattern {
            compiled.pattern.parse(pattern);
        }
        let result = work(&mut compiled);
        if pattern.len() <= MAX_KEPT_PATTERN_BYTES {
            recent[place].set(Some(compiled));
        }
        result
    })
}
