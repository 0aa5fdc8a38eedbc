//! What the policies remember of each key, and how they rank keys by it.
//!
//! A [`Usage`] says which format it is in, so the policy can change on a full shard: a key keeps
//! its old format until it is next used, and is translated when it is ranked.

use rand::RngExt;
use rand::rngs::SmallRng;

use super::clock::{RecencyClock, STAMP_BITS};
use crate::settings::{Ranking, Settings};
use crate::store::Usage;

/// New keys start above zero, so that they are not evicted before they can be used.
const NEW_KEY_FREQUENCY: u8 = 5;
const FREQUENCY_FORMAT: u32 = 1 << STAMP_BITS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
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
}

impl From<Usage> for Memory {
    #[inline]
    fn from(Usage(bits): Usage) -> Self {
        match bits & FREQUENCY_FORMAT {
            0 => Self::Recency { stamp: bits },
            _ => Self::Frequency { counter: bits as u8, minute: (bits >> 8) as u16 },
        }
    }
}

impl From<Memory> for Usage {
    #[inline]
    fn from(memory: Memory) -> Self {
        match memory {
            Memory::Recency { stamp } => Self(stamp),
            Memory::Frequency { counter, minute } => {
                Self(FREQUENCY_FORMAT | u32::from(minute) << 8 | u32::from(counter))
            }
        }
    }
}

pub struct Tracker {
    settings: Settings,
    ranking: Ranking,
    clock: RecencyClock,
    rng: SmallRng,
    now: u64,
}

impl Tracker {
    pub fn new(settings: Settings, rng: SmallRng, now: u64) -> Self {
        let ranking = settings.policy.ranking();
        Self { settings, ranking, clock: RecencyClock::new(now), rng, now }
    }

    pub fn configure(&mut self, settings: Settings) {
        self.settings = settings;
        self.ranking = settings.policy.ranking();
    }

    #[inline]
    pub fn advance(&mut self, now: u64) {
        self.now = now;
        self.clock.advance(now);
    }

    /// The usage of a new key in a database of `keys`.
    #[inline]
    pub fn created(&mut self, keys: usize) -> Usage {
        match self.ranking {
            Ranking::LeastFrequentlyUsed => self.counted(NEW_KEY_FREQUENCY),
            _ => self.stamped(keys),
        }
    }

    #[inline]
    pub fn accessed(&mut self, usage: Usage, access: Access, keys: usize) -> Usage {
        match self.ranking {
            Ranking::LeastFrequentlyUsed => self.counted_once_more(usage),
            Ranking::LeastRecentlyModified if access == Access::Read => usage,
            _ if usage.0 == self.clock.stamp() => usage,
            _ => self.stamped(keys),
        }
    }

    /// Lower ranks are evicted first.
    #[inline]
    pub fn rank(&mut self, usage: Usage, deadline: impl FnOnce() -> Option<u64>) -> u64 {
        match self.ranking {
            Ranking::LeastRecentlyUsed | Ranking::LeastRecentlyModified => self.last_tick(usage),
            // Most keys tie. Left to the order of the sweep, the newest would always lose.
            Ranking::LeastFrequentlyUsed => {
                u64::from(self.frequency(usage)) << 32 | u64::from(self.rng.random::<u32>())
            }
            Ranking::SoonestToExpire => deadline().unwrap_or(u64::MAX),
            Ranking::Random => self.rng.random(),
        }
    }

    pub fn idle_seconds(&self, usage: Usage) -> u64 {
        match usage.into() {
            Memory::Recency { stamp } => {
                (self.now / 1000).saturating_sub(self.clock.second_of(self.clock.tick_of(stamp)))
            }
            Memory::Frequency { minute, .. } => u64::from(self.minute().wrapping_sub(minute)) * 60,
        }
    }

    /// The logarithmic counter, less one for each decay period since the last use.
    #[inline]
    pub fn frequency(&self, usage: Usage) -> u8 {
        let counter = match usage.into() {
            Memory::Frequency { counter, .. } => counter,
            Memory::Recency { .. } => NEW_KEY_FREQUENCY,
        };
        let period = u64::from(self.settings.lfu_decay_minutes) * 60;
        let periods = self.idle_seconds(usage).checked_div(period).unwrap_or(0);
        counter.saturating_sub(periods.try_into().unwrap_or(u8::MAX))
    }

    /// The usage of a key that moves here, perhaps from another shard. Frequencies mean the same
    /// everywhere; stamps do not, and the move is a use anyway.
    pub fn adopted(&mut self, usage: Usage, keys: usize) -> Usage {
        match usage.into() {
            Memory::Frequency { .. } => self.accessed(usage, Access::Write, keys),
            Memory::Recency { .. } => self.created(keys),
        }
    }

    #[inline]
    fn last_tick(&self, usage: Usage) -> u64 {
        match usage.into() {
            Memory::Recency { stamp } => self.clock.tick_of(stamp),
            Memory::Frequency { .. } => {
                self.clock.tick_at((self.now / 1000).saturating_sub(self.idle_seconds(usage) + 60))
            }
        }
    }

    #[inline]
    fn stamped(&mut self, keys: usize) -> Usage {
        let stamp = self.clock.stamp();
        self.clock.count_stamp(keys, self.settings.maxmemory.is_some(), self.now);
        Memory::Recency { stamp }.into()
    }

    /// The higher the counter, the less likely a use is to raise it.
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
