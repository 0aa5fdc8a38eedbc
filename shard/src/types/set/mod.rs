//! Sets.
//!
//! A small set is [sorted integers](integers) while it has no other member, and otherwise a
//! [packed sequence](packed). A large one is a [`Dict`].

mod integers;

use std::ops::Range;

use either::Either::{Left, Right};

use self::integers::Integers;
use super::dict::{Dict, Item, allocated_bytes};
use super::packed::{self, Element};
use super::{Collection, Kind, Owned, Shape, View};

const MAX_PACKED_INTEGERS: usize = 512;
const MAX_PACKED_MEMBERS: usize = 128;
const MAX_PACKED_MEMBER_BYTES: usize = 64;
const INLINE_BYTES: usize = 22;

#[derive(Clone, Default)]
pub struct Set(Dict<Member>);

/// A string that needs no allocation if it is short.
#[derive(Clone)]
pub(super) enum Member {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Boxed(Box<[u8]>),
}

const _: () = assert!(size_of::<Member>() == 24);

impl Member {
    #[inline]
    pub(super) fn new(text: &[u8]) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        let Some(start) = bytes.get_mut(..text.len()) else { return Self::Boxed(text.into()) };
        start.copy_from_slice(text);
        Self::Inline { len: text.len() as u8, bytes }
    }
}

impl Item for Member {
    #[inline]
    fn key(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Self::Boxed(bytes) => bytes,
        }
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline { .. } => 0,
            Self::Boxed(bytes) => allocated_bytes(bytes),
        }
    }
}

impl Collection for Set {
    const KIND: Kind = Kind::Set;
    const ENCODING: &'static str = "hashtable";

    fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }

    fn is_spent(&self) -> bool {
        self.0.is_empty()
    }
}

impl Set {
    #[inline]
    fn insert(&mut self, member: Element) -> bool {
        let digits = &mut itoa::Buffer::new();
        let text = member.text(digits);
        self.0.find(text).map_err(|vacancy| self.0.insert(vacancy, Member::new(text))).is_err()
    }

    fn of<'a>(members: impl Iterator<Item = Element<'a>>) -> Box<Self> {
        let mut set = Box::<Self>::default();
        members.for_each(|member| _ = set.insert(member));
        set
    }
}

/// Whether a packed set has the form that Redis calls an intset.
pub(crate) fn is_integers(packed: &[u8]) -> bool {
    Integers::of(packed).is_some()
}

/// Members, given and returned, are as [`Element::of`] makes them.
impl<'a> View<'a, Set> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => {
                Integers::of(bytes).map_or_else(|| packed::len(bytes), Integers::len)
            }
            Self::Large(set) => set.0.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(self, member: Element) -> bool {
        self.position(member).is_some()
    }

    pub fn iter(self) -> impl Iterator<Item = Element<'a>> + Clone {
        match self {
            Self::Packed(bytes) => Left(match Integers::of(bytes) {
                Some(integers) => Left(integers.iter().map(Element::Integer)),
                None => Right(packed::iter(bytes)),
            }),
            Self::Large(set) => Right(set.0.iter().map(|member| Element::of(member.key()))),
        }
    }

    /// The member at a position below [`len`](Self::len).
    #[inline]
    pub fn at(self, position: usize) -> Element<'a> {
        match self {
            Self::Packed(bytes) => match Integers::of(bytes) {
                Some(integers) => Element::Integer(integers.at(position)),
                None => packed::iter(bytes).nth(position).expect("the position is in the set"),
            },
            Self::Large(set) => Element::of(set.0[position].key()),
        }
    }

    /// One step of a scan, and the next cursor. A small set takes one step.
    pub fn scan(self, cursor: u64, count: usize) -> (impl Iterator<Item = Element<'a>>, usize) {
        match self {
            Self::Packed(_) => (Left(self.iter()), 0),
            Self::Large(set) => {
                let Range { start, end } = set.0.scan(cursor, count);
                (Right((start..end).map(move |position| self.at(position))), start)
            }
        }
    }

    #[inline]
    fn position(self, member: Element) -> Option<usize> {
        match self {
            Self::Packed(bytes) => match (Integers::of(bytes), member) {
                (Some(integers), Element::Integer(value)) => integers.search(value).ok(),
                (Some(_), Element::Bytes(_)) => None,
                (None, _) => packed::iter(bytes).position(|other| other == member),
            },
            Self::Large(set) => set.0.find(member.text(&mut itoa::Buffer::new())).ok(),
        }
    }
}

impl Owned<Set> {
    pub fn from_distinct(members: &[Element]) -> Self {
        let integer = |member: &Element| match member {
            Element::Integer(value) => Some(*value),
            Element::Bytes(_) => None,
        };
        if members.len() <= MAX_PACKED_INTEGERS
            && let Some(mut values) = members.iter().map(integer).collect::<Option<Vec<_>>>()
        {
            values.sort_unstable();
            Self::Packed(integers::pack(&values))
        } else if members.len() <= MAX_PACKED_MEMBERS && members.iter().copied().all(is_short) {
            let mut bytes = Vec::new();
            packed::extend(&mut bytes, members.iter().copied());
            Self::Packed(bytes)
        } else {
            Self::Large(Set::of(members.iter().copied()))
        }
    }

    /// Says whether the member is new.
    #[inline]
    pub fn insert(&mut self, member: Element) -> bool {
        let bytes = match self {
            Shape::Large(set) => return set.insert(member),
            Shape::Packed(bytes) => bytes,
        };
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
            (None, _) if packed::iter(bytes).any(|other| other == member) => return false,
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
        self.view().position(member).map(|position| self.remove_at(position)).is_some()
    }

    pub fn remove_at(&mut self, position: usize) {
        match self {
            Self::Packed(bytes) if is_integers(bytes) => integers::remove(bytes, position),
            Self::Packed(bytes) => {
                let mut cursor = packed::iter(bytes);
                cursor.by_ref().take(position).for_each(drop);
                let start = cursor.offset();
                cursor.next();
                let end = cursor.offset();
                packed::splice(bytes, start..end, 1, []);
            }
            Self::Large(set) => drop(set.0.remove_at(position)),
        }
    }
}

fn is_short(member: Element) -> bool {
    !matches!(member, Element::Bytes(bytes) if bytes.len() > MAX_PACKED_MEMBER_BYTES)
}
