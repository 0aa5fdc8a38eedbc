//! The adaptive policy: evict the key that promises the fewest hits for the memory it takes.
//!
//! It follows LHD (Beckmann, Chen and Cidon, NSDI 2018). A key has a class, which grows with the
//! separate occasions on which it was used, and an [age](ages) since its last use. The [`model`]
//! learns from the shard's own traffic how soon such keys are hit, so the policy acts like LRU
//! where recency predicts best, like LFU where frequency does, and holds on to part of a loop that
//! would defeat both. The [`ghost`] lets an evicted key keep its class.
//!
//! Hits per byte alone would starve large values, however regularly they are read. So a large value
//! that has been reused is protected for as long as LRU would keep it, which is the [`horizon`].
//! Protected values therefore take no more memory than they would under LRU.

mod ages;
mod ghost;
mod horizon;
mod lesson;
mod model;

use self::ages::{Ages, EPOCHS_PER_TURNOVER};
use self::ghost::Ghost;
use self::horizon::Horizon;
use self::model::Model;
use super::clock::{RecencyClock, STAMP_BITS};
use super::{Footprint, Victim};

/// Ranks are finer than ages, so more keys are worth comparing than under other policies.
const EXTRA_SAMPLES: u32 = 2;
const MAX_VICTIM_WEIGHT: f32 = 32.0;
pub const CLASS_BITS: u32 = 3;
const CLASSES: usize = 1 << CLASS_BITS;
/// What the ghost may take, all of which counts against the budget.
const BYTES_PER_KEY: usize = 3;
/// Keys this young go only if nothing else can, so that a writer can read back what it wrote.
const FRESH_BINS: usize = 2;
/// Hits this close together are one occasion, and say little about the long run.
const BURST_BINS: usize = 3;
const EPOCHS_PER_FIT: usize = 4;
/// A value is large if it takes this many times the memory of the average key.
const LARGE_FACTOR: f32 = 1.5;
/// The class of a key that has been used on two separate occasions.
const REUSED_CLASS: u8 = 2;
/// The worth of a key that goes only if nothing else can. No `f32` of hits has these bits.
const PROTECTED: u32 = u32::MAX;
/// A key that is about to expire will miss soon anyway, so its hits save less.
const MAX_EXPIRY_DISCOUNT: f32 = 0.5;

pub struct Adaptive {
    ages: Ages,
    model: Model,
    ghost: Ghost,
    horizon: Horizon,
    /// The cost above which a key is large.
    large_bytes: usize,
    /// The number of the present epoch, which wraps.
    epoch: u16,
    /// What the ghost is allowed. It rises a little with each new key, so no write pays for it all.
    allowance: usize,
    /// Keys that may be evicted, as of the last eviction.
    eligible: usize,
    /// How many average keys the last victim was worth in bytes, from one up.
    victim_weight: f32,
    /// Since the epoch began.
    inserted_keys: usize,
    evicted_bytes: usize,
    epochs_since_fit: usize,
    evicted_bytes_since_fit: usize,
    fitted_at_ms: u64,
    /// How long it takes, at the present rate, to replace every key.
    turnover_ms: f32,
}

impl Adaptive {
    pub fn new(clock: &mut RecencyClock, now: u64) -> Self {
        Self {
            ages: Ages::new(clock.next_tick(now)),
            model: Model::new(),
            ghost: Ghost::default(),
            horizon: Horizon::default(),
            large_bytes: usize::MAX,
            epoch: 0,
            allowance: 0,
            eligible: 0,
            victim_weight: 1.0,
            inserted_keys: 0,
            evicted_bytes: 0,
            epochs_since_fit: 0,
            evicted_bytes_since_fit: 0,
            fitted_at_ms: now,
            turnover_ms: 0.0,
        }
    }

    /// What it has learnt, for a shard that has no keys yet.
    pub fn without_keys(&self) -> Self {
        let (ages, model, horizon) = (self.ages.clone(), self.model.clone(), self.horizon.clone());
        Self { ages, model, horizon, ghost: Ghost::default(), allowance: 0, ..*self }
    }

    pub fn bytes(&self) -> usize {
        self.allowance
    }

    /// How long it takes, at the present rate, to replace every key. Zero until that is known.
    pub fn turnover_ms(&self) -> u64 {
        self.turnover_ms as u64
    }

    /// Gives back what `keys` keys do not pay for.
    #[inline]
    pub fn shrink_to(&mut self, keys: usize) {
        self.allowance = self.allowance.min(BYTES_PER_KEY * keys);
        if self.ghost.bytes() > self.allowance {
            self.ghost.fit(self.allowance);
        }
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.ghost.prefetch(hash);
    }

    /// The class of a key that joins `keys` others.
    #[inline]
    pub fn inserted(&mut self, hash: u64, keys: usize, clock: &mut RecencyClock, now: u64) -> u8 {
        self.allowance += 4 * BYTES_PER_KEY;
        self.shrink_to(keys + 1);
        self.inserted_keys += 1;
        if self.inserted_keys > keys / EPOCHS_PER_TURNOVER {
            self.begin_epoch(clock, now);
        }
        self.ghost.recall(hash, self.epoch, self.horizon.epochs() as u16).map_or(0, promoted)
    }

    /// The new class of a key that is hit, and was last used at `tick`.
    #[inline]
    pub fn hit(&mut self, class: u8, tick: u64, is_eligible: impl FnOnce() -> bool) -> u8 {
        if is_eligible() {
            self.model.count_hit(class, self.ages.bin(tick));
        }
        if self.ages.is_younger(tick, BURST_BINS) {
            return class.max(1);
        }
        promoted(class)
    }

    /// Keys to rank for the next eviction, where other policies rank `usual`. A few large keys
    /// among many small ones take a longer search, which each pays for when it goes.
    #[inline]
    pub fn samples(&self, usual: u32) -> u32 {
        ((usual + EXTRA_SAMPLES) as f32 * self.victim_weight) as u32
    }

    /// Lower ranks are evicted first. `idle_ticks` breaks ties.
    #[inline(always)]
    pub fn rank(&mut self, class: u8, tick: u64, idle_ticks: u64, key: Footprint, now: u64) -> u64 {
        let bin = self.ages.bin(tick);
        let mut worth = self.model.visit(class, bin, key.cost()) / key.cost() as f32;
        if let Some(deadline) = key.deadline {
            let left_ms = deadline.saturating_sub(now) as f32 + 1.0;
            worth *= 1.0 - MAX_EXPIRY_DISCOUNT * self.turnover_ms / (self.turnover_ms + left_ms);
        }
        let is_regular = self.is_large(key)
            && class >= REUSED_CLASS
            && self.ages.is_within(tick, self.horizon.epochs());
        let worth = if bin < FRESH_BINS || is_regular { PROTECTED } else { worth.to_bits() };
        u64::from(worth) << STAMP_BITS | !idle_ticks & ((1 << STAMP_BITS) - 1)
    }

    /// Notes an eviction from a shard of `limit` bytes.
    #[inline]
    pub fn evicted(
        &mut self,
        victim: Victim,
        class: u8,
        limit: usize,
        clock: &mut RecencyClock,
        now: u64,
    ) {
        let Victim { hash, bytes, eligible } = victim;
        self.eligible = eligible;
        self.victim_weight =
            (bytes as f32 * eligible as f32 / limit as f32).clamp(1.0, MAX_VICTIM_WEIGHT);
        self.ghost.fit(self.allowance);
        if !self.is_large(Footprint { bytes, deadline: None }) {
            self.ghost.remember(hash, class);
        } else if class != REUSED_CLASS {
            // A large value of that class was protected once, in vain, and starts over.
            self.ghost.remember_epoch(hash, self.epoch);
        }
        // Values that are large or growing turn a shard over with few new keys.
        self.evicted_bytes += bytes;
        if self.evicted_bytes > 2 * (limit / EPOCHS_PER_TURNOVER) {
            self.begin_epoch(clock, now);
        }
    }

    #[inline(always)]
    fn is_large(&self, key: Footprint) -> bool {
        key.cost() > self.large_bytes
    }

    #[cold]
    fn begin_epoch(&mut self, clock: &mut RecencyClock, now: u64) {
        self.evicted_bytes_since_fit += self.evicted_bytes;
        self.epoch = self.epoch.wrapping_add(1);
        (self.inserted_keys, self.evicted_bytes) = (0, 0);
        self.ages.begin_epoch(clock.next_tick(now));
        self.epochs_since_fit += 1;
        if self.epochs_since_fit >= EPOCHS_PER_FIT {
            self.fit(now);
        }
    }

    fn fit(&mut self, now: u64) {
        let epochs = std::mem::take(&mut self.epochs_since_fit);
        let evicted_bytes = std::mem::take(&mut self.evicted_bytes_since_fit) as f32;
        if let Some(sizes) = self.model.fit(epochs, self.eligible) {
            self.large_bytes = (LARGE_FACTOR * sizes.mean_bytes) as usize;
            let byte_epochs = sizes.mean_bytes * (self.eligible * epochs) as f32;
            let reused = sizes.hit_bytes.map(|bytes| bytes / byte_epochs);
            self.horizon.update(reused, evicted_bytes / byte_epochs);
        }
        let elapsed_ms = now.saturating_sub(std::mem::replace(&mut self.fitted_at_ms, now));
        self.turnover_ms = elapsed_ms as f32 * EPOCHS_PER_TURNOVER as f32 / epochs as f32;
    }
}

/// Class 0 has never been hit, and class 1 only just after its creation.
#[inline]
fn promoted(class: u8) -> u8 {
    (class + 1).clamp(REUSED_CLASS, CLASSES as u8 - 1)
}
