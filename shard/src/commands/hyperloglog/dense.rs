//! The dense encoding: six bits for each register, lowest bits first, so four in three bytes.

use super::registers::{Observation, REGISTERS, Registers};

pub const BYTES: usize = REGISTERS / 4 * 3;

pub fn rank(body: &[u8], index: usize) -> u8 {
    unpack(body.as_chunks().0[index / 4])[index % 4]
}

pub fn raise(body: &mut [u8], seen: Observation) {
    let group = &mut body.as_chunks_mut().0[seen.index / 4];
    let mut ranks = unpack(*group);
    ranks[seen.index % 4] = ranks[seen.index % 4].max(seen.rank);
    *group = pack(ranks);
}

pub fn merge_into(body: &[u8], union: &mut Registers) {
    #[cfg(target_arch = "x86_64")]
    if super::avx2::merge_into(body, union) {
        return;
    }
    for (group, merged) in body.as_chunks().0.iter().zip(union.0.as_chunks_mut::<4>().0) {
        let ranks = unpack(*group);
        *merged = std::array::from_fn(|at| merged[at].max(ranks[at]));
    }
}

pub fn encode(registers: &Registers, body: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if super::avx2::encode(registers, body) {
        return;
    }
    for (group, ranks) in body.as_chunks_mut().0.iter_mut().zip(registers.0.as_chunks().0) {
        *group = pack(*ranks);
    }
}

#[inline(always)]
fn unpack([a, b, c]: [u8; 3]) -> [u8; 4] {
    [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2]
}

#[inline(always)]
fn pack([a, b, c, d]: [u8; 4]) -> [u8; 3] {
    [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2]
}
