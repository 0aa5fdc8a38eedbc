//! An ordered map that knows its size in bytes, which the standard one does not tell.
//!
//! Pairs lie in order in chunks of bounded length, found by binary search. A change moves at most
//! half a chunk, and now and then the chunks' headers. Both levels are ring buffers, because
//! streams mostly add at the back and remove at the front. A clone shares the chunks, and a change
//! copies the one that it touches.

use std::borrow::Borrow;
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

use crate::types::BLOCKS_PER_PART;

const MAX_CHUNK_LEN: usize = 256;

/// Something that a [`SortedMap`] can account for.
pub trait Weigh: Clone {
    /// The heap memory that it owns. O(1).
    fn heap_bytes(&self) -> usize {
        0
    }

    /// The part of that which no clone shares.
    fn unshared_bytes(&self) -> usize {
        0
    }
}

impl Weigh for () {}
impl Weigh for super::Id {}

/// A deque whose clones have its capacity, and so its size in bytes.
struct Ring<T>(VecDeque<T>);

impl<T: Clone> Clone for Ring<T> {
    fn clone(&self) -> Self {
        let mut copy = VecDeque::with_capacity(self.0.capacity());
        copy.extend(self.0.iter().cloned());
        Self(copy)
    }
}

impl<T> Deref for Ring<T> {
    type Target = VecDeque<T>;

    fn deref(&self) -> &VecDeque<T> {
        &self.0
    }
}

type Chunk<K, V> = Arc<Ring<(K, V)>>;

#[derive(Clone)]
pub struct SortedMap<K, V> {
    /// None of them is empty.
    chunks: Ring<Chunk<K, V>>,
    len: usize,
    /// The chunks' buffers, and what their pairs own.
    chunk_bytes: usize,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self { chunks: Ring(VecDeque::new()), len: 0, chunk_bytes: 0 }
    }
}

impl<K: Weigh, V: Weigh> Weigh for SortedMap<K, V> {
    fn heap_bytes(&self) -> usize {
        let headers = self.chunks.len() * size_of::<(VecDeque<(K, V)>, usize, usize)>();
        buffer_bytes(&self.chunks) + headers + self.chunk_bytes
    }

    fn unshared_bytes(&self) -> usize {
        let own = self.chunks.iter().filter(|pairs| Arc::strong_count(pairs) == 1);
        let values = |pairs: &Chunk<K, V>| {
            pairs.iter().map(|(_, value)| value.unshared_bytes()).sum::<usize>()
        };
        own.map(|pairs| buffer_bytes(pairs) + values(pairs)).sum()
    }
}

impl<K: Ord + Weigh, V: Weigh> SortedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn first(&self) -> Option<&(K, V)> {
        self.chunks.front()?.front()
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.chunks.back()?.back()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.chunks.iter().flat_map(|pairs| pairs.iter())
    }

    /// The pairs from `key` on, ascending.
    pub fn up_from(&self, key: &K) -> impl Iterator<Item = &(K, V)> + use<'_, K, V> {
        let (chunk, at) = self.partition(|other| other < key);
        let rest =
            self.chunks.range(self.chunks.len().min(chunk + 1)..).flat_map(|pairs| pairs.iter());
        self.chunks.get(chunk).into_iter().flat_map(move |pairs| pairs.range(at..)).chain(rest)
    }

    /// The pairs up to and including `key`, descending.
    pub fn down_from(&self, key: &K) -> impl Iterator<Item = &(K, V)> + use<'_, K, V> {
        let (chunk, at) = self.partition(|other| other <= key);
        let last = self.chunks.get(chunk).into_iter().flat_map(move |pairs| pairs.range(..at));
        self.chunks.range(..chunk).flat_map(|pairs| pairs.iter()).chain(last).rev()
    }

    pub fn pair<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&(K, V)>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|(chunk, at)| &self.chunks[chunk][at])
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.pair(key).map(|(_, value)| value)
    }

    pub fn update<Q: Ord + ?Sized, R>(
        &mut self,
        key: &Q,
        change: impl FnOnce(&mut V) -> R,
    ) -> Option<R>
    where
        K: Borrow<Q>,
    {
        self.find(key).ok().map(|position| self.update_at(position, change))
    }

    pub fn update_last<R>(&mut self, change: impl FnOnce(&mut V) -> R) -> Option<R> {
        let at = self.chunks.back()?.len() - 1;
        Some(self.update_at((self.chunks.len() - 1, at), change))
    }

    /// Returns the value that it replaces.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (chunk, at) = match self.find(&key) {
            Ok(position) => {
                return Some(self.update_at(position, |old| std::mem::replace(old, value)));
            }
            Err(position) => self.make_room(position),
        };
        self.len += 1;
        self.chunk_bytes += key.heap_bytes() + value.heap_bytes();
        self.change_chunk(chunk, |pairs| insert(pairs, at, (key, value)));
        None
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (chunk, at) = self.find(key).ok()?;
        let (key, value) = self.change_chunk(chunk, |pairs| remove(pairs, at))?;
        if self.chunks[chunk].is_empty() {
            self.chunk_bytes -= buffer_bytes(&remove(&mut self.chunks.0, chunk)?.0);
        }
        self.len -= 1;
        self.chunk_bytes -= key.heap_bytes() + value.heap_bytes();
        Some(value)
    }

    /// Moves its buffers to new memory, and lets `relocate` move what the values own.
    pub fn relocate(&mut self, relocate: impl Fn(&mut V)) {
        self.chunks = self.chunks.clone();
        for pairs in &mut self.chunks.0 {
            let mut moved = Ring::clone(pairs);
            moved.0.iter_mut().for_each(|(_, value)| relocate(value));
            *pairs = Arc::new(moved);
        }
    }

    /// Lets `relocate` move what the `nth` few values own, unless a clone shares them. Returns false
    /// once that is past the end.
    pub fn relocate_part(&mut self, nth: usize, relocate: impl Fn(&mut V)) -> bool {
        let first = nth * BLOCKS_PER_PART;
        let Some(chunk) = self.chunks.0.get_mut(first / MAX_CHUNK_LEN) else { return false };
        if let Some(Ring(pairs)) = Arc::get_mut(chunk) {
            let part = pairs.iter_mut().skip(first % MAX_CHUNK_LEN).take(BLOCKS_PER_PART);
            part.for_each(|(_, value)| relocate(value));
        }
        true
    }

    /// Panics unless the running totals agree with a recount.
    pub fn audit(&self) {
        let buffers: usize = self.chunks.iter().map(|pairs| buffer_bytes(pairs)).sum();
        let owned: usize =
            self.iter().map(|(key, value)| key.heap_bytes() + value.heap_bytes()).sum();
        assert_eq!((self.len, self.chunk_bytes), (self.iter().count(), buffers + owned));
    }

    /// The chunk and the index there of the first key that is not `is_before`, or of the end.
    #[inline]
    fn partition(&self, is_before: impl Fn(&K) -> bool) -> (usize, usize) {
        let is_passed = |pairs: &Chunk<K, V>| pairs.back().is_some_and(|(key, _)| is_before(key));
        match self.chunks.back() {
            None => (0, 0),
            Some(last) if is_passed(last) => (self.chunks.len() - 1, last.len()),
            Some(_) => {
                let chunk = self.chunks.partition_point(is_passed);
                (chunk, self.chunks[chunk].partition_point(|(key, _)| is_before(key)))
            }
        }
    }

    /// Where `key` is, or else where it belongs.
    #[inline]
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Result<(usize, usize), (usize, usize)>
    where
        K: Borrow<Q>,
    {
        let (chunk, at) = self.partition(|other| other.borrow() < key);
        match self.chunks.get(chunk).and_then(|pairs| pairs.get(at)) {
            Some((found, _)) if found.borrow() == key => Ok((chunk, at)),
            _ => Err((chunk, at)),
        }
    }

    #[inline]
    fn update_at<R>(&mut self, (chunk, at): (usize, usize), change: impl FnOnce(&mut V) -> R) -> R {
        let value = &mut Arc::make_mut(&mut self.chunks.0[chunk]).0[at].1;
        self.chunk_bytes -= value.heap_bytes();
        let result = change(value);
        self.chunk_bytes += value.heap_bytes();
        result
    }

    /// Splits a full chunk, and returns where a position in it has moved.
    fn make_room(&mut self, (chunk, at): (usize, usize)) -> (usize, usize) {
        if self.chunks.is_empty() {
            insert(&mut self.chunks.0, 0, Arc::new(Ring(VecDeque::new())));
        }
        if self.chunks[chunk].len() < MAX_CHUNK_LEN {
            return (chunk, at);
        }
        // Appending leaves full chunks behind.
        let kept = if at == MAX_CHUNK_LEN { at } else { MAX_CHUNK_LEN / 2 };
        let upper = self.change_chunk(chunk, |pairs| pairs.split_off(kept));
        self.chunk_bytes += buffer_bytes(&upper);
        insert(&mut self.chunks.0, chunk + 1, Arc::new(Ring(upper)));
        if at < kept { (chunk, at) } else { (chunk + 1, at - kept) }
    }

    #[inline]
    fn change_chunk<R>(
        &mut self,
        chunk: usize,
        change: impl FnOnce(&mut VecDeque<(K, V)>) -> R,
    ) -> R {
        let pairs = &mut Arc::make_mut(&mut self.chunks.0[chunk]).0;
        self.chunk_bytes -= buffer_bytes(pairs);
        let result = change(pairs);
        self.chunk_bytes += buffer_bytes(pairs);
        result
    }
}

fn buffer_bytes<T>(items: &VecDeque<T>) -> usize {
    items.capacity() * size_of::<T>()
}

/// Capacity doubles from one, since most maps hold a single node, group or consumer.
#[inline]
fn insert<T>(items: &mut VecDeque<T>, at: usize, item: T) {
    if items.len() == items.capacity() {
        items.reserve_exact((items.len() + 1).next_power_of_two() - items.len());
    }
    items.insert(at, item);
}

#[inline]
fn remove<T>(items: &mut VecDeque<T>, at: usize) -> Option<T> {
    let item = items.remove(at);
    if items.len() < items.capacity() / 4 {
        items.shrink_to(items.len() * 2);
    }
    item
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    impl Weigh for u32 {}

    impl Weigh for Vec<u8> {
        fn heap_bytes(&self) -> usize {
            self.len()
        }
    }

    #[test]
    fn agrees_with_a_btree_while_it_fills_and_empties() {
        let mut rng = SmallRng::seed_from_u64(1);
        let (mut map, mut model) = (SortedMap::default(), BTreeMap::new());
        let mut copies = (map.clone(), model.clone());
        for step in 0..40_000_u32 {
            let key = if step < 600 { step } else { rng.random_range(0..3000) };
            if step < 600 || (step < 10_000 && rng.random_bool(0.7)) {
                assert_eq!(map.insert(key, vec![1; 3]), model.insert(key, vec![1; 3]));
            } else if rng.random_bool(0.2) {
                let grow = |value: &mut Vec<u8>| value.push(2);
                assert_eq!(map.update(&key, grow), model.get_mut(&key).map(grow));
            } else {
                assert_eq!(map.remove(&key), model.remove(&key));
            }
            if step % 97 == 0 {
                assert!(map.up_from(&key).map(|(k, v)| (k, v)).eq(model.range(key..)));
                assert!(map.down_from(&key).map(|(k, v)| (k, v)).eq(model.range(..=key).rev()));
                map.audit();
                assert!(copies.0.iter().map(|(k, v)| (k, v)).eq(&copies.1));
                copies = (map.clone(), model.clone());
            }
        }
        assert!(map.heap_bytes() < 1000, "{} bytes for {} pairs", map.heap_bytes(), map.len());
    }
}
