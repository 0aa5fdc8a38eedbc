//! A shard's numbered databases. Only those that have been written to exist.

use ahash::RandomState;
use arrayvec::ArrayVec;

use super::database::{Database, hash_key};
use super::prefetch::prefetch_bytes;
use super::table::Hash;

/// How many keys' cache misses are overlapped at a time.
pub const PREFETCH_WINDOW: usize = 32;
const ABSENT: u32 = u32::MAX;

pub struct Databases {
    hasher: RandomState,
    existing: Vec<(usize, Database)>,
    /// For each database number, where it is in `existing`.
    index: Vec<u32>,
    used_bytes: usize,
}

impl Databases {
    pub fn new(hasher: RandomState) -> Self {
        Self { hasher, existing: Vec::new(), index: Vec::new(), used_bytes: 0 }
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
        Some(&self.existing.get(*self.index.get(number)? as usize)?.1)
    }

    /// Addresses are worked out apart from the loops that prefetch them: the tighter those are,
    /// the more misses the CPU has under way at once.
    #[inline]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = (usize, &'k [u8])>) {
        let mut probes = ArrayVec::<_, PREFETCH_WINDOW>::new();
        for (db, key) in keys.take(PREFETCH_WINDOW) {
            if let Some(database) = self.get(db) {
                probes.push((database, database.probe(self.hash(key))));
            }
        }
        probes.iter().for_each(|(_, probe)| probe.prefetch());
        let mut records = ArrayVec::<_, PREFETCH_WINDOW>::new();
        for (database, probe) in &probes {
            if let Some(record) = database.likely_record(probe) {
                records.push(record);
            }
        }
        records.iter().for_each(|record| prefetch_bytes(record));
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
