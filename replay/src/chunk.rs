//! The batches in which events and requests are streamed.

const CHUNK_ITEMS: usize = 16 << 10;
const CHUNK_BYTES: usize = 4 << 20;

/// Consecutive items, each with a key.
pub struct Chunk<T> {
    keys: Vec<u8>,
    /// Each with where its key starts and ends.
    items: Vec<(u32, u32, T)>,
    /// The memory that the items point at.
    payload_bytes: usize,
}

impl<T> Default for Chunk<T> {
    fn default() -> Self {
        Self { keys: Vec::new(), items: Vec::new(), payload_bytes: 0 }
    }
}

impl<T> Chunk<T> {
    #[inline]
    pub fn push(&mut self, key: &[u8], item: T, payload_bytes: usize) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(key);
        self.items.push((start, self.keys.len() as u32, item));
        self.payload_bytes += payload_bytes;
    }

    #[inline]
    pub fn get(&self, index: usize) -> (&[u8], &T) {
        let (start, end, item) = &self.items[index];
        (&self.keys[*start as usize..*end as usize], item)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &T)> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= CHUNK_ITEMS || self.keys.len() + self.payload_bytes >= CHUNK_BYTES
    }
}
