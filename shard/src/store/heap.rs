//! Values and keys that are too large for a record.

use crate::value::Object;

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
        resident.object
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
