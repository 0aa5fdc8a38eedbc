//! Checking a database against a recount.

use super::{Database, Found, hash_key};
use crate::{Object, Value};

impl Database {
    /// Recounts every total and finds every key again. Panics at the first discrepancy.
    pub fn audit(&self) {
        let (mut len, mut volatile, mut bytes, mut volatile_bytes, mut deadline_sum) =
            (0, 0, 0, 0, 0);
        let mut indexed = 0;
        for segment in 0..self.table.segment_count() {
            for (place, handle) in self.table.segment_entries(segment) {
                let entry = self.records.entry(handle);
                let found = self.find(entry.key, hash_key(&self.hasher, entry.key));
                assert_eq!(found.map(|located| located.found), Some(Found { place, handle }));
                self.table.audit_deadline(place, entry.deadline);
                let earliest = entry.value.as_hash().and_then(|hash| hash.earliest_deadline());
                assert_eq!(self.fields.deadline_of(entry.key), earliest);
                indexed += usize::from(earliest.is_some());
                if let Value::Heap(Object::Collection(large)) = entry.value {
                    large.audit();
                }
                len += 1;
                bytes += entry.bytes;
                if let Some(deadline) = entry.deadline {
                    volatile += 1;
                    volatile_bytes += entry.bytes;
                    deadline_sum += u128::from(deadline);
                }
            }
        }
        self.audit_compression();
        self.audit_slot_index();
        assert_eq!(indexed, self.fields.len());
        assert_eq!((len, volatile), (self.len(), self.volatile_len()));
        assert_eq!(bytes + self.table_bytes(), self.used_bytes());
        assert_eq!((volatile_bytes, deadline_sum), (self.volatile_bytes, self.deadline_sum));
    }
}
