//! Closing the holes that freed records leave, with the table kept in step, and those that
//! writes leave inside large collections.

use ahash::RandomState;
use indexmap::IndexSet;

use super::{Database, Found, Located, hash_key};
use crate::{Object, Value};

/// Queues a key for background compaction, if its value needs that.
#[inline]
pub(super) fn note_holes(
    queue: &mut IndexSet<Box<[u8]>, RandomState>,
    key: &[u8],
    object: &Object,
) {
    if object.is_fragmented() && !queue.contains(key) {
        queue.insert(key.into());
    }
}

impl Database {
    /// Takes a large collection out to be changed. It must be [back](Self::check_in) before anything
    /// else is done.
    #[inline]
    pub fn check_out(&mut self, found: Found) -> Object {
        self.preserve(found.handle);
        self.update_slot_index(found.handle, false);
        let index = self.records.heap_index(found.handle).expect("the value is on the heap");
        self.records.heap.check_out(&index)
    }

    #[inline]
    pub fn check_in(&mut self, key: &[u8], located: &Located, object: Object) {
        if let Some(hash) = Value::Heap(&object).as_hash() {
            self.fields.set(key, hash.earliest_deadline());
        }
        note_holes(&mut self.fragmented, key, &object);
        let index = &self.records.slab.at(located.extent)[located.header.payload()];
        let growth = self.records.heap.check_in(index, object);
        if located.deadline().is_some() {
            self.volatile_bytes = self.volatile_bytes.wrapping_add_signed(growth);
        }
        self.update_slot_index(located.found.handle, true);
    }

    pub fn hole_bytes(&self) -> usize {
        self.records.slab.hole_bytes()
    }

    /// The holes that compaction would close.
    #[inline]
    pub fn excess_hole_bytes(&self) -> usize {
        self.records.slab.excess_hole_bytes()
    }

    #[inline]
    pub fn has_fragmented_values(&self) -> bool {
        !self.fragmented.is_empty() || self.records.heap.is_sweeping()
    }

    /// Closes some holes in one collection, whose key may since have been deleted or replaced, or
    /// else moves a few small ones.
    pub fn compact_value(&mut self) {
        let Some(key) = self.fragmented.last().cloned() else { return self.records.heap.sweep() };
        let found = self.find(&key, hash_key(&self.hasher, &key)).map(|located| located.found);
        let goes_on = found.is_some_and(|found| {
            matches!(self.entry(found).value, Value::Heap(object) if object.is_fragmented())
                && self.change_object(found, |object| match object {
                    Object::Collection(large) => large.compact(),
                    _ => false,
                })
        });
        if !goes_on {
            self.fragmented.pop();
            if self.fragmented.is_empty() {
                self.fragmented.shrink_to_fit();
            }
        }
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
