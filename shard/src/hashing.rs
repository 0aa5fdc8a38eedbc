//! Hashing bytes without the length prefix that `Hash for [u8]` adds.

use std::hash::{BuildHasher, Hasher};

#[inline(always)]
pub fn hash_bytes(hasher: &impl BuildHasher, bytes: &[u8]) -> u64 {
    let mut state = hasher.build_hasher();
    state.write(bytes);
    state.finish()
}
