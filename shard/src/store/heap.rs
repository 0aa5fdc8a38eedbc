//! Values and keys that are too large for a record.
//!
//! When many values have gone and have left the allocator's memory sparse, a sweep moves the rest
//! together. Each removal takes the sweep further, so it keeps up with eviction.

use proto::Blob;

use super::MAX_INLINE_VALUE_BYTES;
use super::table::Hash;
use crate::block::census::{BLOCKS, STRINGS};
use crate::value::Object;

/// A larger collection is moved a part at a time, if at all.
const MAX_MOVED_BYTES: usize = 256 << 10;
/// A freed string gives back only the system pages that it has to itself. One of up to this many has
/// few or none, and is moved instead. With pages of 4 KB, those fit in their records.
const MAX_MOVED_STRING_PAGES: usize = 4;
/// A sweep may start each time this share of the heap, and this many bytes, have been removed. It
/// ends before as much has been removed again.
const REMOVED_SHARE: usize = 24;
const MIN_REMOVED_BYTES: usize = 256 << 10;
const VISITS_PER_STEP: usize = 32;
/// A visit counts as one more for each time that it moves this much.
const BYTES_PER_VISIT: usize = 4 << 10;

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

pub struct Heap {
    residents: slab::Slab<Resident>,
    /// What the resident at each place takes, or zero. To ask each would be a cache miss.
    sizes: Vec<usize>,
    bytes: usize,
    /// Since a sweep was last considered.
    removed_bytes: usize,
    /// The places below this have yet to be swept.
    unswept: usize,
    /// The part that is next to be moved of the last of them.
    next_part: usize,
    longest_moved_string: usize,
}

impl Default for Heap {
    fn default() -> Self {
        Self::for_pages_of(rustix::param::page_size())
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.residents.iter().for_each(|(_, resident)| self.count(&resident.object, false));
    }
}

impl Heap {
    fn for_pages_of(system_page_bytes: usize) -> Self {
        Self {
            residents: slab::Slab::new(),
            sizes: Vec::new(),
            bytes: 0,
            removed_bytes: 0,
            unswept: 0,
            next_part: 0,
            longest_moved_string: MAX_MOVED_BYTES.min(MAX_MOVED_STRING_PAGES * system_page_bytes),
        }
    }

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
        self.count(&resident.object, true);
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
        self.count(&resident.object, false);
        if matches!(resident.object, Object::Collection(_))
            || self.moves(&resident.object).is_some()
        {
            self.note_removal(resident.object.bytes());
        }
        resident.object
    }

    pub fn change<R>(&mut self, index: &[u8], change: impl FnOnce(&mut Object) -> R) -> R {
        self.count(&self.get(index).object, false);
        let resident = &mut self.residents[decode(index)];
        let result = change(&mut resident.object);
        let bytes = resident.bytes();
        self.set_size(decode(index), bytes);
        self.count(&self.get(index).object, true);
        result
    }

    /// Takes a collection out to be changed. It counts as it was until it is [back](Self::check_in).
    #[inline]
    pub fn check_out(&mut self, index: &[u8]) -> Object {
        std::mem::replace(&mut self.residents[decode(index)].object, Object::placeholder())
    }

    /// Returns how much it has grown.
    #[inline]
    pub fn check_in(&mut self, index: &[u8], object: Object) -> isize {
        let (resident, before) = (&mut self.residents[decode(index)], self.sizes[decode(index)]);
        resident.object = object;
        let bytes = resident.bytes();
        self.set_size(decode(index), bytes);
        if bytes < before {
            self.note_removal(before - bytes);
        }
        bytes.wrapping_sub(before).cast_signed()
    }

    #[inline]
    fn set_size(&mut self, place: usize, bytes: usize) {
        self.bytes = self.bytes + bytes - std::mem::replace(&mut self.sizes[place], bytes);
    }
}

/// The sweep. No value or size changes.
impl Heap {
    #[inline]
    pub fn is_sweeping(&self) -> bool {
        self.unswept > 0
    }

    /// Moves a few residents.
    pub fn sweep(&mut self) {
        let mut visits = 0;
        while visits < VISITS_PER_STEP && self.is_sweeping() {
            visits += 1 + self.visit() / BYTES_PER_VISIT;
        }
    }

    #[inline(never)]
    fn note_removal(&mut self, bytes: usize) {
        self.removed_bytes += bytes;
        let period = MIN_REMOVED_BYTES.max(self.bytes / REMOVED_SHARE);
        if self.is_sweeping() {
            let (mut visits, mut moved) = ((self.sizes.len() * bytes).div_ceil(period), 0);
            while visits > 0 && moved < MAX_MOVED_BYTES && self.is_sweeping() {
                moved += self.visit();
                visits -= 1;
            }
        } else if self.removed_bytes > period {
            self.removed_bytes = 0;
            let is_sparse = BLOCKS.is_sparse() || STRINGS.is_sparse();
            self.unswept = if is_sparse { self.sizes.len() } else { 0 };
        }
    }

    /// Moves the next resident or a part of it, and returns about how many bytes that was.
    fn visit(&mut self) -> usize {
        let (place, part) = (self.unswept - 1, std::mem::take(&mut self.next_part));
        self.unswept = place;
        let Some(resident) = self.residents.get(place) else { return 0 };
        let is_stranded = self
            .moves(&resident.object)
            .is_some_and(|(start, len)| STRINGS.is_stranded(start, len));
        let (object, bytes) = (&mut self.residents[place].object, self.sizes[place]);
        match object {
            Object::Collection(large) if bytes > MAX_MOVED_BYTES => {
                if large.relocate_part(part) {
                    (self.unswept, self.next_part) = (place + 1, part + 1);
                }
                MAX_MOVED_BYTES / 4
            }
            Object::Collection(_) => {
                if let Object::Collection(small) = std::mem::replace(object, Object::placeholder())
                {
                    *object = Object::Collection(small.relocated());
                }
                bytes / 4
            }
            Object::String(blob) | Object::Compressed(blob)
                if is_stranded && Blob::strong_count(blob) == 1 =>
            {
                let mut copy = Vec::with_capacity(blob.capacity());
                copy.extend_from_slice(blob);
                self.change(&encode(place), |object| {
                    if let Object::String(blob) | Object::Compressed(blob) = object {
                        *blob = copy.into();
                    }
                });
                bytes
            }
            _ => 0,
        }
    }

    /// What the allocator has set aside for a string, if it is one of those that a sweep moves.
    #[inline]
    fn moves(&self, object: &Object) -> Option<(*const u8, usize)> {
        let (Object::String(blob) | Object::Compressed(blob)) = object else { return None };
        let len = Some(blob.capacity())
            .filter(|&len| MAX_INLINE_VALUE_BYTES < len && len <= self.longest_moved_string)?;
        Some((blob.as_ptr(), len.next_multiple_of(len.next_power_of_two() / 8)))
    }

    #[inline]
    fn count(&self, object: &Object, is_new: bool) {
        if let Some((start, len)) = self.moves(object) {
            STRINGS.count(start, len, is_new);
        }
    }
}

fn encode(place: usize) -> HeapIndex {
    (place as u32).to_le_bytes()
}

fn decode(index: &[u8]) -> usize {
    u32::from_le_bytes(index.try_into().expect("a heap record's payload is its index")) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::types::packed::Element;
    use crate::types::stream::{Id, NodeLimits, Stream, Words};

    const PAGE_BYTES: usize = 64 << 10;

    fn resident(object: Object) -> Resident {
        Resident { long_key: Box::default(), key_hash: Hash::default(), object }
    }

    fn finish_sweep(heap: &mut Heap) {
        while heap.is_sweeping() {
            heap.sweep();
        }
    }

    /// Stores strings, removes seven in eight, and returns the bytes of the 64 KB pages that the
    /// rest lie in, over their own.
    fn spread_after_thinning(mut heap: Heap, len: usize) -> f64 {
        let text = |id: usize| Object::String(vec![id as u8; len].into());
        let all: Vec<_> =
            (0..(64 << 20) / len).map(|id| (id, heap.insert(resident(text(id))))).collect();
        let (kept, removed): (Vec<_>, Vec<_>) = all.into_iter().partition(|(id, _)| id % 8 == 0);
        for (_, index) in removed {
            heap.remove(&index);
            finish_sweep(&mut heap);
        }
        let mut pages = HashSet::new();
        for (id, index) in &kept {
            let Object::String(text) = &heap.get(index).object else { unreachable!() };
            assert!(**text == vec![*id as u8; len]);
            let start = text.as_ptr().addr();
            pages.extend(start / PAGE_BYTES..=(start + len - 1) / PAGE_BYTES);
        }
        (pages.len() * PAGE_BYTES) as f64 / (kept.len() * len) as f64
    }

    #[test]
    fn the_nodes_of_large_streams_are_moved_together() {
        const STREAMS: usize = 8;
        let (mut streams, value) = (vec![Stream::default(); STREAMS], [b'v'; 2500]);
        let fields = Words { words: [&b"field"[..], &value].into_iter(), bytes: value.len() };
        for ms in 1..=1000 {
            for Stream { log, .. } in &mut streams {
                log.append(Id { ms, seq: 0 }, &fields, NodeLimits::default());
            }
        }
        let mut heap = Heap::default();
        let insert = |stream| heap.insert(resident(Object::Collection(Box::new(stream))));
        let indexes: Vec<_> = streams.into_iter().map(insert).collect();
        let stretches = |heap: &Heap| {
            let view = heap.get(&indexes[0]).object.as_value().collection::<Stream>();
            let entries = view.unwrap().large().unwrap().log.after(Id::MIN);
            let stretch = |[_, stored]: [Element; 2]| match stored {
                Element::Bytes(text) if text == value => text.as_ptr().addr() / PAGE_BYTES,
                _ => panic!("the value has changed"),
            };
            entries.flat_map(|entry| entry.fields().map(stretch)).collect::<HashSet<_>>().len()
        };
        let before = stretches(&heap);
        for index in &indexes[1..] {
            heap.remove(index);
            finish_sweep(&mut heap);
        }
        assert!(stretches(&heap) < before / 2, "{} of {before}", stretches(&heap));
    }

    #[test]
    fn strings_are_moved_together_only_where_system_pages_are_large() {
        for len in [20 << 10, 48 << 10] {
            let [unmoved, moved] = [4096, PAGE_BYTES]
                .map(|page_bytes| spread_after_thinning(Heap::for_pages_of(page_bytes), len));
            assert!(unmoved > 1.6 && moved < 1.4, "{len}: {moved}, or else {unmoved}");
        }
    }
}
