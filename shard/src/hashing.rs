//! Hashing and comparing keys.

use std::hash::{BuildHasher, Hasher};

/// Without the length prefix that `Hash for [u8]` adds.
#[inline(always)]
pub fn hash_bytes(hasher: &impl BuildHasher, bytes: &[u8]) -> u64 {
    let mut state = hasher.build_hasher();
    state.write(bytes);
    state.finish()
}

/// `==`, without a call for keys of the usual lengths.
#[inline(always)]
pub fn are_equal(first: &[u8], second: &[u8]) -> bool {
    #[inline(always)]
    fn ends_match<const N: usize>(first: &[u8], second: &[u8]) -> bool {
        (first.first_chunk::<N>() == second.first_chunk())
            & (first.last_chunk::<N>() == second.last_chunk())
    }
    first.len() == second.len()
        && match first.len() {
            16..=32 => ends_match::<16>(first, second),
            8..16 => ends_match::<8>(first, second),
            _ => first == second,
        }
}
