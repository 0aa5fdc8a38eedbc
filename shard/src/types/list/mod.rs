//! Lists. A short one is a [run] followed by its two-byte length; a long one is in [chunks].

mod chunks;
mod run;

use std::collections::vec_deque;

use self::chunks::Chunk;
pub use self::chunks::List;
use self::run::{Framed, Run};
use super::packed::Element;
use super::{Owned, Shape, View};

/// The most that a packed list or a chunk of small elements holds. A list is packed again at half of this.
const CHUNK_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Left,
    Right,
}

#[inline]
fn packed_run(packed: &[u8]) -> Run<'_> {
    let split = packed.split_last_chunk();
    split.map_or(Run::default(), |(bytes, len)| Run { bytes, len: u16::from_le_bytes(*len).into() })
}

/// Turns the bytes of a run into a packed list.
#[inline]
fn seal(bytes: &mut Vec<u8>, len: usize) {
    if len > 0 {
        bytes.extend_from_slice(&(len as u16).to_le_bytes());
    }
}

fn pack(runs: &[Run]) -> Vec<u8> {
    let mut bytes = Vec::new();
    runs.iter().for_each(|run| bytes.extend_from_slice(run.bytes));
    seal(&mut bytes, runs.iter().map(|run| run.len).sum());
    bytes
}

/// A list's elements, from one end towards the other.
pub struct Elements<'a> {
    run: Run<'a>,
    chunks: vec_deque::Iter<'a, Chunk>,
    from: End,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.run.len == 0 {
            let next = match self.from {
                End::Left => self.chunks.next(),
                End::Right => self.chunks.next_back(),
            };
            self.run = next?.run();
        }
        self.run.pop(self.from)
    }
}

impl<'a> View<'a, List> {
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "no key holds an empty list")]
    pub fn len(&self) -> usize {
        match self {
            Shape::Packed(packed) => packed_run(packed).len,
            Shape::Large(list) => list.len,
        }
    }

    #[inline]
    pub fn iter(&self, from: End) -> Elements<'a> {
        let (run, chunks) = match *self {
            Shape::Packed(packed) => (packed_run(packed), Default::default()),
            Shape::Large(list) => (Run::default(), list.chunks.iter()),
        };
        Elements { run, chunks, from }
    }

    /// Rightwards from the element at `index`, which exists.
    #[inline]
    pub fn iter_at(&self, index: usize) -> Elements<'a> {
        let (run, index, chunks) = match *self {
            Shape::Packed(packed) => (packed_run(packed), index, Default::default()),
            Shape::Large(list) => {
                let (at, index) = list.locate(index);
                (list.chunks[at].run(), index, list.chunks.range(at + 1..))
            }
        };
        Elements { run: run.split(index).1, chunks, from: End::Left }
    }
}

impl Owned<List> {
    #[inline]
    pub fn push(&mut self, end: End, element: &[u8]) {
        match self {
            Self::Large(list) => list.push(end, &Framed::new(element)),
            Self::Packed(_) if end == End::Left => self.splice(0, 0, element),
            Self::Packed(_) => self.splice(self.view().len(), 0, element),
        }
    }

    /// Pushes [normal](Element::normal) elements on the right.
    pub fn append(&mut self, elements: &[Element]) {
        if let Self::Packed(packed) = self {
            let Run { bytes, len } = packed_run(packed);
            let (mut end, len) = (bytes.len(), len + elements.len());
            let bytes = end + elements.iter().map(|&it| Framed::of(it).bytes).sum::<usize>();
            if bytes > CHUNK_BYTES {
                *self = Self::Large(Box::new(List::of(packed_run(packed))));
            } else {
                packed.reserve(bytes + size_of::<u16>() - packed.len());
                packed.resize(bytes, 0);
                for framed in elements.iter().copied().map(Framed::of) {
                    framed.write(&mut packed[end..end + framed.bytes]);
                    end += framed.bytes;
                }
                seal(packed, len);
            }
        }
        if let Self::Large(list) = self {
            elements.iter().for_each(|&element| list.push(End::Right, &Framed::of(element)));
        }
    }

    /// Puts `element` before the one at `index`, which may be the length.
    pub fn insert(&mut self, index: usize, element: &[u8]) {
        self.splice(index, 0, element);
    }

    pub fn replace(&mut self, index: usize, element: &[u8]) {
        self.splice(index, 1, element);
        self.repack();
    }

    /// Removes up to `count` elements from one end.
    #[inline]
    pub fn discard(&mut self, end: End, count: usize) {
        let count = count.min(self.view().len());
        match self {
            Self::Packed(packed) => {
                let run = packed_run(packed);
                let kept = run.without(end, count);
                let (all_bytes, kept_bytes, len) = (run.bytes.len(), kept.bytes.len(), kept.len);
                if end == End::Left {
                    packed.copy_within(all_bytes - kept_bytes..all_bytes, 0);
                }
                packed.truncate(kept_bytes);
                seal(packed, len);
            }
            Self::Large(list) => list.discard(end, count),
        }
        self.repack();
    }

    /// Removes the first `limit` elements from one end that equal `unwanted`, and counts them.
    pub fn remove_equal(&mut self, unwanted: &[u8], end: End, limit: usize) -> usize {
        let (unwanted, len) = (Element::of(unwanted), self.view().len());
        match self {
            Self::Packed(packed) => {
                let pieces = packed_run(packed).around(unwanted, end, limit);
                if !pieces.is_empty() {
                    *packed = pack(&pieces);
                }
            }
            Self::Large(list) => list.remove_equal(unwanted, end, limit),
        }
        let removed = len - self.view().len();
        if removed > 0 {
            self.repack();
        }
        removed
    }

    #[inline]
    fn splice(&mut self, index: usize, removed: usize, element: &[u8]) {
        let framed = Framed::new(element);
        if let Self::Packed(packed) = self {
            let run = packed_run(packed);
            let (left, rest) = run.split(index);
            let kept =
                run.bytes.len() - rest.without(End::Left, removed).bytes.len()..run.bytes.len();
            let space = left.bytes.len()..left.bytes.len() + framed.bytes;
            let (bytes, len) = (space.end + kept.len(), run.len + 1 - removed);
            if bytes <= CHUNK_BYTES {
                packed.resize(bytes.max(kept.end), 0);
                packed.copy_within(kept, space.end);
                packed.truncate(bytes);
                framed.write(&mut packed[space]);
                return seal(packed, len);
            }
            *self = Self::Large(Box::new(List::of(run)));
        }
        match self {
            Self::Large(list) if index == list.len => list.push(End::Right, &framed),
            Self::Large(list) => list.splice(index, removed, &framed),
            Self::Packed(_) => {}
        }
    }

    #[inline]
    fn repack(&mut self) {
        if let Self::Large(list) = self
            && list.chunks.len() == 1
            && let run = list.chunks[0].run()
            && run.bytes.len() <= CHUNK_BYTES / 2
        {
            *self = Self::Packed(pack(&[run]));
        }
    }
}
