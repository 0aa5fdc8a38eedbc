//! A shard's dictionaries: sampling its values for the next one, and letting the old ones go.

use std::sync::Arc;
use std::time::Duration;

use super::Shard;
use super::compression::{RAW_SHARE, Worklist};
use crate::budget::Pool;
use crate::compress::{Sample, Trainer, assess, cost_of};
use crate::store::{Generation, compressible_bytes};

/// How often a shard looks whether its dictionary is ready.
const TRAINING_POLL_MS: u64 = 2;
/// An estimate looks at no more keys than this in all its shards.
const MAX_ESTIMATED_KEYS: usize = 8 << 10;

/// What compressing would do for shards that have it off.
#[derive(Clone, Copy)]
pub struct CompressionEstimate {
    /// The size of the sampled values over what they would take.
    pub ratio: f64,
    /// Net of contexts and dictionaries.
    pub saved_bytes: usize,
}

/// Finding a dictionary.
impl Shard {
    pub fn set_trainer(&mut self, trainer: Trainer) {
        self.compressor.trainer = Some(trainer);
    }

    pub fn trainer(&self) -> Option<&Trainer> {
        self.compressor.trainer.as_ref()
    }

    /// The first is trained ahead of need, once the pool is half full.
    fn wants_sample(&self) -> bool {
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

    /// Takes a sample of the shards' values, and returns the trial of it. That takes some
    /// milliseconds, and needs no shard.
    pub fn prepare_estimate(
        shards: &mut [&mut Self],
    ) -> Option<impl FnOnce() -> Option<CompressionEstimate> + Send + use<>> {
        shards.iter().find(|shard| shard.compressor.expected_share(&shard.census()).is_some())?;
        let (mut sample, parts) = (Sample::default(), shards.len());
        for shard in shards.iter_mut() {
            let (mut part, generation) =
                (Sample::for_estimate(parts), shard.compressor.generation());
            let most_keys = MAX_ESTIMATED_KEYS / parts;
            while !shard.sample_for(generation, &mut part) && part.visited_keys < most_keys {}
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
}

/// Background work, and letting dictionaries go.
impl Shard {
    /// When [`tend_dictionaries`](Self::tend_dictionaries) next has work.
    #[inline]
    pub(super) fn dictionaries_due(&self) -> Option<u64> {
        if !self.settings.compresses && self.compressor.bytes() == 0 {
            return None;
        }
        let has_work = self.wants_sample()
            || self.is_compressing_large()
            || self.worklist.expansion.is_some()
            || self.compressor.has_unused_dictionary()
            || self.compressor.has_needless_encoder(&self.census(), self.settings.compresses)
            || self.should_vacate();
        has_work
            .then_some(self.now)
            .or(self.compressor.is_training().then_some(self.now + TRAINING_POLL_MS))
    }

    /// Returns false if there was nothing to do.
    pub(super) fn tend_dictionaries(&mut self) -> bool {
        if self.dictionaries_due().is_none() {
            return false;
        }
        if self.compressor.has_needless_encoder(&self.census(), self.settings.compresses) {
            self.stop_compressing();
        } else if self.compressor.has_unused_dictionary() {
            self.prune_dictionaries();
        } else {
            return self.conclude_study(Duration::ZERO)
                || self.continue_large().is_some()
                || self.continue_expansion().is_some()
                || (self.wants_sample() && self.study())
                || self.vacate();
        }
        true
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
