//! A large hash: a [`Dict`] of fields, and [`Timers`] for those with a deadline. A field and its
//! timer each know where the other is.

use std::ops::Range;

use super::Field;
use super::timers::{Timer, Timers};
use crate::Deadline;
use crate::types::dict::{Dict, Item, Keyed, allocated_bytes};
use crate::types::packed::Element;
use crate::types::{Collection, Kind};

const INLINE_BYTES: usize = 25;
const NO_TIMER: u32 = u32::MAX;

#[derive(Clone, Default)]
pub struct Hash {
    pairs: Dict<Pair>,
    timers: Timers,
}

/// A name followed by its value. The timer is in both variants so that it fills their padding.
#[derive(Clone)]
enum Pair {
    Inline { timer: u32, name_len: u8, len: u8, bytes: [u8; INLINE_BYTES] },
    Boxed { timer: u32, name_len: usize, bytes: Box<[u8]> },
}

const _: () = assert!(size_of::<Pair>() == 32);

impl Pair {
    #[inline]
    fn new(name: &[u8], value: &[u8], timer: u32) -> Self {
        let (name_len, len) = (name.len(), name.len() + value.len());
        if len > INLINE_BYTES {
            return Self::Boxed { timer, name_len, bytes: [name, value].concat().into() };
        }
        let mut bytes = [0; INLINE_BYTES];
        bytes[..name_len].copy_from_slice(name);
        bytes[name_len..len].copy_from_slice(value);
        Self::Inline { timer, name_len: name_len as u8, len: len as u8, bytes }
    }

    #[inline]
    fn parts(&self) -> (&[u8], &[u8]) {
        match self {
            Self::Inline { name_len, len, bytes, .. } => {
                bytes[..usize::from(*len)].split_at((*name_len).into())
            }
            Self::Boxed { name_len, bytes, .. } => bytes.split_at(*name_len),
        }
    }

    #[inline]
    fn set_value(&mut self, value: &[u8]) {
        match self {
            Self::Boxed { name_len, bytes, .. } if bytes.len() - *name_len == value.len() => {
                bytes[*name_len..].copy_from_slice(value);
            }
            &mut (Self::Inline { timer, .. } | Self::Boxed { timer, .. }) => {
                *self = Self::new(self.key(), value, timer);
            }
        }
    }

    #[inline]
    fn timer(&self) -> Option<usize> {
        let (Self::Inline { timer, .. } | Self::Boxed { timer, .. }) = *self;
        (timer != NO_TIMER).then_some(timer as usize)
    }

    fn set_timer(&mut self, index: u32) {
        let (Self::Inline { timer, .. } | Self::Boxed { timer, .. }) = self;
        *timer = index;
    }
}

impl Keyed for Pair {
    #[inline]
    fn key(&self) -> &[u8] {
        self.parts().0
    }
}

impl Item for Pair {
    #[inline]
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline { .. } => 0,
            Self::Boxed { bytes, .. } => allocated_bytes(bytes),
        }
    }
}

impl Collection for Hash {
    const KIND: Kind = Kind::Hash;
    const ENCODING: &'static str = "hashtable";

    fn heap_bytes(&self) -> usize {
        self.pairs.heap_bytes() + self.timers.heap_bytes()
    }

    fn is_spent(&self) -> bool {
        self.pairs.is_empty()
    }
}

impl Hash {
    pub(crate) fn len(&self) -> usize {
        self.pairs.len()
    }

    #[inline]
    pub(crate) fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        self.pairs.get(name).map(|pair| self.field(pair))
    }

    pub(super) fn at(&self, position: usize) -> Field<'_> {
        self.field(&self.pairs[position])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Field<'_>> + Clone {
        self.pairs.iter().map(|pair| self.field(pair))
    }

    pub(super) fn scan(&self, cursor: u64, count: usize) -> Range<usize> {
        self.pairs.scan(cursor, count)
    }

    /// The name and the deadline of the field that expires first.
    #[inline]
    pub(crate) fn earliest(&self) -> Option<(&[u8], u64)> {
        self.timers.earliest().map(|timer| (self.pairs[timer.field as usize].key(), timer.deadline))
    }

    /// The deadline of the field that expires last, if all of them expire.
    pub(super) fn last_deadline(&self) -> Option<u64> {
        self.timers.latest_deadline().filter(|_| self.timers.len() == self.len())
    }

    /// Says whether the field is new.
    #[inline]
    pub(crate) fn set(&mut self, name: &[u8], value: &[u8], deadline: Deadline) -> bool {
        let (position, is_new) = match self.pairs.find(name) {
            Ok(position) => {
                self.pairs.update(position, |pair| pair.set_value(value));
                (position, false)
            }
            Err(vacancy) => (self.pairs.insert(vacancy, Pair::new(name, value, NO_TIMER)), true),
        };
        self.schedule(position, deadline);
        is_new
    }

    pub(super) fn set_deadline(&mut self, name: &[u8], deadline: Deadline) {
        if let Ok(position) = self.pairs.find(name) {
            self.schedule(position, deadline);
        }
    }

    /// Says whether the field was there.
    pub(crate) fn remove(&mut self, name: &[u8]) -> bool {
        self.pairs.find(name).map(|position| self.remove_at(position)).is_ok()
    }

    /// Removes up to `limit` expired fields, the earliest first, and shows `witness` their names.
    pub(crate) fn remove_expired(
        &mut self,
        now: u64,
        limit: usize,
        mut witness: impl FnMut(&[u8]),
    ) {
        for _ in 0..limit {
            let Some(timer) = self.timers.earliest().filter(|timer| timer.deadline < now) else {
                return;
            };
            witness(self.pairs[timer.field as usize].key());
            self.remove_at(timer.field as usize);
        }
    }

    pub(super) fn visit_expired(&self, now: u64, mut visit_position: impl FnMut(usize)) {
        self.timers.visit_due(0, now, &mut |timer| visit_position(timer.field as usize));
    }

    #[inline]
    fn field<'a>(&self, pair: &'a Pair) -> Field<'a> {
        let (name, value) = pair.parts();
        let deadline = pair.timer().map(|index| self.timers[index].deadline);
        Field { name: Element::Bytes(name), value: Element::Bytes(value), deadline }
    }

    fn remove_at(&mut self, position: usize) {
        self.schedule(position, Deadline::Clear);
        self.pairs.remove_at(position);
        if position < self.len()
            && let Some(index) = self.pairs[position].timer()
        {
            self.timers.set_field(index, position as u32);
        }
    }

    #[inline]
    fn schedule(&mut self, position: usize, deadline: Deadline) {
        let Self { pairs, timers } = self;
        let timer = pairs[position].timer();
        let moved = |field: u32, index: usize| {
            pairs.update(field as usize, |pair| pair.set_timer(index as u32));
        };
        match (timer, deadline) {
            (_, Deadline::Keep) | (None, Deadline::Clear) => {}
            (None, Deadline::At(deadline)) => {
                timers.push(Timer { deadline, field: position as u32 }, moved);
            }
            (Some(index), Deadline::At(deadline)) => timers.set_deadline(index, deadline, moved),
            (Some(index), Deadline::Clear) => {
                timers.remove(index, moved);
                pairs.update(position, |pair| pair.set_timer(NO_TIMER));
            }
        }
    }
}
