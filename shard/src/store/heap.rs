//! Values and keys that are too large for a record.
//!
//! When many small collections have gone and have left the allocator's memory sparse, a sweep moves
//! the rest together. Each removal takes the sweep further, so it keeps up with eviction.

use super::table::Hash;
use crate::block::is_heap_sparse;
use crate::value::Object;

/// A larger collection is not moved. Most of it is whole pages, which keep nothing else resident.
const MAX_MOVED_BYTES: usize = 256 << 10;
/// A sweep may start each time this share of the heap, and this many bytes, have been removed. It
/// ends before as much has been removed again.
const REMOVED_SHARE: usize = 24;
const MIN_REMOVED_BYTES: usize = 256 << 10;
const VISITS_PER_STEP: usize = 32;

pub struct Resident {
    /// Empty unless the key is too long for its record.
    pub long_key: Box<[u8]>,
    /// Leads back to the record, wherever that has moved.
    pub key_hash: Hash,
    pub object: Object,
}

impl Resident {
    /// With its entry in the heap's sizes.
    pub fn bytes(&self) -> usize {
        size_of::<(Self, usize)>() + self.long_key.len() + self.object.bytes()
    }
}

/// A record's payload when its value is on the heap.
pub type HeapIndex = [u8; 4];

#[derive(Default)]
pub struct Heap {
    residents: slab::Slab<Resident>,
    /// What the resident at each place takes, or zero. To ask each would be a cache miss.
    sizes: Vec<usize>,
    bytes: usize,
    /// Of collections, since a sweep was last considered.
    removed_bytes: usize,
    /// The places below this have yet to be swept.
    unswept: usize,
}

impl Heap {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The size of the largest resident, by a look at each size.
    pub fn largest_bytes(&self) -> usize {
        self.sizes.iter().copied().max().unwrap_or(0)
    }

    /// The place and the size of each resident.
    pub fn sizes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.sizes.iter().copied().enumerate().filter(|&(_, bytes)| bytes > 0)
    }

    /// The payload of the record that has the resident at `place`, and the hash of its key.
    pub fn owner(&self, place: usize) -> (HeapIndex, Hash) {
        (encode(place), self.residents[place].key_hash)
    }

    pub fn get(&self, index: &[u8]) -> &Resident {
        &self.residents[decode(index)]
    }

    pub fn insert(&mut self, resident: Resident) -> HeapIndex {
        let (bytes, place) = (resident.bytes(), self.residents.insert(resident));
        self.sizes.resize(self.sizes.len().max(place + 1), 0);
        self.set_size(place, bytes);
        encode(place)
    }

    pub fn remove(&mut self, index: &[u8]) -> Object {
        let resident = self.residents.remove(decode(index));
        self.set_size(decode(index), 0);
        if self.residents.is_empty() && self.residents.capacity() > 1024 {
            (self.residents, self.sizes) = Default::default();
        }
        if let Object::Collection(removed) = &resident.object {
            self.note_removal(removed.bytes());
        }
        resident.object
    }

    #[inline]
    pub fn is_sweeping(&self) -> bool {
        self.unswept > 0
    }

    /// Moves a few residents. No value or size changes.
    pub fn sweep(&mut self) {
        self.visit(VISITS_PER_STEP);
    }

    fn visit(&mut self, count: usize) {
        let end = self.unswept;
        self.unswept = end.saturating_sub(count);
        for place in self.unswept..end {
            if let Some(Resident { object, .. }) = self.residents.get_mut(place)
                && matches!(object, Object::Collection(it) if it.bytes() <= MAX_MOVED_BYTES)
                && let Object::Collection(small) = std::mem::replace(object, Object::placeholder())
            {
                *object = Object::Collection(small.relocated());
            }
        }
    }

    fn note_removal(&mut self, bytes: usize) {
        self.removed_bytes += bytes;
        let period = MIN_REMOVED_BYTES.max(self.bytes / REMOVED_SHARE);
        if self.is_sweeping() {
            self.visit((self.residents.capacity() * bytes.min(MAX_MOVED_BYTES)).div_ceil(period));
        } else if self.removed_bytes > period {
            self.removed_bytes = 0;
            self.unswept = if is_heap_sparse() { self.residents.capacity() } else { 0 };
        }
    }

    pub fn change<R>(&mut self, index: &[u8], change: impl FnOnce(&mut Object) -> R) -> R {
        let resident = &mut self.residents[decode(index)];
        let result = change(&mut resident.object);
        let bytes = resident.bytes();
        self.set_size(decode(index), bytes);
        result
    }

    #[inline]
    fn set_size(&mut self, place: usize, bytes: usize) {
        self.bytes = self.bytes + bytes - std::mem::replace(&mut self.sizes[place], bytes);
    }
}

fn encode(place: usize) -> HeapIndex {
    (place as u32).to_le_bytes()
}

fn decode(index: &[u8]) -> usize {
    u32::from_le_bytes(index.try_into().expect("a heap record's payload is its index")) as usize
}
