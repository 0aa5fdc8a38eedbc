//! Redis Cluster's mapping from keys to hash slots.

use crc::{CRC_16_XMODEM, Crc, Table};

pub const SLOT_COUNT: usize = 16384;

static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// The hash slot of `key`, or of its `{hash tag}` if it has one.
#[inline]
pub fn key_slot(key: &[u8]) -> u16 {
    CRC16.checksum(hash_tag(key).unwrap_or(key)) % SLOT_COUNT as u16
}

/// The part of `key` between its first braces, unless that is empty.
#[inline]
pub fn hash_tag(key: &[u8]) -> Option<&[u8]> {
    let after_brace = &key[memchr::memchr(b'{', key)? + 1..];
    let tag = &after_brace[..memchr::memchr(b'}', after_brace)?];
    (!tag.is_empty()).then_some(tag)
}
