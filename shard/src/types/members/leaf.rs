//! The leaves of the [tree](super::tree), which hold handles in order, at six bytes each.
//!
//! A leaf has no room for its records' keys. It keeps a 16-bit *hint* for each: where the key lies
//! in a window around the leaf's own keys. Hints never contradict the order, so a search reads only
//! the records whose hint equals its own, and mostly none.

use std::ops::{Index, IndexMut, Range};

use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};

use super::records::Handle;
use crate::block::{Block, PAGE_BYTES, relocate_all};

pub const CAPACITY: usize = 82;
const LEAVES_PER_BLOCK: usize = PAGE_BYTES / size_of::<Leaf>();
/// A new window gives its keys a quarter of the hints, in the middle, so that they can spread.
const SPAN_BITS: u32 = u16::BITS - 2;
const MARGIN: u64 = 3 << (SPAN_BITS - 1);
/// A window whose keys have drawn closer together than this is renewed.
const MIN_SPAN: u16 = 1 << 10;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Leaf {
    base: u64,
    shift: u32,
    len: u32,
    hints: [u16; CAPACITY],
    handles: [Handle; CAPACITY],
    padding: u32,
}

const _: () = assert!(size_of::<Leaf>() == 512);

impl Leaf {
    /// Of some keys, in order, with their handles.
    pub fn of(sorted: &[(u64, Handle)]) -> Self {
        let mut leaf = Self::zeroed();
        if let (Some((first, _)), Some((last, _))) = (sorted.first(), sorted.last()) {
            leaf.shift = (u64::BITS - (last - first).leading_zeros()).saturating_sub(SPAN_BITS);
            leaf.base = (first >> leaf.shift).saturating_sub(MARGIN);
        }
        for (at, &(key, handle)) in sorted.iter().enumerate() {
            (leaf.hints[at], leaf.handles[at]) = (leaf.hint(key), handle);
        }
        Self { len: sorted.len() as u32, ..leaf }
    }

    #[inline(always)]
    pub fn handles(&self) -> &[Handle] {
        &self.handles[..self.len as usize]
    }

    /// The entries that may have this key. Those before them have a lower one, and those after them
    /// a higher one.
    #[inline(always)]
    pub fn near(&self, key: u64) -> Range<usize> {
        let (hint, hints) = (self.hint(key), &self.hints[..self.len as usize]);
        let start = hints.partition_point(|&other| other < hint);
        match hints[start..] {
            [_, second, ref rest @ ..] if second == hint => {
                start..start + 2 + rest.partition_point(|&other| other == hint)
            }
            [first, ..] if first == hint => start..start + 1,
            _ => start..start,
        }
    }

    /// Whether all the entries [`near`](Self::near) this key have it.
    #[inline]
    pub fn is_exact(&self, key: u64) -> bool {
        self.shift == 0 && !is_outside(self.hint(key))
    }

    /// Where a record with this key is.
    #[inline]
    pub fn position(&self, key: u64, handle: Handle) -> usize {
        let near = self.near(key);
        let found = self.handles[near.clone()].iter().position(|&other| other == handle);
        near.start + found.expect("the record is in this leaf")
    }

    #[inline]
    pub fn set(&mut self, at: usize, handle: Handle) {
        self.handles[at] = handle;
    }

    #[inline]
    pub fn insert(&mut self, at: usize, key: u64, handle: Handle, key_of: &impl Fn(Handle) -> u64) {
        let (hint, len) = (self.hint(key), self.len as usize);
        self.hints.copy_within(at..len, at + 1);
        self.handles.copy_within(at..len, at + 1);
        (self.hints[at], self.handles[at]) = (hint, handle);
        self.len += 1;
        if is_outside(hint) && self.near(key).len() > 4 {
            self.renew_window(key_of);
        }
    }

    #[inline]
    pub fn remove(&mut self, at: usize) {
        self.hints.copy_within(at + 1..self.len as usize, at);
        self.handles.copy_within(at + 1..self.len as usize, at);
        self.len -= 1;
    }

    /// Moves entries between two neighbours until the left one has `wanted`.
    pub fn share(
        left: &mut Self,
        right: &mut Self,
        wanted: usize,
        key_of: &impl Fn(Handle) -> u64,
    ) {
        let (left_len, right_len) = (left.len as usize, right.len as usize);
        if right_len == 0 {
            (right.base, right.shift) = (left.base, left.shift);
        }
        if let Some(count) = wanted.checked_sub(left_len) {
            left.adopt(left_len, right, 0..count, key_of);
            right.hints.copy_within(count..right_len, 0);
            right.handles.copy_within(count..right_len, 0);
        } else {
            right.hints.copy_within(..right_len, left_len - wanted);
            right.handles.copy_within(..right_len, left_len - wanted);
            right.adopt(0, left, wanted..left_len, key_of);
        }
        (left.len, right.len) = (wanted as u32, (left_len + right_len - wanted) as u32);
        for leaf in [left, right] {
            if let [first, .., last] = leaf.hints[..leaf.len as usize]
                && (is_outside(first)
                    || is_outside(last)
                    || last - first < MIN_SPAN && leaf.shift > 0)
            {
                leaf.renew_window(key_of);
            }
        }
    }

    fn adopt(
        &mut self,
        at: usize,
        from: &Self,
        range: Range<usize>,
        key_of: &impl Fn(Handle) -> u64,
    ) {
        let has_same_window = (self.base, self.shift) == (from.base, from.shift);
        for (to, at) in (at..).zip(range) {
            self.handles[to] = from.handles[at];
            self.hints[to] =
                if has_same_window { from.hints[at] } else { self.hint(key_of(from.handles[at])) };
        }
    }

    #[cold]
    fn renew_window(&mut self, key_of: &impl Fn(Handle) -> u64) {
        let keyed = self.handles().iter().map(|&handle| (key_of(handle), handle));
        *self = Self::of(&keyed.collect::<ArrayVec<_, CAPACITY>>());
    }

    #[inline(always)]
    fn hint(&self, key: u64) -> u16 {
        (key >> self.shift).saturating_sub(self.base).min(u16::MAX.into()) as u16
    }
}

#[inline(always)]
fn is_outside(hint: u16) -> bool {
    hint == 0 || hint == u16::MAX
}

/// A dense array of leaves, in blocks.
#[derive(Clone, Default)]
pub struct Leaves {
    /// Only the first is ever smaller than a page.
    blocks: Vec<Block>,
    len: usize,
}

impl Leaves {
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.blocks.first().map_or(0, |first| first.len()) * self.blocks.len()
            + self.blocks.capacity() * size_of::<Block>()
    }

    pub fn relocate(&mut self) {
        relocate_all(&mut self.blocks, Block::relocate);
    }

    /// Returns its number.
    pub fn push(&mut self, leaf: Leaf) -> u32 {
        let (number, bytes) = (self.len as u32, (self.len + 1) * size_of::<Leaf>());
        match self.blocks.as_mut_slice() {
            [] => self.blocks = vec![Block::new(bytes)],
            [first] if bytes <= PAGE_BYTES => *first = Block::starting_with(first, bytes),
            _ if self.len.is_multiple_of(LEAVES_PER_BLOCK) => {
                self.blocks.push(Block::new(PAGE_BYTES))
            }
            _ => {}
        }
        self.len += 1;
        self[number] = leaf;
        number
    }

    /// Removes a leaf. Says whether the last one has taken its number.
    pub fn swap_remove(&mut self, number: u32) -> bool {
        self.len -= 1;
        self[number] = self[self.len as u32];
        self.blocks.truncate(self.len.div_ceil(LEAVES_PER_BLOCK));
        self.blocks.shrink_to(2 * self.blocks.len());
        if let [first] = self.blocks.as_mut_slice() {
            let bytes = self.len * size_of::<Leaf>();
            *first = Block::starting_with(&first[..bytes], bytes);
        }
        (number as usize) < self.len
    }
}

impl Index<u32> for Leaves {
    type Output = Leaf;

    #[inline(always)]
    fn index(&self, number: u32) -> &Leaf {
        let block = &self.blocks[number as usize / LEAVES_PER_BLOCK];
        &bytemuck::cast_slice(block)[number as usize % LEAVES_PER_BLOCK]
    }
}

impl IndexMut<u32> for Leaves {
    #[inline(always)]
    fn index_mut(&mut self, number: u32) -> &mut Leaf {
        let block = &mut self.blocks[number as usize / LEAVES_PER_BLOCK];
        &mut bytemuck::cast_slice_mut(block)[number as usize % LEAVES_PER_BLOCK]
    }
}
