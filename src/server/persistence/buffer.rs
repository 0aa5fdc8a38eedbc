//! The buffer between the shards and the thread that writes a snapshot.
//!
//! That thread asks each shard for one slice of its walk at a time, so walking never runs ahead.
//! But a write preserves the key that it changes whether or not the disk or the replica is ready
//! for it. Nobody waits for room. A key is saved only once, so at worst the buffer holds the data
//! as it was when the snapshot began, which is also the worst case of a fork.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use shard::rdb::Piece;
use shard::{MAX_SHARDS, Shard};

use crate::base::Locked;

/// What a shard may keep of the keys that writes have made it save.
const KEPT_BYTES: usize = 64 << 10;
const BYTES_PER_SLICE: usize = 512 << 10;

pub struct SnapshotBuffer {
    state: Locked<State>,
    /// For each shard, the databases that were flushed and are kept only for the snapshot.
    flushed_bytes: [AtomicUsize; MAX_SHARDS],
}

#[derive(Default)]
struct State {
    queue: VecDeque<Chunk>,
    being_written: Option<Arc<Chunk>>,
    unfinished_shards: usize,
    is_abandoned: bool,
}

/// Whole keys of one shard. Chunks can go into a file in any order.
#[derive(Default)]
pub struct Chunk {
    pub pieces: Vec<Piece>,
    /// The shard to ask for another slice once this chunk is being written.
    pub next_slice_of: Option<usize>,
    /// Its size, if it is of keys that writes were about to change, and shares no pages with them.
    preserved_bytes: Option<usize>,
}

impl Chunk {
    /// A slice of a walk shares its large values with the shard, until a write replaces them there.
    fn own_bytes(&self) -> usize {
        self.preserved_bytes.unwrap_or_else(|| self.pieces.iter().map(Piece::own_bytes).sum())
    }
}

impl SnapshotBuffer {
    pub fn new() -> Self {
        Self { state: Locked::default(), flushed_bytes: [const { AtomicUsize::new(0) }; _] }
    }

    pub fn open(&self, shards: impl ExactSizeIterator<Item = usize>) {
        let start = |shard| Chunk { next_slice_of: Some(shard), ..Chunk::default() };
        let (unfinished_shards, queue) = (shards.len(), shards.map(start).collect());
        *self.state.lock() = State { queue, unfinished_shards, ..State::default() };
    }

    /// Takes over what the commands that have just run made a shard preserve. It never waits.
    #[inline]
    pub fn drain(&self, shard: &mut Shard) {
        if shard.is_saving() {
            self.drain_saving(shard);
        }
    }

    #[inline(never)]
    fn drain_saving(&self, shard: &mut Shard) {
        self.note_flushed(shard);
        let bytes = shard.saved_bytes();
        if bytes >= KEPT_BYTES {
            let pieces = self.take_saved(shard);
            let shares_pages = pieces.iter().any(|piece| matches!(piece, Piece::Collection(_)));
            let preserved_bytes = (!shares_pages).then_some(bytes);
            let chunk = Chunk { pieces, next_slice_of: None, preserved_bytes };
            self.state.change(|state| state.queue.push_back(chunk));
        }
    }

    /// Saves one slice of a shard's keys.
    pub fn walk(&self, shard: &mut Shard) {
        let (started, slice) = (Instant::now(), shard.background_slice());
        let mut has_more = shard.snapshot_step();
        while has_more && shard.saved_bytes() < BYTES_PER_SLICE && started.elapsed() < slice {
            has_more = shard.snapshot_step();
        }
        let pieces = self.take_saved(shard);
        if !has_more {
            shard.end_snapshot();
            self.note_flushed(shard);
        }
        let next_slice_of = has_more.then(|| shard.number());
        self.state.change(|state| {
            state.queue.push_back(Chunk { pieces, next_slice_of, preserved_bytes: None });
            state.unfinished_shards -= usize::from(!has_more);
        });
    }

    /// Waits for the next chunk. Returns `None` once every shard's last has been taken.
    pub fn next(&self) -> Option<Arc<Chunk>> {
        // Freeing a large value takes long, and shards need the lock meanwhile.
        let written = self.state.lock().being_written.take();
        drop(written);
        let has_news = |state: &State| !state.queue.is_empty() || state.unfinished_shards == 0;
        let mut state = self.state.lock_when(Duration::MAX, has_news);
        state.being_written = state.queue.pop_front().map(Arc::new);
        state.being_written.clone()
    }

    /// From now on the shards save nothing. They must still be walked to their ends.
    pub fn abandon(&self) {
        self.state.lock().is_abandoned = true;
    }

    /// The memory that only the snapshot needs.
    pub fn bytes(&self) -> usize {
        let flushed: usize = self.flushed_bytes.iter().map(|bytes| bytes.load(Relaxed)).sum();
        let state = self.state.lock();
        let chunks = state.queue.iter().chain(state.being_written.as_deref());
        flushed + chunks.map(Chunk::own_bytes).sum::<usize>()
    }

    fn take_saved(&self, shard: &mut Shard) -> Vec<Piece> {
        if self.state.lock().is_abandoned {
            shard.abandon_snapshot();
        }
        shard.take_saved()
    }

    fn note_flushed(&self, shard: &Shard) {
        let (noted, bytes) = (&self.flushed_bytes[shard.number()], shard.flushed_bytes());
        if noted.load(Relaxed) != bytes {
            noted.store(bytes, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use shard::Settings;
    use shard::rdb::{Compressor, Writer};

    use super::*;
    use crate::persistence::scan;

    const RDB_VERSION: u16 = 11;
    const STRING_TYPE: u8 = 0;
    const KEYS: usize = 200;
    const VALUE_BYTES: usize = 8 << 10;
    const DATA_BYTES: usize = KEYS * VALUE_BYTES;

    /// Gives every key a value that is all `filler`, and drains the shard as its holder would.
    fn overwrite(shard: &mut Shard, buffer: &SnapshotBuffer, filler: u8) {
        for key in 0..KEYS {
            let mut item = Writer::default();
            item.byte(STRING_TYPE);
            item.string(key.to_string().as_bytes());
            item.string(&[filler; VALUE_BYTES]);
            shard.load(0, &item.into_bytes(), RDB_VERSION).unwrap();
            buffer.drain(shard);
        }
    }

    fn snapshot_begun() -> (Box<Shard>, SnapshotBuffer) {
        let mut shard = Box::new(Shard::new(0, Settings::default(), 1, 1));
        let buffer = SnapshotBuffer::new();
        overwrite(&mut shard, &buffer, b'a');
        buffer.open(0..1);
        shard.begin_snapshot(false);
        (shard, buffer)
    }

    /// Runs the snapshot to its end. Returns the last byte of each key's value.
    fn finish(shard: &mut Shard, buffer: &SnapshotBuffer) -> BTreeMap<Vec<u8>, u8> {
        let mut file = Writer::default();
        file.header(false);
        while let Some(chunk) = buffer.next() {
            if chunk.next_slice_of.is_some() {
                buffer.walk(shard);
            }
            for piece in &chunk.pieces {
                piece.write(&mut Compressor::new(false), |bytes| file.bytes(bytes));
            }
        }
        file.end();
        file.bytes(&[0; 8]);
        let mut keys = BTreeMap::new();
        let visit = |key: scan::Key| {
            assert_eq!(keys.insert(key.name.to_vec(), key.item[key.item.len() - 1]), None);
            Ok(())
        };
        scan(&file.into_bytes()[..], 1, visit, |_| Ok(())).unwrap();
        assert_eq!(buffer.bytes(), 0);
        keys
    }

    #[test]
    fn old_values_pile_up_to_the_size_of_the_data_and_no_further() {
        let (mut shard, buffer) = snapshot_begun();
        for filler in *b"bcd" {
            overwrite(&mut shard, &buffer, filler);
            assert!(buffer.bytes().abs_diff(DATA_BYTES) < KEPT_BYTES);
        }
        assert_eq!(Vec::from_iter(finish(&mut shard, &buffer).into_values()), [b'a'; KEYS]);
    }

    #[test]
    fn a_flushed_database_is_counted_until_it_is_saved() {
        let (mut shard, buffer) = snapshot_begun();
        shard.flush(None, None);
        buffer.drain(&mut shard);
        assert!(buffer.bytes() >= DATA_BYTES);
        assert_eq!(finish(&mut shard, &buffer).len(), KEYS);
    }

    #[test]
    fn an_abandoned_snapshot_leaves_the_next_one_whole() {
        let (mut shard, buffer) = snapshot_begun();
        buffer.abandon();
        overwrite(&mut shard, &buffer, b'b');
        assert_eq!(finish(&mut shard, &buffer).len(), 0);
        buffer.open(0..1);
        shard.begin_snapshot(false);
        assert_eq!(Vec::from_iter(finish(&mut shard, &buffer).into_values()), [b'b'; KEYS]);
    }
}
