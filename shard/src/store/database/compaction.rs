//! Closing the holes that freed records leave, with the table kept in step.

use super::{Database, hash_key};

impl Database {
    pub fn hole_bytes(&self) -> usize {
        self.records.slab.hole_bytes()
    }

    /// The holes that compaction would close.
    #[inline]
    pub fn excess_hole_bytes(&self) -> usize {
        self.records.slab.excess_hole_bytes()
    }

    /// Closes about `bytes` of holes.
    pub fn compact(&mut self, bytes: usize) {
        let goal = self.excess_hole_bytes().saturating_sub(bytes);
        let (mut moves, mut keys) = (Vec::new(), Vec::new());
        while self.excess_hole_bytes() > goal {
            self.records.slab.close_holes(&mut moves);
            keys.extend(moves.iter().map(|moved| {
                let entry = self.records.entry(moved.to);
                let hash = hash_key(&self.hasher, entry.key);
                self.table.probe(hash).prefetch();
                (hash, entry.deadline)
            }));
            for (moved, (hash, deadline)) in moves.drain(..).zip(keys.drain(..)) {
                let entry =
                    self.table.probe(hash).matches().find(|(_, handle)| *handle == moved.from);
                let (place, _) = entry.expect("every record is in the table");
                self.table.update(place, moved.to, deadline);
            }
        }
    }
}
