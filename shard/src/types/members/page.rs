//! One page of records. Each starts at a multiple of the page's unit, with one byte:
//!
//! | first byte | what follows |
//! |---|---|
//! | 0 to 251 | a record of that length |
//! | 252, 253 | a record whose length is in the next 2 or 6 bytes |
//! | 254 | nothing: a hole of one unit |
//! | 255 | a hole, whose number of units is in the next 2 bytes |

use crate::block::{Block, SharedBlock};

/// The most units that a page has.
pub const UNITS: usize = 1 << 14;
const MEDIUM: u8 = 252;
const LONG: u8 = 253;
const UNIT_HOLE: u8 = 254;
const HOLE: u8 = 255;

/// A length as it is written: one byte if it is small.
pub struct Prefix([u8; 8]);

impl Prefix {
    #[inline(always)]
    pub fn new(len: usize) -> Self {
        let word = match len as u64 {
            len if len < MEDIUM.into() => len,
            len if len <= u16::MAX.into() => len << 8 | u64::from(MEDIUM),
            len => len << 8 | u64::from(LONG),
        };
        Self(word.to_le_bytes())
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match self.0[0] {
            ..MEDIUM => &self.0[..1],
            MEDIUM => &self.0[..3],
            _ => &self.0[..7],
        }
    }

    /// The length at the start of `bytes`, and what follows it.
    #[inline(always)]
    pub fn read(bytes: &[u8]) -> (usize, &[u8]) {
        match *bytes {
            [len @ ..MEDIUM, ref rest @ ..] => (len.into(), rest),
            [MEDIUM, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
            [_, a, b, c, d, e, f, ref rest @ ..] => {
                (usize::from_le_bytes([a, b, c, d, e, f, 0, 0]), rest)
            }
            _ => unreachable!("a prefix is whole"),
        }
    }
}

/// What a record of `len` bytes takes with its prefix.
#[inline(always)]
pub fn framed(len: usize) -> usize {
    Prefix::new(len).bytes().len() + len
}

/// Offsets and sizes are in units. A page without a block is vacant.
#[derive(Clone, Default)]
pub struct Page {
    pub block: SharedBlock,
    /// Records that were removed while the block was shared, and so are not marked in it. Sorted.
    removed: Box<[u16]>,
    /// What lies before this has been moved to other pages.
    pub start: u16,
    pub end: u16,
    /// How much of that is records.
    pub live: u16,
    /// A unit has `1 << shift` bytes.
    pub shift: u8,
}

impl Page {
    pub fn new(bytes: usize, shift: u8) -> Self {
        Self { block: Block::new(bytes).into(), shift, ..Self::default() }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.block.heap_bytes() + size_of_val(&*self.removed)
    }

    #[inline(always)]
    pub fn bytes(&self, units: u16) -> usize {
        usize::from(units) << self.shift
    }

    #[inline(always)]
    pub fn units(&self, bytes: usize) -> usize {
        (bytes + (1 << self.shift) - 1) >> self.shift
    }

    #[inline(always)]
    pub fn has_room(&self, bytes: usize) -> bool {
        usize::from(self.end) + self.units(bytes) <= self.block.len() >> self.shift
    }

    #[inline(always)]
    pub fn get(&self, offset: u16) -> &[u8] {
        let (len, rest) = Prefix::read(&self.block[self.bytes(offset)..]);
        &rest[..len]
    }

    #[inline]
    pub fn get_mut(&mut self, offset: u16) -> &mut [u8] {
        let len = self.get(offset).len();
        let end = self.bytes(offset) + framed(len);
        &mut self.block.make_mut()[end - len..end]
    }

    /// Writes the `len` bytes of `parts` as one record.
    #[inline(always)]
    pub fn write<const N: usize>(&mut self, offset: u16, len: usize, parts: [&[u8]; N]) {
        let start = self.bytes(offset);
        let mut space = &mut self.block.make_mut()[start..];
        put(&mut space, Prefix::new(len).bytes());
        for part in parts {
            put(&mut space, part);
        }
    }

    #[inline]
    pub fn mark_hole(&mut self, offset: u16, units: u16) {
        let (start, len) = (self.bytes(offset), self.bytes(units));
        match &mut self.block.make_mut()[start..start + len] {
            [mark, low, high, ..] => (*mark, [*low, *high]) = (HOLE, units.to_le_bytes()),
            short => short.fill(UNIT_HOLE),
        }
    }

    /// Removes a record without writing to the block.
    #[cold]
    pub fn hide(&mut self, offset: u16) {
        let (before, after) =
            self.removed.split_at(self.removed.partition_point(|&at| at < offset));
        self.removed = [before, &[offset], after].concat().into();
    }

    pub fn resize(&mut self, bytes: usize) {
        self.block = Block::starting_with(&self.block[..self.bytes(self.end)], bytes).into();
    }

    /// The first record from `offset` on, with its own offset. `offset` moves past it.
    #[inline(always)]
    pub fn next(&self, offset: &mut u16) -> Option<(u16, &[u8])> {
        while *offset < self.end {
            let (at, bytes) = (*offset, &self.block[self.bytes(*offset)..]);
            match bytes[0] {
                UNIT_HOLE => *offset += 1,
                HOLE => *offset += u16::from_le_bytes([bytes[1], bytes[2]]),
                _ => {
                    let (len, rest) = Prefix::read(bytes);
                    *offset += self.units(bytes.len() - rest.len() + len) as u16;
                    if self.removed.is_empty() || self.removed.binary_search(&at).is_err() {
                        return Some((at, &rest[..len]));
                    }
                }
            }
        }
        None
    }
}

#[inline(always)]
fn put(space: &mut &mut [u8], bytes: &[u8]) {
    let (head, rest) = std::mem::take(space).split_at_mut(bytes.len());
    match bytes {
        [] => {}
        [byte] => head[0] = *byte,
        _ => head.copy_from_slice(bytes),
    }
    *space = rest;
}
