//! Reading lengths and strings from bytes that are not trusted.

use std::borrow::Cow;

use super::compression::MAX_COMPRESSED_STRING_BYTES;
use super::{Error, Limit, Result, ensure, lzf, prefix};

/// From this size on, the system is asked for the memory before the decompressor counts on it.
const PROBED_BYTES: usize = 1 << 20;

pub struct Reader<'a> {
    rest: &'a [u8],
    ran_out: bool,
    /// For each string, and for the value that is built from them.
    pub limit: Limit,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, ran_out: false, limit: Limit::NONE }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether the last error may only mean that more bytes are needed.
    pub fn ran_out(&self) -> bool {
        self.ran_out
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| {
            self.ran_out = true;
            Error::Corrupt
        })
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N).map(|bytes| bytes.try_into().expect("it has that length"))
    }

    /// A little-endian signed integer of one to eight bytes.
    #[inline]
    pub fn signed(&mut self, width: usize) -> Result<i64> {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(self.bytes(width)?);
        Ok(i64::from_le_bytes(bytes) >> (64 - 8 * width))
    }

    /// Any number in the encoding of lengths. It is only a claim: allocate nothing by it.
    pub fn length(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.length_after(first)
    }

    #[inline]
    pub fn string(&mut self) -> Result<Cow<'a, [u8]>> {
        let width = match self.byte()? {
            prefix::INTEGER_8 => 1,
            prefix::INTEGER_16 => 2,
            prefix::INTEGER_32 => 4,
            prefix::LZF => return self.decompress().map(Cow::Owned),
            first => {
                let len = self.length_after(first)?;
                return self.bytes(len as usize).map(Cow::Borrowed);
            }
        };
        Ok(self.signed(width)?.to_string().into_bytes().into())
    }

    pub fn skip_string(&mut self) -> Result {
        if self.rest.first() != Some(&prefix::LZF) {
            return self.string().map(drop);
        }
        let (_prefix, compressed_len, _len) = (self.byte()?, self.length()?, self.length()?);
        self.bytes(compressed_len as usize).map(drop)
    }

    /// Unix milliseconds.
    pub(super) fn time(&mut self) -> Result<u64> {
        self.optional_time()?.ok_or(Error::Corrupt)
    }

    /// The same, where -1 is none.
    pub(super) fn optional_time(&mut self) -> Result<Option<u64>> {
        let time = i64::from_le_bytes(self.array()?);
        ensure(time >= -1).map(|()| time.try_into().ok())
    }

    #[inline]
    pub(super) fn length_after(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            ..prefix::LENGTH_14 => first.into(),
            prefix::LENGTH_14..prefix::LENGTH_32 => {
                u16::from_be_bytes([first - prefix::LENGTH_14, self.byte()?]).into()
            }
            prefix::LENGTH_32 => u32::from_be_bytes(self.array()?).into(),
            prefix::LENGTH_64 => u64::from_be_bytes(self.array()?),
            _ => return Err(Error::Corrupt),
        })
    }

    fn decompress(&mut self) -> Result<Vec<u8>> {
        let (compressed_len, len) = (self.length()? as usize, self.length()? as usize);
        let compressed = self.bytes(compressed_len)?;
        ensure(len <= MAX_COMPRESSED_STRING_BYTES.min(lzf::MAX_RATIO * compressed.len()))?;
        self.limit.check(len)?;
        if len >= PROBED_BYTES {
            let mut probe = Vec::<u8>::new();
            probe.try_reserve_exact(len).map_err(|_| Error::TooLarge(len))?;
            std::hint::black_box(probe);
        }
        let mut text = vec![0; len];
        lzf::decompress(compressed, &mut text).map(|()| text).ok_or(Error::Corrupt)
    }
}
