//! A small sorted set: a [packed sequence](packed) of members, each followed by its score, in
//! order.
//!
//! A whole score is an integer element. Any other is a string: four bytes of thousandths if that
//! is exact, as it is for prices and ratings, or else the eight bytes of the double.

use std::ops::Range;

use super::Scored;
use crate::types::packed::{self, Cursor, Element};

pub const MAX_MEMBERS: usize = 128;
pub const MAX_MEMBER_BYTES: usize = 64;

#[inline]
fn encode(score: f64, space: &mut [u8; 8]) -> Element<'_> {
    if score as i64 as f64 == score {
        return Element::Integer(score as i64);
    }
    let thousandths = (score * 1000.0).round() as i32;
    if f64::from(thousandths) / 1000.0 == score {
        space[..4].copy_from_slice(&thousandths.to_le_bytes());
        return Element::Bytes(&space[..4]);
    }
    *space = score.to_le_bytes();
    Element::Bytes(space)
}

#[inline(always)]
fn decode(score: Element) -> f64 {
    match score {
        Element::Integer(whole) => whole as f64,
        Element::Bytes(&[a, b, c, d]) => f64::from(i32::from_le_bytes([a, b, c, d])) / 1000.0,
        Element::Bytes(bytes) => bytes.try_into().map_or(0.0, f64::from_le_bytes),
    }
}

pub struct Members<'a>(Cursor<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        Some(Scored { member: self.0.next()?, score: decode(self.0.next()?) })
    }
}

#[inline]
pub fn iter(bytes: &[u8]) -> Members<'_> {
    Members(packed::iter(bytes))
}

/// From the member of this rank on.
#[inline]
pub fn iter_at(bytes: &[u8], rank: usize) -> Members<'_> {
    let mut members = iter(bytes);
    members.0.pass(2 * rank.min(len(bytes)));
    members
}

#[inline]
pub fn len(bytes: &[u8]) -> usize {
    packed::len(bytes) / 2
}

pub struct Found {
    pub rank: usize,
    pub score: f64,
    span: Range<usize>,
}

#[inline]
pub fn find(bytes: &[u8], name: &[u8]) -> Option<Found> {
    let mut members = iter(bytes);
    let rank = members.0.seek::<2>(Element::of(name))?;
    let start = members.0.offset();
    Some(Found { rank, score: members.next()?.score, span: start..members.0.offset() })
}

/// Adds a member, in place of its `old` self if it has one.
#[inline]
pub fn put(bytes: &mut Vec<u8>, old: Option<Found>, name: &[u8], score: f64) {
    if let Some(old) = old {
        remove(bytes, old);
    }
    let is_before = |other: Scored| {
        other.score < score
            || (other.score == score && other.member.text(&mut itoa::Buffer::new()) < name)
    };
    let mut members = iter(bytes);
    let mut at = members.0.offset();
    while members.next().is_some_and(is_before) {
        at = members.0.offset();
    }
    packed::splice(bytes, at..at, 0, [Element::of(name), encode(score, &mut [0; 8])]);
}

#[inline]
pub fn remove(bytes: &mut Vec<u8>, found: Found) {
    packed::splice(bytes, found.span, 2, []);
}

pub fn remove_ranks(bytes: &mut Vec<u8>, ranks: Range<usize>) {
    let mut cursor = packed::iter(bytes);
    let [_, span] = [ranks.start, ranks.len()].map(|count| cursor.pass(2 * count));
    packed::splice(bytes, span, 2 * ranks.len(), []);
}

pub fn pack<'a>(sorted: impl Iterator<Item = Scored<'a>>) -> Vec<u8> {
    const USUAL_MEMBER_BYTES: usize = 24;
    let mut bytes = Vec::with_capacity(sorted.size_hint().0 * USUAL_MEMBER_BYTES);
    for Scored { member, score } in sorted {
        packed::extend(&mut bytes, [member.normal(), encode(score, &mut [0; 8])]);
    }
    bytes
}
