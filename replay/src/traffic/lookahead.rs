//! The events that are soon to be replayed. A read's meaning depends on the write that follows it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use ahash::HashMap;

use super::merge::Timed;
use crate::{Chunk, Op};

const CHUNKS: usize = 8;
/// How long an application may take to fetch a value that it has missed, and to write it.
const FILL_MS: u64 = 1000;

/// A chunk's number, and an index in it.
pub type Place = (u64, usize);

#[derive(Default)]
pub struct Lookahead {
    chunks: VecDeque<Chunk<Timed>>,
    /// The number of the first of those.
    first: u64,
    /// For each fingerprint, the changes to its key that are yet to be replayed, in order.
    changes: HashMap<u64, VecDeque<Place>>,
}

impl Lookahead {
    pub fn is_full(&self) -> bool {
        self.chunks.len() >= CHUNKS
    }

    pub fn push(&mut self, chunk: Chunk<Timed>) {
        let number = self.first + self.chunks.len() as u64;
        for (index, (_, timed)) in chunk.iter().enumerate() {
            if !timed.event.op.is_read() {
                self.changes.entry(timed.fingerprint).or_default().push_back((number, index));
            }
        }
        self.chunks.push_back(chunk);
    }

    /// The places of the earliest chunk, if there is one.
    pub fn front(&self) -> Option<impl Iterator<Item = Place> + use<>> {
        let first = self.first;
        Some((0..self.chunks.front()?.len()).map(move |index| (first, index)))
    }

    pub fn pop(&mut self) {
        self.chunks.pop_front();
        self.first += 1;
    }

    #[inline]
    pub fn get(&self, (number, index): Place) -> (&[u8], &Timed) {
        self.chunks[(number - self.first) as usize].get(index)
    }

    /// Marks the change at `place` as replayed. Returns false if it was so already.
    pub fn take(&mut self, place: Place) -> bool {
        let Entry::Occupied(mut changes) = self.changes.entry(self.get(place).1.fingerprint) else {
            return false;
        };
        let is_next = changes.get_mut().pop_front_if(|next| *next == place).is_some();
        if changes.get().is_empty() {
            changes.remove();
        }
        is_next
    }

    /// The changes that would fill the key if `read` has missed: the next ones, if they begin soon,
    /// come from one client, and give it a value. `DEL`, `RPUSH`, `EXPIRE` is such a run.
    #[inline]
    pub fn fill_after(&self, read: &Timed) -> Vec<Place> {
        let Some(changes) = self.changes.get(&read.fingerprint) else { return Vec::new() };
        let belongs = |&(order, &place): &(usize, &Place)| {
            let Timed { event, time_ms, .. } = self.get(place).1;
            *time_ms <= read.time_ms + FILL_MS
                && event.payload.command().is_none_or(|command| command.has_one_key)
                && event.continues == (order > 0)
                && (order == 0 || event.op != Op::Delete)
        };
        let run = changes.iter().enumerate().take_while(belongs).map(|(_, &place)| place);
        let gives_value = |place| {
            let event = &self.get(place).1.event;
            matches!(event.op, Op::Write | Op::Add)
                || event.payload.command().is_some_and(|command| command.may_grow())
        };
        // Only its start is searched, so that a hot key's reads do not each go through a long run.
        if run.clone().take(3).any(gives_value) { run.collect() } else { Vec::new() }
    }
}
