//! Compressed values, and the count of those that could be.
//!
//! A compressed value names its dictionary by a slot of its own database, which keeps that
//! dictionary until the last such value has gone. Only this module makes and reads one.

use std::sync::Arc;

use super::{Database, Found, Located};
use crate::compress::{
    Compressed, DICTIONARY_SLOTS, Dictionary, Encoding, LongString, MAX_VALUE_BYTES,
    MIN_VALUE_BYTES,
};
use crate::store::heap::Resident;
use crate::store::record::{Form, Generation, Header, Record};
use crate::store::slab::Handle;
use crate::store::table::Hash;
use crate::value::{Entry, Object, Stored, Value};

/// The values that compression concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Census {
    /// What the keys take whose values are of a size to be compressed, and have not been tried.
    pub untried_bytes: usize,
    pub compressed_keys: usize,
    /// What those take, and how much longer their values really are.
    pub compressed_bytes: usize,
    pub saved_bytes: usize,
}

impl Census {
    pub const NONE: Self =
        Self { untried_bytes: 0, compressed_keys: 0, compressed_bytes: 0, saved_bytes: 0 };

    /// What all of them would take if none were compressed.
    #[inline]
    pub fn raw_bytes(&self) -> usize {
        self.untried_bytes + self.compressed_bytes + self.saved_bytes
    }

    #[inline(always)]
    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |own, other| own + other)
    }

    #[inline(always)]
    fn combine(&self, other: &Self, operation: impl Fn(usize, usize) -> usize) -> Self {
        Self {
            untried_bytes: operation(self.untried_bytes, other.untried_bytes),
            compressed_keys: operation(self.compressed_keys, other.compressed_keys),
            compressed_bytes: operation(self.compressed_bytes, other.compressed_bytes),
            saved_bytes: operation(self.saved_bytes, other.saved_bytes),
        }
    }

    fn of(entry: &Entry, header: Header) -> Self {
        match entry.value {
            Value::Compressed(value) => Self {
                compressed_keys: 1,
                compressed_bytes: entry.bytes,
                saved_bytes: value.saved_bytes(),
                ..Self::NONE
            },
            value if header.rejected_by.is_none() && compressible_bytes(value).is_some() => {
                Self { untried_bytes: entry.bytes, ..Self::NONE }
            }
            _ => Self::NONE,
        }
    }
}

/// The bytes of a string or a packed collection that is of a size to be compressed.
pub fn compressible_bytes(value: Value<'_>) -> Option<&[u8]> {
    let bytes = match value {
        Value::Packed(bytes) => bytes,
        _ => value.string().ok()?.bytes(),
    };
    (MIN_VALUE_BYTES..=MAX_VALUE_BYTES).contains(&bytes.len()).then_some(bytes)
}

/// The dictionaries of a database's values, each with the number of those that use it.
#[derive(Default)]
pub(super) struct Dictionaries([Option<(Arc<Dictionary>, usize)>; DICTIONARY_SLOTS]);

impl Dictionaries {
    /// Replaces the contents of `out` by the value's real bytes, and returns it as it was stored.
    pub fn expand<'a>(&self, value: Compressed, out: &'a mut Vec<u8>) -> Value<'a> {
        self.of(value).expand(value, out);
        value.as_value(out)
    }

    fn of(&self, value: Compressed) -> &Arc<Dictionary> {
        &self.0[value.slot()].as_ref().expect("a slot is kept while it has users").0
    }

    fn slot_of(&self, dictionary: &Arc<Dictionary>) -> Option<usize> {
        self.0
            .iter()
            .position(|slot| slot.as_ref().is_some_and(|(held, _)| Arc::ptr_eq(held, dictionary)))
    }

    fn acquire(&mut self, dictionary: &Arc<Dictionary>) -> Option<usize> {
        let slot = self.slot_of(dictionary).or_else(|| self.0.iter().position(Option::is_none))?;
        self.0[slot].get_or_insert_with(|| (dictionary.clone(), 0)).1 += 1;
        Some(slot)
    }

    fn release(&mut self, slot: usize) {
        self.0[slot].take_if(|(_, users)| {
            *users -= 1;
            *users == 0
        });
    }
}

impl Located {
    #[inline(always)]
    pub fn is_compressed(&self) -> bool {
        self.header.form() == Form::Compressed
    }
}

impl Database {
    #[inline(always)]
    pub fn census(&self) -> &Census {
        &self.census
    }

    pub fn uses(&self, dictionary: &Arc<Dictionary>) -> bool {
        self.dictionaries.slot_of(dictionary).is_some()
    }

    pub fn dictionaries(&self) -> impl Iterator<Item = &Arc<Dictionary>> {
        self.dictionaries.0.iter().flatten().map(|(dictionary, _)| dictionary)
    }

    /// The dictionary of the entry's value, if that is compressed.
    pub fn dictionary_of(&self, found: Found) -> Option<&Arc<Dictionary>> {
        let Value::Compressed(value) = self.entry(found).value else { return None };
        Some(self.dictionaries.of(value))
    }

    /// The entry's value, if it is a long string and compressed.
    pub fn long_string(&self, found: Found) -> Option<LongString> {
        self.long_string_at(found.handle)
    }

    pub(super) fn long_string_at(&self, handle: Handle) -> Option<LongString> {
        let Value::Compressed(value) = self.records.entry(handle).value else { return None };
        let stored = match self.records.heap_index(handle).map(|at| self.records.heap.get(&at)) {
            _ if !value.is_long() => return None,
            Some(Resident { object: Object::Compressed(blob), .. }) => blob.clone(),
            _ => value.0.to_vec().into(),
        };
        Some(LongString { stored, dictionary: self.dictionaries.of(value).clone() })
    }

    /// The entry, with its value in `buffer` if it is compressed.
    pub fn expanded_entry<'a>(&'a self, found: Found, buffer: &'a mut Vec<u8>) -> Entry<'a> {
        let entry = self.entry(found);
        let Value::Compressed(value) = entry.value else { return entry };
        Entry { value: self.dictionaries.expand(value, buffer), ..entry }
    }

    /// Whether the entry's value could be compressed, and the current dictionary has not failed to.
    #[inline(always)]
    pub fn is_candidate(&self, found: Found, current: Generation) -> bool {
        let header = self.header(found);
        let is_of_a_size = match header.form() {
            Form::String | Form::Packed => usize::from(header.payload_len) >= MIN_VALUE_BYTES,
            Form::HeapIndex => compressible_bytes(self.entry(found).value).is_some(),
            Form::Compressed => false,
        };
        is_of_a_size && header.rejected_by != Some(current)
    }

    /// [`sweep_bucket`](Self::sweep_bucket) with a hand of its own, which leaves eviction's alone.
    #[inline]
    pub fn sweep_for_compression(&mut self, visit: impl FnMut(Found, &Self)) {
        self.compression_hand = self.sweep_at(self.compression_hand, false, visit);
    }

    /// Replaces a value by its finished `encoding`. Returns what that displaces from the heap.
    pub fn compress(&mut self, found: Found, encoding: &mut Encoding) -> Option<Object> {
        let Entry { key, value, deadline, usage, .. } = self.entry(found);
        let (key, kind) = (key.to_vec(), value.kind());
        let Compressed(payload) =
            encoding.seal(kind, |dictionary| self.dictionaries.acquire(dictionary))?;
        self.preserve(found.handle);
        let displaced = self.retire(found.handle);
        let (form, epoch, key) = (Form::Compressed, self.epoch, &key[..]);
        let record = Record { form, epoch, usage, deadline, rejected_by: None, key, payload: &[] };
        if super::fits_record(key.len(), payload.len()) {
            self.write((Record { payload, ..record }, Hash::default()), Some(found));
        } else {
            let object = Object::Compressed(encoding.take());
            self.write_on_heap((record, Hash::default()), object, Some(found));
        }
        displaced
    }

    /// Stores a compressed value as it was at first, and returns where it is now.
    pub fn decompress(&mut self, found: Found, buffer: &mut Vec<u8>) -> Found {
        let Value::Compressed(value) = self.entry(found).value else { return found };
        let raw = match self.dictionaries.expand(value, buffer) {
            Value::Packed(_) => Stored::Packed(buffer[..].into()),
            _ if value.is_long() => Stored::from(std::mem::take(buffer)),
            _ => Stored::from(&buffer[..]),
        };
        self.store_expanded(found, raw)
    }

    /// [`decompress`](Self::decompress) for a value that has been expanded already.
    pub fn store_expanded(&mut self, found: Found, value: Stored) -> Found {
        let Entry { key, deadline, usage, .. } = self.entry(found);
        let key = key.to_vec();
        self.put((&key, Hash::default()), Some(found), value, deadline, usage);
        self.rewritten(found)
    }

    /// Marks a value that did not shrink, so that it is not tried again with the same dictionary.
    pub fn reject(&mut self, found: Found, current: Generation) -> Found {
        self.uncount(found.handle);
        let copy = self.records.slab.get(found.handle).to_vec();
        let record = Record { rejected_by: Some(current), ..Record::read(&copy) };
        self.write((record, Hash::default()), Some(found));
        self.rewritten(found)
    }

    fn rewritten(&self, found: Found) -> Found {
        Found { handle: self.table.occupant(found.place).expect("it kept its place"), ..found }
    }

    /// Adds a record to the census or takes it out, as `operation` says.
    #[inline(always)]
    pub(super) fn update_census(
        &mut self,
        handle: Handle,
        operation: impl Fn(usize, usize) -> usize,
    ) {
        let slot = self.records.slab.get(handle);
        let header = Header::read(slot);
        if let Form::HeapIndex | Form::Compressed = header.form() {
            self.census = self.census.combine(&self.census_of(handle), operation);
        } else if usize::from(header.payload_len) >= MIN_VALUE_BYTES && header.rejected_by.is_none()
        {
            self.census.untried_bytes = operation(self.census.untried_bytes, slot.len());
        }
    }

    #[inline(never)]
    fn census_of(&self, handle: Handle) -> Census {
        Census::of(&self.records.entry(handle), Header::read(self.records.slab.get(handle)))
    }

    #[inline(always)]
    pub(super) fn has_dictionary(&self, handle: Handle) -> bool {
        Header::read(self.records.slab.get(handle)).form() == Form::Compressed
    }

    /// For a compressed record that is about to go.
    #[inline(never)]
    pub(super) fn release_dictionary(&mut self, handle: Handle) {
        if let Value::Compressed(value) = self.records.entry(handle).value {
            self.dictionaries.release(value.slot());
        }
    }

    /// Recounts the census and the dictionaries' users, and expands every compressed value.
    pub(super) fn audit_compression(&self) {
        let (mut census, mut users, mut buffer) = (Census::NONE, [0; DICTIONARY_SLOTS], Vec::new());
        for segment in 0..self.table.segment_count() {
            for (_, handle) in self.table.segment_entries(segment) {
                census = census.and(&self.census_of(handle));
                if let Value::Compressed(value) = self.records.entry(handle).value {
                    users[value.slot()] += 1;
                    assert_eq!(self.dictionaries.expand(value, &mut buffer).kind(), value.kind());
                }
            }
        }
        assert_eq!(census, self.census);
        let counted =
            self.dictionaries.0.each_ref().map(|slot| slot.as_ref().map(|(_, users)| *users));
        assert_eq!(counted, users.map(|users| (users > 0).then_some(users)));
    }
}
