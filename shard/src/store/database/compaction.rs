//! Closing the holes that freed records leave, with the table kept in step.

use super::{Database, hash_key};

/// Holes may take this much, and this share of the live bytes, before compaction starts.
const TOLERATED_HOLE_BYTES: usize = 128 << 10;
const TOLERATED_HOLE_SHARE: usize = 64;

impl Database {
    /// Whether holes exceed `times` what is tolerated.
    #[inline]
    pub fn is_fragmented(&self, times: usize) -> bool {
        let slab = &self.records.slab;
        slab.hole_bytes()
            > times * (TOLERATED_HOLE_BYTES + slab.live_bytes() / TOLERATED_HOLE_SHARE)
    }

    pub fn hole_bytes(&self) -> usize {
        self.records.slab.hole_bytes()
    }

    /// Closes about `bytes` of holes.
    pub fn compact(&mut self, bytes: usize) {
        let goal = self.hole_bytes().saturating_sub(bytes);
        // Moving in groups lets the table lookups of a group overlap.
        const GROUP: usize = 16;
        while self.hole_bytes() > goal {
            let mut moves = [const { None }; GROUP];
            for slot in &mut moves {
                *slot = self.records.slab.close_hole().map(|moved| {
                    let entry = self.records.entry(moved.to);
                    let hash = hash_key(&self.hasher, entry.key);
                    self.table.probe(hash).prefetch();
                    (moved, hash, entry.deadline)
                });
            }
            for (moved, hash, deadline) in moves.into_iter().flatten() {
                let entry =
                    self.table.probe(hash).matches().find(|(_, handle)| *handle == moved.from);
                let (place, _) = entry.expect("every record is in the table");
                self.table.update(place, moved.to, deadline);
            }
        }
    }
}
