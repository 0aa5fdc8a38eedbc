//! A short sequence of strings in one run of bytes: a two-byte count, then the elements. The empty
//! sequence is no bytes at all.
//!
//! An element's first byte says what follows:
//!
//! | first byte | element |
//! |---|---|
//! | 0 to 127 | a string of that length |
//! | 128 to 229 | an integer from 0 to 101 |
//! | 230 to 245 | the top four bits of an integer below 4096, whose others are in the next byte |
//! | 246 to 253 | a signed integer in the next 1 to 8 bytes |
//! | 254, 255 | a string whose length is in the next 2 or 5 bytes |

use std::ops::Range;

use proto::{Reply, parse_i64};

const COUNT_BYTES: usize = 2;
const SMALL_INTEGER: u8 = 128;
const SHORT_INTEGER: u8 = 230;
const SIZED_INTEGER: u8 = 246;
const MEDIUM_STRING: u8 = 254;
const LONG_STRING: u8 = 255;

/// A string, as an integer if that is exactly what it spells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        parse_i64(bytes).map_or(Self::Bytes(bytes), Self::Integer)
    }

    /// As [`of`](Self::of) would make it. Only such elements compare as their strings do.
    #[inline]
    pub fn normal(self) -> Self {
        match self {
            Self::Bytes(bytes) => Self::of(bytes),
            integer => integer,
        }
    }

    /// Equality, for searches. Names of one length mostly differ at an end, which spares a call.
    #[inline(always)]
    pub fn is(self, other: Element) -> bool {
        match (self, other) {
            (Self::Bytes(a @ [a_first, .., a_last]), Element::Bytes(b @ [b_first, .., b_last])) => {
                (a_last, a_first) == (b_last, b_first) && a == b
            }
            _ => self == other,
        }
    }

    /// The string. An integer is spelled into `digits`.
    #[inline]
    pub fn text<'b>(self, digits: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Integer(value) => digits.format(value).as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    /// The length of the string, counting an integer as the longest.
    #[inline]
    pub(super) fn max_text_len(self) -> usize {
        match self {
            Self::Integer(_) => <i64 as itoa::Integer>::MAX_STR_LEN,
            Self::Bytes(bytes) => bytes.len(),
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.text(&mut itoa::Buffer::new()).to_vec()
    }

    #[inline]
    pub fn reply(self, out: &mut Reply) {
        out.bulk(self.text(&mut itoa::Buffer::new()));
    }

    #[inline]
    fn write(self, packed: &mut Vec<u8>) {
        let Encoded { first, number, number_bytes, text } = self.encode();
        packed.push(first);
        if number_bytes > 0 {
            // A copy of a fixed length needs no call.
            packed.extend_from_slice(&number.to_le_bytes());
            packed.truncate(packed.len() - (size_of_val(&number) - number_bytes));
        }
        if !text.is_empty() {
            packed.extend_from_slice(text);
        }
    }

    #[inline]
    pub(super) fn encode(self) -> Encoded<'a> {
        let (first, number, number_bytes, text) = match self {
            Self::Integer(value)
                if (0..i64::from(SHORT_INTEGER - SMALL_INTEGER)).contains(&value) =>
            {
                (SMALL_INTEGER + value as u8, 0, 0, &[][..])
            }
            Self::Integer(value @ 0..4096) => {
                (SHORT_INTEGER + (value >> 8) as u8, value as u64, 1, &[][..])
            }
            Self::Integer(value) => {
                let len = width_of(value);
                (SIZED_INTEGER + len as u8 - 1, value as u64, len, &[][..])
            }
            Self::Bytes(text) => match text.len() as u64 {
                len if len < SMALL_INTEGER.into() => (len as u8, 0, 0, text),
                len if len <= u16::MAX.into() => (MEDIUM_STRING, len, 2, text),
                len => (LONG_STRING, len, 5, text),
            },
        };
        Encoded { first, number, number_bytes, text }
    }

    /// The element at the start of `bytes`, and its length there.
    #[inline(always)]
    pub(super) fn read(bytes: &'a [u8]) -> (Self, usize) {
        let string =
            |start: usize, len: usize| (Self::Bytes(&bytes[start..start + len]), start + len);
        match bytes[0] {
            len @ ..SMALL_INTEGER => string(1, len.into()),
            small @ SMALL_INTEGER..SHORT_INTEGER => {
                (Self::Integer((small - SMALL_INTEGER).into()), 1)
            }
            top @ SHORT_INTEGER..SIZED_INTEGER => {
                (Self::Integer(i64::from(top - SHORT_INTEGER) << 8 | i64::from(bytes[1])), 2)
            }
            MEDIUM_STRING => string(3, u16::from_le_bytes([bytes[1], bytes[2]]).into()),
            LONG_STRING => string(6, read_integer(&bytes[1..], 5) as usize),
            sized => {
                let len = usize::from(sized - SIZED_INTEGER) + 1;
                (Self::Integer(read_integer(&bytes[1..], len)), 1 + len)
            }
        }
    }

    /// The length alone, for passing over it.
    #[inline(always)]
    pub(super) fn len_at(bytes: &'a [u8]) -> usize {
        if bytes[0] < SMALL_INTEGER { 1 + usize::from(bytes[0]) } else { Self::read(bytes).1 }
    }
}

/// How many bytes a signed integer needs.
#[inline]
pub(super) fn width_of(value: i64) -> usize {
    (i64::BITS + 1 - value.leading_zeros().max(value.leading_ones())).div_ceil(8) as usize
}

/// The signed integer in the first `width` bytes.
#[inline(always)]
pub(super) fn read_integer(bytes: &[u8], width: usize) -> i64 {
    let word = match bytes.first_chunk() {
        Some(word) => i64::from_le_bytes(*word),
        None => bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | i64::from(byte)),
    };
    word << (64 - 8 * width) >> (64 - 8 * width)
}

/// An element whose length is known before it is written.
pub(super) struct Encoded<'a> {
    first: u8,
    number: u64,
    number_bytes: usize,
    text: &'a [u8],
}

impl Encoded<'_> {
    #[inline]
    pub fn bytes(&self) -> usize {
        1 + self.number_bytes + self.text.len()
    }

    #[inline]
    fn last(&self) -> u8 {
        let number = self.number.to_le_bytes();
        *self.text.last().or(number[..self.number_bytes].last()).unwrap_or(&self.first)
    }

    /// Fills `space`, which is exactly as long as it.
    #[inline]
    pub fn write(&self, space: &mut [u8]) {
        let (head, text) = space.split_at_mut(1 + self.number_bytes);
        head[0] = self.first;
        head[1..].iter_mut().zip(self.number.to_le_bytes()).for_each(|(to, from)| *to = from);
        if !text.is_empty() {
            text.copy_from_slice(self.text);
        }
    }
}

#[inline]
pub fn len(packed: &[u8]) -> usize {
    packed.first_chunk().map_or(0, |count| u16::from_le_bytes(*count).into())
}

#[inline]
pub fn iter(packed: &[u8]) -> Cursor<'_> {
    Cursor { packed, offset: COUNT_BYTES }
}

/// The sequence of these short elements, mostly in one allocation.
pub(super) fn of<'a>(elements: impl Iterator<Item = Element<'a>>) -> Vec<u8> {
    const USUAL_BYTES: usize = 32;
    let mut packed = Vec::with_capacity(elements.size_hint().0 * USUAL_BYTES);
    extend(&mut packed, elements);
    packed
}

/// Replaces the `removed` elements that lie between two [offsets](Cursor::offset).
pub fn splice<'a>(
    packed: &mut Vec<u8>,
    range: Range<usize>,
    removed: usize,
    added: impl IntoIterator<Item = Element<'a>>,
) {
    let old_end = packed.len().max(COUNT_BYTES);
    let count = len(packed) - removed + write_at_end(packed, added);
    let added_bytes = packed.len() - old_end;
    if added_bytes == range.len() {
        packed.copy_within(old_end.., range.start);
        packed.truncate(old_end);
    } else {
        packed[range.end..].rotate_right(added_bytes);
        packed.drain(range);
    }
    set_count(packed, count);
}

#[inline]
pub fn extend<'a>(packed: &mut Vec<u8>, added: impl IntoIterator<Item = Element<'a>>) {
    let count = len(packed) + write_at_end(packed, added);
    set_count(packed, count);
}

/// Returns how many elements there were, and leaves the count as it is.
#[inline]
fn write_at_end<'a>(packed: &mut Vec<u8>, added: impl IntoIterator<Item = Element<'a>>) -> usize {
    packed.resize(packed.len().max(COUNT_BYTES), 0);
    added.into_iter().map(|element| element.write(packed)).count()
}

#[inline]
fn set_count(packed: &mut Vec<u8>, count: usize) {
    match u16::try_from(count).expect("packed sequences are short") {
        0 => packed.clear(),
        count => packed[..COUNT_BYTES].copy_from_slice(&count.to_le_bytes()),
    }
}

#[derive(Clone)]
pub struct Cursor<'a> {
    packed: &'a [u8],
    offset: usize,
}

impl Cursor<'_> {
    /// Where the next element starts.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Passes over `count` elements, which are there, and returns where they lie.
    #[inline(always)]
    pub fn pass(&mut self, count: usize) -> Range<usize> {
        let start = self.offset;
        for _ in 0..count {
            self.offset += Element::len_at(&self.packed[self.offset..]);
        }
        start..self.offset
    }

    /// Stops before the first run of `N` elements that starts with `wanted`, and returns its index.
    /// `wanted` is [normal](Element::normal).
    #[inline(always)]
    pub fn seek<const N: usize>(&mut self, wanted: Element) -> Option<usize> {
        let (encoded, mut rest, mut index) = (wanted.encode(), self.packed.get(self.offset..)?, 0);
        // Names mostly differ in length or at their end, which spares decoding them.
        let (first, last, last_at) = (encoded.first, encoded.last(), encoded.bytes() - 1);
        while *rest.first()? != first
            || rest.get(last_at) != Some(&last)
            || !Element::read(rest).0.is(wanted)
        {
            for _ in 0..N {
                rest = &rest[Element::len_at(rest)..];
            }
            index += 1;
        }
        self.offset = self.packed.len() - rest.len();
        Some(index)
    }
}

impl<'a> Iterator for Cursor<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        let rest = self.packed.get(self.offset..).filter(|rest| !rest.is_empty())?;
        let (element, len) = Element::read(rest);
        self.offset += len;
        Some(element)
    }
}
