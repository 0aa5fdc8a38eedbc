//! What a shard notes so that it can say which keys are busy, which kinds of key earn their memory,
//! and where a missing key went.
//!
//! Commands, hits, misses and evictions are [sampled](sampler), so one that is passed over costs a
//! decrement. Only the [departures] of keys are all noted. The largest keys and the memory of each
//! prefix need no notes: a [survey] reads them from the way in which records are stored.
//!
//! Each part is sized by the shard's limit, and takes memory only as it is used.

mod departures;
mod fate;
mod hot;
mod prefixes;
mod sampler;
mod survey;

use ahash::RandomState;
use proto::hash_tag;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use self::departures::Departures;
pub use self::departures::{Departure, Reason};
pub use self::fate::{Fate, fate};
use self::hot::Traffic;
pub use self::hot::{Hot, HotKeys};
pub use self::prefixes::PrefixFigures;
use self::prefixes::Prefixes;
use self::sampler::Sampler;
pub use self::survey::{BigKey, largest_keys, prefixes};
use crate::hashing::hash_bytes;
use crate::store::{KeyName, Usage};

/// The part of the limit that the departures may take.
const DEPARTURES_SHARE: usize = 100;
/// So much of the limit pays for one counter of a busy key, and for one prefix.
const BYTES_PER_COUNTER: usize = 16 << 10;
const BYTES_PER_PREFIX: usize = 64 << 10;
/// The parts are resized once the limit has moved by this share.
const NOTICED_DRIFT_SHARE: usize = 8;
const REMEMBERED_USAGES: usize = 64;

/// What can befall a key, and is counted by prefix.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Hit,
    Miss,
    Eviction,
}

/// Stands for a key of one database. It tells nothing of the key's name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Fingerprint(u64);

impl Fingerprint {
    #[inline(always)]
    fn of_database(db: usize) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        Self((db as u64).wrapping_mul(GOLDEN_RATIO))
    }
}

pub(crate) struct Explainer {
    is_on: bool,
    hasher: RandomState,
    rng: SmallRng,
    /// The limit that the parts are sized for.
    scale: usize,
    commands: Sampler,
    /// By [`Outcome`].
    outcomes: [Sampler; 3],
    traffic: Traffic,
    prefixes: Prefixes,
    departures: Departures,
    /// The Unix second in which the shard last gave keys to another.
    last_gave: Option<u64>,
    /// The Unix second that some usages stand for. Victims share a few, and each takes a search.
    last_uses: [Option<(Usage, u32)>; REMEMBERED_USAGES],
}

impl Explainer {
    pub fn new(is_on: bool, seed: u64, now: u64) -> Self {
        Self {
            is_on,
            hasher: RandomState::with_seeds(seed, 1, 2, 3),
            rng: SmallRng::seed_from_u64(!seed),
            scale: 0,
            commands: Sampler::default(),
            outcomes: Default::default(),
            traffic: Traffic::new(now),
            prefixes: Prefixes::default(),
            departures: Departures::new(now / 1000),
            last_gave: None,
            last_uses: [None; _],
        }
    }

    /// Forgets everything.
    pub fn restart(&mut self, is_on: bool, now: u64) {
        *self = Self::new(is_on, self.hasher.hash_one(now), now);
    }

    pub fn reset_prefixes(&mut self) {
        (self.prefixes, self.outcomes) = Default::default();
    }

    pub fn fit(&mut self, limit: usize) {
        if self.is_on && limit.abs_diff(self.scale) >= self.scale / NOTICED_DRIFT_SHARE {
            self.scale = limit;
            self.departures.fit(limit / DEPARTURES_SHARE);
            self.traffic.fit(limit / BYTES_PER_COUNTER);
            self.prefixes.prune(limit / BYTES_PER_PREFIX);
        }
    }

    /// What it has allocated.
    pub fn bytes(&self) -> usize {
        self.traffic.bytes() + self.prefixes.bytes() + self.departures.bytes()
    }

    #[inline(always)]
    fn fingerprint(&self, (db, key): KeyName) -> Fingerprint {
        Fingerprint(hash_bytes(&self.hasher, key) ^ Fingerprint::of_database(db).0)
    }
}

/// Busy keys.
impl Explainer {
    /// Counts a command. If it is sampled, [`take_command`](Self::take_command) must follow.
    #[inline(always)]
    pub fn samples_command(&mut self) -> bool {
        self.commands.is_due()
    }

    /// Counts an outcome unless it is to be sampled, and returns whether it did.
    #[inline(always)]
    pub fn count_unsampled(&mut self, outcome: Outcome) -> bool {
        self.outcomes[outcome as usize].count_unless_due()
    }

    /// How many commands the sampled one stands for, unless nothing is being noted.
    pub fn take_command(&mut self, now: u64) -> Option<f32> {
        self.fade(now);
        self.commands.take(self.is_on, &mut self.rng)
    }

    pub fn note_commands(&mut self, name @ (_, key): KeyName, commands: f32, now: u64) {
        self.fade(now);
        let tag = hash_tag(key).map(|tag| self.fingerprint((0, tag)));
        self.traffic.add(name, self.fingerprint(name), tag, commands);
    }

    pub fn hot_keys(&mut self, now: u64) -> HotKeys {
        self.fade(now);
        self.traffic.report(now)
    }

    /// The recent commands on a key, if it is among the busiest.
    pub fn recent_commands(&self, name: KeyName, now: u64) -> Option<f32> {
        self.traffic.commands_on(self.fingerprint(name), now)
    }

    #[inline]
    fn fade(&mut self, now: u64) {
        if let Some(factor) = self.traffic.fade(now) {
            self.commands.fade(factor);
        }
    }
}

/// Prefixes.
impl Explainer {
    /// Counts an outcome. If it is sampled, [`note_outcome`](Self::note_outcome) must follow.
    #[inline(always)]
    pub fn samples(&mut self, outcome: Outcome) -> bool {
        self.outcomes[outcome as usize].is_due()
    }

    #[cold]
    pub fn note_outcome(&mut self, outcome: Outcome, name @ (_, key): KeyName) {
        let sampler = &mut self.outcomes[outcome as usize];
        let Some(count) = sampler.take(self.is_on, &mut self.rng) else { return };
        let figures = self.prefixes.of_key(key, self.fingerprint(name));
        *match outcome {
            Outcome::Hit => &mut figures.hits,
            Outcome::Miss => &mut figures.misses,
            Outcome::Eviction => &mut figures.evictions,
        } += f64::from(count);
        self.prefixes.prune(self.scale / BYTES_PER_PREFIX);
    }
}

/// Departures.
impl Explainer {
    #[inline]
    pub fn note_departure(&mut self, name: KeyName, reason: Reason, now: u64) {
        if self.is_on {
            self.departures.push(self.fingerprint(name), reason, now / 1000);
        }
    }

    /// For a database that is too large to go through.
    pub fn note_flush(&mut self, db: usize, now: u64) {
        if self.is_on {
            self.departures.push(Fingerprint::of_database(db), Reason::Flushed, now / 1000);
        }
    }

    /// How many departures it can remember.
    pub fn departure_capacity(&self) -> usize {
        if self.is_on { self.departures.capacity() } else { 0 }
    }

    /// Its departures so far may be of keys that now belong to another shard.
    #[inline]
    pub fn note_gift(&mut self, now: u64) {
        self.last_gave = Some(now / 1000);
    }

    /// Takes over from a shard that is no longer used. Its fingerprints mean nothing here.
    pub fn succeed(&mut self, leaving: &mut Self, now: u64) {
        self.prefixes.absorb(&std::mem::take(&mut leaving.prefixes));
        self.prefixes.prune(self.scale / BYTES_PER_PREFIX);
        self.departures.miss_until(now / 1000);
    }

    /// Up to the Unix second `until`.
    fn last_departure(&self, name @ (db, _): KeyName, until: u64) -> Option<Departure> {
        self.departures.latest(self.fingerprint(name), Fingerprint::of_database(db), until)
    }

    /// How long a victim had been unused. `ask` works that out, unless it is known.
    #[inline]
    pub fn idle_seconds(&mut self, usage: Usage, now: u64, ask: impl FnOnce() -> u64) -> u64 {
        let (place, second) = (usage.0 ^ usage.0 >> 3, (now / 1000) as u32);
        let memo = &mut self.last_uses[place as usize % REMEMBERED_USAGES];
        match *memo {
            Some((known, last_use)) if known == usage => second.saturating_sub(last_use).into(),
            _ => {
                let idle = ask();
                *memo = Some((usage, second.saturating_sub(idle as u32)));
                idle
            }
        }
    }
}
