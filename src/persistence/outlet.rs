//! The bounded buffer between the shards and the thread that writes a snapshot.
//!
//! That thread asks each shard for one slice of its walk at a time, so walking never runs ahead.
//! But writes save the keys that they change whether or not anyone is ready for them. Past the
//! limit they wait for the buffer to drain, and if it does not, the snapshot is given up.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use shard::Shard;
use shard::rdb::Piece;

use crate::threads::Locked;

/// What a shard may keep of the keys that writes have made it save.
const KEPT_BYTES: usize = 64 << 10;
const BYTES_PER_SLICE: usize = 512 << 10;

#[derive(Default)]
pub struct Outlet {
    state: Locked<State>,
    written_blocks: AtomicU64,
}

#[derive(Default)]
struct State {
    queue: Vec<Piece>,
    /// The memory of what is queued, and of what was taken last.
    queued_bytes: usize,
    taken_bytes: usize,
    max_bytes: usize,
    patience: Duration,
    /// Shards that wait to be asked for a slice, and how many have yet to finish.
    idle: Vec<usize>,
    unfinished: usize,
    is_abandoned: bool,
}

pub(super) struct Delivery {
    pub pieces: Vec<Piece>,
    pub idle_shards: Vec<usize>,
    pub is_last: bool,
    pub is_abandoned: bool,
}

impl Outlet {
    /// `patience` is how long a write waits for room while nothing is being written.
    pub(super) fn open(&self, shards: usize, max_bytes: usize, patience: Duration) {
        let (idle, unfinished) = ((0..shards).collect(), shards);
        *self.state.lock() = State { idle, unfinished, max_bytes, patience, ..State::default() };
    }

    /// For a shard that has run commands.
    #[inline]
    pub fn relieve(&self, shard: &mut Shard) {
        if shard.saved_bytes() >= KEPT_BYTES {
            self.relieve_when_there_is_room(shard);
        }
    }

    #[inline(never)]
    fn relieve_when_there_is_room(&self, shard: &mut Shard) {
        let patience = self.state.lock().patience;
        let mut state = loop {
            let written = self.written_blocks.load(Relaxed);
            let state = self.state.lock_when(patience, State::has_room);
            if state.has_room()
                || patience.is_zero()
                || self.written_blocks.load(Relaxed) == written
            {
                break state;
            }
        };
        state.is_abandoned |= !state.has_room();
        state.accept(shard);
        self.state.notify();
    }

    pub(super) fn walk(&self, shard: &mut Shard) {
        let (started, slice) = (Instant::now(), shard.background_slice());
        let mut has_more = shard.snapshot_step();
        while has_more && shard.saved_bytes() < BYTES_PER_SLICE && started.elapsed() < slice {
            has_more = shard.snapshot_step();
        }
        self.state.change(|state| {
            state.accept(shard);
            if has_more {
                state.idle.push(shard.number());
            } else {
                shard.end_snapshot();
                state.unfinished -= 1;
            }
        });
    }

    /// Waits for something to do. The previous delivery must have been written and dropped.
    pub(super) fn next(&self) -> Delivery {
        self.state.change(|state| state.taken_bytes = 0);
        let has_news = |state: &State| {
            !state.queue.is_empty() || !state.idle.is_empty() || state.unfinished == 0
        };
        let mut state = self.state.lock_when(Duration::MAX, has_news);
        state.taken_bytes = std::mem::take(&mut state.queued_bytes);
        Delivery {
            pieces: std::mem::take(&mut state.queue),
            idle_shards: std::mem::take(&mut state.idle),
            is_last: state.unfinished == 0,
            is_abandoned: state.is_abandoned,
        }
    }

    pub(super) fn note_progress(&self) {
        self.written_blocks.fetch_add(1, Relaxed);
    }

    pub(super) fn abandon(&self) {
        self.state.change(|state| state.is_abandoned = true);
    }

    pub fn bytes(&self) -> usize {
        self.state.lock().bytes()
    }
}

impl State {
    fn bytes(&self) -> usize {
        self.queued_bytes + self.taken_bytes
    }

    fn has_room(&self) -> bool {
        self.bytes() < self.max_bytes || self.is_abandoned
    }

    fn accept(&mut self, shard: &mut Shard) {
        if self.is_abandoned {
            return shard.abandon_snapshot();
        }
        for piece in shard.take_saved() {
            self.queued_bytes += piece.own_bytes();
            self.queue.push(piece);
        }
    }
}
