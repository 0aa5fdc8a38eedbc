//! What `DUMP` and `FUNCTION DUMP` return: a body, the RDB version, and a CRC64 of both.

use crc_fast::{CrcAlgorithm, Digest};

use super::{Error, Form, Reader, Result, Writer, encode, version_for};
use crate::Value;

const CRC64: CrcAlgorithm = CrcAlgorithm::Crc64Redis;

/// The format of Redis 7.2, the last that Redis and Valkey share.
pub const COMMON_VERSION: u16 = 11;
/// The format of Redis 7.4.
pub(super) const FIELD_DEADLINES_VERSION: u16 = 12;
/// The format of Redis 8.8.
pub(super) const LATEST_REDIS_VERSION: u16 = 14;
/// The format of Valkey 9.
const VALKEY_VERSION: u16 = 80;

/// For the checksum of a file.
pub fn digest() -> Digest {
    Digest::new(CRC64)
}

/// What `DUMP` gives for a value.
pub fn dump(value: Value) -> Vec<u8> {
    let mut body = Writer::default();
    body.byte(Form::of(value) as u8);
    encode(value, &mut body);
    seal(body, version_for(value))
}

pub fn seal(body: Writer, version: u16) -> Vec<u8> {
    let mut payload = body.into_bytes();
    payload.reserve_exact(size_of::<u16>() + size_of::<u64>());
    payload.extend(version.to_le_bytes());
    payload.extend(crc_fast::checksum(CRC64, &payload).to_le_bytes());
    payload
}

/// Checks the footer, and returns the version and the body.
pub fn open(payload: &[u8]) -> Result<(u16, Reader<'_>)> {
    let (summed, checksum) = payload.split_last_chunk().ok_or(Error::Footer)?;
    let (body, version) = summed.split_last_chunk().ok_or(Error::Footer)?;
    let version = u16::from_le_bytes(*version);
    if crc_fast::checksum(CRC64, summed) != u64::from_le_bytes(*checksum) {
        return Err(Error::Footer);
    }
    Ok((version, Reader::new(body)))
}

/// Valkey leaves the numbers below its own to Redis.
pub(super) fn is_valkeys(version: u16) -> bool {
    version >= VALKEY_VERSION
}

/// Whether a later server than any known here wrote this version. What it wrote can still be read,
/// as far as its forms are known: servers give each new encoding a new number.
pub fn is_newer_than_known(version: u16) -> bool {
    version > if is_valkeys(version) { VALKEY_VERSION } else { LATEST_REDIS_VERSION }
}
