//! A shard's numbered databases. Only those that have been written to exist.

use ahash::RandomState;
use arrayvec::ArrayVec;

use super::database::{Database, Found, hash_key};
use super::table::Hash;
use crate::prefetch::prefetch_bytes;

/// How many keys' cache misses are overlapped at a time.
pub const PREFETCH_WINDOW: usize = 32;
const ABSENT: u32 = u32::MAX;

pub struct Databases {
    hasher: RandomState,
    existing: Vec<(usize, Database)>,
    /// For each database number, where it is in `existing`.
    index: Vec<u32>,
    used_bytes: usize,
    /// What the last prefetch found, in the order that lookups will ask for it.
    sightings: ArrayVec<(Hash, Found), PREFETCH_WINDOW>,
    next_sighting: usize,
}

impl Databases {
    pub fn new(hasher: RandomState) -> Self {
        Self {
            hasher,
            existing: Vec::new(),
            index: Vec::new(),
            used_bytes: 0,
            sightings: ArrayVec::new(),
            next_sighting: 0,
        }
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> Hash {
        hash_key(&self.hasher, key)
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Option<&Database> {
        get(&self.existing, &self.index, number)
    }

    /// Addresses are worked out apart from the loops that prefetch them: the tighter those are,
    /// the more misses the CPU has under way at once.
    #[inline]
    pub fn prefetch<'k>(&mut self, keys: impl Iterator<Item = (usize, &'k [u8])>) {
        let mut probes = ArrayVec::<_, PREFETCH_WINDOW>::new();
        for (db, key) in keys.take(PREFETCH_WINDOW) {
            if let Some(database) = get(&self.existing, &self.index, db) {
                let hash = hash_key(&self.hasher, key);
                probes.push((database, hash, database.probe(hash)));
            }
        }
        probes.iter().for_each(|(.., probe)| probe.prefetch());
        let mut records = ArrayVec::<_, PREFETCH_WINDOW>::new();
        self.sightings.clear();
        self.next_sighting = 0;
        for (database, hash, probe) in &probes {
            if let Some((found, record)) = database.likely_entry(probe) {
                self.sightings.push((*hash, found));
                records.push(record);
            }
        }
        records.iter().for_each(|record| prefetch_bytes(record));
    }

    /// Where prefetching saw the key with this hash, if it is the next one that it saw. The place
    /// may be out of date, or another key's.
    #[inline(always)]
    pub fn take_sighting(&mut self, hash: Hash) -> Option<Found> {
        let (_, found) =
            self.sightings.get(self.next_sighting).filter(|(seen, _)| seen.0 == hash.0)?;
        self.next_sighting += 1;
        Some(*found)
    }

    /// An existing database, for changes that leave its size alone.
    #[inline(always)]
    pub fn touch(&mut self, number: usize) -> &mut Database {
        &mut self.existing[self.index[number] as usize].1
    }

    /// Runs `change` on an existing database and accounts for what it did.
    #[inline(always)]
    pub fn change<R>(&mut self, number: usize, change: impl FnOnce(&mut Database) -> R) -> R {
        let database = self.touch(number);
        let before = database.used_bytes();
        let result = change(database);
        let after = database.used_bytes();
        self.used_bytes = self.used_bytes + after - before;
        result
    }

    #[inline]
    pub fn create_if_absent(&mut self, number: usize, now: u64) {
        if self.get(number).is_none() {
            self.create(number, now);
        }
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (usize, &Database)> {
        self.existing.iter().map(|(number, database)| (*number, database))
    }

    /// For changes that leave their sizes alone.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (usize, &mut Database)> {
        self.existing.iter_mut().map(|(number, database)| (*number, database))
    }

    #[inline]
    pub fn key_count(&self) -> usize {
        self.iter().map(|(_, database)| database.len()).sum()
    }

    pub fn remove(&mut self, number: usize) -> Option<Database> {
        self.get(number)?;
        let position = std::mem::replace(&mut self.index[number], ABSENT);
        let (_, database) = self.existing.swap_remove(position as usize);
        if let Some((moved, _)) = self.existing.get(position as usize) {
            self.index[*moved] = position;
        }
        self.used_bytes -= database.used_bytes();
        Some(database)
    }

    pub fn swap(&mut self, first: usize, second: usize) {
        let removed = [(second, self.remove(first)), (first, self.remove(second))];
        for (number, database) in removed {
            if let Some(database) = database {
                self.insert(number, database);
            }
        }
    }

    #[cold]
    fn create(&mut self, number: usize, now: u64) {
        self.insert(number, Database::new(self.hasher.clone(), now));
    }

    fn insert(&mut self, number: usize, database: Database) {
        if number >= self.index.len() {
            self.index.resize(number + 1, ABSENT);
        }
        self.index[number] = self.existing.len() as u32;
        self.used_bytes += database.used_bytes();
        self.existing.push((number, database));
    }
}

#[inline(always)]
fn get<'a>(
    existing: &'a [(usize, Database)],
    index: &[u32],
    number: usize,
) -> Option<&'a Database> {
    Some(&existing.get(*index.get(number)? as usize)?.1)
}
