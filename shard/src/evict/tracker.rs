//! What the policies remember of each key, and how they rank keys by it.
//!
//! A [`Usage`] says which format it is in, so the policy can change on a full shard: a key keeps
//! its old format until it is next used, and is translated when it is ranked.

pub mod history;
mod moving;
mod worth;

use rand::RngExt;
use rand::rngs::SmallRng;

use super::adaptive::{Adaptive, CLASS_BITS};
use super::clock::{RecencyClock, STAMP_BITS};
use super::{Footprint, Victim};
use crate::settings::{Ranking, Settings, Victims};
use crate::store::Usage;

/// New keys start above zero, so that they are not evicted before they can be used.
const NEW_KEY_FREQUENCY: u8 = 5;
const FREQUENCY_FORMAT: u32 = 1 << STAMP_BITS;
const CLASS_FORMAT: u32 = 2 << STAMP_BITS;
const SHORT_STAMP_BITS: u32 = STAMP_BITS + 1 - CLASS_BITS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// A change that builds on the value.
    Write,
    /// A write that would have done as well without the old value.
    Replace,
}

#[derive(Clone, Copy)]
enum Memory {
    Recency {
        stamp: u32,
    },
    /// A logarithmic counter, and the minute of the last use.
    Frequency {
        counter: u8,
        minute: u16,
    },
    /// The adaptive policy's class, and as much of a stamp as fits beside it.
    Class {
        class: u8,
        stamp: u32,
    },
}

impl From<Usage> for Memory {
    #[inline]
    fn from(Usage(bits): Usage) -> Self {
        match bits {
            ..FREQUENCY_FORMAT => Self::Recency { stamp: bits },
            FREQUENCY_FORMAT..CLASS_FORMAT => {
                Self::Frequency { counter: bits as u8, minute: (bits >> 8) as u16 }
            }
            _ => Self::Class { class: (bits % (1 << CLASS_BITS)) as u8, stamp: bits >> CLASS_BITS },
        }
    }
}

impl From<Memory> for Usage {
    #[inline(always)]
    fn from(memory: Memory) -> Self {
        match memory {
            Memory::Recency { stamp } => Self(stamp),
            Memory::Frequency { counter, minute } => {
                Self(FREQUENCY_FORMAT | u32::from(minute) << 8 | u32::from(counter))
            }
            Memory::Class { class, stamp } => Self(
                CLASS_FORMAT | (stamp % (1 << SHORT_STAMP_BITS)) << CLASS_BITS | u32::from(class),
            ),
        }
    }
}

pub struct Tracker {
    settings: Settings,
    ranking: Ranking,
    /// True of most rankings, and quicker to test than which one it is.
    stamps_every_use: bool,
    /// Present under an adaptive policy with a limit. Without a limit, that policy is LRU.
    adaptive: Option<Box<Adaptive>>,
    /// A copy of what `adaptive` takes, since every write asks.
    bytes: usize,
    clock: RecencyClock,
    rng: SmallRng,
    now: u64,
}

impl Tracker {
    pub fn new(settings: Settings, rng: SmallRng, now: u64) -> Self {
        let (ranking, clock) = (settings.policy.ranking(), RecencyClock::new(now));
        let mut tracker = Self {
            settings,
            ranking,
            stamps_every_use: false,
            adaptive: None,
            bytes: 0,
            clock,
            rng,
            now,
        };
        tracker.configure(settings);
        tracker
    }

    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.ranking = settings.policy.ranking();
        self.stamps_every_use = matches!(
            self.ranking,
            Ranking::LeastRecentlyUsed | Ranking::SoonestToExpire | Ranking::Random
        );
        if self.ranking == Ranking::Adaptive && settings.maxmemory.is_some() {
            self.adaptive.get_or_insert_with(|| Adaptive::new(&mut self.clock, self.now).into());
        } else {
            (self.adaptive, self.bytes) = (None, 0);
        }
    }

    #[inline]
    pub fn advance(&mut self, now: u64) {
        self.now = now;
        self.clock.advance(now);
    }

    /// What the policy's own state counts against the budget.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives back the state that a shard of `all_keys` has no need for.
    #[inline]
    pub fn shrink_to(&mut self, all_keys: impl FnOnce() -> usize) {
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.shrink_to(all_keys());
            self.bytes = adaptive.bytes();
        }
    }

    /// Starts loading what [`created`](Self::created) will need for the key with this hash.
    #[inline]
    pub fn prefetch(&self, hash: impl FnOnce() -> u64) {
        if let Some(adaptive) = &self.adaptive {
            adaptive.prefetch(hash());
        }
    }

    /// The usage of a new key in a database of `keys`, in a shard of `all_keys`.
    #[inline]
    pub fn created(&mut self, hash: u64, keys: usize, all_keys: impl FnOnce() -> usize) -> Usage {
        match (self.ranking, &mut self.adaptive) {
            (Ranking::LeastFrequentlyUsed, _) => {
                self.clock.count_stamp(keys, self.settings.maxmemory.is_some(), self.now);
                self.counted(NEW_KEY_FREQUENCY)
            }
            (_, None) => self.stamped(keys),
            (_, Some(adaptive)) => {
                let class = adaptive.inserted(hash, all_keys(), &mut self.clock, self.now);
                self.bytes = adaptive.bytes();
                self.classed(class)
            }
        }
    }

    #[inline(always)]
    pub fn accessed(&mut self, usage: Usage, access: Access, keys: usize, expires: bool) -> Usage {
        match self.ranking {
            _ if self.stamps_every_use => self.restamped(usage, keys),
            Ranking::LeastFrequentlyUsed => self.counted_once_more(usage),
            Ranking::LeastRecentlyModified if access == Access::Read => usage,
            Ranking::Adaptive if self.adaptive.is_some() => self.reclassed(usage, access, expires),
            _ => self.restamped(usage, keys),
        }
    }

    #[inline(always)]
    fn restamped(&mut self, usage: Usage, keys: usize) -> Usage {
        if usage.0 == self.clock.stamp() { usage } else { self.stamped(keys) }
    }

    /// Lower ranks are evicted first.
    #[inline(always)]
    pub fn rank(&mut self, usage: Usage, key: impl FnOnce() -> Footprint) -> u64 {
        match self.ranking {
            Ranking::LeastRecentlyUsed | Ranking::LeastRecentlyModified => self.last_tick(usage),
            // Most keys tie. Left to the order of the sweep, the newest would always lose.
            Ranking::LeastFrequentlyUsed => {
                u64::from(self.frequency(usage)) << 32 | u64::from(self.rng.random::<u32>())
            }
            Ranking::SoonestToExpire => key().deadline.unwrap_or(u64::MAX),
            Ranking::Random => self.rng.random::<u32>().into(),
            Ranking::Adaptive => {
                let (tick, present) = (self.last_tick(usage), self.clock.tick());
                self.adaptive.as_mut().map_or(tick, |adaptive| {
                    adaptive.rank(class_of(usage), tick, present - tick, key(), self.now)
                })
            }
        }
    }

    /// Lower ones are compressed first. Unlike [`rank`](Self::rank), this teaches the policy nothing.
    #[inline]
    pub fn warmth(&self, usage: Usage) -> u64 {
        match self.ranking {
            Ranking::LeastFrequentlyUsed => self.frequency(usage).into(),
            _ => self.last_tick(usage),
        }
    }

    /// Keys to rank for each eviction.
    #[inline]
    pub fn samples(&self) -> u32 {
        let usual = self.settings.samples;
        self.adaptive.as_ref().map_or(usual, |adaptive| adaptive.samples(usual))
    }

    #[inline]
    pub fn evicted(&mut self, usage: Usage, victim: impl FnOnce() -> Victim) {
        if let Some(adaptive) = &mut self.adaptive {
            let limit = self.settings.maxmemory.unwrap_or(0) as usize;
            adaptive.evicted(victim(), class_of(usage), limit, &mut self.clock, self.now);
        }
    }

    pub fn idle_seconds(&self, usage: Usage) -> u64 {
        match usage.into() {
            Memory::Frequency { minute, .. } => u64::from(self.minute().wrapping_sub(minute)) * 60,
            _ => (self.now / 1000).saturating_sub(self.clock.second_of(self.last_tick(usage))),
        }
    }

    /// The logarithmic counter, less one for each decay period since the last use.
    #[inline]
    pub fn frequency(&self, usage: Usage) -> u8 {
        let counter = match usage.into() {
            Memory::Frequency { counter, .. } => counter,
            Memory::Recency { .. } => NEW_KEY_FREQUENCY,
            Memory::Class { class, .. } => NEW_KEY_FREQUENCY + class,
        };
        let period = u64::from(self.settings.lfu_decay_minutes) * 60;
        let periods = self.idle_seconds(usage).checked_div(period).unwrap_or(0);
        counter.saturating_sub(periods.try_into().unwrap_or(u8::MAX))
    }

    /// The usage of a key that moves here, perhaps from another shard, given the usage that it
    /// would have as a new key. Frequencies and classes mean the same everywhere; stamps do not,
    /// and the move is a use anyway.
    pub fn adopted(&mut self, usage: Usage, as_new: Usage) -> Usage {
        match (usage.into(), as_new.into()) {
            (Memory::Frequency { .. }, Memory::Frequency { .. }) => self.counted_once_more(usage),
            (_, Memory::Class { .. }) => self.classed(class_of(usage)),
            _ => as_new,
        }
    }

    #[inline(never)]
    fn reclassed(&mut self, usage: Usage, access: Access, expires: bool) -> Usage {
        let (mut class, tick) = (class_of(usage), self.last_tick(usage));
        if let Some(adaptive) = self.adaptive.as_mut().filter(|_| access != Access::Replace) {
            let victims = self.settings.policy.victims();
            class = adaptive.hit(class, tick, || victims == Victims::All || expires);
        }
        self.classed(class)
    }

    #[inline]
    fn classed(&self, class: u8) -> Usage {
        Memory::Class { class, stamp: self.clock.stamp() }.into()
    }

    #[inline]
    fn last_tick(&self, usage: Usage) -> u64 {
        match usage.into() {
            Memory::Recency { stamp } => self.clock.tick_of(stamp, STAMP_BITS),
            Memory::Class { stamp, .. } => self.clock.tick_of(stamp, SHORT_STAMP_BITS),
            Memory::Frequency { .. } => {
                self.clock.tick_at((self.now / 1000).saturating_sub(self.idle_seconds(usage) + 60))
            }
        }
    }

    #[inline(always)]
    fn stamped(&mut self, keys: usize) -> Usage {
        let stamp = self.clock.stamp();
        self.clock.count_stamp(keys, self.settings.maxmemory.is_some(), self.now);
        Memory::Recency { stamp }.into()
    }

    /// The higher the counter, the less likely a use is to raise it.
    #[inline(never)]
    fn counted_once_more(&mut self, usage: Usage) -> Usage {
        let counter = self.frequency(usage);
        let above_new = u64::from(counter.saturating_sub(NEW_KEY_FREQUENCY));
        let odds = above_new * u64::from(self.settings.lfu_log_factor);
        let raised = self.rng.random_range(0..=odds) == 0;
        self.counted(counter.saturating_add(u8::from(raised)))
    }

    fn counted(&self, counter: u8) -> Usage {
        Memory::Frequency { counter, minute: self.minute() }.into()
    }

    fn minute(&self) -> u16 {
        (self.now / 60_000) as u16
    }
}

#[inline]
fn class_of(usage: Usage) -> u8 {
    match usage.into() {
        Memory::Class { class, .. } => class,
        Memory::Frequency { counter, .. } => {
            counter.saturating_sub(NEW_KEY_FREQUENCY).min((1 << CLASS_BITS) - 1)
        }
        Memory::Recency { .. } => 0,
    }
}
