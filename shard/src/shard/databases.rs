//! A shard's databases as wholes: counting, flushing, swapping and scanning them.

use rand::RngExt;

use super::Shard;
use crate::store::ScanCursor;
use crate::value::Entry;

/// A smaller database is freed faster than it could be handed to another thread.
const LAZY_FLUSH_BYTES: usize = 256 << 10;

impl Shard {
    /// Keys in a database, counting those that have expired and wait to be reclaimed.
    pub(crate) fn len(&self, db: usize) -> usize {
        self.databases.get(db).map_or(0, |database| database.len())
    }

    /// Keys in all databases, counting those that have expired and wait to be reclaimed.
    pub fn key_count(&self) -> usize {
        self.databases.key_count()
    }

    /// Empties one database, or all. `lazily` overrides `lazyfree-lazy-user-flush`.
    pub fn flush(&mut self, db: Option<usize>, lazily: Option<bool>) {
        let lazily = lazily.unwrap_or(self.settings.lazyfree.user_flush);
        self.observers.forget_tracked();
        for number in self.existing_databases(db) {
            self.observers.changes += self.len(number) as u64;
            self.announce_replacement(number, &[number]);
            self.note_flush(number);
            let Some(database) = self.remove_database(number) else { continue };
            if lazily && database.used_bytes() >= LAZY_FLUSH_BYTES {
                self.garbage.add(database.used_bytes(), database);
            }
        }
        self.settle_garbage();
        self.tracker.shrink_to(|| self.databases.key_count());
        if self.databases.key_count() == 0 {
            self.forecaster.restart(self.now);
            self.stop_compressing();
        }
        self.prune_dictionaries();
        self.fit_explainer();
    }

    /// Records a [`flush`](Self::flush) as the deletion of each key that it is about to remove.
    pub(crate) fn record_deletions(&mut self, db: Option<usize>) {
        for number in self.existing_databases(db) {
            let database = &*self.databases.get_mut(number);
            let mut cursor = Some(ScanCursor::default());
            while let Some(at) = cursor {
                let mut words = vec![&b"DEL"[..]];
                cursor = database.scan(at, usize::MAX, |entry| words.push(entry.key));
                if words.len() > 1 {
                    self.journal.record(self.atomicity, number, words);
                }
            }
        }
    }

    /// `None` stands for all.
    pub(super) fn existing_databases(&self, db: Option<usize>) -> Vec<usize> {
        match db {
            Some(db) => self.databases.get(db).map(|_| db).into_iter().collect(),
            None => self.databases.iter().map(|(number, _)| number).collect(),
        }
    }

    pub(crate) fn swap_databases(&mut self, first: usize, second: usize) {
        if first != second {
            self.announce_replacement(first, &[first, second]);
            self.announce_replacement(second, &[first, second]);
            self.note_flush(first);
            self.note_flush(second);
            self.databases.swap(first, second);
            if let Some(departure) = &mut self.departure {
                departure.walk.swap(first, second);
            }
        }
    }

    /// Tells those who observe keys of `db` about the ones that are in any of `involved`.
    pub(crate) fn announce_replacement(&mut self, db: usize, involved: &[usize]) {
        let databases = &self.databases;
        self.observers.replaced_database(db, |key| {
            let mut involved = involved.iter().filter_map(|&db| databases.get(db));
            involved.any(|database| database.find(key, databases.hash(key)).is_some())
        });
    }

    /// One step of a scan. Returns how many keys it went past, expired ones included, and where to
    /// go on unless the database is done.
    pub(crate) fn scan<'a>(
        &'a self,
        db: usize,
        cursor: ScanCursor,
        wanted: usize,
        mut visit: impl FnMut(Entry<'a>),
    ) -> (usize, Option<ScanCursor>) {
        let Some(database) = self.databases.get(db) else { return (0, None) };
        let mut passed = 0;
        let next = database.scan(cursor, wanted, |entry| {
            passed += 1;
            if !database.is_expired(&entry, self.horizon) {
                visit(entry);
            }
        });
        (passed, next)
    }

    /// A random key of a database that is not empty, unless that key has expired.
    pub(crate) fn random_key(&mut self, db: usize) -> Option<Vec<u8>> {
        let database = self.databases.get(db)?;
        let key = database.entry(database.random(&mut self.rng)).key.to_vec();
        self.find_key(db, &key).map(|_| key)
    }

    pub(crate) fn random_below(&mut self, bound: usize) -> usize {
        self.rng.random_range(0..bound)
    }
}
