//! Listpacks, and the ziplists that came before them.
//!
//! ```text
//! listpack: u32 size, u16 count, (element, its length)..., 0xff
//! ziplist:  u32 size, u32 offset of the last, u16 count, (the previous length, element)..., 0xff
//! ```
//!
//! The lengths and the offset are for walking backwards, which nothing here does.

use super::{Error, Reader, Result, ensure};
use crate::types::packed::Element;

/// A list's node is one large element, or a listpack.
pub const PLAIN_NODE: u64 = 1;
pub const PACKED_NODE: u64 = 2;

const END: u8 = 0xff;
/// Stands for this count or any above.
const MANY: u16 = u16::MAX;
const LISTPACK_HEADER_BYTES: usize = 6;

#[derive(Clone, Copy)]
pub enum Layout {
    Listpack,
    Ziplist,
}

/// The elements of a listpack or a ziplist, as [`Element::of`] makes them.
pub struct Elements<'a> {
    layout: Layout,
    entries: Reader<'a>,
    claimed: u16,
    taken: u16,
}

impl<'a> Elements<'a> {
    pub fn new(layout: Layout, bytes: &'a [u8]) -> Result<Self> {
        let mut entries = Reader::new(bytes.strip_suffix(&[END]).ok_or(Error::Corrupt)?);
        ensure(u32::from_le_bytes(entries.array()?) as usize == bytes.len())?;
        if let Layout::Ziplist = layout {
            entries.array::<4>()?;
        }
        let claimed = u16::from_le_bytes(entries.array()?);
        Ok(Self { layout, entries, claimed, taken: 0 })
    }

    /// At the end, this checks the count.
    pub fn has_more(&self) -> Result<bool> {
        ensure(!self.entries.is_empty() || self.claimed == MANY || self.claimed == self.taken)?;
        Ok(!self.entries.is_empty())
    }

    pub fn element(&mut self) -> Result<Element<'a>> {
        self.taken = self.taken.saturating_add(1);
        match self.layout {
            Layout::Listpack => listpack_element(&mut self.entries),
            Layout::Ziplist => ziplist_element(&mut self.entries),
        }
    }

    /// The next `most` elements, or as many as are left.
    pub fn next_batch(&mut self, most: usize) -> Result<Vec<Element<'a>>> {
        let mut batch = Vec::with_capacity(most.min(self.claimed.into()));
        while batch.len() < most && !self.entries.is_empty() {
            batch.push(self.element()?);
            if let Layout::Listpack = self.layout {
                self.take_short_elements(&mut batch, most)?;
            }
        }
        Ok(batch)
    }

    /// The bulk of loading. Its state stays in registers, since nothing in the loop can fail.
    #[inline]
    fn take_short_elements(&mut self, batch: &mut Vec<Element<'a>>, most: usize) -> Result {
        let (mut rest, before) = (self.entries.rest(), batch.len());
        for _ in before..most {
            let Some(element) = short_listpack_element(&mut rest) else { break };
            batch.push(element);
        }
        self.taken = self.taken.saturating_add((batch.len() - before).try_into().unwrap_or(MANY));
        self.entries.bytes(self.entries.remaining() - rest.len()).map(drop)
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.element()? {
            Element::Integer(value) => Ok(value),
            Element::Bytes(_) => Err(Error::Corrupt),
        }
    }

    pub fn unsigned(&mut self) -> Result<u64> {
        self.integer()?.try_into().map_err(|_| Error::Corrupt)
    }
}

/// Takes an element in one of the commonest encodings, whose length follows it in one byte.
#[inline(always)]
fn short_listpack_element<'a>(input: &mut &'a [u8]) -> Option<Element<'a>> {
    let integer = |value: i32| Element::Integer(value.into());
    let (element, rest) = match **input {
        [first @ 0x80..0xc0, ref rest @ ..] => {
            let (text, rest) = rest.split_at_checked((first & 0x3f).into())?;
            (Element::of(text), rest.strip_prefix(&[text.len() as u8 + 1])?)
        }
        [small @ ..0x80, 1, ref rest @ ..] => (integer(small.into()), rest),
        [first @ 0xc0..0xe0, second, 2, ref rest @ ..] => (integer_13(first, second), rest),
        [0xf1, a, b, 3, ref rest @ ..] => (integer(i16::from_le_bytes([a, b]).into()), rest),
        [0xf2, a, b, c, 4, ref rest @ ..] => (integer(i32::from_le_bytes([0, a, b, c]) >> 8), rest),
        [0xf3, a, b, c, d, 5, ref rest @ ..] => (integer(i32::from_le_bytes([a, b, c, d])), rest),
        [0xf4, a, b, c, d, e, f, g, h, 9, ref rest @ ..] => {
            (Element::Integer(i64::from_le_bytes([a, b, c, d, e, f, g, h])), rest)
        }
        _ => return None,
    };
    *input = rest;
    Some(element)
}

#[inline]
fn integer_13(first: u8, second: u8) -> Element<'static> {
    Element::Integer((i16::from_be_bytes([first, second]) << 3 >> 3).into())
}

fn listpack_element<'a>(input: &mut Reader<'a>) -> Result<Element<'a>> {
    let before = input.remaining();
    let element = match input.byte()? {
        small @ ..0x80 => Element::Integer(small.into()),
        first @ 0x80..0xc0 => Element::of(input.bytes((first & 0x3f).into())?),
        first @ 0xc0..0xe0 => integer_13(first, input.byte()?),
        first @ 0xe0..0xf0 => {
            let len = u16::from_be_bytes([first & 0x0f, input.byte()?]);
            Element::of(input.bytes(len.into())?)
        }
        0xf0 => {
            let len = u32::from_le_bytes(input.array()?);
            Element::of(input.bytes(len as usize)?)
        }
        first @ 0xf1..=0xf3 => Element::Integer(input.signed(usize::from(first - 0xf1) + 2)?),
        0xf4 => Element::Integer(input.signed(8)?),
        _ => return Err(Error::Corrupt),
    };
    // Servers differ on how many bytes this takes.
    let (len, mut stated_len) = (before - input.remaining(), 0);
    while stated_len < len {
        stated_len = stated_len << 7 | usize::from(input.byte()? & 0x7f);
    }
    ensure(stated_len == len).map(|()| element)
}

fn ziplist_element<'a>(input: &mut Reader<'a>) -> Result<Element<'a>> {
    match input.byte()? {
        END => return Err(Error::Corrupt),
        0xfe => _ = input.array::<4>()?,
        _ => {}
    }
    let width = match input.byte()? {
        first @ ..=0x80 => {
            let len = input.length_after(first)?;
            return input.bytes(len as usize).map(Element::of);
        }
        small @ 0xf1..=0xfd => return Ok(Element::Integer((small - 0xf1).into())),
        0xfe => 1,
        0xc0 => 2,
        0xf0 => 3,
        0xd0 => 4,
        0xe0 => 8,
        _ => return Err(Error::Corrupt),
    };
    input.signed(width).map(Element::Integer)
}

/// Whether Redis 8.6 and earlier would misread this element. Where its length exactly fills two
/// bytes or more, they take one more byte for that than Redis 8.8 and Valkey 9 do.
pub fn is_disputed(element: Element) -> bool {
    const HEADER_BYTES: usize = 5;
    let Element::Bytes(text) = element else { return false };
    matches!(HEADER_BYTES + text.len(), 0x3fff | 0x1f_ffff | 0xfff_ffff)
}

/// A listpack that is being written. It must stay under 4 GB.
pub struct Listpack {
    bytes: Vec<u8>,
    count: u16,
}

impl Default for Listpack {
    fn default() -> Self {
        Self { bytes: vec![0; LISTPACK_HEADER_BYTES], count: 0 }
    }
}

impl Listpack {
    /// With room for most collections that are packed in so many bytes.
    pub fn for_packed(bytes: usize) -> Self {
        let mut bytes = Vec::with_capacity(LISTPACK_HEADER_BYTES + 2 * bytes);
        bytes.resize(LISTPACK_HEADER_BYTES, 0);
        Self { bytes, count: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, element: Element) {
        let start = self.bytes.len();
        match element {
            Element::Integer(value @ 0..0x80) => self.bytes.push(value as u8),
            Element::Integer(value @ -0x1000..0x1000) => {
                self.bytes.extend_from_slice(&(0xc000 | value as u16 & 0x1fff).to_be_bytes());
            }
            Element::Integer(value) => {
                let (first, width) = match value {
                    -0x8000..0x8000 => (0xf1, 2),
                    -0x80_0000..0x80_0000 => (0xf2, 3),
                    -0x8000_0000..0x8000_0000 => (0xf3, 4),
                    _ => (0xf4, 8),
                };
                self.bytes.push(first);
                // A copy of a fixed length needs no call.
                self.bytes.extend_from_slice(&value.to_le_bytes());
                self.bytes.truncate(start + 1 + width);
            }
            Element::Bytes(text) => {
                match text.len() {
                    len @ ..0x40 => self.bytes.push(0x80 | len as u8),
                    len @ 0x40..0x1000 => self.bytes.extend((0xe000 | len as u16).to_be_bytes()),
                    len => self.bytes.extend([0xf0].into_iter().chain((len as u32).to_le_bytes())),
                }
                self.bytes.extend_from_slice(text);
            }
        }
        self.push_length(self.bytes.len() - start);
        self.count = self.count.saturating_add(1);
    }

    pub fn push_number(&mut self, number: u64) {
        self.push(Element::Integer(number.cast_signed()));
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.push(END);
        let size = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..LISTPACK_HEADER_BYTES].copy_from_slice(&self.count.to_le_bytes());
        self.bytes
    }

    /// Seven bits to a byte.
    #[inline(always)]
    fn push_length(&mut self, len: usize) {
        if len < 0x80 {
            return self.bytes.push(len as u8);
        }
        let width = len.ilog2() / 7 + 1;
        self.bytes.push((len >> (7 * (width - 1))) as u8);
        self.bytes.extend((0..width - 1).rev().map(|group| (len >> (7 * group)) as u8 | 0x80));
    }
}
