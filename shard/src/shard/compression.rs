//! Compressing before evicting.
//!
//! A shard that finds its pool short compresses its coldest values, until only a small share is left
//! as it came. A write does a bounded amount of that itself and borrows the rest. To the pool, values
//! that wait to be compressed are victims that are worth nothing, so no shard evicts while another
//! has some. Compressing changes no key, and so also happens in the roles that may not evict.

use std::sync::Arc;
use std::time::{Duration, Instant};

use proto::Blob;
use rand::RngExt;

use super::Shard;
use super::expansion::Expansion;
use crate::budget::Pool;
use crate::compress::{
    BLOCK_BYTES, Encoding, LEAST_SAVED_SHARE, MAX_SHORT_BYTES, Sample, Trainer, assess, cost_of,
};
use crate::evict::{Candidates, eligible_len};
use crate::store::{Census, Found, Generation, Usage, compressible_bytes};
use crate::value::{Object, Value};

/// The hottest values stay as they are, in this share of the memory that such values take.
const RAW_SHARE: usize = 10;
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
/// An estimate looks at no more keys than this in all its shards.
const MAX_ESTIMATED_KEYS: usize = 8 << 10;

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

/// What compressing would do for shards that have it off.
#[derive(Clone, Copy)]
pub struct CompressionEstimate {
    /// The size of the sampled values over what they would take.
    pub ratio: f64,
    /// Net of contexts and dictionaries.
    pub saved_bytes: usize,
}

impl Shard {
    pub fn set_trainer(&mut self, trainer: Trainer) {
        self.compressor.trainer = Some(trainer);
    }

    pub fn trainer(&self) -> Option<&Trainer> {
        self.compressor.trainer.as_ref()
    }

    /// Takes a sample of the shards' values, and returns the trial of it. That takes some
    /// milliseconds, and needs no shard.
    pub fn prepare_estimate(
        shards: &mut [&mut Self],
    ) -> Option<impl FnOnce() -> Option<CompressionEstimate> + Send + use<>> {
        shards.iter().find(|shard| shard.compressor.expected_share(&shard.census()).is_some())?;
        let (mut sample, parts) = (Sample::default(), shards.len());
        for shard in shards.iter_mut() {
            let mut part = Sample::for_estimate(parts);
            while !shard.add_to_sample(&mut part) && part.visited_keys < MAX_ESTIMATED_KEYS / parts
            {
            }
            sample.join(&part);
        }
        let untried: Vec<_> = shards.iter().map(|shard| shard.census().untried_bytes).collect();
        Some(move || {
            let verdict = assess(&sample, None);
            let (share, cost) = (f64::from(verdict.saved_share), cost_of(&verdict.encoder?));
            // Of the bytes that are left, a tenth are raw.
            let saved_share =
                1.0 - 1.0 / (1.0 + share / (1.0 - share) * (1.0 - 1.0 / RAW_SHARE as f64));
            let saved =
                |bytes: &usize| ((*bytes as f64 * saved_share) as usize).saturating_sub(cost);
            let saved_bytes = untried.iter().map(saved).sum();
            Some(CompressionEstimate { ratio: 1.0 / (1.0 - share), saved_bytes })
        })
    }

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
    fn database_to_compress(&mut self) -> Option<usize> {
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

    /// Drops whatever it had begun. The encoder stays while any value is compressed, since a shard
    /// that needed another dictionary each time it resumed would soon have no slot for one.
    pub(super) fn pause_compressing(&mut self) {
        self.worklist = Worklist::default();
        self.compressor.abandon_study();
    }

    /// Drops the encoder, with whatever it had begun.
    pub(super) fn stop_compressing(&mut self) {
        self.worklist = Worklist::default();
        self.buffers = Default::default();
        self.compressor.stop();
        self.prune_dictionaries();
    }

    /// A database that waits to be saved or freed keeps its dictionaries by itself.
    pub(super) fn prune_dictionaries(&mut self) {
        let databases = &self.databases;
        self.compressor
            .prune(|dictionary| databases.iter().any(|(_, database)| database.uses(dictionary)));
    }
}

/// Finding a dictionary.
impl Shard {
    /// The first is trained ahead of need, once the pool is half full.
    pub(super) fn wants_sample(&self) -> bool {
        let is_filling = |pool: &Pool| pool.unclaimed() < (pool.total() / 2) as isize;
        self.settings.compresses
            && self.compressor.wants_sample(&self.census(), self.now)
            && self.budget.as_ref().is_some_and(|budget| is_filling(&budget.pool))
    }

    /// Its pool, whatever its role, while only a first dictionary can pay that pool's debts.
    pub fn pool_awaiting_dictionary(&self) -> Option<Arc<Pool>> {
        self.budget.as_ref().filter(|_| self.awaits_dictionary()).map(|it| it.pool.clone())
    }

    /// Whether it has values to compress, and nothing yet to compress them with.
    pub(super) fn awaits_dictionary(&self) -> bool {
        self.compressor.is_training_first() && self.compressible_above(self.raw_floor()) > 0
    }

    /// Takes a step towards the next dictionary. Returns false if there is none to take.
    pub(super) fn study(&mut self) -> bool {
        if !self.compressor.wants_sample(&self.census(), self.now) {
            return self.conclude_study(Duration::ZERO);
        }
        let mut compressor = std::mem::take(&mut self.compressor);
        let generation = compressor.generation();
        compressor.sample(|sample| self.sample_for(generation, sample));
        self.compressor = compressor;
        self.conclude_study(Duration::ZERO);
        true
    }

    /// Returns false if no verdict has come within `patience`.
    pub(super) fn conclude_study(&mut self, patience: Duration) -> bool {
        let Some(elapsed) = self.compressor.conclude(patience, &self.census(), self.now) else {
            return false;
        };
        // A large string must have one dictionary from its first block to its last.
        self.worklist = Worklist::default();
        self.prune_dictionaries();
        self.stats.dictionary_trainings += 1;
        self.stats.compression_time += elapsed;
        true
    }

    fn add_to_sample(&mut self, sample: &mut Sample) -> bool {
        self.sample_for(self.compressor.generation(), sample)
    }

    /// Adds the values of a few buckets. Returns whether the sample is as complete as it can get.
    fn sample_for(&mut self, generation: Generation, sample: &mut Sample) -> bool {
        const BUCKETS_PER_STEP: usize = 16;
        let Some(db) = self.database_to_compress() else { return true };
        for _ in 0..BUCKETS_PER_STEP {
            self.databases.get_mut(db).sweep_for_compression(|found, database| {
                sample.visited_keys += 1;
                if database.is_candidate(found, generation) {
                    let entry = database.entry(found);
                    sample.offer(entry.key, compressible_bytes(entry.value).unwrap_or_default());
                }
            });
        }
        sample.is_complete() || sample.visited_keys >= 2 * self.databases.key_count()
    }
}
