//! Sets.
//!
//! A small set is [sorted integers](integers) while it has no other member, and otherwise a
//! [packed sequence](packed). A large one is [`Members`](super::members::Members).

mod integers;
mod large;

use either::Either::{Left, Right};
use rand::{Rng, RngExt};

use self::integers::Integers;
pub use self::large::Set;
use super::packed::{self, Element};
use super::sieve::Sieve;
use super::{Owned, Shape, View};

const MAX_PACKED_INTEGERS: usize = 512;
const MAX_PACKED_MEMBERS: usize = 128;
const MAX_PACKED_MEMBER_BYTES: usize = 64;

/// Whether a packed set has the form that Redis calls an intset.
pub(crate) fn is_integers(packed: &[u8]) -> bool {
    Integers::of(packed).is_some()
}

/// A member, given or returned, may be bytes though it spells an integer.
impl<'a> View<'a, Set> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => {
                Integers::of(bytes).map_or_else(|| packed::len(bytes), Integers::len)
            }
            Self::Large(set) => set.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(self, member: Element) -> bool {
        match self {
            Self::Packed(bytes) => position(bytes, member).is_some(),
            Self::Large(set) => set.record(member.text(&mut itoa::Buffer::new())).is_some(),
        }
    }

    pub fn iter(self) -> impl Iterator<Item = Element<'a>> + Clone {
        match self {
            Self::Packed(bytes) => Left(match Integers::of(bytes) {
                Some(integers) => Left(integers.iter().map(Element::Integer)),
                None => Right(packed::iter(bytes)),
            }),
            Self::Large(set) => Right(set.iter().map(Element::Bytes)),
        }
    }

    /// Any member, with a number that no other has. There must be one.
    #[inline]
    pub fn random(self, rng: &mut impl Rng) -> (u32, Element<'a>) {
        match self {
            Self::Packed(bytes) => {
                let position = rng.random_range(0..self.len());
                let member = match Integers::of(bytes) {
                    Some(integers) => Element::Integer(integers.at(position)),
                    None => packed::iter(bytes).nth(position).expect("it is there"),
                };
                (position as u32, member)
            }
            Self::Large(set) => {
                let (handle, member) = set.random(rng);
                (handle, Element::Bytes(member))
            }
        }
    }

    /// Any number of [`random`](Self::random) picks from a large set.
    #[inline]
    pub fn picks(self, rng: impl Rng) -> Option<impl Iterator<Item = (u32, Element<'a>)>> {
        Some(self.large()?.picks(rng).map(|(handle, member)| (handle, Element::Bytes(member))))
    }

    /// One step of a scan, and the next cursor. A small set takes one step.
    pub fn scan(self, cursor: u64, count: usize) -> (impl Iterator<Item = Element<'a>>, usize) {
        Set::scan(self, (cursor, count), self.iter(), Element::Bytes)
    }
}

impl Owned<Set> {
    pub fn from_distinct(members: &[Element]) -> Self {
        let integer = |member: &Element| match member.normal() {
            Element::Integer(value) => Some(value),
            Element::Bytes(_) => None,
        };
        if members.len() <= MAX_PACKED_INTEGERS
            && let Some(mut values) = members.iter().map(integer).collect::<Option<Vec<_>>>()
        {
            values.sort_unstable();
            Self::Packed(integers::pack(&values))
        } else if members.len() <= MAX_PACKED_MEMBERS && members.iter().copied().all(is_short) {
            Self::Packed(packed::of(members.iter().copied().map(Element::normal)))
        } else {
            let (mut set, digits) = (Set::expecting(members.len(), 1), &mut itoa::Buffer::new());
            members.iter().for_each(|member| _ = set.insert(member.text(digits)));
            Self::Large(set.into())
        }
    }

    /// Says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: Element) -> bool {
        self.insert_knowing(member, false)
    }

    /// [`insert`](Self::insert), for a set whose members have all gone through `sieve`.
    #[inline]
    pub fn insert_sieved(&mut self, sieve: &mut Sieve, member: Element) -> bool {
        let is_new = self.is_packed() && sieve.is_surely_new(member.text(&mut itoa::Buffer::new()));
        self.insert_knowing(member, is_new)
    }

    #[inline]
    fn insert_knowing(&mut self, member: Element, is_new: bool) -> bool {
        let bytes = match self {
            Shape::Large(set) => return set.insert(member.text(&mut itoa::Buffer::new())),
            Shape::Packed(bytes) => bytes,
        };
        let member = member.normal();
        let has_room = match (Integers::of(bytes), member) {
            (Some(integers), Element::Integer(value)) => {
                let Err(index) = integers.search(value) else { return false };
                if integers.len() < MAX_PACKED_INTEGERS {
                    integers::insert(bytes, index, value);
                    return true;
                }
                false
            }
            (Some(_), Element::Bytes(_)) => bytes.is_empty(),
            (None, _) if !is_new && position(bytes, member).is_some() => return false,
            (None, _) => packed::len(bytes) < MAX_PACKED_MEMBERS,
        };
        if has_room && is_short(member) {
            packed::extend(bytes, [member]);
        } else {
            *self = Self::from_distinct(&self.view().iter().chain([member]).collect::<Vec<_>>());
        }
        true
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: Element) -> bool {
        match self {
            Self::Packed(bytes) => position(bytes, member).map(|at| remove_at(bytes, at)).is_some(),
            Self::Large(set) => set.remove(member.text(&mut itoa::Buffer::new())),
        }
    }

    /// Removes the member that `random` has just given this number for.
    pub fn remove_picked(&mut self, number: u32) {
        match self {
            Self::Packed(bytes) => remove_at(bytes, number as usize),
            Self::Large(set) => set.remove_handle(number),
        }
    }
}

#[inline]
fn position(bytes: &[u8], member: Element) -> Option<usize> {
    match (Integers::of(bytes), member.normal()) {
        (Some(integers), Element::Integer(value)) => integers.search(value).ok(),
        (Some(_), Element::Bytes(_)) => None,
        (None, member) => packed::iter(bytes).seek::<1>(member),
    }
}

fn remove_at(bytes: &mut Vec<u8>, position: usize) {
    if is_integers(bytes) {
        return integers::remove(bytes, position);
    }
    let mut cursor = packed::iter(bytes);
    let [_, member] = [position, 1].map(|count| cursor.pass(count));
    packed::splice(bytes, member, 1, []);
}

fn is_short(member: Element) -> bool {
    !matches!(member, Element::Bytes(bytes) if bytes.len() > MAX_PACKED_MEMBER_BYTES)
}
