//! One numbered database of one shard: the table, slab and heap kept in step.

mod audit;
mod capture;
mod compaction;
mod compression;
mod runs;
mod slots;
mod write;

use ahash::RandomState;
use indexmap::IndexSet;
use rand::Rng;

use self::capture::Capture;
use self::compression::Dictionaries;
pub use self::compression::{Census, compressible_bytes};
pub use self::runs::Run;
use self::slots::SlotIndex;
pub use self::slots::{SlotDetail, SlotTotals};
use super::field_index::FieldIndex;
use super::heap::{Heap, HeapIndex};
use super::record::{
    self, Form, Header, MAX_INLINE_KEY_BYTES, MAX_INLINE_VALUE_BYTES, Record, Usage,
};
use super::slab::{self, Extent, Handle, Slab};
use super::table::{BUCKETS, Hash, Place, Probe, ScanCursor, Table};
use crate::compress::Compressed;
use crate::hashing::{are_equal, hash_bytes};
use crate::value::{Entry, Value, resident_bytes};

/// An entry that was just looked up. It is stale after any other change to the database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Found {
    place: Place,
    handle: Handle,
}

/// A [`Found`] entry, with what the lookup has read of its record.
#[derive(Clone, Copy)]
pub struct Located {
    pub found: Found,
    extent: Extent,
    header: Header,
}

impl Located {
    #[inline(always)]
    pub fn deadline(&self) -> Option<u64> {
        self.header.deadline
    }

    #[inline(always)]
    pub fn usage(&self) -> Usage {
        self.header.usage()
    }
}

/// Where a sweep of a database has got to.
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
    /// Keys whose collections had holes to close when they were last written.
    fragmented: IndexSet<Box<[u8]>, RandomState>,
    hand: Hand,
    compression_hand: Hand,
    census: Census,
    dictionaries: Dictionaries,
    volatile_bytes: usize,
    deadline_sum: u128,
    epoch: bool,
    capture: Option<Box<Capture>>,
    slots: Option<Box<SlotIndex>>,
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
        entry_in(slot, Header::read(slot), &self.heap)
    }

    fn heap_index(&self, handle: Handle) -> Option<HeapIndex> {
        let record = Record::read(self.slab.get(handle));
        record.payload.try_into().ok().filter(|_| record.is_on_heap())
    }
}

impl Database {
    pub fn new(hasher: RandomState, now: u64) -> Self {
        Self {
            fragmented: IndexSet::with_hasher(hasher.clone()),
            hasher,
            table: Table::new(now),
            records: Records::default(),
            fields: FieldIndex::EMPTY,
            hand: Hand::default(),
            compression_hand: Hand::default(),
            census: Census::NONE,
            dictionaries: Dictionaries::default(),
            volatile_bytes: 0,
            deadline_sum: 0,
            epoch: false,
            capture: None,
            slots: None,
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

    /// What the values that are too large for a record take.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.records.heap.bytes()
    }

    /// The largest of the values on the heap, by a look at the size of each.
    pub fn largest_value_bytes(&self) -> usize {
        self.records.heap.largest_bytes()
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

    #[inline]
    pub fn takes_without_growing(&self, keys: usize) -> bool {
        self.table.takes_without_growing(keys)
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

    /// Starts loading the record that a lookup will try first, which is nearly always the key's.
    #[inline(always)]
    pub(super) fn prefetch_entry(&self, probe: &Probe) -> Option<(Found, Extent)> {
        let (place, handle) = probe.matches().next()?;
        let extent = self.records.slab.locate(handle);
        self.records.slab.prefetch(extent);
        Some((Found { place, handle }, extent))
    }

    /// [`find`](Self::find), if the key is still where it was `seen`.
    #[inline(always)]
    pub fn confirm(&self, seen: Found, key: &[u8]) -> Option<Located> {
        if !self.is_current(seen) {
            return None;
        }
        self.locate_if(seen, self.records.slab.locate(seen.handle), key)
    }

    /// Finds `key`, expired or not.
    #[inline(never)]
    pub fn find(&self, key: &[u8], hash: Hash) -> Option<Located> {
        for (place, handle) in self.table.probe(hash).matches() {
            let extent = self.records.slab.locate(handle);
            if let Some(located) = self.locate_if(Found { place, handle }, extent, key) {
                return Some(located);
            }
        }
        None
    }

    /// The entry at `found`, whose slot is `extent`, if it is that of `key`.
    #[inline(always)]
    fn locate_if(&self, found: Found, extent: Extent, key: &[u8]) -> Option<Located> {
        if key.len() > MAX_INLINE_KEY_BYTES || key.is_empty() {
            return self.locate_outlying(found, extent, key);
        }
        self.locate_inline(found, extent, key)
    }

    /// The same, except that it finds no key which its record does not hold.
    #[inline(always)]
    pub(super) fn locate_inline(
        &self,
        found: Found,
        extent: Extent,
        key: &[u8],
    ) -> Option<Located> {
        let slot = self.records.slab.at(extent);
        let header = Header::read(slot);
        holds_key(slot, header, key).then_some(Located { found, extent, header })
    }

    /// A record holds no part of a key that is too long for it, and so looks like that of the empty key.
    #[cold]
    fn locate_outlying(&self, found: Found, extent: Extent, key: &[u8]) -> Option<Located> {
        (self.entry(found).key == key).then(|| Located {
            found,
            extent,
            header: self.header(found),
        })
    }

    /// Whether the key has expired, or may have fields which have.
    #[inline(always)]
    pub fn may_have_expired(&self, located: &Located, now: u64) -> bool {
        may_have_expired(located.header, &self.fields, now)
    }

    #[inline(always)]
    pub fn entry_at(&self, located: &Located) -> Entry<'_> {
        entry_in(self.records.slab.at(located.extent), located.header, &self.records.heap)
    }

    #[inline(always)]
    pub fn entry(&self, found: Found) -> Entry<'_> {
        self.records.entry(found.handle)
    }

    #[inline(always)]
    pub fn header(&self, found: Found) -> Header {
        Header::read(self.records.slab.get(found.handle))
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
    pub fn sweep_bucket(&mut self, volatile_only: bool, visit: impl FnMut(Found, &Self)) {
        self.hand = self.sweep_at(self.hand, volatile_only, visit);
    }

    /// Returns where the hand is afterwards.
    #[inline(always)]
    fn sweep_at(
        &self,
        hand: Hand,
        volatile_only: bool,
        mut visit: impl FnMut(Found, &Self),
    ) -> Hand {
        let here = if hand.segment < self.table.segment_count() { hand } else { Hand::default() };
        let next = self.hand_after(here, volatile_only);
        let beyond = self.hand_after(next, volatile_only);
        self.table.prefetch_bucket(beyond.segment, beyond.bucket);
        for (_, handle) in self.table.bucket_entries(next.segment, next.bucket, volatile_only) {
            self.records.slab.prefetch_header(handle);
        }
        for (place, handle) in self.table.bucket_entries(here.segment, here.bucket, volatile_only) {
            visit(Found { place, handle }, self);
        }
        next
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

#[inline(always)]
fn may_have_expired(header: Header, fields: &FieldIndex, now: u64) -> bool {
    header.deadline.is_some_and(|deadline| deadline < now) || fields.is_due(now)
}

#[inline(always)]
fn holds_key(slot: &[u8], header: Header, key: &[u8]) -> bool {
    are_equal(&slot[header.key()], key) && !key.is_empty()
}

#[inline(always)]
fn entry_in<'a>(slot: &'a [u8], header: Header, heap: &'a Heap) -> Entry<'a> {
    let record @ Record { form, usage, deadline, mut key, payload, .. } =
        Record::with_header(header, slot);
    let mut bytes = slot.len();
    let value = match form {
        Form::String => Value::Inline(payload),
        Form::Packed => Value::Packed(payload),
        Form::Compressed if !record.is_on_heap() => Value::Compressed(Compressed(payload)),
        Form::HeapIndex | Form::Compressed => {
            let resident = heap.get(payload);
            bytes += resident.bytes();
            if key.is_empty() {
                key = &resident.long_key;
            }
            resident.object.as_value()
        }
    };
    Entry { key, value, deadline, usage, bytes }
}

#[inline(always)]
pub fn hash_key(hasher: &RandomState, key: &[u8]) -> Hash {
    Hash(hash_bytes(hasher, key))
}

#[inline(always)]
fn fits_record(key_len: usize, value_len: usize) -> bool {
    key_len <= MAX_INLINE_KEY_BYTES && value_len <= MAX_INLINE_VALUE_BYTES
}
