//! The recency clock.
//!
//! A one-second clock cannot rank the keys of a cache that turns over in seconds, so this one also
//! ticks whenever a 64th of the keys have been stamped with the current tick. A short history
//! maps ticks back to times, for `OBJECT IDLETIME`.

mod past;

pub const STAMP_BITS: u32 = 24;
const STAMP_MASK: u64 = (1 << STAMP_BITS) - 1;
const TICKS_PER_TURNOVER: usize = 64;
/// Times are exact for this many seconds of activity, and within a few percent beyond.
const MAX_CHECKPOINTS: usize = 256;

/// The first tick of a second.
#[derive(Clone, Copy)]
struct Checkpoint {
    tick: u64,
    second: u64,
}

pub struct RecencyClock {
    /// Starts one full turn in, so that the tick of any stamp can be worked out.
    tick: u64,
    ticked_at_ms: u64,
    stamped: usize,
    history: Vec<Checkpoint>,
}

impl RecencyClock {
    pub fn new(now: u64) -> Self {
        let tick = 1 << STAMP_BITS;
        let history = vec![Checkpoint { tick, second: now / 1000 }];
        Self { tick, ticked_at_ms: now, stamped: 0, history }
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
        let after = self.history.partition_point(|checkpoint| checkpoint.tick <= tick);
        self.history[after.saturating_sub(1)].second
    }

    /// A tick that fell in about this Unix second.
    pub fn tick_at(&self, second: u64) -> u64 {
        let after = self.history.partition_point(|checkpoint| checkpoint.second <= second);
        self.history[after.saturating_sub(1)].tick
    }

    #[inline]
    pub fn next_tick(&mut self, now: u64) -> u64 {
        self.tick += 1;
        self.ticked_at_ms = now;
        self.stamped = 0;
        self.tick
    }

    #[cold]
    fn begin_second(&mut self, now: u64) {
        self.next_tick(now);
        let second = now / 1000;
        if self.history.len() == MAX_CHECKPOINTS {
            // Drop the checkpoint whose loss makes the smallest error in proportion to its age.
            let error = |index: &usize| {
                let [before, lost] = [index - 1, *index].map(|at| self.history[at].second);
                (lost.saturating_sub(before) << 20) / second.saturating_sub(lost).max(1)
            };
            let cheapest = (1..MAX_CHECKPOINTS).min_by_key(error).expect("the range is not empty");
            self.history.remove(cheapest);
        }
        self.history.push(Checkpoint { tick: self.tick, second });
    }
}
