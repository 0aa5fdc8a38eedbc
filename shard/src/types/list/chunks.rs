//! A long list: a deque of chunks, each a [run](super::run) with room to grow at either end.
//!
//! Pushes and pops move no other element. An index is found by adding up the chunks' lengths from
//! the nearer end, and an edit in the middle rewrites one chunk.

use std::collections::VecDeque;
use std::ops::Range;

use super::run::{Framed, Run};
use super::{CHUNK_BYTES, End};
use crate::types::packed::Element;
use crate::types::{Collection, Kind};

/// Never empty, and longer than [`CHUNK_BYTES`] only if it has just one element.
#[derive(Clone)]
pub(super) struct Chunk {
    buffer: Box<[u8]>,
    live: Range<usize>,
    len: usize,
}

impl Chunk {
    fn joining(runs: &[Run]) -> Self {
        let mut buffer = Vec::with_capacity(runs.iter().map(|run| run.bytes.len()).sum());
        runs.iter().for_each(|run| buffer.extend_from_slice(run.bytes));
        let len = runs.iter().map(|run| run.len).sum();
        Self { live: 0..buffer.len(), buffer: buffer.into(), len }
    }

    fn of(element: &Framed) -> Self {
        let mut buffer = vec![0; element.bytes];
        element.write(&mut buffer);
        Self { buffer: buffer.into(), live: 0..element.bytes, len: 1 }
    }

    #[inline]
    pub fn run(&self) -> Run<'_> {
        Run { bytes: &self.buffer[self.live.clone()], len: self.len }
    }

    /// Adds an element for which there is room at that end, and says whether there was.
    #[inline]
    fn try_push(&mut self, end: End, element: &Framed) -> bool {
        let Range { start, end: stop } = self.live;
        let space = match end {
            End::Left if element.bytes <= start => start - element.bytes..start,
            End::Right if stop + element.bytes <= self.buffer.len() => stop..stop + element.bytes,
            _ => return false,
        };
        self.live = start.min(space.start)..stop.max(space.end);
        self.len += 1;
        element.write(&mut self.buffer[space]);
        true
    }

    /// A copy with room for `bytes` at one end, or as many as a chunk may have.
    fn with_room(&self, end: End, bytes: usize) -> Self {
        let capacity = (self.live.len() + bytes).min(CHUNK_BYTES);
        let start = if end == End::Left { capacity - self.live.len() } else { 0 };
        let live = start..start + self.live.len();
        let mut buffer = vec![0; capacity];
        buffer[live.clone()].copy_from_slice(self.run().bytes);
        Self { buffer: buffer.into(), live, len: self.len }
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

impl List {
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
            while first + self.chunks[at].len <= index {
                first += self.chunks[at].len;
                at += 1;
            }
        } else {
            (at, first) = (self.chunks.len(), self.len);
            while first > index {
                at -= 1;
                first -= self.chunks[at].len;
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
        let at = self.outermost(end);
        match self.chunks.get(at) {
            Some(chunk) if chunk.live.len() + element.bytes <= CHUNK_BYTES => {
                let spare_bytes = self.buffer_bytes / 16;
                self.replace_chunk(at, chunk.with_room(end, element.bytes + spare_bytes));
                self.push(end, element);
            }
            _ => self.push_chunk(end, Chunk::of(element)),
        }
    }

    #[inline]
    pub(super) fn discard(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let at = self.outermost(end);
            let chunk = &mut self.chunks[at];
            if chunk.len <= count {
                count -= self.remove_chunk(at).len;
                continue;
            }
            let kept_bytes = chunk.run().without(end, count).bytes.len();
            match end {
                End::Left => chunk.live.start = chunk.live.end - kept_bytes,
                End::Right => chunk.live.end = chunk.live.start + kept_bytes,
            }
            chunk.len -= count;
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
            let start = chunk.live.start + left.bytes.len();
            return element.write(&mut chunk.buffer[start..start + element.bytes]);
        }

        let alone = Chunk::of(element);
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
                emptied |= self.chunks[at].len == 0;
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
            self.len += chunk.len;
            self.buffer_bytes += chunk.buffer.len();
            self.chunks.insert(at, chunk);
        }
    }

    fn replace_chunk(&mut self, at: usize, new: Chunk) {
        let old = &mut self.chunks[at];
        self.len = self.len - old.len + new.len;
        self.buffer_bytes = self.buffer_bytes - old.buffer.len() + new.buffer.len();
        *old = new;
    }

    fn remove_chunk(&mut self, at: usize) -> Chunk {
        let chunk = self.chunks.remove(at).expect("the chunk exists");
        self.len -= chunk.len;
        self.buffer_bytes -= chunk.buffer.len();
        if self.chunks.capacity() > 4 * self.chunks.len() + 4 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
        chunk
    }
}
