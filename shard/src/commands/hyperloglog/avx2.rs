//! Dense registers, 32 at a time. The compiler does not find these shuffles by itself, and they
//! are most of the speed of merging. Each function says whether the CPU could run it.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::{cast, pod_read_unaligned};

use super::registers::Registers;

pub fn merge_into(body: &[u8], union: &mut Registers) -> bool {
    let is_supported = is_x86_feature_detected!("avx2");
    if is_supported {
        // SAFETY: the CPU has AVX2, which is all that the function requires.
        unsafe { merge_with_avx2(body, union) }
    }
    is_supported
}

pub fn encode(registers: &Registers, body: &mut [u8]) -> bool {
    let is_supported = is_x86_feature_detected!("avx2");
    if is_supported {
        // SAFETY: the CPU has AVX2, which is all that the function requires.
        unsafe { encode_with_avx2(registers, body) }
    }
    is_supported
}

#[target_feature(enable = "avx2")]
fn merge_with_avx2(body: &[u8], union: &mut Registers) {
    // Three bytes into each 32-bit lane. The second half is loaded four bytes early.
    const WIDEN: [[i8; 16]; 2] = [
        [0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11, -1],
        [4, 5, 6, -1, 7, 8, 9, -1, 10, 11, 12, -1, 13, 14, 15, -1],
    ];
    for (packed, merged) in body.as_chunks::<24>().0.iter().zip(union.0.as_chunks_mut::<32>().0) {
        let (low, high) = (pod_read_unaligned(&packed[..16]), pod_read_unaligned(&packed[8..]));
        let lanes = _mm256_shuffle_epi8(_mm256_set_m128i(high, low), cast(WIDEN));
        let first = _mm256_and_si256(lanes, _mm256_set1_epi32(0x3f));
        let second = _mm256_and_si256(_mm256_slli_epi32::<2>(lanes), _mm256_set1_epi32(0x3f << 8));
        let third = _mm256_and_si256(_mm256_slli_epi32::<4>(lanes), _mm256_set1_epi32(0x3f << 16));
        let fourth = _mm256_and_si256(_mm256_slli_epi32::<6>(lanes), _mm256_set1_epi32(0x3f << 24));
        let ranks = _mm256_or_si256(_mm256_or_si256(first, second), _mm256_or_si256(third, fourth));
        *merged = cast(_mm256_max_epu8(cast(*merged), ranks));
    }
}

#[target_feature(enable = "avx2")]
fn encode_with_avx2(registers: &Registers, body: &mut [u8]) {
    const NARROW: [i8; 16] = [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1];
    const CLOSE_GAP: [i32; 8] = [0, 1, 2, 4, 5, 6, 3, 7];
    for (packed, ranks) in
        body.as_chunks_mut::<24>().0.iter_mut().zip(registers.0.as_chunks::<32>().0)
    {
        // Multiplying and adding neighbours joins 6 bits into 12, then 12 into 24.
        let pairs = _mm256_maddubs_epi16(cast(*ranks), _mm256_set1_epi16(1 << 6 << 8 | 1));
        let lanes = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 12 << 16 | 1));
        let halves = _mm256_shuffle_epi8(lanes, cast([NARROW; 2]));
        let joined: [u8; 32] = cast(_mm256_permutevar8x32_epi32(halves, cast(CLOSE_GAP)));
        packed.copy_from_slice(&joined[..24]);
    }
}
