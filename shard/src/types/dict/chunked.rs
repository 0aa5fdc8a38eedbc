//! A vector in chunks, so that growing or shrinking it never copies more than one of them.

use std::ops::{Index, IndexMut};

const CHUNK_LEN: usize = 512;

pub struct Chunked<T> {
    /// All but the last have room for exactly [`CHUNK_LEN`] items.
    chunks: Vec<Vec<T>>,
    len: usize,
}

impl<T> Default for Chunked<T> {
    fn default() -> Self {
        Self { chunks: Vec::new(), len: 0 }
    }
}

impl<T> Chunked<T> {
    pub fn with_capacity(capacity: usize) -> Self {
        let chunk = |start: usize| Vec::with_capacity(CHUNK_LEN.min(capacity - start));
        Self { chunks: (0..capacity).step_by(CHUNK_LEN).map(chunk).collect(), len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.capacity() * size_of::<T>() + self.chunks.capacity() * size_of::<Vec<T>>()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.chunks.iter().flatten()
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.len == self.capacity() {
            self.grow();
        }
        self.chunks[self.len / CHUNK_LEN].push(item);
        self.len += 1;
    }

    /// Removes an item and puts the last one in its place.
    #[inline]
    pub fn swap_remove(&mut self, index: usize) -> T {
        self.len -= 1;
        let last = self.chunks[self.len / CHUNK_LEN].pop().expect("the vector is not empty");
        if self.capacity() - self.len > 2 * self.step() {
            self.shrink();
        }
        if index == self.len { last } else { std::mem::replace(&mut self[index], last) }
    }

    #[inline]
    fn capacity(&self) -> usize {
        self.chunks.last().map_or(0, |last| (self.chunks.len() - 1) * CHUNK_LEN + last.capacity())
    }

    /// How much room is gained or given back at a time.
    #[inline]
    fn step(&self) -> usize {
        (self.len / 8).clamp(2, CHUNK_LEN)
    }

    #[cold]
    fn grow(&mut self) {
        let (step, used) = (self.step(), self.len % CHUNK_LEN);
        if used == 0 {
            if self.chunks.len() == self.chunks.capacity() {
                self.chunks.reserve_exact(1 + self.chunks.len() / 8);
            }
            self.chunks.push(Vec::new());
        }
        self.chunks[self.len / CHUNK_LEN].reserve_exact(step.min(CHUNK_LEN - used));
    }

    #[cold]
    fn shrink(&mut self) {
        let capacity = self.len + self.step();
        self.chunks.truncate(capacity.div_ceil(CHUNK_LEN));
        let last = self.chunks.len() - 1;
        self.chunks[last].shrink_to(capacity - last * CHUNK_LEN);
        if self.chunks.capacity() > 2 * self.chunks.len() {
            self.chunks.shrink_to_fit();
        }
    }
}

impl<T: Clone> Clone for Chunked<T> {
    fn clone(&self) -> Self {
        Self { chunks: self.chunks[..self.len.div_ceil(CHUNK_LEN)].to_vec(), len: self.len }
    }
}

impl<T> Index<usize> for Chunked<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.chunks[index / CHUNK_LEN][index % CHUNK_LEN]
    }
}

impl<T> IndexMut<usize> for Chunked<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.chunks[index / CHUNK_LEN][index % CHUNK_LEN]
    }
}
