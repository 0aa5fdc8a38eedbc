//! Sorted sets: members in the order of their scores, and then of their bytes. No score is NaN.
//!
//! Every kind of range is first turned into a range of ranks, and then read or removed as that.

mod large;
mod small;
mod tree;

use std::cmp::Ordering;
use std::ops::Range;

use arrayvec::ArrayVec;
use either::Either::{Left, Right};

pub use self::large::{Builder, Zset};
use super::packed::Element;
use super::{Owned, Shape, View};

#[derive(Clone, Copy)]
pub struct Scored<'a> {
    /// It may be bytes though it spells an integer.
    pub member: Element<'a>,
    pub score: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

impl Order {
    #[inline]
    pub fn apply(self, ascending: Ordering) -> Ordering {
        if self == Self::Ascending { ascending } else { ascending.reverse() }
    }

    /// The part of `ranks` at `offsets`, which count in this order.
    #[inline]
    pub fn select(self, ranks: Range<usize>, offsets: Range<usize>) -> Range<usize> {
        let (start, end) = (offsets.start.min(ranks.len()), offsets.end.min(ranks.len()));
        match self {
            Self::Ascending => ranks.start + start..ranks.start + end,
            Self::Descending => ranks.end - end..ranks.end - start,
        }
    }
}

impl<'a> View<'a, Zset> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => small::len(bytes),
            Self::Large(zset) => zset.members.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(bytes) => small::find(bytes, member).map(|found| found.score),
            Self::Large(zset) => zset.members.get(member).map(|found| found.score),
        }
    }

    /// A member's rank and score.
    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self {
            Self::Packed(bytes) => {
                small::find(bytes, member).map(|found| (found.rank, found.score))
            }
            Self::Large(zset) => {
                let position = zset.members.find(member).ok()?;
                Some((zset.rank(position), zset.members[position].score))
            }
        }
    }

    /// How many scores `is_before` holds for. They must be the lowest ones.
    #[inline]
    pub fn count_scores(self, is_before: impl Fn(f64) -> bool) -> usize {
        match self {
            Self::Packed(bytes) => small::iter(bytes).take_while(|at| is_before(at.score)).count(),
            Self::Large(zset) => zset.order.count(|key| is_before(key.score)),
        }
    }

    /// The same for members, which are in order only if their scores are all equal.
    pub fn count_members(self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            Self::Packed(bytes) => small::iter(bytes)
                .take_while(|at| is_before(at.member.text(&mut itoa::Buffer::new())))
                .count(),
            Self::Large(zset) => zset.order.count(|key| is_before(zset.name(key))),
        }
    }

    /// In ascending order.
    #[inline]
    pub fn range(self, ranks: Range<usize>) -> impl Iterator<Item = Scored<'a>> {
        match self {
            Self::Packed(bytes) => Left(small::iter(bytes).skip(ranks.start).take(ranks.len())),
            Self::Large(zset) => Right(zset.ranked(ranks)),
        }
    }

    #[inline]
    pub fn visit(self, ranks: Range<usize>, order: Order, visit: impl FnMut(Scored<'a>)) {
        match (order, self) {
            (Order::Ascending, _) => self.range(ranks).for_each(visit),
            (Order::Descending, Self::Large(zset)) => zset.ranked(ranks).rev().for_each(visit),
            (Order::Descending, Self::Packed(_)) => {
                let mut members = ArrayVec::<_, { small::MAX_MEMBERS }>::new();
                members.extend(self.range(ranks));
                members.iter().rev().copied().for_each(visit);
            }
        }
    }

    /// Every member, in whichever order is fastest.
    pub fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        self.scan(0, usize::MAX).0
    }

    /// The member at a position of [`iter`](Self::iter).
    #[inline]
    pub fn at(self, position: usize) -> Scored<'a> {
        match self {
            Self::Packed(bytes) => small::iter(bytes).nth(position).expect("it is in the set"),
            Self::Large(zset) => zset.at(position),
        }
    }

    /// One step of a scan, and the next cursor. A small set takes one step.
    pub fn scan(self, cursor: u64, count: usize) -> (impl Iterator<Item = Scored<'a>>, usize) {
        match self {
            Self::Packed(bytes) => (Left(small::iter(bytes)), 0),
            Self::Large(zset) => {
                let Range { start, end } = zset.members.scan(cursor, count);
                (Right((start..end).map(|position| zset.at(position))), start)
            }
        }
    }
}

impl Owned<Zset> {
    /// Gives a member the score that `rescore` makes of its old one, unless that is `None`.
    #[inline]
    pub fn update(&mut self, member: &[u8], rescore: impl FnOnce(Option<f64>) -> Option<f64>) {
        let bytes = match self {
            Shape::Large(zset) => return zset.update(member, rescore),
            Shape::Packed(bytes) => bytes,
        };
        let old = small::find(bytes, member);
        let Some(score) = rescore(old.as_ref().map(|old| old.score)) else { return };
        if old.is_some()
            || (small::len(bytes) < small::MAX_MEMBERS && member.len() <= small::MAX_MEMBER_BYTES)
        {
            small::put(bytes, old, member, score);
        } else {
            let added = Scored { member: Element::Bytes(member), score };
            *self = Self::Large(Builder::from_iter(small::iter(bytes).chain([added])).into_large());
        }
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self {
            Self::Packed(bytes) => small::find(bytes, member).map(|at| small::remove(bytes, at)),
            Self::Large(zset) => zset.members.find(member).ok().map(|at| zset.remove_at(at)),
        }
        .is_some()
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        if ranks.len() == self.view().len() {
            return *self = Self::default();
        }
        match self {
            Self::Packed(bytes) => small::remove_ranks(bytes, ranks),
            Self::Large(zset) => zset.remove_ranks(ranks),
        }
    }
}
