//! What a key's usage is on another shard, whose clock ticks at its own pace.

use super::{Memory, STAMP_BITS, Tracker};
use crate::store::Usage;

impl Tracker {
    /// The usage that says here what `usage` says on the shard of `giver`.
    pub fn translated(&self, usage: Usage, giver: &Self) -> Usage {
        let stamp = || {
            let used_at = giver.clock.millisecond_of(giver.last_tick(usage), giver.now);
            (self.clock.tick_at_millisecond(used_at, self.now) % (1 << STAMP_BITS)) as u32
        };
        match usage.into() {
            Memory::Frequency { .. } => usage,
            Memory::Recency { .. } => Memory::Recency { stamp: stamp() }.into(),
            Memory::Class { class, .. } => Memory::Class { class, stamp: stamp() }.into(),
        }
    }

    /// Gives the tracker of an empty shard the past of `model`, so that it can date older keys.
    pub fn take_after(&mut self, model: &Self) {
        self.clock = model.clock.clone();
        self.adaptive = model.adaptive.as_ref().map(|adaptive| adaptive.without_keys().into());
        self.bytes = 0;
    }
}
