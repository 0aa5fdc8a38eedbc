//! The effects of commands, for the append-only file and for replicas.
//!
//! An effect is a command that does the same wherever and whenever it is replayed: its deadlines
//! are absolute, its random choices are made, and keys that expired or were evicted get a `DEL`.

use proto::write_request;

/// How an effect is tied to the others of its command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomicity {
    /// It is replayed together with them or not at all.
    Atomic,
    /// It only happened alongside, as an eviction does.
    Loose,
    /// It changes no data, so replicas get it and the file does not.
    Transient,
}

#[derive(Clone, Copy)]
pub struct Effect<'a> {
    /// The place in its round of the command that caused it.
    pub order: u32,
    pub atomicity: Atomicity,
    pub db: usize,
    /// In RESP.
    pub request: &'a [u8],
}

#[derive(Clone, Copy)]
struct Note {
    order: u32,
    atomicity: Atomicity,
    db: usize,
    end: usize,
}

/// Effects in the order that they happened.
#[derive(Default)]
pub struct Journal {
    /// Nothing is recorded unless this is set.
    pub is_on: bool,
    /// The [`Effect::order`] of what is recorded next.
    pub order: u32,
    /// Every database of a shard has been flushed. This is noted even while the journal is off.
    pub has_flushed: bool,
    requests: Vec<u8>,
    notes: Vec<Note>,
}

impl Journal {
    #[inline(always)]
    pub fn record(&mut self, atomicity: Atomicity, db: usize, words: impl Words) {
        if self.is_on {
            self.push(atomicity, db, words);
        }
    }

    #[inline(never)]
    fn push(&mut self, atomicity: Atomicity, db: usize, words: impl Words) {
        write_request(&mut self.requests, words);
        self.notes.push(Note { order: self.order, atomicity, db, end: self.requests.len() });
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    pub fn effects(&self) -> impl Iterator<Item = Effect<'_>> {
        self.notes.iter().scan(0, |start, &Note { order, atomicity, db, end }| {
            let request = &self.requests[std::mem::replace(start, end)..end];
            Some(Effect { order, atomicity, db, request })
        })
    }

    /// Moves the effects of `later` behind its own.
    #[inline]
    pub fn absorb(&mut self, later: &mut Self) {
        self.has_flushed |= std::mem::take(&mut later.has_flushed);
        if !later.is_empty() {
            self.append(later);
        }
    }

    #[inline(never)]
    fn append(&mut self, later: &mut Self) {
        if self.is_empty() {
            std::mem::swap(&mut self.requests, &mut later.requests);
            return std::mem::swap(&mut self.notes, &mut later.notes);
        }
        let base = self.requests.len();
        self.notes.extend(later.notes.iter().map(|note| Note { end: base + note.end, ..*note }));
        self.requests.extend_from_slice(&later.requests);
        later.clear();
    }

    pub fn clear(&mut self) {
        const KEPT_BYTES: usize = 64 << 10;
        self.requests.clear();
        self.requests.shrink_to(KEPT_BYTES);
        self.notes.clear();
        self.notes.shrink_to(KEPT_BYTES / size_of::<Note>());
    }
}

/// The name and the arguments of a command.
pub trait Words: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator> {}

impl<T: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>> Words for T {}

/// The words of `head`, then those of `tail`.
pub(crate) fn joined<'w>(
    head: &[&'w [u8]],
    tail: impl ExactSizeIterator<Item = &'w [u8]>,
) -> impl Words {
    let len = head.len() + tail.len();
    let mut words = head.iter().copied().chain(tail);
    (0..len).map(move |_| words.next().expect("they were counted"))
}
