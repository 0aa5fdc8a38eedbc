//! The recency clock.
//!
//! A one-second clock cannot rank the keys of a cache that turns over in seconds, so this one also
//! ticks whenever a 64th of the keys have been stamped with the current tick. A short history
//! maps ticks back to times, for `OBJECT IDLETIME` and for comparing victims across shards.
//!
//! Ticks before its start stand for uses on another server: one for each of the last milliseconds, and
//! one for each second before those.

use super::timeline::{Checkpoint, Timeline};
use crate::rdb::PRECISE_IDLE_MS;

pub const STAMP_BITS: u32 = 24;
/// One full turn in, so that the tick of any stamp can be worked out.
const FIRST_TICK: u64 = 1 << STAMP_BITS;
const STAMP_MASK: u64 = (1 << STAMP_BITS) - 1;
pub const TICKS_PER_TURNOVER: usize = 64;
/// Times are exact for this many seconds of activity, and within a few percent beyond.
const REMEMBERED_SECONDS: usize = 256;
const REMEMBERED_MILLISECONDS: usize = 64;

#[derive(Clone)]
pub struct RecencyClock {
    tick: u64,
    started_at_ms: u64,
    ticked_at_ms: u64,
    stamped: usize,
    /// The first tick of each second, and of each millisecond.
    seconds: Timeline<REMEMBERED_SECONDS>,
    milliseconds: Timeline<REMEMBERED_MILLISECONDS>,
}

impl RecencyClock {
    pub fn new(now: u64) -> Self {
        let tick = FIRST_TICK;
        let seconds = Timeline::new(Checkpoint { tick, time: now / 1000 });
        let milliseconds = Timeline::new(Checkpoint { tick, time: now });
        Self { tick, started_at_ms: now, ticked_at_ms: now, stamped: 0, seconds, milliseconds }
    }

    #[inline]
    pub fn advance(&mut self, now: u64) {
        if now / 1000 != self.ticked_at_ms / 1000 {
            self.begin_second(now);
        }
    }

    #[inline]
    pub fn stamp(&self) -> u32 {
        (self.tick & STAMP_MASK) as u32
    }

    /// Notes that one more of `keys` keys got the current stamp. Without a `limited` budget
    /// nothing is being ranked, so ticks are rationed to keep stamps from wrapping.
    #[inline]
    pub fn count_stamp(&mut self, keys: usize, limited: bool, now: u64) {
        self.stamped += 1;
        if self.stamped > keys / TICKS_PER_TURNOVER && (limited || now != self.ticked_at_ms) {
            self.next_tick(now);
        }
    }

    #[inline]
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// The latest tick whose stamp ends in the low `bits` of this one.
    #[inline]
    pub fn tick_of(&self, stamp: u32, bits: u32) -> u64 {
        self.tick - (self.tick.wrapping_sub(u64::from(stamp)) & ((1 << bits) - 1))
    }

    /// The Unix second in which a tick fell.
    pub fn second_of(&self, tick: u64) -> u64 {
        match FIRST_TICK.saturating_sub(tick) {
            0 => self.seconds.around(tick).0.time,
            ticks => self.time_before_start(ticks) / 1000,
        }
    }

    /// About when a tick fell, in Unix milliseconds.
    #[inline]
    pub fn millisecond_of(&self, tick: u64, now: u64) -> u64 {
        if tick < FIRST_TICK {
            return self.time_before_start(FIRST_TICK - tick);
        }
        let start_of_second = self.second_of(tick) * 1000;
        if start_of_second + PRECISE_IDLE_MS < now || tick < self.milliseconds.first().tick {
            return start_of_second;
        }
        match self.milliseconds.around(tick) {
            (before, Some(after)) => {
                let span = after.time.saturating_sub(before.time);
                let guess = before.time + span * (tick - before.tick) / (after.tick - before.tick);
                guess.clamp(start_of_second, start_of_second + 999)
            }
            (latest, None) => latest.time,
        }
    }

    /// A tick that fell in about this Unix second.
    pub fn tick_at(&self, second: u64) -> u64 {
        match second < self.started_at_ms / 1000 {
            true => self.tick_before_start(self.started_at_ms - second * 1000),
            false => self.seconds.tick_at(second),
        }
    }

    /// The inverse of [`millisecond_of`](Self::millisecond_of).
    pub fn tick_at_millisecond(&self, time: u64, now: u64) -> u64 {
        if time < self.started_at_ms {
            return self.tick_before_start(self.started_at_ms - time);
        }
        let (second, next_second) = self.seconds.around_time(time / 1000);
        if time + PRECISE_IDLE_MS < now || time < self.milliseconds.first().time {
            return second.tick;
        }
        let guess = match self.milliseconds.around_time(time) {
            (before, Some(after)) if after.time > before.time => {
                let share =
                    |ticks| ticks * time.saturating_sub(before.time) / (after.time - before.time);
                before.tick + share(after.tick - before.tick)
            }
            (latest, _) => latest.tick,
        };
        guess.min(next_second.map_or(self.tick, |next| next.tick - 1)).max(second.tick)
    }

    /// The tick of the time that is `ms` before the clock's start.
    pub fn tick_before_start(&self, ms: u64) -> u64 {
        let second_at = |ms| self.started_at_ms.saturating_sub(ms) / 1000;
        let precise = ms.min(PRECISE_IDLE_MS);
        FIRST_TICK.saturating_sub(precise + second_at(precise) - second_at(ms))
    }

    fn time_before_start(&self, ticks: u64) -> u64 {
        let precise = ticks.min(PRECISE_IDLE_MS);
        self.started_at_ms.saturating_sub(precise + 1000 * (ticks - precise))
    }

    /// Ticks with no time passing, so that stamps which another copy of it gives later are not
    /// taken for very old ones.
    pub fn skip(&mut self, ticks: u64) {
        self.tick += ticks;
    }

    #[inline(never)]
    pub fn next_tick(&mut self, now: u64) -> u64 {
        self.tick += 1;
        self.stamped = 0;
        if std::mem::replace(&mut self.ticked_at_ms, now) != now {
            self.milliseconds.push(Checkpoint { tick: self.tick, time: now });
        }
        self.tick
    }

    #[cold]
    fn begin_second(&mut self, now: u64) {
        let tick = self.next_tick(now);
        self.seconds.push(Checkpoint { tick, time: now / 1000 });
    }
}
