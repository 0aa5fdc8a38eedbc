//! A small hash: a [packed sequence](packed) of names and values. Once a field has had a deadline,
//! one more element comes first, which makes the count odd. It holds six bytes for each field:
//! the deadline, or zero.

use std::ops::Range;

use super::Field;
use super::stamp::{Stamp, decode, encode};
use crate::Deadline;
use crate::types::packed::{self, Cursor, Element};

const DEADLINE_BYTES: usize = size_of::<Stamp>();

/// Where a field is, with its index.
pub type Place = (usize, Range<usize>);

#[inline]
pub fn len(bytes: &[u8]) -> usize {
    packed::len(bytes) / 2
}

#[inline]
pub fn has_deadlines(bytes: &[u8]) -> bool {
    packed::len(bytes) % 2 == 1
}

#[inline]
pub fn earliest_deadline(bytes: &[u8]) -> Option<u64> {
    // No deadline is zero, which this makes the latest.
    let before = |stamp| decode(stamp).unwrap_or(0).wrapping_sub(1);
    open(bytes).0.iter().map(before).min()?.checked_add(1)
}

/// Whether every field has a deadline before `now`.
pub fn is_expired(bytes: &[u8], now: u64) -> bool {
    has_deadlines(bytes) && open(bytes).0.iter().all(|at| decode(at).is_some_and(|at| at < now))
}

/// From the field at `first` on.
#[inline]
pub fn iter(bytes: &[u8], first: usize) -> impl Iterator<Item = Field<'_>> + Clone {
    let (stamps, mut cursor) = open(bytes);
    cursor.pass(2 * first);
    (first..).map_while(move |index| field(stamps, &mut cursor, index))
}

#[inline]
pub fn find<'a>(bytes: &'a [u8], name: &[u8]) -> Option<(Field<'a>, Place)> {
    let (stamps, mut cursor) = open(bytes);
    let index = cursor.seek::<2>(Element::of(name))?;
    let start = cursor.offset();
    Some((field(stamps, &mut cursor, index)?, (index, start..cursor.offset())))
}

#[inline(always)]
fn field<'a>(stamps: &[Stamp], cursor: &mut Cursor<'a>, index: usize) -> Option<Field<'a>> {
    let (name, value) = (cursor.next()?, cursor.next()?);
    Some(Field { name, value, deadline: stamps.get(index).and_then(decode) })
}

#[inline]
pub fn replace(bytes: &mut Vec<u8>, (index, pair): Place, value: &[u8], deadline: Deadline) {
    let start = pair.start + Element::len_at(&bytes[pair.start..]);
    packed::splice(bytes, start..pair.end, 1, [Element::of(value)]);
    stamp(bytes, index, deadline);
}

/// The field must be absent.
#[inline]
pub fn add(bytes: &mut Vec<u8>, name: &[u8], value: &[u8], deadline: Deadline) {
    packed::extend(bytes, [Element::of(name), Element::of(value)]);
    if has_deadlines(bytes) {
        restamp(bytes, |stamps| stamps.push(Stamp::default()));
    }
    stamp(bytes, len(bytes) - 1, deadline);
}

/// Says whether the field was there.
pub fn remove(bytes: &mut Vec<u8>, name: &[u8]) -> bool {
    let Some((_, (index, pair))) = find(bytes, name) else { return false };
    packed::splice(bytes, pair, 2, []);
    if len(bytes) == 0 {
        bytes.clear();
    } else if has_deadlines(bytes) {
        restamp(bytes, |stamps| _ = stamps.remove(index));
    }
    true
}

/// A copy with only the fields that have not expired. There must be one.
pub fn without_expired(bytes: &[u8], now: u64) -> Vec<u8> {
    let live = iter(bytes, 0).filter(|field| !field.is_expired(now));
    let mut copy = packed::of(live.clone().flat_map(|field| [field.name, field.value]));
    restamp(&mut copy, |stamps| stamps.extend(live.map(|field| encode(field.deadline))));
    copy
}

/// The deadlines, and a cursor at the first name.
#[inline]
fn open(bytes: &[u8]) -> (&[Stamp], Cursor<'_>) {
    let mut cursor = packed::iter(bytes);
    if has_deadlines(bytes)
        && let Some(Element::Bytes(stamps)) = cursor.next()
    {
        return (stamps.as_chunks().0, cursor);
    }
    (&[], cursor)
}

#[inline]
pub fn stamp(bytes: &mut Vec<u8>, index: usize, deadline: Deadline) {
    let deadline = match deadline {
        Deadline::At(at) => Some(at),
        Deadline::Clear if has_deadlines(bytes) => None,
        _ => return,
    };
    let len = len(bytes);
    if !has_deadlines(bytes) {
        restamp(bytes, |stamps| stamps.resize(len, Stamp::default()));
    }
    let start = open(bytes).1.offset() - (len - index) * DEADLINE_BYTES;
    bytes[start..start + DEADLINE_BYTES].copy_from_slice(&encode(deadline));
}

/// Changes how many deadlines there are.
fn restamp(bytes: &mut Vec<u8>, change: impl FnOnce(&mut Vec<Stamp>)) {
    let (stamps, cursor) = open(bytes);
    let (mut stamps, old) = (stamps.to_vec(), packed::iter(bytes).offset()..cursor.offset());
    change(&mut stamps);
    let removed = has_deadlines(bytes).into();
    packed::splice(bytes, old, removed, [Element::Bytes(stamps.as_flattened())]);
}
