//! A long list: a deque of chunks, each a [run](super::run) with room to grow at either end.
//!
//! Pushes and pops move no other element. An index is found by adding up the chunks' lengths from
//! the nearer end, and an edit in the middle rewrites one chunk.

use std::collections::VecDeque;
use std::ops::Range;

use super::run::{Framed, Run};
use super::{CHUNK_BYTES, End};
use crate::block::{Block, SharedBlock, growth_step, relocate_all};
use crate::types::packed::Element;
use crate::types::{BLOCKS_PER_PART, Collection, Kind, Upkeep};

/// A chunk may hold this many elements of one size even if they pass [`CHUNK_BYTES`], so that little
/// is lost at its end.
const MIN_ELEMENTS: usize = 32;
const MAX_CHUNK_BYTES: usize = 128 << 10;
/// A chunk grows by copying up to this size.
const MAX_COPIED_BYTES: usize = 32 << 10;

/// Never empty, and longer than [`MAX_CHUNK_BYTES`] only if it has just one element. Its clones
/// share its block until one of them writes.
#[derive(Clone)]
pub(super) struct Chunk {
    block: SharedBlock,
    end: usize,
    start: u32,
    len: u32,
}

impl Chunk {
    /// With at least `room` bytes free at one end.
    fn with_room(runs: &[Run], end: End, room: usize) -> Self {
        let bytes: usize = runs.iter().map(|run| run.bytes.len()).sum();
        let mut block = Block::new(bytes + room);
        let start = if end == End::Left { block.len() - bytes } else { 0 };
        let mut at = start;
        for run in runs {
            block[at..at + run.bytes.len()].copy_from_slice(run.bytes);
            at += run.bytes.len();
        }
        let len = runs.iter().map(|run| run.len as u32).sum();
        Self { block: block.into(), start: start as u32, end: at, len }
    }

    fn joining(runs: &[Run]) -> Self {
        Self::with_room(runs, End::Right, 0)
    }

    fn of(element: &Framed, end: End, capacity: usize) -> Self {
        // An empty chunk that is open to the left would start beyond what `start` can hold.
        let end = if capacity > MAX_CHUNK_BYTES { End::Right } else { end };
        let mut chunk = Self::with_room(&[], end, capacity);
        chunk.try_push(end, element);
        chunk
    }

    #[inline]
    fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    fn live(&self) -> Range<usize> {
        self.start as usize..self.end
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run { bytes: &self.block[self.live()], len: self.len() }
    }

    /// Adds an element for which there is room at that end, and says whether there was.
    #[inline]
    fn try_push(&mut self, end: End, element: &Framed) -> bool {
        let Range { start, end: stop } = self.live();
        let space = match end {
            End::Left if element.bytes <= start => start - element.bytes..start,
            End::Right if stop <= MAX_CHUNK_BYTES && stop + element.bytes <= self.block.len() => {
                stop..stop + element.bytes
            }
            _ => return false,
        };
        (self.start, self.end) = (start.min(space.start) as u32, stop.max(space.end));
        self.len += 1;
        element.write(&mut self.block.make_mut()[space]);
        true
    }
}

#[derive(Clone, Default)]
pub struct List {
    pub(super) chunks: VecDeque<Chunk>,
    pub(super) len: usize,
    buffer_bytes: usize,
}

impl Collection for List {
    const KIND: Kind = Kind::List;
    const ENCODING: &'static str = "quicklist";

    fn heap_bytes(&self) -> usize {
        self.buffer_bytes + self.chunks.capacity() * size_of::<Chunk>()
    }

    fn is_spent(&self) -> bool {
        self.len == 0
    }
}

impl Upkeep for List {
    fn relocate(&mut self) {
        let mut chunks = Vec::from(std::mem::take(&mut self.chunks));
        relocate_all(&mut chunks, |chunk| chunk.block.relocate());
        self.chunks = chunks.into();
    }

    fn relocate_part(&mut self, nth: usize) -> bool {
        let part = self.chunks.iter_mut().skip(nth * BLOCKS_PER_PART).take(BLOCKS_PER_PART);
        part.map(|chunk| chunk.block.relocate()).count() > 0
    }

    fn audit(&self) {
        let bytes = self.chunks.iter().map(|chunk| chunk.block.heap_bytes()).sum();
        assert_eq!(
            (self.len, self.buffer_bytes),
            (self.chunks.iter().map(Chunk::len).sum(), bytes)
        );
    }
}

impl List {
    pub(crate) fn unshared_bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.block.unshared_bytes()).sum()
    }

    pub(super) fn of(run: Run) -> Self {
        let mut list = Self::default();
        list.insert_chunk(0, Chunk::joining(&[run]));
        list
    }

    /// The chunk that holds an element, and the element's index in it.
    #[inline]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let (mut at, mut first) = (0, 0);
        if index <= self.len / 2 {
            while first + self.chunks[at].len() <= index {
                first += self.chunks[at].len();
                at += 1;
            }
        } else {
            (at, first) = (self.chunks.len(), self.len);
            while first > index {
                at -= 1;
                first -= self.chunks[at].len();
            }
        }
        (at, index - first)
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, element: &Framed) {
        let at = self.outermost(end);
        if self.chunks.get_mut(at).is_some_and(|chunk| chunk.try_push(end, element)) {
            self.len += 1;
        } else {
            self.grow(end, element);
        }
    }

    #[inline(never)]
    fn grow(&mut self, end: End, element: &Framed) {
        let most =
            (MIN_ELEMENTS * element.bytes).next_power_of_two().clamp(CHUNK_BYTES, MAX_CHUNK_BYTES);
        let step = (self.buffer_bytes / 16).min(CHUNK_BYTES).max(growth_step(self.buffer_bytes));
        let room = |left: usize| (step.min(left) / element.bytes).max(1) * element.bytes;
        let at = self.outermost(end);
        match self.chunks.get(at).map(Chunk::run) {
            Some(run)
                if let left = most.min(MAX_COPIED_BYTES).saturating_sub(run.bytes.len())
                    && element.bytes <= left =>
            {
                self.replace_chunk(at, Chunk::with_room(&[run], end, room(left)));
                self.push(end, element);
            }
            _ => self.push_chunk(end, Chunk::of(element, end, room(most))),
        }
    }

    #[inline]
    pub(super) fn discard(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let at = self.outermost(end);
            let chunk = &mut self.chunks[at];
            if chunk.len() <= count {
                count -= self.remove_chunk(at).len();
                continue;
            }
            let kept_bytes = chunk.run().without(end, count).bytes.len();
            match end {
                End::Left => chunk.start = (chunk.end - kept_bytes) as u32,
                End::Right => chunk.end = chunk.live().start + kept_bytes,
            }
            chunk.len -= count as u32;
            self.len -= count;
            break;
        }
    }

    /// Puts `element` before the one at `index`, or in its place if `removed` is 1.
    pub(super) fn splice(&mut self, index: usize, removed: usize, element: &Framed) {
        let (at, index) = self.locate(index);
        let chunk = &mut self.chunks[at];
        let (left, rest) = chunk.run().split(index);
        let right = rest.without(End::Left, removed);
        if rest.bytes.len() - right.bytes.len() == element.bytes {
            let start = chunk.live().start + left.bytes.len();
            return element.write(&mut chunk.block.make_mut()[start..start + element.bytes]);
        }

        let alone = Chunk::of(element, End::Right, element.bytes);
        let runs = [left, alone.run(), right];
        let fits =
            |runs: &[Run]| runs.iter().map(|run| run.bytes.len()).sum::<usize>() <= CHUNK_BYTES;
        let parts = match runs {
            _ if fits(&runs) => vec![Chunk::joining(&runs)],
            _ if fits(&runs[..2]) => vec![Chunk::joining(&runs[..2]), Chunk::joining(&[right])],
            _ if fits(&runs[1..]) => vec![Chunk::joining(&[left]), Chunk::joining(&runs[1..])],
            _ => vec![Chunk::joining(&[left]), alone, Chunk::joining(&[right])],
        };
        for (nth, part) in parts.into_iter().filter(|part| part.len > 0).enumerate() {
            if nth == 0 { self.replace_chunk(at, part) } else { self.insert_chunk(at + nth, part) }
        }
    }

    pub(super) fn remove_equal(&mut self, unwanted: Element, end: End, limit: usize) {
        let least_len = self.len.saturating_sub(limit);
        let (mut visited, mut emptied) = (0, false);
        while visited < self.chunks.len() && self.len > least_len {
            let at = self.outermost(end).abs_diff(visited);
            let pieces = self.chunks[at].run().around(unwanted, end, self.len - least_len);
            if !pieces.is_empty() {
                self.replace_chunk(at, Chunk::joining(&pieces));
                emptied |= self.chunks[at].len() == 0;
            }
            visited += 1;
        }
        if emptied {
            // In one pass, since each removal from the middle of a deque moves half of it.
            let taken = (0..visited).map(|_| self.remove_chunk(self.outermost(end)));
            let kept: Vec<_> = taken.filter(|chunk| chunk.len > 0).collect();
            kept.into_iter().rev().for_each(|chunk| self.push_chunk(end, chunk));
        }
    }

    #[inline]
    fn outermost(&self, end: End) -> usize {
        if end == End::Left { 0 } else { self.chunks.len().saturating_sub(1) }
    }

    fn push_chunk(&mut self, end: End, chunk: Chunk) {
        self.insert_chunk(if end == End::Left { 0 } else { self.chunks.len() }, chunk);
    }

    fn insert_chunk(&mut self, at: usize, chunk: Chunk) {
        if chunk.len > 0 {
            if self.chunks.len() == self.chunks.capacity() {
                self.chunks.reserve_exact(1 + self.chunks.len() / 4);
            }
            self.len += chunk.len();
            self.buffer_bytes += chunk.block.heap_bytes();
            self.chunks.insert(at, chunk);
        }
    }

    fn replace_chunk(&mut self, at: usize, new: Chunk) {
        let old = &mut self.chunks[at];
        self.len = self.len - old.len() + new.len();
        self.buffer_bytes = self.buffer_bytes - old.block.heap_bytes() + new.block.heap_bytes();
        *old = new;
    }

    fn remove_chunk(&mut self, at: usize) -> Chunk {
        let chunk = self.chunks.remove(at).expect("the chunk exists");
        self.len -= chunk.len();
        self.buffer_bytes -= chunk.block.heap_bytes();
        if self.chunks.capacity() > 4 * self.chunks.len() + 4 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
        chunk
    }
}
