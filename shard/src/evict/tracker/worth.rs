//! Appraising a victim, for comparing it with those of other shards.

use super::{Memory, Tracker, class_of};
use crate::budget::{Scale, Worth};
use crate::evict::Footprint;
use crate::evict::clock::TICKS_PER_TURNOVER;
use crate::settings::Ranking;
use crate::store::Usage;

/// A miss costs something whatever the size, and beyond this about in proportion to it.
const LARGE_VALUE_BYTES: usize = 1 << 10;
/// The LFU counter is logarithmic. Higher ones than this need not be told apart.
const MAX_COUNTED_FREQUENCY: u8 = 100;
const MINUTE_MS: u64 = 60_000;

impl Tracker {
    pub fn worth(&self, usage: Usage, key: Footprint, scale: Scale) -> Worth {
        let ranking = match scale {
            Scale::TimeLeft => return Worth { weight: 1.0, at: key.deadline.unwrap_or(u64::MAX) },
            Scale::Idle(ranking) => ranking,
        };
        let weight = match ranking {
            // As the model first guesses: hits in proportion to the class, over the time unused.
            Ranking::Adaptive => {
                f32::from(class_of(usage).max(1)) / key.cost().min(LARGE_VALUE_BYTES) as f32
            }
            Ranking::LeastFrequentlyUsed => {
                f32::from(self.frequency(usage).min(MAX_COUNTED_FREQUENCY)).exp2()
            }
            _ => 1.0,
        };
        let at = match usage.into() {
            // It knows only the minute of its use. Within that, it is as old as the shard's keys are.
            Memory::Frequency { .. } => {
                let minute = (self.now - self.now % MINUTE_MS)
                    .saturating_sub(self.idle_seconds(usage) * 1000);
                let turnover_ago = self.clock.tick() - TICKS_PER_TURNOVER as u64;
                self.clock.millisecond_of(turnover_ago, self.now).clamp(minute, minute + MINUTE_MS)
            }
            _ => self.clock.millisecond_of(self.last_tick(usage), self.now),
        };
        // The adaptive policy gives up young keys to keep part of a loop. Taken at their age, those
        // would seem dear, and a shard that evicts its oldest would lose its memory to the others.
        let adaptive = self.adaptive.as_ref().filter(|_| ranking == Ranking::Adaptive);
        let at = adaptive.map_or(at, |it| at.min(self.now.saturating_sub(it.turnover_ms())));
        Worth { weight, at }
    }
}
