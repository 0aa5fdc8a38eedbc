//! The hash table of large hashes, sets and sorted sets.
//!
//! Items lie densely at positions `0..len`: a new one goes to the end, and the last one fills the
//! gap that a removal leaves. So a random position is a fair random item. And since items only
//! ever move down, a scan that walks down from the end cannot miss one.
//!
//! Items are found through chains of positions, by linear hashing: each insertion splits at most
//! one bucket and each removal merges at most two, so no operation rehashes the table. It costs
//! twelve bytes an item. The hash is keyed per process, and no reply's order depends on it.

mod chunked;

use std::ops::{Index, Range};
use std::sync::LazyLock;

use ahash::RandomState;

pub(crate) use self::chunked::Chunked;
use crate::hashing::hash_bytes;

/// Ends a chain.
const NONE: u32 = u32::MAX;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

pub trait Item {
    /// The heap memory that it holds, beyond its own size.
    fn heap_bytes(&self) -> usize;
}

/// An item that holds its own key.
pub trait Keyed: Item {
    fn key(&self) -> &[u8];
}

#[derive(Clone)]
struct Slot<T> {
    item: T,
    hash: u32,
    next: u32,
}

#[derive(Clone)]
pub struct Dict<T> {
    slots: Chunked<Slot<T>>,
    /// The first position of each bucket's chain.
    heads: Chunked<u32>,
    item_bytes: usize,
}

/// Proof that a key was absent, good until the next insertion.
pub struct Vacancy {
    hash: u32,
}

impl<T: Item> Default for Dict<T> {
    fn default() -> Self {
        Self::expecting(0)
    }
}

impl<T: Keyed> Dict<T> {
    /// The position of the item with this key.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<usize, Vacancy> {
        self.find_by(key, drop, |_, item| item.key() == key)
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.find(key).ok().map(|position| &self[position])
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<T> {
        self.find(key).ok().map(|position| self.remove_at(position))
    }
}

impl<T: Item> Dict<T> {
    /// An empty table that takes `len` items without splitting a bucket or moving an item.
    pub fn expecting(len: usize) -> Self {
        let mut heads = Chunked::with_capacity(len.max(1));
        (0..len.max(1)).for_each(|_| heads.push(NONE));
        Self { slots: Chunked::with_capacity(len), heads, item_bytes: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.slots.heap_bytes() + self.heads.heap_bytes() + self.item_bytes
    }

    /// In the order of their positions.
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.slots.iter().map(|slot| &slot.item)
    }

    /// The position of the item with this key. `approach` is told each position before its item is
    /// read, and `has_key` is given a position and its item.
    #[inline]
    pub fn find_by(
        &self,
        key: &[u8],
        approach: impl Fn(usize),
        has_key: impl Fn(usize, &T) -> bool,
    ) -> Result<usize, Vacancy> {
        let hash = hash_bytes(&*HASHER, key) as u32;
        let mut position = self.heads[self.bucket_of(hash)];
        while position != NONE {
            approach(position as usize);
            let slot = &self.slots[position as usize];
            if slot.hash == hash && has_key(position as usize, &slot.item) {
                return Ok(position as usize);
            }
            position = slot.next;
        }
        Err(Vacancy { hash })
    }

    /// Adds the item whose key was not [found](Self::find_by), and returns its position.
    #[inline]
    pub fn insert(&mut self, Vacancy { hash }: Vacancy, item: T) -> usize {
        let position = self.len();
        assert!(position < NONE as usize, "a collection has fewer than 2^32 items");
        self.item_bytes += item.heap_bytes();
        self.slots.push(Slot { item, hash, next: NONE });
        self.link(position as u32);
        if self.len() > self.heads.len() {
            self.split_bucket();
        }
        position
    }

    /// Changes an item in any way but its key.
    #[inline]
    pub fn update<R>(&mut self, position: usize, change: impl FnOnce(&mut T) -> R) -> R {
        let item = &mut self.slots[position].item;
        self.item_bytes -= item.heap_bytes();
        let result = change(item);
        self.item_bytes += item.heap_bytes();
        result
    }

    /// The last item takes the position of the removed one.
    pub fn remove_at(&mut self, position: usize) -> T {
        let last = self.len() - 1;
        *self.link_to(position) = self.slots[position].next;
        if position != last {
            *self.link_to(last) = position as u32;
        }
        let item = self.slots.swap_remove(position).item;
        self.item_bytes -= item.heap_bytes();
        while self.heads.len() > 2 * self.len() + 1 {
            let orphans = self.heads.swap_remove(self.heads.len() - 1);
            self.relink(orphans);
        }
        item
    }

    /// One step of a scan, which starts and ends with cursor 0: up to `count` positions, of which
    /// the first is the next cursor. An item that is there throughout is met at least once.
    pub fn scan(&self, cursor: u64, count: usize) -> Range<usize> {
        let end = if cursor == 0 { self.len() } else { self.len().min(cursor as usize) };
        end.saturating_sub(count)..end
    }

    #[inline]
    fn bucket_of(&self, hash: u32) -> usize {
        let span = self.heads.len().next_power_of_two();
        let bucket = hash as usize & (span - 1);
        if bucket < self.heads.len() { bucket } else { bucket - span / 2 }
    }

    #[inline]
    fn link(&mut self, position: u32) {
        let bucket = self.bucket_of(self.slots[position as usize].hash);
        self.slots[position as usize].next = std::mem::replace(&mut self.heads[bucket], position);
    }

    /// Links every item of a detached chain into the bucket where it now belongs.
    fn relink(&mut self, mut position: u32) {
        while position != NONE {
            let next = self.slots[position as usize].next;
            self.link(position);
            position = next;
        }
    }

    fn split_bucket(&mut self) {
        let parent = self.bucket_of(self.heads.len() as u32);
        let chain = std::mem::replace(&mut self.heads[parent], NONE);
        self.heads.push(NONE);
        self.relink(chain);
    }

    /// The head or the `next` that holds `position`.
    fn link_to(&mut self, position: usize) -> &mut u32 {
        let bucket = self.bucket_of(self.slots[position].hash);
        let mut previous = self.heads[bucket] as usize;
        if previous == position {
            return &mut self.heads[bucket];
        }
        while self.slots[previous].next as usize != position {
            previous = self.slots[previous].next as usize;
        }
        &mut self.slots[previous].next
    }
}

impl<T> Index<usize> for Dict<T> {
    type Output = T;

    #[inline]
    fn index(&self, position: usize) -> &T {
        &self.slots[position].item
    }
}

/// What an item's own allocation takes: the allocator hands out multiples of 16 bytes.
#[inline]
pub fn allocated_bytes(bytes: &[u8]) -> usize {
    bytes.len().next_multiple_of(16)
}
