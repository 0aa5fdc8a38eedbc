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
/// With this few fields, longer names and values are packed too, while all come to about this size.
const FEW_FIELDS: usize = 16;
const MAX_BYTES_OF_FEW: usize = 3 << 10;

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

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        match self {
            Self::Packed(bytes) => small::find(bytes, name).map(|(field, _)| field),
            Self::Large(hash) => hash.get(name),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Field<'a>> + Clone {
        match self {
            Self::Packed(bytes) => Left(small::iter(bytes, 0)),
            Self::Large(hash) => Right(hash.iter().map(Field::of)),
        }
    }

    /// One step of a scan, and the next cursor. A small hash takes one step.
    pub fn scan(self, cursor: u64, count: usize) -> (impl Iterator<Item = Field<'a>>, usize) {
        Hash::scan(self, (cursor, count), self.iter(), Field::of)
    }

    #[inline]
    pub fn earliest_deadline(self) -> Option<u64> {
        match self {
            Self::Packed(bytes) => small::earliest_deadline(bytes),
            Self::Large(hash) => hash.first().map(|(deadline, _)| deadline),
        }
    }

    #[inline]
    pub fn has_expired_fields(self, now: u64) -> bool {
        self.earliest_deadline().is_some_and(|deadline| deadline < now)
    }

    /// Whether every field has expired, so that the key no longer exists.
    pub fn is_expired(self, now: u64) -> bool {
        match self {
            Self::Packed(bytes) => small::is_expired(bytes, now),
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
        fits.then(|| Self::Packed(packed::of(elements.iter().copied())))
    }

    /// Says whether the field is new.
    #[inline]
    pub fn set(&mut self, name: &[u8], value: &[u8], deadline: Deadline) -> bool {
        self.set_knowing(name, value, deadline, false)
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
        self.set_knowing(name, value, deadline, self.is_packed() && sieve.is_surely_new(name))
    }

    #[inline]
    fn set_knowing(&mut self, name: &[u8], value: &[u8], deadline: Deadline, is_new: bool) -> bool {
        let bytes = match self {
            Self::Large(hash) => return hash.set(name, value, deadline),
            Self::Packed(bytes) => bytes,
        };
        let place = if is_new { None } else { small::find(bytes, name).map(|(_, place)| place) };
        let (len, is_new) = (small::len(bytes) + usize::from(place.is_none()), place.is_none());
        let fits = match name.len().max(value.len()) <= MAX_PACKED_TEXT_BYTES {
            true => len <= MAX_PACKED_FIELDS && (len <= FEW_FIELDS || !has_long_text(bytes)),
            false => {
                len <= FEW_FIELDS && bytes.len() + name.len() + value.len() <= MAX_BYTES_OF_FEW
            }
        };
        match place {
            _ if !fits => {
                let mut hash = unpack(bytes);
                hash.set(name, value, deadline);
                *self = Self::Large(hash);
            }
            Some(place) => small::replace(bytes, place, value, deadline),
            None => small::add(bytes, name, value, deadline),
        }
        is_new
    }

    /// Gives a field, if it is there, the deadline that `choose` makes of it.
    #[inline]
    pub fn retime(&mut self, name: &[u8], choose: impl FnOnce(Field) -> Deadline) {
        match self {
            Self::Large(hash) => hash.retime(name, choose),
            Self::Packed(bytes) => {
                let Some((field, (index, _))) = small::find(bytes, name) else { return };
                let deadline = choose(field);
                small::stamp(bytes, index, deadline);
            }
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

/// Whether a packed hash has a name or a value that Redis would not pack.
#[inline]
pub(crate) fn has_long_text(bytes: &[u8]) -> bool {
    let is_long = |text: Element| text.max_text_len() > MAX_PACKED_TEXT_BYTES;
    small::len(bytes) <= FEW_FIELDS
        && small::iter(bytes, 0).any(|field| is_long(field.name) || is_long(field.value))
}

fn unpack(bytes: &[u8]) -> Box<Hash> {
    let mut hash = Box::<Hash>::default();
    let [name_digits, value_digits] = &mut [itoa::Buffer::new(); 2];
    for Field { name, value, deadline } in small::iter(bytes, 0) {
        hash.set(name.text(name_digits), value.text(value_digits), deadline.into());
    }
    hash
}
