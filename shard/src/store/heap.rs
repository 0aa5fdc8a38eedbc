//! Values and keys that are too large for a record.
//!
//! When many small collections have gone and have left the allocator's memory sparse, a sweep moves
//! the rest together. Each removal takes the sweep further, so it keeps up with eviction.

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
    pub object: Object,
}

impl Resident {
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + self.long_key.len() + self.object.bytes()
    }
}

/// A record's payload when its value is on the heap.
pub type HeapIndex = [u8; 4];

#[derive(Default)]
pub struct Heap {
    residents: slab::Slab<Resident>,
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

    /// The size of the largest resident, by a visit to each.
    pub fn largest_bytes(&self) -> usize {
        self.residents.iter().map(|(_, resident)| resident.bytes()).max().unwrap_or(0)
    }

    pub fn get(&self, index: &[u8]) -> &Resident {
        &self.residents[decode(index)]
    }

    pub fn insert(&mut self, resident: Resident) -> HeapIndex {
        self.bytes += resident.bytes();
        (self.residents.insert(resident) as u32).to_le_bytes()
    }

    pub fn remove(&mut self, index: &[u8]) -> Object {
        let resident = self.residents.remove(decode(index));
        self.bytes -= resident.bytes();
        if self.residents.is_empty() && self.residents.capacity() > 1024 {
            self.residents = slab::Slab::new();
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
        let object = &mut self.residents[decode(index)].object;
        self.bytes -= object.bytes();
        let result = change(object);
        self.bytes += object.bytes();
        result
    }
}

fn decode(index: &[u8]) -> usize {
    u32::from_le_bytes(index.try_into().expect("a heap record's payload is its index")) as usize
}
