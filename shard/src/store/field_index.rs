//! The keys of one database whose hashes have field deadlines, by their earliest one.

use crate::Deadline;
use crate::types::AnyCollection;
use crate::types::hash::Hash;

pub struct FieldIndex {
    /// Itself a hash, with a field for each key. Absent while it would be empty.
    keys: Option<Box<Hash>>,
    /// What every lookup and every admission asks of `keys`, kept at hand.
    earliest_deadline: u64,
    bytes: usize,
}

impl FieldIndex {
    pub const EMPTY: Self = Self { keys: None, earliest_deadline: u64::MAX, bytes: 0 };

    #[inline]
    pub fn len(&self) -> usize {
        self.keys.as_ref().map_or(0, |keys| keys.len())
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline(always)]
    pub fn is_due(&self, now: u64) -> bool {
        self.earliest_deadline < now
    }

    /// `u64::MAX` if there is none.
    #[inline]
    pub fn earliest_deadline(&self) -> u64 {
        self.earliest_deadline
    }

    #[inline]
    pub fn earliest(&self) -> Option<(&[u8], u64)> {
        self.keys.as_ref()?.earliest()
    }

    pub fn deadline_of(&self, key: &[u8]) -> Option<u64> {
        self.keys.as_ref()?.get(key)?.deadline
    }

    /// Notes the earliest field deadline that `key` now has.
    #[inline]
    pub fn set(&mut self, key: &[u8], deadline: Option<u64>) {
        let keys = match (deadline, &mut self.keys) {
            (None, None) => return,
            (None, Some(keys)) => {
                keys.remove(key);
                keys
            }
            (Some(deadline), keys) => {
                let keys = keys.get_or_insert_default();
                keys.set(key, &[], Deadline::At(deadline));
                keys
            }
        };
        match keys.earliest() {
            Some((_, deadline)) => (self.earliest_deadline, self.bytes) = (deadline, keys.bytes()),
            None => *self = Self::EMPTY,
        }
    }
}
