//! Consecutive entries in one run of [`Element`]s.
//!
//! ```text
//! node:  field names of its first entry, entry...
//! entry: ms − base.ms, seq − base.seq, 2 × the body's length + (1 if it has its own names), body
//! body:  value...  or  number of fields, (name, value)...
//! ```
//!
//! Entries mostly have the same field names, which are then stored once. The body's length lets a
//! search skip it unread. A deleted entry's bytes are cut out at once.

use std::ops::Range;

use proto::Reply;

use super::{Id, Weigh};
use crate::block::{Block, SharedBlock};
use crate::types::packed::Element;

/// A node is copied when it grows or loses an entry, which must stay quick under any setting.
const MAX_NODE_BYTES: usize = 1 << 20;
/// The most that a new node allocates in expectation of further entries.
const MAX_EXPECTED_BYTES: usize = 4096;
/// The most that an integer element takes, or the header of a string.
const MAX_FRAMING_BYTES: usize = 9;

/// An entry starts a new node rather than take one past either of these. 0 is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeLimits {
    pub entries: usize,
    pub bytes: u64,
}

impl Default for NodeLimits {
    fn default() -> Self {
        Self { entries: 100, bytes: 4096 }
    }
}

#[derive(Clone)]
pub struct Node {
    pub(super) block: SharedBlock,
    /// How much of the block is in use.
    end: usize,
    /// The id of the first entry that it was given.
    base: Id,
    last: Id,
    names_len: u32,
    name_count: u32,
    len: u16,
    /// Deleted entries included.
    added: u16,
}

impl Weigh for Node {
    fn heap_bytes(&self) -> usize {
        self.block.heap_bytes()
    }

    fn unshared_bytes(&self) -> usize {
        self.block.unshared_bytes()
    }
}

/// An entry's names and values in turn, with how many bytes they have in all.
pub struct Words<I> {
    pub words: I,
    pub bytes: usize,
}

impl Node {
    pub fn new<'a>(
        id: Id,
        fields: &Words<impl ExactSizeIterator<Item = &'a [u8]> + Clone>,
        expected_bytes: usize,
    ) -> Self {
        let capacity = fields.stored_bytes().max(expected_bytes.min(MAX_EXPECTED_BYTES));
        let (mut block, mut end) = (Block::new(capacity), 0);
        for name in fields.words.clone().step_by(2) {
            put(&mut block, &mut end, Element::of(name));
        }
        let (block, names_len, name_count) =
            (block.into(), end as u32, (fields.words.len() / 2) as u32);
        let mut node =
            Self { block, end, base: id, last: id, names_len, name_count, len: 0, added: 0 };
        node.write(id, fields.words.clone(), true);
        node
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn last_id(&self) -> Id {
        self.last
    }

    /// Adds an entry unless the node is full.
    #[inline]
    pub fn try_push<'a>(
        &mut self,
        id: Id,
        fields: &Words<impl ExactSizeIterator<Item = &'a [u8]> + Clone>,
        limits: NodeLimits,
    ) -> bool {
        let is_counted_out = (1..=usize::from(self.added)).contains(&limits.entries);
        let bytes = self.end + fields.bytes;
        if is_counted_out
            || self.added == u16::MAX
            || bytes >= MAX_NODE_BYTES
            || (1..=bytes as u64).contains(&limits.bytes)
        {
            return false;
        }
        if self.block.len() - self.end < fields.stored_bytes() {
            self.resize(self.end + fields.stored_bytes());
        }
        let mut names = self.names();
        let shares_names = fields.words.len() == 2 * self.name_count as usize
            && fields.words.clone().step_by(2).all(|name| take(&mut names) == Element::of(name));
        self.write(id, fields.words.clone(), shares_names);
        true
    }

    /// Gives back spare capacity, and returns how many bytes it had in use.
    pub fn shrink(&mut self) -> usize {
        if Block::len_for(self.end) < self.block.len() {
            self.resize(self.end);
        }
        self.end
    }

    fn resize(&mut self, capacity: usize) {
        self.block = Block::starting_with(&self.block[..self.end], capacity).into();
    }

    #[inline]
    pub fn entries(&self) -> Entries<'_> {
        Entries { node: self, rest: &self.block[self.names_len as usize..self.end] }
    }

    pub fn remove(&mut self, id: Id) -> bool {
        let (mut entries, mut previous) = (self.entries(), self.base);
        loop {
            let start = entries.offset();
            match entries.next() {
                Some(entry) if entry.id < id => previous = entry.id,
                Some(entry) if entry.id == id => {
                    self.cut(start..entries.offset(), 1);
                    if id == self.last {
                        self.last = previous;
                    }
                    return true;
                }
                _ => return false,
            }
        }
    }

    /// Removes its first `count` entries.
    pub fn remove_front(&mut self, count: usize) {
        let mut entries = self.entries();
        entries.by_ref().take(count).for_each(drop);
        self.cut(self.names_len as usize..entries.offset(), count);
    }

    fn cut(&mut self, bytes: Range<usize>, entries: usize) {
        self.block.make_mut().copy_within(bytes.end..self.end, bytes.start);
        self.end -= bytes.len();
        self.len -= entries as u16;
        if self.end < self.block.len() / 4 {
            self.shrink();
        }
    }

    #[inline]
    fn write<'a>(
        &mut self,
        id: Id,
        words: impl ExactSizeIterator<Item = &'a [u8]>,
        shares_names: bool,
    ) {
        let (bytes, start, end) = (self.block.make_mut(), self.end, &mut self.end);
        if shares_names {
            words.skip(1).step_by(2).for_each(|value| put(bytes, end, Element::of(value)));
        } else {
            put(bytes, end, Element::Integer(words.len() as i64 / 2));
            words.for_each(|word| put(bytes, end, Element::of(word)));
        }
        let body_len = *end - start;
        let shape = 2 * body_len as u64 + u64::from(!shares_names);
        for number in [id.ms - self.base.ms, id.seq.wrapping_sub(self.base.seq), shape] {
            put(bytes, end, Element::Integer(number.cast_signed()));
        }
        bytes[start..*end].rotate_left(body_len);
        self.last = id;
        self.len += 1;
        self.added += 1;
    }

    fn names(&self) -> &[u8] {
        &self.block[..self.names_len as usize]
    }
}

impl<I: ExactSizeIterator> Words<I> {
    /// No entry with these words takes more.
    pub fn stored_bytes(&self) -> usize {
        self.bytes + 6 * self.words.len() + 4 * MAX_FRAMING_BYTES
    }
}

pub struct Entries<'a> {
    node: &'a Node,
    rest: &'a [u8],
}

impl Entries<'_> {
    fn offset(&self) -> usize {
        self.node.end - self.rest.len()
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        if self.rest.is_empty() {
            return None;
        }
        let ms = self.node.base.ms + take_number(&mut self.rest);
        let seq = self.node.base.seq.wrapping_add(take_number(&mut self.rest));
        let shape = take_number(&mut self.rest) as usize;
        let body = self.rest.split_off(..shape / 2)?;
        Some(Entry {
            id: Id { ms, seq },
            body,
            names_from: shape.is_multiple_of(2).then_some(self.node),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    body: &'a [u8],
    /// The node whose field names it shares.
    names_from: Option<&'a Node>,
}

impl<'a> Entry<'a> {
    /// Names and values.
    #[inline]
    pub fn fields(self) -> impl ExactSizeIterator<Item = [Element<'a>; 2]> {
        let (mut body, mut names) = (self.body, self.names_from.map(Node::names));
        let count =
            self.names_from.map_or_else(|| take_number(&mut body) as u32, |node| node.name_count);
        (0..count).map(move |_| [take(names.as_mut().unwrap_or(&mut body)), take(&mut body)])
    }

    #[inline]
    pub fn reply(self, out: &mut Reply) {
        out.array(2);
        self.id.reply(out);
        let fields = self.fields();
        out.array(2 * fields.len());
        for [name, value] in fields {
            name.reply(out);
            value.reply(out);
        }
    }
}

#[inline(always)]
fn put(bytes: &mut [u8], end: &mut usize, element: Element) {
    let encoded = element.encode();
    encoded.write(&mut bytes[*end..*end + encoded.bytes()]);
    *end += encoded.bytes();
}

#[inline(always)]
fn take<'a>(bytes: &mut &'a [u8]) -> Element<'a> {
    let (element, len) = Element::read(bytes);
    *bytes = &bytes[len..];
    element
}

#[inline(always)]
fn take_number(bytes: &mut &[u8]) -> u64 {
    match take(bytes) {
        Element::Integer(number) => number.cast_unsigned(),
        Element::Bytes(_) => unreachable!("a node's framing is written as integers"),
    }
}
