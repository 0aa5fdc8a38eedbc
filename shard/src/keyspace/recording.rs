//! Putting what commands do in the [journal](crate::Journal).
//!
//! A command that changes something is recorded as it was sent, unless its handler records other
//! effects in its place. Either way that happens after the change, and so after the `DEL` of every
//! key that expired or was evicted on the way. A handler must therefore act as if those keys had
//! gone before it began, or else record its result.

use arrayvec::ArrayVec;
use proto::{Args, Reply};

use super::Keyspace;
use crate::Deadline;
use crate::command::{DataHandler, Result};
use crate::journal::{Words, joined};

/// Present while a command runs with the journal on.
#[derive(Clone, Copy)]
pub(super) struct Recording {
    changes_before: u64,
    is_rewritten: bool,
}

impl Keyspace<'_> {
    pub(super) fn run_recorded(
        &mut self,
        handler: DataHandler,
        args: Args,
        out: &mut Reply,
    ) -> Result {
        self.recording = Some(Recording { changes_before: self.changes(), is_rewritten: false });
        let result = handler(self, args, out);
        if self.recording.is_some_and(|recording| !recording.is_rewritten) {
            self.record_verbatim(args);
        }
        self.recording = None;
        result
    }

    /// Whether it is worth gathering what an effect needs.
    #[inline(always)]
    pub(crate) fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    /// Records an effect in place of the running command, if that has changed anything so far.
    #[inline(always)]
    pub(crate) fn record(&mut self, words: &[&[u8]]) {
        if self.is_recording() {
            self.record_if_changed(words);
        }
    }

    /// [`record`](Self::record) for an effect that ends in a list.
    #[inline(always)]
    pub(crate) fn record_list<'w>(
        &mut self,
        head: &[&'w [u8]],
        list: impl ExactSizeIterator<Item = &'w [u8]>,
    ) {
        if self.is_recording() {
            self.record_if_changed(joined(head, list));
        }
    }

    /// [`record_list`](Self::record_list) as several effects if the list is long, since servers
    /// limit the words of a request.
    #[inline]
    pub(crate) fn record_in_parts(&mut self, head: &[&[u8]], list: &[Vec<u8>]) {
        const WORDS_PER_PART: usize = 1024;
        for part in list.chunks(WORDS_PER_PART) {
            self.record_list(head, part.iter().map(Vec::as_slice));
        }
    }

    /// Records the command now, for a handler that goes on to evict.
    #[inline]
    pub(crate) fn record_verbatim(&mut self, args: Args) {
        self.record_list(&[], args.iter_from(0));
    }

    /// Keeps the command itself out of the journal, even if nothing takes its place.
    #[inline]
    pub(crate) fn record_nothing(&mut self) {
        if let Some(recording) = &mut self.recording {
            recording.is_rewritten = true;
        }
    }

    /// Records a [`set`](Self::set) of a string.
    #[inline(always)]
    pub(crate) fn record_set(&mut self, key: &[u8], text: &[u8], deadline: Deadline) {
        match deadline {
            _ if !self.is_recording() => {}
            Deadline::Clear => self.record(&[b"SET", key, text]),
            Deadline::Keep => self.record(&[b"SET", key, text, b"KEEPTTL"]),
            // The shard has recorded that the key expired.
            Deadline::At(at) if at < self.horizon() => self.record_nothing(),
            Deadline::At(at) => self.record(&[b"SET", key, text, b"PXAT", &digits(at)]),
        }
    }

    #[inline(never)]
    fn record_if_changed(&mut self, words: impl Words) {
        if self.recording.is_some_and(|recording| recording.changes_before != self.changes()) {
            self.append_effect(self.caller.db, words);
        }
    }

    /// Puts an effect behind those that are pending in any held shard. Whatever they record next
    /// follows it, since journals are read in the order of their shards.
    pub(super) fn append_effect(&mut self, db: usize, words: impl Words) {
        self.record_nothing();
        let (first, others) = self.shards.split_first_mut().expect("a keyspace holds a shard");
        others.iter_mut().for_each(|other| first.journal.absorb(&mut other.journal));
        first.journal.record(first.atomicity, db, words);
    }

    pub(super) fn changes(&self) -> u64 {
        self.shards.iter().map(|shard| shard.changes()).sum()
    }
}

/// A number as a word of an effect.
pub fn digits(number: impl itoa::Integer) -> ArrayVec<u8, 20> {
    itoa::Buffer::new().format(number).bytes().collect()
}
