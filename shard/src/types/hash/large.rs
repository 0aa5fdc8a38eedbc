//! A large hash: [`Members`] whose keys are their deadlines.
//!
//! ```text
//! record: 2 × the name's length + (1 if it has a stamp), name, value, stamp
//! ```

use super::Field;
use super::stamp::{self, Stamp};
use crate::Deadline;
use crate::types::Kind;
use crate::types::members::{Format, Members, Prefix, Slot};
use crate::types::packed::Element;

/// A value of this size always has a stamp, so that giving it a deadline does not move it.
const STAMPED_VALUE_BYTES: usize = 512;

#[derive(Clone, Default)]
pub struct Pair;

pub type Hash = Members<Pair>;

impl Format for Pair {
    const KIND: Kind = Kind::Hash;
    const ENCODING: &'static str = "hashtable";

    #[inline(always)]
    fn name(record: &[u8]) -> &[u8] {
        let (shape, rest) = Prefix::read(record);
        &rest[..shape / 2]
    }

    #[inline(always)]
    fn key(record: &[u8]) -> Option<u64> {
        parts(record).2.and_then(stamp::decode)
    }
}

#[inline(always)]
fn parts(record: &[u8]) -> (&[u8], &[u8], Option<&Stamp>) {
    let (shape, rest) = Prefix::read(record);
    let (name, rest) = rest.split_at(shape / 2);
    match rest.split_last_chunk() {
        Some((value, stamp)) if shape % 2 == 1 => (name, value, Some(stamp)),
        _ => (name, rest, None),
    }
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub(crate) fn of(record: &'a [u8]) -> Self {
        let (name, value, stamp) = parts(record);
        let deadline = stamp.and_then(stamp::decode);
        Self { name: Element::Bytes(name), value: Element::Bytes(value), deadline }
    }
}

impl Hash {
    #[inline]
    pub(crate) fn get(&self, name: &[u8]) -> Option<Field<'_>> {
        self.record(name).map(Field::of)
    }

    /// The name and the deadline of the field that expires first.
    #[inline]
    pub(crate) fn earliest(&self) -> Option<(&[u8], u64)> {
        self.first().map(|(deadline, handle)| (Pair::name(self.records().get(handle)), deadline))
    }

    /// Says whether the field is new.
    #[inline]
    pub(crate) fn set(&mut self, name: &[u8], value: &[u8], deadline: Deadline) -> bool {
        let (slot, old) = self.find(name);
        let (is_new, deadline) = (old.is_none(), resolve(deadline, old));
        // A field that is likely to get a deadline has room for one, so that it need not move then.
        let was_stamped = old.map(|record| parts(record).2.is_some());
        let is_stamped = was_stamped.unwrap_or(2 * self.ranked_len() > self.len());
        self.write(slot, [name, value], deadline, is_stamped);
        is_new
    }

    #[inline]
    pub(super) fn retime(&mut self, name: &[u8], choose: impl FnOnce(Field) -> Deadline) {
        let (slot, Some(record)) = self.find(name) else { return };
        let old = Field::of(record);
        match (parts(record), resolve(choose(old), Some(record))) {
            (_, deadline) if deadline == old.deadline => {}
            ((.., Some(_)), deadline) => self.set_key(slot, stamp::encode(deadline), deadline),
            ((_, value, None), deadline) => {
                let (mut copy, len) = ([0; STAMPED_VALUE_BYTES], value.len());
                copy[..len].copy_from_slice(value);
                self.write(slot, [name, &copy[..len]], deadline, true);
            }
        }
    }

    /// Removes up to `limit` expired fields, the earliest first, and shows `witness` their names.
    pub(crate) fn remove_expired(
        &mut self,
        now: u64,
        limit: usize,
        mut witness: impl FnMut(&[u8]),
    ) {
        self.remove_ranks(0..self.count_below(now).min(limit), |record| {
            witness(Pair::name(record))
        });
    }

    #[inline]
    fn write(
        &mut self,
        slot: Slot,
        [name, value]: [&[u8]; 2],
        deadline: Option<u64>,
        is_stamped: bool,
    ) {
        let has_stamp = is_stamped || deadline.is_some() || value.len() >= STAMPED_VALUE_BYTES;
        let shape = Prefix::new(2 * name.len() + usize::from(has_stamp));
        let stamp = stamp::encode(deadline);
        self.put(
            slot,
            [shape.bytes(), name, value, if has_stamp { &stamp } else { &[] }],
            deadline,
        );
    }
}

#[inline]
fn resolve(deadline: Deadline, old: Option<&[u8]>) -> Option<u64> {
    match deadline {
        Deadline::At(deadline) => Some(deadline),
        Deadline::Clear => None,
        Deadline::Keep => old.and_then(Pair::key),
    }
}
