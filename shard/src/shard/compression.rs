//! Compressing before evicting.
//!
//! A shard that finds its pool short compresses its coldest values, until only a small share is left
//! as it came. A write does a bounded amount of that itself and borrows the rest. To the pool, values
//! that wait to be compressed are victims that are worth nothing, so no shard evicts while another
//! has some. Compressing changes no key, and so also happens in the roles that may not evict.

use std::time::{Duration, Instant};

use proto::Blob;
use rand::RngExt;

use super::Shard;
use super::expansion::Expansion;
use crate::compress::{BLOCK_BYTES, Encoding, LEAST_SAVED_SHARE, MAX_SHORT_BYTES};
use crate::evict::{Candidates, eligible_len};
use crate::store::{Census, Found, Usage, compressible_bytes};
use crate::value::{Object, Value};

/// The hottest values stay as they are, in this share of the memory that such values take.
pub(super) const RAW_SHARE: usize = 10;
/// Fewer than this share of the shard's bytes take too long to find.
const FINDABLE_SHARE: usize = 64;
/// Work is counted in bytes compressed. A write does about 150 µs of it, and a background step half.
const EFFORT_PER_WRITE: usize = 2 * BLOCK_BYTES;
pub(super) const EFFORT_PER_STEP: usize = BLOCK_BYTES;
pub(super) const EFFORT_PER_BUCKET: usize = 64;
const EFFORT_PER_VALUE: usize = 128;
/// Values compared for each that is compressed.
const SAMPLES_PER_CHOICE: isize = 2;
/// Where no client can be made to wait, the pool may pass its limit by this share.
const OVERRUN_SHARE: usize = 32;
/// A long string is compressed only if it is within this share of its pool, which bounds what
/// expanding it again can overshoot.
pub(super) const FREE_SHARE: usize = 16;

/// The most effort that a write of `bytes` spends on making room for itself.
pub(super) fn effort_to_free(bytes: usize) -> usize {
    bytes.saturating_mul(LEAST_SAVED_SHARE).saturating_add(8 * EFFORT_PER_WRITE)
}

/// The values that are next in line.
#[derive(Default)]
pub(super) struct Worklist {
    coldest: Candidates<(usize, Found, Usage)>,
    owed_samples: isize,
    /// A string of several blocks that is under way. A write to its key leaves this copy alone.
    large: Option<(usize, Vec<u8>, Blob)>,
    encoding: Encoding,
    pub expansion: Option<Expansion>,
    /// The length of a value that there was no room to expand. No other is tried until there is.
    pub awaited_bytes: usize,
}

/// How far compressing has made room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Made,
    /// So many bytes are missing, which more compressing will free.
    Pending(usize),
    Lacking(usize),
}

impl Shard {
    #[inline]
    pub(super) fn census(&self) -> Census {
        self.databases.summary().census
    }

    /// The bytes of values that stay as they are. Fewer do where there is nothing to evict instead,
    /// and none once writes that expand their values have taken that past the limit.
    pub(super) fn raw_floor(&self) -> usize {
        if self.limit().is_some_and(|budget| budget.pool.pinned() > budget.pool.total()) {
            return 0;
        }
        let summary = self.databases.summary();
        let can_evict =
            self.is_limited && eligible_len(&summary, self.settings.policy.victims()) > 0;
        let all_bytes = summary.census.untried_bytes + summary.census.compressed_bytes;
        (self.used_memory() / FINDABLE_SHARE).max(if can_evict { all_bytes / RAW_SHARE } else { 0 })
    }

    /// About what compressing down to `floor` would free.
    pub(super) fn compressible_above(&self, floor: usize) -> usize {
        let census = self.census();
        let share = self.compressor.expected_share(&census).filter(|_| self.settings.compresses);
        (census.untried_bytes.saturating_sub(floor) as f32 * share.unwrap_or(0.0)).ceil() as usize
    }

    /// What the pool can count on the shard to free by compressing. It leaves out the last of the
    /// values, which the shard's own writes keep up with.
    #[inline(always)]
    pub(super) fn compression_backlog(&self) -> usize {
        if self.settings.compresses { self.assured_savings() } else { 0 }
    }

    #[inline(never)]
    fn assured_savings(&self) -> usize {
        let floor = self.raw_floor();
        self.compressible_above(floor + floor / 4) / 2
    }

    /// Claims room for `bytes` more, and compresses for what the pool cannot spare, down to `floor`.
    /// Any entry may move.
    #[inline(never)]
    pub(super) fn compress_for(&mut self, bytes: usize, floor: usize) -> Room {
        let mut effort = 0;
        loop {
            let wanted = self.used_memory() + bytes;
            let Some(budget) = &mut self.budget else { return Room::Made };
            let shortfall = wanted.saturating_sub(budget.claimed());
            if shortfall == 0 {
                return Room::Made;
            }
            if budget.claim(shortfall) {
                self.follow_limit();
                continue;
            }
            if self.compressible_above(floor) == 0 {
                return Room::Lacking(shortfall);
            }
            if effort >= EFFORT_PER_WRITE && !self.must_keep_up() {
                return Room::Pending(shortfall);
            }
            let step = match self.must_keep_up() {
                true => self.compress_without_fail(),
                false => self.compression_step(),
            };
            let Some(more) = step else { return Room::Pending(shortfall) };
            effort += more;
        }
    }

    /// A step for a write that cannot borrow. It waits for the first dictionary, unless it is
    /// loaded or replayed: whoever sends those waits without holding the shard.
    pub(super) fn compress_without_fail(&mut self) -> Option<usize> {
        let may_wait = self.pool().is_some_and(|pool| !pool.is_loading());
        let step = self.compression_step();
        step.or_else(|| (may_wait && self.conclude_study(Duration::MAX)).then_some(0))
    }

    /// Makes up for a value that a write has left expanded, which its admission did not ask for.
    pub(super) fn compress_after_expansion(&mut self) {
        self.compress_for(0, self.raw_floor());
    }

    /// Compresses for the pool. Returns `None` if it has nothing to compress, and otherwise whether
    /// it got anywhere, which it does not while it waits for its first dictionary.
    pub(super) fn compress_towards(&mut self, bytes: usize) -> Option<bool> {
        let (used, floor, mut effort) = (self.used_memory(), self.raw_floor(), 0);
        while self.compressible_above(floor) > 0 {
            let Some(more) = self.compression_step() else { return Some(effort > 0) };
            effort += more;
            if effort >= EFFORT_PER_STEP || self.used_memory() + bytes <= used {
                break;
            }
        }
        (effort > 0).then_some(true)
    }

    /// Whether the background has fallen so far behind that writes must do all their own work.
    fn must_keep_up(&self) -> bool {
        self.budget.as_ref().is_some_and(|budget| match self.is_limited {
            true => budget.is_overdrawn(),
            false => budget.pool.unclaimed() < -((budget.pool.total() / OVERRUN_SHARE) as isize),
        })
    }

    /// Returns the effort that it took, or `None` if it waits for a dictionary.
    fn compression_step(&mut self) -> Option<usize> {
        if self.compressor.encoder().is_none() {
            return self.study().then_some(EFFORT_PER_STEP);
        }
        let started = Instant::now();
        let effort = self.continue_large().unwrap_or_else(|| match self.next_coldest() {
            (effort, Some((db, found))) => effort + self.try_compressing(db, found),
            (effort, None) => effort,
        });
        self.stats.compression_time += started.elapsed();
        Some(effort)
    }

    /// The effort of a bounded search, and a value if that has found enough to choose from.
    fn next_coldest(&mut self) -> (usize, Option<(usize, Found)>) {
        let Some(db) = self.database_to_compress() else { return (EFFORT_PER_VALUE, None) };
        let (generation, mut effort) = (self.compressor.generation(), 0);
        let Worklist { coldest, owed_samples, .. } = &mut self.worklist;
        let database = self.databases.get_mut(db);
        while *owed_samples > 0 {
            if effort >= EFFORT_PER_STEP / 4 {
                return (effort, None);
            }
            effort += EFFORT_PER_BUCKET;
            database.sweep_for_compression(|found, database| {
                if database.is_candidate(found, generation) {
                    let usage = database.usage(found);
                    coldest.offer(self.tracker.warmth(usage), || (db, found, usage));
                    *owed_samples = (*owed_samples - 1).max(-SAMPLES_PER_CHOICE);
                }
            });
        }
        *owed_samples += SAMPLES_PER_CHOICE;
        let is_as_seen = |&(db, found, usage): &(usize, Found, Usage)| {
            self.databases.get(db).is_some_and(|database| {
                database.is_current(found)
                    && database.usage(found) == usage
                    && database.is_candidate(found, generation)
            })
        };
        let chosen = std::iter::from_fn(|| coldest.take_lowest()).find(is_as_seen);
        (effort + EFFORT_PER_VALUE, chosen.map(|(db, found, _)| (db, found)))
    }

    /// One that is drawn by the bytes that it has to compress.
    pub(super) fn database_to_compress(&mut self) -> Option<usize> {
        let untried_bytes = Some(self.census().untried_bytes).filter(|&bytes| bytes > 0)?;
        let nth = self.rng.random_range(0..untried_bytes);
        Some(self.databases.holder_of(nth, |summary| summary.census.untried_bytes))
    }

    /// Compresses a value, or begins to if it is large. Returns the effort.
    pub(super) fn try_compressing(&mut self, db: usize, found: Found) -> usize {
        let pool_bytes = self.budget.as_ref().map_or(0, |budget| budget.pool.total());
        let entry = self.databases.get_mut(db).entry(found);
        let (Some(encoder), Some(bytes)) =
            (self.compressor.encoder(), compressible_bytes(entry.value))
        else {
            return 0;
        };
        let Worklist { large, encoding, .. } = &mut self.worklist;
        encoding.restart();
        if bytes.len() > MAX_SHORT_BYTES.max(pool_bytes / FREE_SHARE) {
            self.keep_raw(db, found);
            return EFFORT_PER_VALUE;
        }
        if let Value::Heap(Object::String(blob)) = entry.value {
            *large = Some((db, entry.key.to_vec(), blob.clone()));
            return 0;
        }
        // Expiry reads the deadlines of a hash's fields where they lie.
        if entry.value.as_hash().is_none_or(|hash| hash.earliest_deadline().is_none()) {
            while encoder.advance(bytes, encoding) {}
        }
        let len = bytes.len();
        self.finish_try(db, found, len);
        len
    }

    /// Passes over a value until it is replaced, or there is another dictionary. Returns where it is.
    pub(super) fn keep_raw(&mut self, db: usize, found: Found) -> Found {
        let generation = self.compressor.generation();
        self.databases.change(db, |database| database.reject(found, generation))
    }

    /// Compresses the next block of the large string that is under way, if there is one.
    pub(super) fn continue_large(&mut self) -> Option<usize> {
        let (db, key, blob) = self.worklist.large.take()?;
        let hash = self.databases.hash(&key);
        let found = self.databases.get(db).and_then(|database| {
            let found = database.find(&key, hash)?.found;
            let is_unchanged = matches!(database.entry(found).value,
                Value::Heap(Object::String(stored)) if Blob::ptr_eq(stored, &blob));
            is_unchanged.then_some(found)
        });
        let (Some(found), Some(encoder)) = (found, self.compressor.encoder()) else {
            self.worklist.encoding.restart();
            return Some(EFFORT_PER_VALUE);
        };
        let len = blob.len();
        if encoder.advance(&blob, &mut self.worklist.encoding) {
            self.worklist.large = Some((db, key, blob));
        } else {
            self.finish_try(db, found, len);
        }
        Some(len.min(BLOCK_BYTES))
    }

    fn finish_try(&mut self, db: usize, found: Found, len: usize) {
        let (encoding, generation) = (&mut self.worklist.encoding, self.compressor.generation());
        let stored_len = encoding.len_if_worth_keeping(len);
        let displaced = self.databases.change(db, |database| match stored_len {
            Some(_) => database.compress(found, encoding),
            None => {
                database.reject(found, generation);
                None
            }
        });
        encoding.restart();
        self.dispose(displaced, true);
        self.stats.compressions += u64::from(stored_len.is_some());
        self.stats.failed_compressions += u64::from(stored_len.is_none());
        self.compressor.count_try(len, stored_len.unwrap_or(len), &self.census());
        // Records leave one size class for another, far faster than writes make the shard grow.
        if self.databases.is_fragmented(2) {
            self.databases.compact(2 * len.min(BLOCK_BYTES));
        }
    }

    /// For a string that is about to be edited, and so would be copied and begun again each time.
    /// Returns where it is.
    pub(super) fn stop_compressing_key(&mut self, db: usize, key: &[u8], found: Found) -> Found {
        if self.worklist.large.take_if(|large| (large.0, &large.1[..]) == (db, key)).is_none() {
            return found;
        }
        self.worklist.encoding.restart();
        self.keep_raw(db, found)
    }

    pub(super) fn is_compressing_large(&self) -> bool {
        self.worklist.large.is_some()
    }
}
