//! Telling another server how keys have been used, and taking its word for that.

use super::{Memory, NEW_KEY_FREQUENCY, SHORT_STAMP_BITS, STAMP_BITS, Tracker, class_of};
use crate::rdb::History;
use crate::settings::{Ranking, Victims};
use crate::store::Usage;

/// About 24 days: half of what the shortest stamp can tell apart.
const MAX_IDLE_MS: u64 = 1000 << (SHORT_STAMP_BITS - 1);
/// More ticks and minutes than pass while a snapshot is taken.
const SNAPSHOT_TICKS: u64 = 1 << 18;
const SNAPSHOT_MINUTES: u16 = 1 << 10;

/// Reads usages as of the moment at which a snapshot began. A later use counts as one at that moment.
pub struct Historian(Tracker);

impl Historian {
    /// Only the figures that the policy ranks by.
    #[inline]
    pub fn history(&self, usage: Usage) -> History {
        let Self(tracker) = self;
        let usage = match usage.into() {
            Memory::Frequency { counter, minute }
                if minute.wrapping_sub(tracker.minute()) < SNAPSHOT_MINUTES =>
            {
                tracker.counted(counter)
            }
            _ => usage,
        };
        if tracker.ranking == Ranking::LeastFrequentlyUsed {
            return History { idle_ms: None, frequency: Some(tracker.frequency(usage)) };
        }
        let class = Some(class_of(usage)).filter(|&class| class > 0);
        let class = class.filter(|_| tracker.ranking == Ranking::Adaptive);
        History {
            idle_ms: Some(tracker.idle_ms(tracker.last_tick(usage))),
            frequency: class.map(|class| NEW_KEY_FREQUENCY + class),
        }
    }
}

impl Tracker {
    /// Absent if the policy does not go by use.
    pub fn historian(&self) -> Option<Historian> {
        let goes_by_use = self.settings.policy.victims() != Victims::None
            && !matches!(self.ranking, Ranking::Random | Ranking::SoonestToExpire);
        goes_by_use.then(|| {
            let mut frozen = Self::new(self.settings, self.rng.clone(), self.now);
            frozen.clock = self.clock.clone();
            frozen.clock.skip(SNAPSHOT_TICKS);
            Historian(frozen)
        })
    }

    /// The usage of a new key that had this history just now.
    pub fn with_history(&self, as_new: Usage, history: History) -> Usage {
        let tick =
            |idle: u64| self.clock.tick_at(self.now.saturating_sub(idle.min(MAX_IDLE_MS)) / 1000);
        self.usage_from(
            as_new,
            history.idle_ms.filter(|&ms| ms >= 1000).map(tick),
            history.frequency,
        )
    }

    /// The same for a key of a snapshot, whose idle time ended when the clock [started](Self::restart).
    /// So the time for which a server was down ages no key.
    pub fn with_saved_history(&self, as_new: Usage, history: History) -> Usage {
        let tick = |idle: u64| self.clock.tick_before_start(idle.min(MAX_IDLE_MS));
        self.usage_from(as_new, history.idle_ms.map(tick), history.frequency)
    }

    /// For an empty shard that is about to load a snapshot.
    pub fn restart(&mut self) {
        *self = Self::new(self.settings, self.rng.clone(), self.now);
    }

    /// What the adaptive policy has learnt.
    pub fn lesson(&self) -> Option<Vec<f32>> {
        Some(self.adaptive.as_ref()?.lesson(self.clock.tick(), |tick| self.idle_ms(tick)))
    }

    /// Follows the loading of the keys that the lesson was saved with.
    pub fn relearn(&mut self, lesson: &[f32]) {
        let clock = &self.clock;
        if let Some(adaptive) = self.adaptive.as_deref_mut() {
            adaptive.relearn(lesson, |idle| clock.tick_before_start(idle.min(MAX_IDLE_MS)));
        }
    }

    /// A policy takes only the figures that it ranks by.
    fn usage_from(&self, as_new: Usage, tick: Option<u64>, frequency: Option<u8>) -> Usage {
        let stamp_or = |present| tick.map_or(present, |tick| (tick % (1 << STAMP_BITS)) as u32);
        let counted = frequency.map(|counter| self.counted(counter));
        match as_new.into() {
            Memory::Frequency { .. } => counted.unwrap_or(as_new),
            Memory::Recency { stamp } => Memory::Recency { stamp: stamp_or(stamp) }.into(),
            Memory::Class { class, stamp } => {
                Memory::Class { class: counted.map_or(class, class_of), stamp: stamp_or(stamp) }
                    .into()
            }
        }
    }

    #[inline]
    fn idle_ms(&self, tick: u64) -> u64 {
        self.now.saturating_sub(self.clock.millisecond_of(tick, self.now))
    }
}
