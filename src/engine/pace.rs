//! How many of a connection's commands go into one round.
//!
//! Back-pressure acts between rounds, and the size of a reply is not known until it has been built.
//! So a connection starts with few commands a round and gets more while their replies stay small,
//! which lets a long pipeline of large replies flow through little memory.

const FIRST_WINDOW: usize = 32;
const GROWTH: usize = 4;
const TARGET_REPLY_BYTES: usize = 4 << 20;

pub struct Pace {
    window: usize,
    /// The ops that the connection has in its present round.
    in_flight: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { window: FIRST_WINDOW, in_flight: 0 }
    }
}

impl Pace {
    /// The ops that its next round may have.
    #[inline]
    pub fn window(&self) -> usize {
        self.window
    }

    #[inline]
    pub fn note_ops(&mut self, ops: usize) {
        self.in_flight = ops;
    }

    /// Adapts the window to a round that has come back with `bytes` of replies.
    #[inline]
    pub fn note_replies(&mut self, bytes: usize) {
        if bytes > TARGET_REPLY_BYTES && self.in_flight > 1 {
            self.window = (self.in_flight * TARGET_REPLY_BYTES / bytes).max(1);
        } else if self.in_flight >= self.window && bytes <= TARGET_REPLY_BYTES / GROWTH {
            self.window *= GROWTH;
        }
    }
}
