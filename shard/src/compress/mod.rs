//! Compressing cold values with a dictionary that the shard trains on its own values.
//!
//! ```text
//! sample ─▶ phrases ─▶ training ─▶ Verdict ─▶ Compressor ─▶ codec
//! └ shard ┘ └───── the trainer's thread ────┘ └──────── shard ───────┘
//! ```
//!
//! A [`Compressor`] has a shard's dictionaries, and knows when to look for a better one. It sees no
//! keys: `shard/compression.rs` decides which values are compressed and when, and each database holds
//! on to the dictionaries of its own values, so that none can go while a value needs it.

mod codec;
mod outlook;
mod phrases;
mod sample;
mod training;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

pub(crate) use self::codec::{
    BLOCK_BYTES, DICTIONARY_SLOTS, Dictionary, Encoder, Encoding, LEAST_SAVED_SHARE,
    MAX_SHORT_BYTES, MAX_VALUE_BYTES, MIN_VALUE_BYTES,
};
pub use self::codec::{Compressed, LongString};
use self::outlook::Outlook;
pub(crate) use self::sample::Sample;
pub use self::training::train_dictionary;
pub(crate) use self::training::{Verdict, assess};
use crate::store::{Census, Generation};

/// Runs a job of some milliseconds on another thread.
pub type Trainer = Arc<dyn Fn(Box<dyn FnOnce() + Send>) + Send + Sync>;

/// Fewer values than this could not pay for a dictionary.
const MIN_STUDIED_BYTES: usize = 1 << 20;
/// What is kept of the buffers for one compressed and one expanded value.
const BUFFER_BYTES: usize = 4 * BLOCK_BYTES;
/// The share that values are taken to save until a sample has shown it.
const GUESSED_SHARE: f32 = 0.125;

/// The search for a dictionary.
#[derive(Default)]
enum Study {
    #[default]
    Idle,
    Sampling(Box<Sample>),
    Training(Receiver<Verdict>),
}

#[derive(Default)]
pub(crate) struct Compressor {
    /// Present while compressing pays.
    encoder: Option<Box<Encoder>>,
    /// Earlier dictionaries that values still use, oldest first.
    retired: Vec<Arc<Dictionary>>,
    generation: Generation,
    study: Study,
    /// Absent until the first verdict.
    outlook: Option<Outlook>,
    bytes: usize,
    /// Without one, the shard trains on the spot.
    pub trainer: Option<Trainer>,
}

impl Compressor {
    /// What contexts and dictionaries count against the budget.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn encoder(&mut self) -> Option<&mut Encoder> {
        self.encoder.as_deref_mut()
    }

    /// The generation of the current dictionary.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    pub fn dictionaries(&self) -> usize {
        self.retired.len() + usize::from(self.encoder.is_some())
    }

    /// The share of its bytes that a value is expected to save, if values can be compressed now or
    /// once a study has ended.
    #[inline]
    pub fn expected_share(&self, census: &Census) -> Option<f32> {
        let is_possible = self.encoder.is_some() || self.can_study(census);
        match &self.outlook {
            Some(outlook) => (is_possible && (self.encoder.is_some() || outlook.pays(census)))
                .then_some(outlook.saved_share),
            None => is_possible.then_some(GUESSED_SHARE),
        }
    }

    /// Notes that a try has left `stored_len` of a value's `len` bytes.
    pub fn count_try(&mut self, len: usize, stored_len: usize, census: &Census) {
        if let Some(outlook) = &mut self.outlook {
            outlook.count_try(len, stored_len, census);
        }
    }

    /// Notes a write that found no room.
    #[inline]
    pub fn count_write(&mut self, bytes: usize) {
        if let Some(outlook) = &mut self.outlook {
            outlook.count_write(bytes);
        }
    }
}

/// Studies.
impl Compressor {
    /// Whether [`sample`](Self::sample) has one to fill.
    pub fn wants_sample(&self, census: &Census, now: u64) -> bool {
        let is_due = |outlook: &Outlook| match self.encoder {
            Some(_) => outlook.is_outdated(census),
            None => outlook.deserves_another_look(census, now),
        };
        match self.study {
            Study::Idle => self.can_study(census) && self.outlook.as_ref().is_none_or(is_due),
            Study::Sampling(_) => true,
            Study::Training(_) => false,
        }
    }

    /// Lets `fill` add to the sample, and has that assessed once `fill` says that it is complete.
    pub fn sample(&mut self, fill: impl FnOnce(&mut Sample) -> bool) {
        let mut sample = match std::mem::take(&mut self.study) {
            Study::Sampling(sample) => sample,
            _ => Box::new(Sample::for_training()),
        };
        if !fill(&mut sample) {
            self.study = Study::Sampling(sample);
            return;
        }
        let (current, (sender, verdict)) =
            (self.encoder.as_deref().map(Encoder::fork), sync_channel(1));
        // A shard that has been flushed meanwhile no longer listens.
        let job = move || _ = sender.send(assess(&sample, current.map(|make| make())));
        self.study = Study::Training(verdict);
        match &self.trainer {
            Some(trainer) => trainer(Box::new(job)),
            None => job(),
        }
    }

    pub fn abandon_study(&mut self) {
        self.study = Study::Idle;
    }

    pub fn is_training(&self) -> bool {
        matches!(self.study, Study::Training(_))
    }

    pub fn is_training_first(&self) -> bool {
        self.is_training() && self.encoder.is_none()
    }

    /// Acts on the verdict if it comes within `patience`, and returns how long it took to reach.
    pub fn conclude(&mut self, patience: Duration, census: &Census, now: u64) -> Option<Duration> {
        let Study::Training(verdict) = &self.study else { return None };
        let Verdict { encoder: fresh, saved_share, elapsed } =
            verdict.recv_timeout(patience).ok()?;
        self.study = Study::Idle;
        let cost = fresh.as_ref().or(self.encoder.as_deref()).map_or(0, cost_of);
        let fruitless = self.outlook.as_ref().filter(|_| fresh.is_none());
        let outlook = Outlook::new(saved_share, cost, fruitless, census, now);
        let pays = outlook.pays(census);
        if fresh.is_some() || !pays {
            self.replace_encoder(fresh.filter(|_| pays));
        }
        self.outlook = Some(outlook);
        Some(elapsed)
    }

    fn can_study(&self, census: &Census) -> bool {
        census.raw_bytes() >= MIN_STUDIED_BYTES
            && census.untried_bytes > 0
            && self.dictionaries() < DICTIONARY_SLOTS
    }
}

/// Letting dictionaries go.
impl Compressor {
    /// Forgets all that it has learned, but for the dictionaries that values still use.
    pub fn stop(&mut self) {
        (self.study, self.outlook) = (Study::Idle, None);
        self.replace_encoder(None);
    }

    /// Whether it keeps an encoder for a shard that has next to nothing left to use it on.
    pub fn has_needless_encoder(&self, census: &Census, is_on: bool) -> bool {
        self.encoder.is_some()
            && (census.raw_bytes() < MIN_STUDIED_BYTES / 2
                || !(is_on || census.compressed_keys > 0))
    }

    /// The dictionary whose values must be compressed anew before another can be trained.
    pub fn dictionary_in_the_way(&self) -> Option<&Arc<Dictionary>> {
        self.retired.first().filter(|_| self.dictionaries() >= DICTIONARY_SLOTS)
    }

    pub fn has_unused_dictionary(&self) -> bool {
        self.retired.iter().any(|dictionary| Arc::strong_count(dictionary) == 1)
    }

    /// Keeps only the retired dictionaries that `is_used` holds for.
    pub fn prune(&mut self, is_used: impl FnMut(&Arc<Dictionary>) -> bool) {
        self.retired.retain(is_used);
        self.bytes = self.recount();
    }

    fn replace_encoder(&mut self, new: Option<Encoder>) {
        if new.is_some() {
            self.generation = self.generation.next();
        }
        let old = std::mem::replace(&mut self.encoder, new.map(Box::new));
        self.retired.extend(old.map(|encoder| encoder.dictionary().clone()));
        self.prune(|dictionary| Arc::strong_count(dictionary) > 1);
    }

    /// Panics unless it counts each of the dictionaries that are `in_use` against the budget.
    pub fn audit<'a>(&self, in_use: impl Iterator<Item = &'a Arc<Dictionary>>) {
        let own = || self.retired.iter().chain(self.encoder.as_deref().map(Encoder::dictionary));
        for dictionary in in_use {
            assert!(own().any(|own| Arc::ptr_eq(own, dictionary)));
        }
        assert!(self.dictionaries() <= DICTIONARY_SLOTS);
        assert_eq!(self.bytes, self.recount());
    }

    fn recount(&self) -> usize {
        let retired: usize = self.retired.iter().map(|dictionary| dictionary.bytes()).sum();
        match &self.encoder {
            Some(encoder) => retired + cost_of(encoder),
            None if retired > 0 => retired + Dictionary::decoder_bytes() + BUFFER_BYTES,
            None => 0,
        }
    }
}

/// The memory that compressing with `encoder` takes.
pub(crate) fn cost_of(encoder: &Encoder) -> usize {
    encoder.bytes() + Dictionary::decoder_bytes() + BUFFER_BYTES
}
