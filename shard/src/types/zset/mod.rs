//! Sorted sets: members in the order of their scores, and then of their bytes. No score is NaN.
//!
//! Every kind of range is first turned into a range of ranks, and then read or removed as that.

mod large;
mod small;

use std::cmp::Ordering;
use std::ops::Range;

use arrayvec::ArrayVec;
use either::Either::{Left, Right};
use rand::{Rng, RngExt};

pub use self::large::{Builder, Zset};
use self::large::{key_of, score_of};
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
            Self::Large(zset) => zset.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(bytes) => small::find(bytes, member).map(|found| found.score),
            Self::Large(zset) => zset.record(member).map(score_of),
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
                let (slot, record) = zset.find(member);
                zset.rank(slot).zip(record.map(score_of))
            }
        }
    }

    /// How many members have a score below this one.
    #[inline]
    pub fn count_below(self, score: f64) -> usize {
        match self {
            Self::Packed(bytes) => small::iter(bytes).take_while(|at| at.score < score).count(),
            Self::Large(zset) => zset.count_below(key_of(score)),
        }
    }

    /// How many members `is_before` holds for, which must be the first ones. Members are in order
    /// only if their scores are all equal.
    pub fn count_members(self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            Self::Packed(bytes) => small::iter(bytes)
                .take_while(|at| is_before(at.member.text(&mut itoa::Buffer::new())))
                .count(),
            Self::Large(zset) => zset.count_names(is_before),
        }
    }

    /// In ascending order.
    #[inline]
    pub fn range(self, ranks: Range<usize>) -> impl Iterator<Item = Scored<'a>> {
        match self {
            Self::Packed(bytes) => Left(small::iter_at(bytes, ranks.start).take(ranks.len())),
            Self::Large(zset) => Right(zset.ranked::<true>(ranks).map(Scored::of)),
        }
    }

    #[inline]
    pub fn visit(self, ranks: Range<usize>, order: Order, visit: impl FnMut(Scored<'a>)) {
        match (order, self) {
            (Order::Ascending, _) => self.range(ranks).for_each(visit),
            (Order::Descending, Self::Large(zset)) => {
                zset.ranked::<false>(ranks).map(Scored::of).for_each(visit)
            }
            (Order::Descending, Self::Packed(_)) => {
                let mut members = ArrayVec::<_, { small::MAX_MEMBERS }>::new();
                members.extend(self.range(ranks));
                members.iter().rev().copied().for_each(visit);
            }
        }
    }

    /// Every member, in whichever order is fastest.
    pub fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        match self {
            Self::Packed(bytes) => Left(small::iter(bytes)),
            Self::Large(zset) => Right(zset.iter().map(Scored::of)),
        }
    }

    /// Any member. There must be one.
    #[inline]
    pub fn random(self, rng: &mut impl Rng) -> Scored<'a> {
        match self {
            Self::Packed(bytes) => {
                small::iter_at(bytes, rng.random_range(0..self.len())).next().expect("it is there")
            }
            Self::Large(zset) => Scored::of(zset.random(rng).1),
        }
    }

    /// Members of a large set at random, each with a number that no other has.
    #[inline]
    pub fn picks(self, rng: impl Rng) -> Option<impl Iterator<Item = (u32, Scored<'a>)>> {
        Some(self.large()?.picks(rng).map(|(handle, record)| (handle, Scored::of(record))))
    }

    /// One step of a scan, and the next cursor. A small set takes one step.
    pub fn scan(self, cursor: u64, count: usize) -> (impl Iterator<Item = Scored<'a>>, usize) {
        Zset::scan(self, (cursor, count), self.iter(), Scored::of)
    }
}

impl Owned<Zset> {
    /// A packed sorted set of these members, if they are in order and one can hold them.
    pub fn packed_from_distinct(members: &[Scored]) -> Option<Self> {
        let fits = members.len() <= small::MAX_MEMBERS
            && members.iter().all(|it| it.member.max_text_len() <= small::MAX_MEMBER_BYTES);
        let is_before = |a: &Scored, b: &Scored| {
            let [a_digits, b_digits] = &mut [itoa::Buffer::new(); 2];
            a.score < b.score
                || (a.score == b.score && a.member.text(a_digits) < b.member.text(b_digits))
        };
        (fits && members.is_sorted_by(is_before))
            .then(|| Self::Packed(small::pack(members.iter().copied())))
    }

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
            Self::Packed(bytes) => {
                small::find(bytes, member).map(|at| small::remove(bytes, at)).is_some()
            }
            Self::Large(zset) => zset.remove(member),
        }
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        if ranks.len() == self.view().len() {
            return *self = Self::default();
        }
        match self {
            Self::Packed(bytes) => small::remove_ranks(bytes, ranks),
            Self::Large(zset) => zset.remove_ranks(ranks, |_| {}),
        }
    }
}
