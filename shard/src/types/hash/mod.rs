//! Hashes, whose fields may each have a deadline.
//!
//! Only [`Live`] hides an expired field. The shard removes them: all of a [small](small) hash's
//! whenever its key is looked up, and a [large](large) one's a few at a time.

mod large;
mod live;
mod small;
mod stamp;

use either::Either::{Left, Right};

pub use self::large::Hash;
pub use self::live::Live;
pub(crate) use self::small::{has_deadlines, without_expired};
use super::packed::{self, Element};
use super::sieve::Sieve;
use super::{Owned, View};
use crate::Deadline;

/// The latest deadline that a field can have, as in Redis.
pub const MAX_DEADLINE: u64 = (1 << 46) - 1;

const MAX_PACKED_FIELDS: usize = 512;
const MAX_PACKED_TEXT_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: Element<'a>,
    pub value: Element<'a>,
    /// Unix milliseconds. The field is gone once the time is past this.
    pub deadline: Option<u64>,
}

impl Field<'_> {
    #[inline]
    pub fn is_expired(&self, now: u64) -> bool {
        self.deadline.is_some_and(|deadline| deadline < now)
    }
}

impl<'a> View<'a, Hash> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => small::len(bytes),
            Self::Large(hash) => hash.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        match self {
            Self::Packed(bytes) => small::find(bytes, name).map(|place| place.field),
            Self::Large(hash) => hash.get(name),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Field<'a>> + Clone {
        match self {
            Self::Packed(bytes) => Left(small::iter(bytes)),
            Self::Large(hash) => Right(hash.iter().map(Field::of)),
        }
    }

    /// One step of a scan, and the next cursor. A small hash takes one step.
    pub fn scan(self, cursor: u64, count: usize) -> (impl Iterator<Item = Field<'a>>, usize) {
        match self {
            Self::Packed(bytes) => (Left(small::iter(bytes)), 0),
            Self::Large(hash) => {
                let (records, cursor) = hash.scan(cursor, count);
                (Right(records.map(Field::of)), cursor)
            }
        }
    }

    #[inline]
    pub fn earliest_deadline(self) -> Option<u64> {
        match self {
            Self::Packed(bytes) => small::deadlines(bytes).flatten().min(),
            Self::Large(hash) => hash.first().map(|(deadline, _)| deadline),
        }
    }

    #[inline]
    pub fn has_expired_fields(self, now: u64) -> bool {
        self.earliest_deadline().is_some_and(|deadline| deadline < now)
    }

    /// Whether every field has expired, so that the key no longer exists.
    pub fn is_expired(self, now: u64) -> bool {
        let has_passed = |deadline: Option<u64>| deadline.is_some_and(|deadline| deadline < now);
        match self {
            Self::Packed(bytes) => has_deadlines(bytes) && small::deadlines(bytes).all(has_passed),
            Self::Large(hash) => {
                hash.ranked_len() == hash.len() && hash.count_below(now) == hash.len()
            }
        }
    }
}

/// A deadline given here is from 1 to [`MAX_DEADLINE`].
impl Owned<Hash> {
    /// A packed hash of these [normal](Element::normal) names and values, if one can hold them.
    pub fn packed_from_distinct(fields: &[[Element; 2]]) -> Option<Self> {
        let elements = fields.as_flattened();
        let fits = fields.len() <= MAX_PACKED_FIELDS
            && elements.iter().all(|element| element.max_text_len() <= MAX_PACKED_TEXT_BYTES);
        fits.then(|| Self::Packed(packed::of(elements)))
    }

    /// Says whether the field is new.
    #[inline]
    pub fn set(&mut self, name: &[u8], value: &[u8], deadline: Deadline) -> bool {
        match self {
            Self::Large(hash) => hash.set(name, value, deadline),
            Self::Packed(bytes)
                if is_short(name, value)
                    && (small::len(bytes) < MAX_PACKED_FIELDS
                        || small::find(bytes, name).is_some()) =>
            {
                small::set(bytes, name, value, deadline)
            }
            Self::Packed(bytes) => {
                let mut hash = unpack(bytes);
                let is_new = hash.set(name, value, deadline);
                *self = Self::Large(hash);
                is_new
            }
        }
    }

    /// [`set`](Self::set), for a hash whose fields have all gone through `sieve`.
    #[inline]
    pub fn set_sieved(
        &mut self,
        sieve: &mut Sieve,
        name: &[u8],
        value: &[u8],
        deadline: Deadline,
    ) -> bool {
        match self {
            Self::Packed(bytes)
                if sieve.is_surely_new(name)
                    && is_short(name, value)
                    && small::len(bytes) < MAX_PACKED_FIELDS =>
            {
                small::add(bytes, name, value, deadline);
                true
            }
            _ => self.set(name, value, deadline),
        }
    }

    pub fn set_deadline(&mut self, name: &[u8], deadline: Deadline) {
        match self {
            Self::Packed(bytes) => small::set_deadline(bytes, name, deadline),
            Self::Large(hash) => hash.set_deadline(name, deadline),
        }
    }

    /// Says whether the field was there.
    pub fn remove(&mut self, name: &[u8]) -> bool {
        match self {
            Self::Packed(bytes) => small::remove(bytes, name),
            Self::Large(hash) => hash.remove(name),
        }
    }
}

#[inline]
fn is_short(name: &[u8], value: &[u8]) -> bool {
    name.len().max(value.len()) <= MAX_PACKED_TEXT_BYTES
}

fn unpack(bytes: &[u8]) -> Box<Hash> {
    let mut hash = Box::<Hash>::default();
    let digits = &mut [itoa::Buffer::new(); 2];
    for Field { name, value, deadline } in small::iter(bytes) {
        let [name_digits, value_digits] = digits;
        let deadline = deadline.into();
        hash.set(name.text(name_digits), value.text(value_digits), deadline);
    }
    hash
}
