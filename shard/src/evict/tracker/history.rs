//! Taking another server's word for how a key has been used.

use super::{Memory, SHORT_STAMP_BITS, STAMP_BITS, Tracker};
use crate::rdb;
use crate::store::Usage;

/// About 24 days: half of what the shortest stamp can tell apart.
const MAX_IDLE_SECONDS: u64 = 1 << (SHORT_STAMP_BITS - 1);

#[derive(Clone, Copy)]
pub enum History {
    IdleSeconds(u64),
    Frequency(u8),
}

impl From<History> for rdb::History {
    fn from(history: History) -> Self {
        match history {
            History::IdleSeconds(idle) => {
                Self { idle_ms: Some(idle.saturating_mul(1000)), frequency: None }
            }
            History::Frequency(counter) => Self { idle_ms: None, frequency: Some(counter) },
        }
    }
}

impl Tracker {
    /// The usage of a new key with this history. A policy takes only the figure that it ranks by.
    pub fn with_history(&mut self, as_new: Usage, history: rdb::History) -> Usage {
        let mut stamp = |idle: u64| {
            let second = (self.now / 1000).saturating_sub(idle.min(MAX_IDLE_SECONDS));
            (self.clock.backdate(second) % (1 << STAMP_BITS)) as u32
        };
        match (as_new.into(), history.idle_ms.map(|ms| ms / 1000), history.frequency) {
            (Memory::Frequency { .. }, _, Some(counter)) => self.counted(counter),
            (Memory::Recency { .. }, Some(idle @ 1..), _) => {
                Memory::Recency { stamp: stamp(idle) }.into()
            }
            (Memory::Class { class, .. }, Some(idle @ 1..), _) => {
                Memory::Class { class, stamp: stamp(idle) }.into()
            }
            _ => as_new,
        }
    }
}
