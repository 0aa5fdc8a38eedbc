//! A large set: [`Members`] whose records are their names.

use crate::types::Kind;
use crate::types::members::{Format, Members};

#[derive(Clone, Default)]
pub struct Bare;

impl Format for Bare {
    const KIND: Kind = Kind::Set;
    const ENCODING: &'static str = "hashtable";

    #[inline(always)]
    fn name(record: &[u8]) -> &[u8] {
        record
    }

    #[inline(always)]
    fn key(_: &[u8]) -> Option<u64> {
        None
    }
}

pub type Set = Members<Bare>;

impl Set {
    /// Says whether the member is new.
    #[inline]
    pub(super) fn insert(&mut self, member: &[u8]) -> bool {
        let (slot, None) = self.find(member) else { return false };
        self.put(slot, [member], None);
        true
    }
}
