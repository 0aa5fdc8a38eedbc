//! One numbered database of one shard: the table, slab and heap kept in step.

use ahash::RandomState;
use rand::Rng;

use super::field_index::FieldIndex;
use super::heap::{Heap, HeapIndex, Resident};
use super::record::{self, Form, MAX_INLINE_KEY_BYTES, MAX_INLINE_VALUE_BYTES, Record, Usage};
use super::slab::{self, Handle, Slab};
use super::table::{BUCKETS, Hash, Place, Probe, ScanCursor, Table};
use crate::value::{Entry, Object, Stored, Value, resident_bytes};

/// Holes may take this much, and this share of the live bytes, before compaction starts.
const TOLERATED_HOLE_BYTES: usize = 128 << 10;
const TOLERATED_HOLE_SHARE: usize = 64;

/// An entry that was just looked up. It is stale after any other change to the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    place: Place,
    handle: Handle,
}

/// Where the evictor's sweep of a database has got to.
#[derive(Clone, Copy, Default)]
struct Hand {
    segment: usize,
    bucket: usize,
}

pub struct Database {
    hasher: RandomState,
    table: Table,
    records: Records,
    fields: FieldIndex,
    hand: Hand,
    volatile_bytes: usize,
    deadline_sum: u128,
}

#[derive(Default)]
struct Records {
    slab: Slab,
    heap: Heap,
}

impl Records {
    #[inline(always)]
    fn entry(&self, handle: Handle) -> Entry<'_> {
        let slot = self.slab.get(handle);
        let Record { form, usage, deadline, mut key, payload } = Record::read(slot);
        let mut bytes = slot.len();
        let value = match form {
            Form::String => Value::Inline(payload),
            Form::Packed => Value::Packed(payload),
            Form::HeapIndex => {
                let resident = self.heap.get(payload);
                bytes += resident.bytes();
                if key.is_empty() {
                    key = &resident.long_key;
                }
                resident.object.as_value()
            }
        };
        Entry { key, value, deadline, usage, bytes }
    }

    fn heap_index(&self, handle: Handle) -> Option<HeapIndex> {
        let record = Record::read(self.slab.get(handle));
        record.payload.try_into().ok().filter(|_| record.form == Form::HeapIndex)
    }
}

/// Reading.
impl Database {
    pub fn new(hasher: RandomState, now: u64) -> Self {
        Self {
            hasher,
            table: Table::new(now),
            records: Records::default(),
            fields: FieldIndex::EMPTY,
            hand: Hand::default(),
            volatile_bytes: 0,
            deadline_sum: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn volatile_len(&self) -> usize {
        self.table.volatile_len()
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.table_bytes() + self.records.slab.live_bytes() + self.records.heap.bytes()
    }

    #[inline]
    pub fn table_bytes(&self) -> usize {
        self.table.bytes() + self.fields.bytes()
    }

    #[inline(always)]
    pub fn fields(&self) -> &FieldIndex {
        &self.fields
    }

    /// Whether a key's deadline has passed, or those of all its fields.
    #[inline]
    pub fn is_expired(&self, entry: &Entry, now: u64) -> bool {
        entry.deadline.is_some_and(|deadline| deadline < now)
            || (self.fields.is_due(now)
                && entry.value.as_hash().is_some_and(|hash| hash.is_expired(now)))
    }

    /// What the keys with a deadline take.
    pub fn volatile_bytes(&self) -> usize {
        self.volatile_bytes
    }

    pub fn deadline_sum(&self) -> u128 {
        self.deadline_sum
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Option<u64> {
        self.table.earliest_deadline()
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.records.slab.is_exhausted()
    }

    /// The most that a key and a string of these lengths can take.
    #[inline]
    pub fn cost(key_len: usize, value_len: usize) -> usize {
        if fits_record(key_len, value_len) {
            slab::slot_bytes(record::record_len(key_len, value_len, Some(u64::MAX)))
        } else {
            let heap_overhead = 256 + key_len / 32;
            // A value that arrives in its own allocation has its line ending behind it.
            resident_bytes(value_len.saturating_add(2)).saturating_add(key_len + heap_overhead)
        }
    }

    #[inline(always)]
    pub(super) fn probe(&self, hash: Hash) -> Probe<'_> {
        self.table.probe(hash)
    }

    /// The entry that a lookup will try first, which is nearly always the key's, and its record.
    #[inline(always)]
    pub(super) fn likely_entry(&self, probe: &Probe) -> Option<(Found, &[u8])> {
        let (place, handle) = probe.matches().next()?;
        Some((Found { place, handle }, self.records.slab.get(handle)))
    }

    /// [`find`](Self::find), trying first where the key was seen a moment ago. That skips the
    /// chain of dependent loads from hash to record.
    #[inline(always)]
    pub fn find_again(
        &self,
        key: &[u8],
        hash: Hash,
        seen: Option<Found>,
    ) -> Option<(Found, Option<u64>)> {
        if let Some(found) = seen
            && self.is_current(found)
        {
            let entry = self.entry(found);
            if entry.key == key {
                return Some((found, entry.deadline));
            }
        }
        self.find(key, hash)
    }

    /// Finds `key`, expired or not, and gives its deadline.
    #[inline(never)]
    pub fn find(&self, key: &[u8], hash: Hash) -> Option<(Found, Option<u64>)> {
        for (place, handle) in self.table.probe(hash).matches() {
            let entry = self.records.entry(handle);
            if entry.key == key {
                return Some((Found { place, handle }, entry.deadline));
            }
        }
        None
    }

    #[inline(always)]
    pub fn entry(&self, found: Found) -> Entry<'_> {
        self.records.entry(found.handle)
    }

    #[inline(always)]
    pub fn usage(&self, found: Found) -> Usage {
        record::usage(self.records.slab.get(found.handle))
    }

    /// Whether `found` still names an entry, though perhaps of another key by now.
    #[inline(always)]
    pub fn is_current(&self, found: Found) -> bool {
        self.table.occupant(found.place) == Some(found.handle)
    }

    /// One step of a scan: see [`Table::scan`].
    pub fn scan<'a>(
        &'a self,
        cursor: ScanCursor,
        wanted: usize,
        mut visit: impl FnMut(Entry<'a>),
    ) -> Option<ScanCursor> {
        self.table.scan(cursor, wanted, |handle| self.records.slab.prefetch_header(handle));
        self.table.scan(cursor, wanted, |handle| visit(self.records.entry(handle)))
    }

    /// An entry picked at random. The database must not be empty.
    pub fn random(&self, rng: &mut impl Rng) -> Found {
        loop {
            let place = self.table.random_place(rng);
            if let Some(handle) = self.table.occupant(place) {
                return Found { place, handle };
            }
        }
    }

    /// Shows `visit` the entries of the next bucket under the hand, and fetches those after it.
    #[inline]
    pub fn sweep_bucket(&mut self, volatile_only: bool, mut visit: impl FnMut(Found, &Self)) {
        if self.hand.segment >= self.table.segment_count() {
            self.hand = Hand::default();
        }
        let here = self.hand;
        self.hand = self.hand_after(here, volatile_only);
        let (next, beyond) = (self.hand, self.hand_after(self.hand, volatile_only));
        self.table.prefetch_bucket(beyond.segment, beyond.bucket);
        for (_, handle) in self.table.bucket_entries(next.segment, next.bucket, volatile_only) {
            self.records.slab.prefetch_header(handle);
        }
        for (place, handle) in self.table.bucket_entries(here.segment, here.bucket, volatile_only) {
            visit(Found { place, handle }, self);
        }
    }

    #[inline]
    fn hand_after(&self, hand: Hand, volatile_only: bool) -> Hand {
        if hand.bucket + 1 < BUCKETS {
            return Hand { bucket: hand.bucket + 1, ..hand };
        }
        let segment = match volatile_only {
            true => self.table.volatile_segment_from(hand.segment + 1).unwrap_or(0),
            false => (hand.segment + 1) % self.table.segment_count(),
        };
        Hand { segment, bucket: 0 }
    }
}

/// Writing. Whatever displaces a heap object returns it, so that the caller chooses who frees it.
impl Database {
    #[inline(always)]
    pub fn set_usage(&mut self, found: Found, usage: Usage) {
        record::set_usage(self.records.slab.get_mut(found.handle), usage);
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
        if let (Some(found), Stored::Inline(text)) = (existing, &value)
            && self.overwrite_in_place(found, text, deadline, usage)
        {
            return None;
        }
        match value.as_value().as_hash() {
            Some(new) => self.fields.set(key, new.earliest_deadline()),
            None => existing.into_iter().for_each(|found| self.unindex(found.handle)),
        }
        let displaced = existing.and_then(|found| self.retire(found.handle));
        let record = Record { form: Form::String, usage, deadline, key, payload: &[] };
        if let Stored::Inline(payload) | Stored::Packed(payload) = &value
            && fits_record(key.len(), payload.len())
        {
            let form = if let Stored::Packed(_) = value { Form::Packed } else { Form::String };
            self.write((Record { form, payload, ..record }, hash), existing);
        } else {
            let (key, long_key) = match key.len() > MAX_INLINE_KEY_BYTES {
                true => (&[][..], key.into()),
                false => (key, Box::default()),
            };
            let index =
                self.records.heap.insert(Resident { long_key, object: value.into_object() });
            self.write(
                (Record { form: Form::HeapIndex, key, payload: &index, ..record }, hash),
                existing,
            );
        }
        displaced
    }

    pub fn set_deadline(&mut self, found: Found, deadline: Option<u64>) {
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
        record::payload_mut(self.records.slab.get_mut(found.handle))
    }

    /// Changes a value that lives on the heap.
    pub fn change_object<R>(&mut self, found: Found, change: impl FnOnce(&mut Object) -> R) -> R {
        let index = self.records.heap_index(found.handle).expect("the value is on the heap");
        let deadline = self.uncount(found.handle);
        let result = self.records.heap.change(&index, change);
        let Entry { key, value, .. } = self.records.entry(found.handle);
        if let Some(hash) = value.as_hash() {
            self.fields.set(key, hash.earliest_deadline());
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

    /// Whether holes exceed `times` what is tolerated.
    #[inline]
    pub fn is_fragmented(&self, times: usize) -> bool {
        let slab = &self.records.slab;
        slab.hole_bytes()
            > times * (TOLERATED_HOLE_BYTES + slab.live_bytes() / TOLERATED_HOLE_SHARE)
    }

    pub fn hole_bytes(&self) -> usize {
        self.records.slab.hole_bytes()
    }

    /// Closes about `bytes` of holes.
    pub fn compact(&mut self, bytes: usize) {
        let goal = self.hole_bytes().saturating_sub(bytes);
        // Moving in groups lets the table lookups of a group overlap.
        const GROUP: usize = 16;
        while self.hole_bytes() > goal {
            let mut moves = [const { None }; GROUP];
            for slot in &mut moves {
                *slot = self.records.slab.close_hole().map(|moved| {
                    let entry = self.records.entry(moved.to);
                    let hash = hash_key(&self.hasher, entry.key);
                    self.table.probe(hash).prefetch();
                    (moved, hash, entry.deadline)
                });
            }
            for (moved, hash, deadline) in moves.into_iter().flatten() {
                let entry =
                    self.table.probe(hash).matches().find(|(_, handle)| *handle == moved.from);
                let (place, _) = entry.expect("every record is in the table");
                self.table.update(place, moved.to, deadline);
            }
        }
    }

    /// The commonest write replaces a string by one as long, and changes no size at all.
    #[inline(always)]
    fn overwrite_in_place(
        &mut self,
        found: Found,
        text: &[u8],
        deadline: Option<u64>,
        usage: Usage,
    ) -> bool {
        let slot = self.records.slab.get_mut(found.handle);
        let old = Record::read(slot);
        let (end, old_deadline) = (old.len(), old.deadline);
        let fits = old.form == Form::String
            && old.payload.len() == text.len()
            && (deadline == old_deadline || record::overwrite_deadline(slot, deadline));
        if fits {
            slot[end - text.len()..end].copy_from_slice(text);
            record::set_usage(slot, usage);
            if let Some((old, new)) = old_deadline.zip(deadline) {
                self.deadline_sum = self.deadline_sum + u128::from(new) - u128::from(old);
                self.table.update(found.place, found.handle, deadline);
            }
        }
        fits
    }

    /// Puts `record` in the slab and the table. `hash` is needed only for a new key.
    #[inline(always)]
    fn write(&mut self, (record, hash): (Record, Hash), existing: Option<Found>) {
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

    /// Takes a record out of the totals and detaches its heap object.
    #[inline(always)]
    fn retire(&mut self, handle: Handle) -> Option<Object> {
        self.uncount(handle);
        let index = self.records.heap_index(handle)?;
        Some(self.records.heap.remove(&index))
    }

    #[inline(always)]
    fn count(&mut self, handle: Handle, deadline: Option<u64>) {
        if let Some(deadline) = deadline {
            self.volatile_bytes += self.records.entry(handle).bytes;
            self.deadline_sum += u128::from(deadline);
        }
    }

    #[inline(always)]
    fn uncount(&mut self, handle: Handle) -> Option<u64> {
        let entry = self.records.entry(handle);
        let deadline = entry.deadline?;
        self.volatile_bytes -= entry.bytes;
        self.deadline_sum -= u128::from(deadline);
        Some(deadline)
    }
}

/// Checking.
impl Database {
    /// Recounts every total and finds every key again. Panics at the first discrepancy.
    pub fn audit(&self) {
        let (mut len, mut volatile, mut bytes, mut volatile_bytes, mut deadline_sum) =
            (0, 0, 0, 0, 0);
        let mut indexed = 0;
        for segment in 0..self.table.segment_count() {
            for (place, handle) in self.table.segment_entries(segment) {
                let entry = self.records.entry(handle);
                let found = self.find(entry.key, hash_key(&self.hasher, entry.key));
                assert_eq!(found, Some((Found { place, handle }, entry.deadline)));
                self.table.audit_deadline(place, entry.deadline);
                let earliest = entry.value.as_hash().and_then(|hash| hash.earliest_deadline());
                assert_eq!(self.fields.deadline_of(entry.key), earliest);
                indexed += usize::from(earliest.is_some());
                len += 1;
                bytes += entry.bytes;
                if let Some(deadline) = entry.deadline {
                    volatile += 1;
                    volatile_bytes += entry.bytes;
                    deadline_sum += u128::from(deadline);
                }
            }
        }
        assert_eq!(indexed, self.fields.len());
        assert_eq!((len, volatile), (self.len(), self.volatile_len()));
        assert_eq!(bytes + self.table_bytes(), self.used_bytes());
        assert_eq!((volatile_bytes, deadline_sum), (self.volatile_bytes, self.deadline_sum));
    }
}

#[inline(always)]
pub fn hash_key(hasher: &RandomState, key: &[u8]) -> Hash {
    use std::hash::{BuildHasher, Hasher};
    let mut state = hasher.build_hasher();
    state.write(key);
    Hash(state.finish())
}

#[inline(always)]
fn fits_record(key_len: usize, value_len: usize) -> bool {
    key_len <= MAX_INLINE_KEY_BYTES && value_len <= MAX_INLINE_VALUE_BYTES
}
