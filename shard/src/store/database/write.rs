//! Changing a database. Whatever displaces a heap object returns it, so that the caller chooses
//! who frees it.

use std::ops::{Add, Sub};

use super::compaction::note_holes;
use super::{
    Database, Found, Located, entry_in, fits_record, hash_key, holds_key, may_have_expired,
};
use crate::store::heap::{Heap, Resident};
use crate::store::record::{self, Form, Header, MAX_INLINE_KEY_BYTES, Record, Usage};
use crate::store::slab::{self, Extent, Handle};
use crate::store::table::Hash;
use crate::value::{Entry, Object, Stored, Value};

impl Database {
    #[inline(always)]
    pub fn set_usage(&mut self, found: Found, usage: Usage) {
        record::set_usage(self.records.slab.get_mut(found.handle), usage);
    }

    /// Gives an entry a usage, and returns the entry.
    #[inline(always)]
    pub fn use_entry(&mut self, located: &Located, usage: Usage) -> Entry<'_> {
        use_slot(
            self.records.slab.at_mut(located.extent),
            located.header,
            &self.records.heap,
            usage,
        )
    }

    /// [`locate_inline`](Self::locate_inline) and [`use_entry`](Self::use_entry) in one, for a raw value of
    /// which nothing can have expired by `now`. `usage` is given its header and the count of keys.
    #[inline(always)]
    pub(in crate::store) fn use_if_plain(
        &mut self,
        extent: Extent,
        key: &[u8],
        now: u64,
        usage: impl FnOnce(Header, usize) -> Option<Usage>,
    ) -> Option<Entry<'_>> {
        let slot = self.records.slab.at_mut(extent);
        let header = Header::read(slot);
        if !holds_key(slot, header, key)
            || header.form() == Form::Compressed
            || may_have_expired(header, &self.fields, now)
        {
            return None;
        }
        let usage = usage(header, self.table.len())?;
        Some(use_slot(slot, header, &self.records.heap, usage))
    }

    /// Stores a key. `existing` is what [`find`](Self::find) just said of it.
    #[inline]
    pub fn put(
        &mut self,
        (key, hash): (&[u8], Hash),
        existing: Option<Found>,
        value: Stored,
        deadline: Option<u64>,
        usage: Usage,
    ) -> Option<Object> {
        existing.inspect(|found| self.preserve(found.handle));
        match value.as_value().as_hash() {
            Some(new) => self.fields.set(key, new.earliest_deadline()),
            None => existing.into_iter().for_each(|found| self.unindex(found.handle)),
        }
        let displaced = existing.and_then(|found| self.retire(found.handle));
        let record = Record {
            form: Form::HeapIndex,
            epoch: self.epoch,
            usage,
            deadline,
            rejected_by: None,
            key,
            payload: &[],
        };
        if let Stored::Inline(payload) | Stored::Packed(payload) = &value
            && fits_record(key.len(), payload.len())
        {
            let form = if let Stored::Packed(_) = value { Form::Packed } else { Form::String };
            self.write((Record { form, payload, ..record }, hash), existing);
        } else {
            let object = value.into_object();
            note_holes(&mut self.fragmented, key, &object);
            self.write_on_heap((record, hash), object, existing);
        }
        displaced
    }

    /// [`write`](Self::write) with the index of `object` as the payload.
    #[inline(never)]
    pub(super) fn write_on_heap(
        &mut self,
        (record, hash): (Record, Hash),
        object: Object,
        existing: Option<Found>,
    ) {
        let key_hash = hash_key(&self.hasher, record.key);
        let (key, long_key) = match record.key.len() > MAX_INLINE_KEY_BYTES {
            true => (&[][..], record.key.into()),
            false => (record.key, Box::default()),
        };
        let index = self.records.heap.insert(Resident { long_key, key_hash, object });
        self.write((Record { key, payload: &index, ..record }, hash), existing);
    }

    pub fn set_deadline(&mut self, found: Found, deadline: Option<u64>) {
        self.preserve(found.handle);
        self.uncount(found.handle);
        let slot = self.records.slab.get_mut(found.handle);
        if record::overwrite_deadline(slot, deadline) {
            self.table.update(found.place, found.handle, deadline);
            self.count(found.handle, deadline);
        } else {
            let copy = slot.to_vec();
            self.write((Record { deadline, ..Record::read(&copy) }, Hash::default()), Some(found));
        }
    }

    /// The bytes of a string that lives in its record.
    pub fn inline_mut(&mut self, found: Found) -> &mut [u8] {
        self.preserve(found.handle);
        record::payload_mut(self.records.slab.get_mut(found.handle))
    }

    /// Changes a value that lives on the heap.
    pub fn change_object<R>(&mut self, found: Found, change: impl FnOnce(&mut Object) -> R) -> R {
        self.preserve(found.handle);
        let index = self.records.heap_index(found.handle).expect("the value is on the heap");
        let deadline = self.uncount(found.handle);
        let result = self.records.heap.change(&index, change);
        let Entry { key, value, .. } = self.records.entry(found.handle);
        if let Some(hash) = value.as_hash() {
            self.fields.set(key, hash.earliest_deadline());
        }
        if let Value::Heap(object) = value {
            note_holes(&mut self.fragmented, key, object);
        }
        self.count(found.handle, deadline);
        result
    }

    #[inline]
    pub fn remove(&mut self, found: Found) -> Option<Object> {
        let displaced = self.unlink(found);
        self.table.tidy(found.place.segment());
        displaced
    }

    /// Removes the expired keys of one segment, showing each to `expiring` first. Returns false
    /// if nothing was due.
    pub fn reclaim(
        &mut self,
        now: u64,
        mut expiring: impl FnMut(Entry),
        mut displaced: impl FnMut(Object),
    ) -> bool {
        let Some(segment) = self.table.due_segment(now) else { return false };
        let (slab, mut expired) = (&self.records.slab, Vec::new());
        let deadline_of = |handle| Record::read(slab.get(handle)).deadline.unwrap_or(u64::MAX);
        self.table.sweep(
            segment,
            now,
            |handle| slab.prefetch_header(handle),
            deadline_of,
            &mut expired,
        );
        for (place, handle) in expired {
            expiring(self.records.entry(handle));
            self.unlink(Found { place, handle }).map(&mut displaced);
        }
        self.table.tidy(segment);
        true
    }

    /// The commonest write replaces a string by one as long, and changes no size at all. Returns
    /// false if this is not such a write.
    #[inline(always)]
    pub fn overwrite(
        &mut self,
        old: &Located,
        text: &[u8],
        deadline: Option<u64>,
        usage: Usage,
    ) -> bool {
        if old.header.form() != Form::String || usize::from(old.header.payload_len) != text.len() {
            return false;
        }
        self.preserve(old.found.handle);
        let slot = self.records.slab.at_mut(old.extent);
        if deadline != old.deadline() && !record::overwrite_deadline(slot, deadline) {
            return false;
        }
        record::set_usage(slot, usage);
        slot[old.header.payload()].copy_from_slice(text);
        if let Some((before, after)) = old.deadline().zip(deadline) {
            self.deadline_sum = self.deadline_sum + u128::from(after) - u128::from(before);
            self.table.update(old.found.place, old.found.handle, deadline);
        }
        true
    }

    /// Puts `record` in the slab and the table. `hash` is needed only for a new key.
    #[inline(always)]
    pub(super) fn write(&mut self, (record, hash): (Record, Hash), existing: Option<Found>) {
        let slab = &mut self.records.slab;
        let handle = match existing {
            Some(found) if slab.get(found.handle).len() == slab::slot_bytes(record.len()) => {
                found.handle
            }
            Some(found) => {
                slab.free(found.handle);
                slab.allocate(record.len())
            }
            None => slab.allocate(record.len()),
        };
        record.write(slab.get_mut(handle));
        match existing {
            Some(found) => self.table.update(found.place, handle, record.deadline),
            None => {
                while !self.table.try_insert(hash, handle, record.deadline) {
                    self.split(self.table.segment_of(hash));
                }
            }
        }
        self.count(handle, record.deadline);
    }

    #[cold]
    fn split(&mut self, segment: usize) {
        let Self { table, records, hasher, .. } = self;
        table.segment_entries(segment).for_each(|(_, handle)| records.slab.prefetch_header(handle));
        table.split(segment, |handle| hash_key(hasher, records.entry(handle).key));
    }

    #[inline]
    fn unlink(&mut self, found: Found) -> Option<Object> {
        self.preserve(found.handle);
        self.unindex(found.handle);
        let displaced = self.retire(found.handle);
        self.records.slab.free(found.handle);
        self.table.remove(found.place);
        displaced
    }

    /// Forgets the field deadlines of a value that is about to go.
    #[inline(always)]
    fn unindex(&mut self, handle: Handle) {
        if self.fields.len() > 0 {
            let Entry { key, value, .. } = self.records.entry(handle);
            if value.as_hash().is_some() {
                self.fields.set(key, None);
            }
        }
    }

    /// Takes a record out of the totals and detaches its heap object and its dictionary.
    #[inline(always)]
    pub(super) fn retire(&mut self, handle: Handle) -> Option<Object> {
        self.uncount(handle);
        if self.has_dictionary(handle) {
            self.release_dictionary(handle);
        }
        let index = self.records.heap_index(handle)?;
        Some(self.records.heap.remove(&index))
    }

    #[inline(always)]
    fn count(&mut self, handle: Handle, deadline: Option<u64>) {
        self.update_census(handle, Add::add);
        self.update_slot_index(handle, true);
        if let Some(deadline) = deadline {
            self.volatile_bytes += self.records.entry(handle).bytes;
            self.deadline_sum += u128::from(deadline);
        }
    }

    #[inline(always)]
    pub(super) fn uncount(&mut self, handle: Handle) -> Option<u64> {
        self.update_census(handle, Sub::sub);
        self.update_slot_index(handle, false);
        let entry = self.records.entry(handle);
        let deadline = entry.deadline?;
        self.volatile_bytes -= entry.bytes;
        self.deadline_sum -= u128::from(deadline);
        Some(deadline)
    }
}

#[inline(always)]
fn use_slot<'a>(slot: &'a mut [u8], header: Header, heap: &'a Heap, usage: Usage) -> Entry<'a> {
    if usage != header.usage() {
        record::set_usage(slot, usage);
    }
    Entry { usage, ..entry_in(slot, header, heap) }
}
