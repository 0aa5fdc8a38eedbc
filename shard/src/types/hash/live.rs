//! A hash as readers see it, without the fields that have expired but are still there.

use rand::Rng;

use super::{Field, Hash, without_expired};
use crate::types::{Owned, View, pick};

#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub all: View<'a, Hash>,
    /// Fields with an earlier deadline are hidden.
    pub horizon: u64,
}

impl<'a> Live<'a> {
    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        self.all.get(name).filter(|field| !field.is_expired(self.horizon))
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        self.all.iter().filter(move |field| !field.is_expired(self.horizon))
    }

    #[inline]
    pub fn count(self) -> usize {
        match self.all {
            _ if !self.all.has_expired_fields(self.horizon) => self.all.len(),
            View::Packed(_) => self.iter().count(),
            View::Large(hash) => hash.len() - hash.count_below(self.horizon),
        }
    }

    /// Whether [`random`](Self::random) takes constant time.
    pub fn is_quick_to_pick(self) -> bool {
        !self.all.is_packed() && 2 * self.count() > self.all.len()
    }

    /// Any field, with a number that no other has. There must be one.
    #[inline]
    pub fn random(self, rng: &mut impl Rng) -> (u32, Field<'a>) {
        match self.all {
            View::Large(hash) if self.is_quick_to_pick() => loop {
                let (handle, record) = hash.random(rng);
                if !Field::of(record).is_expired(self.horizon) {
                    return (handle, Field::of(record));
                }
            },
            _ => pick(self.iter(), self.count(), rng),
        }
    }

    /// There must be a field that has not expired.
    pub fn to_owned(self) -> Owned<Hash> {
        match self.all {
            View::Packed(bytes) => Owned::Packed(without_expired(bytes, self.horizon)),
            View::Large(hash) => {
                let mut copy = Box::new(hash.clone());
                copy.remove_expired(self.horizon, usize::MAX, |_| {});
                Owned::Large(copy)
            }
        }
    }
}
