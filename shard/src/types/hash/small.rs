//! A small hash: a [packed sequence](packed) of names and values. Once a field has had a deadline,
//! one more element comes first, which makes the count odd. It holds six bytes for each field:
//! the deadline, or zero.

use std::ops::Range;

use super::Field;
use super::stamp::{Stamp, decode, encode};
use crate::Deadline;
use crate::types::packed::{self, Cursor, Element};

const DEADLINE_BYTES: usize = size_of::<Stamp>();

/// Where a field is.
pub struct Place<'a> {
    pub field: Field<'a>,
    index: usize,
    pair: Range<usize>,
    value_start: usize,
}

#[inline]
pub fn len(bytes: &[u8]) -> usize {
    packed::len(bytes) / 2
}

#[inline]
pub fn has_deadlines(bytes: &[u8]) -> bool {
    packed::len(bytes) % 2 == 1
}

/// Each field's deadline, or nothing if there has never been one.
#[inline]
pub fn deadlines(bytes: &[u8]) -> impl Iterator<Item = Option<u64>> {
    open(bytes).0.iter().map(decode)
}

#[inline]
pub fn iter(bytes: &[u8]) -> impl Iterator<Item = Field<'_>> + Clone {
    let (stamps, mut cursor) = open(bytes);
    (0..).map_while(move |index| {
        let (name, value) = (cursor.next()?, cursor.next()?);
        Some(Field { name, value, deadline: stamps.get(index).and_then(decode) })
    })
}

#[inline]
pub fn find<'a>(bytes: &'a [u8], name: &[u8]) -> Option<Place<'a>> {
    let wanted = Element::of(name);
    let (stamps, mut cursor) = open(bytes);
    let mut index = 0;
    loop {
        let start = cursor.offset();
        let name = cursor.next()?;
        let value_start = cursor.offset();
        let value = cursor.next()?;
        if name.is(wanted) {
            let field = Field { name, value, deadline: stamps.get(index).and_then(decode) };
            return Some(Place { field, index, pair: start..cursor.offset(), value_start });
        }
        index += 1;
    }
}

/// Says whether the field is new.
#[inline]
pub fn set(bytes: &mut Vec<u8>, name: &[u8], value: &[u8], deadline: Deadline) -> bool {
    let Some(Place { index, pair, value_start, .. }) = find(bytes, name) else {
        add(bytes, name, value, deadline);
        return true;
    };
    packed::splice(bytes, value_start..pair.end, 1, [Element::of(value)]);
    stamp(bytes, index, deadline);
    false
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

pub fn set_deadline(bytes: &mut Vec<u8>, name: &[u8], deadline: Deadline) {
    if let Some(Place { index, .. }) = find(bytes, name) {
        stamp(bytes, index, deadline);
    }
}

/// Says whether the field was there.
pub fn remove(bytes: &mut Vec<u8>, name: &[u8]) -> bool {
    let Some(Place { index, pair, .. }) = find(bytes, name) else { return false };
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
    let live = iter(bytes).filter(|field| !field.is_expired(now));
    let mut copy = Vec::with_capacity(bytes.len());
    packed::extend(&mut copy, live.clone().flat_map(|field| [field.name, field.value]));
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
fn stamp(bytes: &mut Vec<u8>, index: usize, deadline: Deadline) {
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
