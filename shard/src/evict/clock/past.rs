//! Ticks for uses that came before the clock did, on another server.

use super::{Checkpoint, MAX_CHECKPOINTS, RecencyClock, STAMP_BITS};

impl RecencyClock {
    /// [`tick_at`](Self::tick_at), where each second before the clock's start has a tick too.
    pub fn backdate(&mut self, second: u64) -> u64 {
        let first = self.history[0];
        let tick = (first.tick + second).saturating_sub(first.second);
        if tick >= 1 << STAMP_BITS {
            return self.tick_at(second);
        }
        if self.history.len() < MAX_CHECKPOINTS
            && let Err(at) = self.history.binary_search_by_key(&tick, |known| known.tick)
        {
            self.history.insert(at, Checkpoint { tick, second });
        }
        tick
    }
}
