//! Redis Cluster's mapping from keys to hash slots.

use crc::{CRC_16_XMODEM, Crc, Table};

pub const SLOT_COUNT: usize = 16384;

const BLOCK_BYTES: usize = 16;

static CRC16: Crc<u16, Table<BLOCK_BYTES>> = Crc::<u16, Table<BLOCK_BYTES>>::new(&CRC_16_XMODEM);

/// The hash slot of `key`, or of its `{hash tag}` if it has one.
#[inline]
pub fn key_slot(key: &[u8]) -> u16 {
    crc16(hash_tag(key).unwrap_or(key)) % SLOT_COUNT as u16
}

/// The library looks up the bytes of a whole block at once, but those of a shorter one each after the
/// last. This checksum ignores leading zeros, so the first few bytes can count as the end of a block.
#[inline(always)]
fn crc16(bytes: &[u8]) -> u16 {
    let (head, blocks) = bytes.split_at(bytes.len() % BLOCK_BYTES);
    let terms = head.iter().rev().zip(CRC16.table()).map(|(&byte, table)| table[usize::from(byte)]);
    let mut digest = CRC16.digest_with_initial(terms.fold(0, |sum, term| sum ^ term));
    if !blocks.is_empty() {
        digest.update(blocks);
    }
    digest.finalize()
}

/// The part of `key` between its first braces, unless that is empty.
#[inline(always)]
pub fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    if is_short_and_braceless(key) {
        return None;
    }
    search_for_tag(key)
}

#[inline(never)]
fn search_for_tag(key: &[u8]) -> Option<&[u8]> {
    let after_brace = &key[memchr::memchr(b'{', key)? + 1..];
    let tag = &after_brace[..memchr::memchr(b'}', after_brace)?];
    (!tag.is_empty()).then_some(tag)
}

/// For most keys, a few overlapping words say so sooner than a search gets started.
#[inline(always)]
fn is_short_and_braceless(key: &[u8]) -> bool {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let braces = |word: u64| {
        let differences = word ^ (ONES * u64::from(b'{'));
        differences.wrapping_sub(ONES) & !differences & (ONES << 7)
    };
    let half = |at: usize| {
        u64::from(u32::from_ne_bytes(key[at..].first_chunk().copied().unwrap_or_default()))
    };
    let word = |at: usize| u64::from_ne_bytes(key[at..].first_chunk().copied().unwrap_or_default());
    0 == match key.len() {
        len @ 4..8 => braces(half(0) << 32 | half(len - 4)),
        len @ 8..=16 => braces(word(0)) | braces(word(len - 8)),
        len @ 17..=32 => {
            [0, 8, len - 16, len - 8].into_iter().fold(0, |all, at| all | braces(word(at)))
        }
        _ => return false,
    }
}
