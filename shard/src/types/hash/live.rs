//! A hash as readers see it, without the fields that have expired but are still there.

use rand::{Rng, RngExt};

use super::{Field, Hash, small, without_expired};
use crate::types::{Owned, View};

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

    /// Any field. There must be one.
    #[inline]
    pub fn random(self, rng: &mut impl Rng) -> Field<'a> {
        let count = self.count();
        let picked = match self.all {
            View::Large(hash) if count == hash.len() => Some(Field::of(hash.random(rng).1)),
            View::Packed(bytes) if count == self.all.len() => {
                small::iter(bytes, rng.random_range(0..count)).next()
            }
            _ => self.picks(&mut *rng).and_then(|mut picks| picks.next()).map(|(_, field)| field),
        };
        picked.or_else(|| self.iter().nth(rng.random_range(0..count))).expect("there is a field")
    }

    /// Fields at random, each with a number that no other has, unless listing them all is quicker.
    #[inline]
    pub fn picks(self, rng: impl Rng) -> Option<impl Iterator<Item = (u32, Field<'a>)>> {
        let picks = self.all.large().filter(|hash| 2 * self.count() > hash.len())?.picks(rng);
        let fields = picks.map(|(handle, record)| (handle, Field::of(record)));
        Some(fields.filter(move |(_, field)| !field.is_expired(self.horizon)))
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
