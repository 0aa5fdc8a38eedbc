//! A hash as readers see it, without the fields that have expired but are still there.

use super::{Field, Hash, without_expired};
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

    /// In a large hash, this takes as long as there are hidden fields.
    #[inline]
    pub fn count(self) -> usize {
        let mut count = self.all.len();
        self.visit_hidden(|_| count -= 1);
        count
    }

    /// Turns a number below [`count`](Self::count) into a position among all fields.
    pub fn positions(self) -> impl Fn(usize) -> usize {
        let mut live_before = Vec::new();
        self.visit_hidden(|position| live_before.push(position));
        live_before.sort_unstable();
        live_before.iter_mut().enumerate().for_each(|(hidden, position)| *position -= hidden);
        move |number| number + live_before.partition_point(|&live| live <= number)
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

    #[inline]
    fn visit_hidden(self, mut visit_position: impl FnMut(usize)) {
        match self.all {
            _ if !self.all.has_expired_fields(self.horizon) => {}
            View::Packed(_) => {
                let fields = self.all.iter().enumerate();
                let hidden = fields.filter(|(_, field)| field.is_expired(self.horizon));
                hidden.for_each(|(position, _)| visit_position(position));
            }
            View::Large(hash) => hash.visit_expired(self.horizon, visit_position),
        }
    }
}
