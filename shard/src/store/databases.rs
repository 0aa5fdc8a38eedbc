//! A shard's numbered databases. Only those that have been written to exist.

use ahash::RandomState;
use arrayvec::ArrayVec;

use super::database::{Database, Located, hash_key};
use super::record::{Header, Usage};
use super::sightings::{PREFETCH_WINDOW, Sighting, Sightings};
use super::summary::{Summary, SummaryTree};
use super::table::Hash;
use crate::value::Entry;

const ABSENT: u32 = u32::MAX;
/// Holes may take this much, and this share of what is in use, before compaction starts.
const TOLERATED_HOLE_BYTES: usize = 128 << 10;
const TOLERATED_HOLE_SHARE: usize = 64;

/// A key with the number of its database.
pub type KeyName<'k> = (usize, &'k [u8]);

pub struct Databases {
    hasher: RandomState,
    existing: Vec<(usize, Database)>,
    /// For each database number, where it is in `existing`.
    index: Vec<u32>,
    used_bytes: usize,
    /// By place in `existing`. The database at `latest` is left out, so that a run of changes to
    /// one database, which is the rule, does not touch the tree.
    summaries: SummaryTree,
    latest: usize,
    sightings: Sightings,
    /// Whether a [`Summary`] or the size may have changed since this was last cleared.
    pub has_changed: bool,
}

impl Databases {
    pub fn new(hasher: RandomState) -> Self {
        Self {
            hasher,
            existing: Vec::new(),
            index: Vec::new(),
            used_bytes: 0,
            summaries: SummaryTree::new(std::iter::empty()),
            latest: 0,
            sightings: Sightings::default(),
            has_changed: false,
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

    /// Loads the buckets and then the records of at most [`PREFETCH_WINDOW`] keys.
    /// `meanwhile` runs in between.
    #[inline(never)]
    pub fn prefetch<'k>(
        &mut self,
        keys: impl Iterator<Item = KeyName<'k>>,
        meanwhile: impl FnOnce(),
    ) {
        let Self { existing, index, hasher, sightings, .. } = self;
        let mut probes = ArrayVec::<_, PREFETCH_WINDOW>::new();
        let (mut latest_db, mut latest) = (usize::MAX, None);
        keys.for_each(
            #[inline(always)]
            |(db, key)| {
                if db != latest_db {
                    (latest_db, latest) = (db, get(existing, index, db));
                }
                if let Some(database) = latest {
                    let sighting = &mut sightings.slots()[probes.len()];
                    let hash = hash_key(hasher, key);
                    let probe = database.probe(hash);
                    probe.prefetch();
                    (sighting.key_address, sighting.db, sighting.hash) =
                        (key.as_ptr().addr(), db, hash);
                    probes.push((database, probe));
                }
            },
        );
        meanwhile();
        for (sighting, (database, probe)) in sightings.slots().iter_mut().zip(&probes) {
            match database.prefetch_entry(probe) {
                Some(entry) => (sighting.found, sighting.extent) = entry,
                None => sighting.db = Sighting::NO_ENTRY,
            }
        }
        sightings.restart(probes.len());
    }

    /// [`locate`](Self::locate) for a key that was just prefetched and has not moved, if nothing
    /// of it can have expired by `now`.
    #[inline(always)]
    pub fn locate_sighted(&mut self, db: usize, key: &[u8], now: u64) -> Option<(Hash, Located)> {
        let sighting = self.sightings.exactly_of(db, key)?;
        let database = get(&self.existing, &self.index, db)?;
        let located = database.locate_inline(sighting.found, sighting.extent, key)?;
        (!database.may_have_expired(&located, now)).then_some((sighting.hash, located))
    }

    /// The entry of such a key, unless it is compressed or `usage` gives it none.
    #[inline(always)]
    pub fn use_sighted(
        &mut self,
        (db, key): KeyName,
        now: u64,
        usage: impl FnOnce(Hash, Header, usize) -> Option<Usage>,
    ) -> Option<Entry<'_>> {
        let &Sighting { hash, extent, .. } = self.sightings.exactly_of(db, key)?;
        self.get_mut(db).use_if_plain(
            extent,
            key,
            now,
            #[inline(always)]
            |header, keys| usage(hash, header, keys),
        )
    }

    /// Finds a key, expired or not, and gives its hash too.
    #[inline]
    pub fn locate(&mut self, db: usize, key: &[u8]) -> (Hash, Option<Located>) {
        let Some(database) = get(&self.existing, &self.index, db) else {
            return (self.hash(key), None);
        };
        if let Some(sighting) = self.sightings.of(db, key)
            && let Some(located) = database.confirm(sighting.found, key)
        {
            return (sighting.hash, Some(located));
        }
        let hash = hash_key(&self.hasher, key);
        (hash, database.find(key, hash))
    }

    /// An existing database, for changes that leave its [`Summary`] and its size alone.
    #[inline(always)]
    pub fn get_mut(&mut self, number: usize) -> &mut Database {
        &mut self.existing[self.index[number] as usize].1
    }

    /// An existing database, for changes that leave every record its size and its place.
    #[inline(always)]
    pub fn change_in_place(&mut self, number: usize) -> &mut Database {
        let position = self.index[number] as usize;
        if position != self.latest {
            self.make_latest(position);
        }
        self.has_changed = true;
        &mut self.existing[position].1
    }

    /// Runs `change` on an existing database and accounts for what it did.
    #[inline(always)]
    pub fn change<R>(&mut self, number: usize, change: impl FnOnce(&mut Database) -> R) -> R {
        self.sightings.are_exact = false;
        let database = self.change_in_place(number);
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
    pub fn change_all(&mut self, mut change: impl FnMut(usize, &mut Database)) {
        self.existing.iter_mut().for_each(|(number, database)| change(*number, database));
        self.summarize_all();
    }

    #[inline]
    pub fn key_count(&self) -> usize {
        self.summary().keys
    }

    /// Of all databases together, in O(1).
    #[inline(always)]
    pub fn summary(&self) -> Summary {
        self.summaries.total().and(&self.summary_at(self.latest))
    }

    /// A database that `is_wanted`, which must also hold for every summary that includes it.
    pub fn find(&self, is_wanted: impl Fn(&Summary) -> bool) -> Option<usize> {
        let position = match is_wanted(&self.summary_at(self.latest)) {
            true => self.latest,
            false if is_wanted(self.summaries.total()) => self.summaries.descend(is_wanted),
            false => return None,
        };
        Some(self.existing.get(position)?.0)
    }

    /// The database that has the `nth` of all the keys that `count` counts.
    #[inline]
    pub fn holder_of(&self, mut nth: usize, count: impl Fn(&Summary) -> usize) -> usize {
        let mut lies_in = |summary: &Summary| {
            let is_inside = nth < count(summary);
            nth -= if is_inside { 0 } else { count(summary) };
            is_inside
        };
        let is_latest = lies_in(&self.summary_at(self.latest));
        self.existing[if is_latest { self.latest } else { self.summaries.descend(lies_in) }].0
    }

    /// Whether holes exceed `times` what is tolerated.
    #[inline]
    pub fn is_fragmented(&self, times: usize) -> bool {
        let tolerated = TOLERATED_HOLE_BYTES + self.used_bytes / TOLERATED_HOLE_SHARE;
        self.summary().hole_bytes > times * tolerated
    }

    /// Closes about `bytes` of holes in the database that has the most.
    pub fn compact(&mut self, bytes: usize) {
        let most = self.summary().most_hole_bytes;
        if let Some(number) = self.find(|summary| summary.most_hole_bytes >= most.max(1)) {
            self.change(number, |database| database.compact(bytes));
        }
    }

    /// Checks every running total against a recount, and panics if one is off.
    pub fn audit(&self) {
        let (mut used_bytes, mut summary) = (0, Summary::NONE);
        for (_, database) in &self.existing {
            database.audit();
            used_bytes += database.used_bytes();
            summary = summary.and(&Summary::of(database));
        }
        assert_eq!((used_bytes, summary), (self.used_bytes, self.summary()));
    }

    pub fn remove(&mut self, number: usize) -> Option<Database> {
        self.get(number)?;
        self.sightings.are_exact = false;
        let position = std::mem::replace(&mut self.index[number], ABSENT);
        let (_, database) = self.existing.swap_remove(position as usize);
        if let Some((moved, _)) = self.existing.get(position as usize) {
            self.index[*moved] = position;
        }
        self.summarize(position as usize);
        self.summarize(self.existing.len());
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
        if self.existing.len() > self.summaries.leaves() {
            self.summarize_all();
        } else {
            self.summarize(self.existing.len() - 1);
        }
    }

    #[inline(never)]
    fn make_latest(&mut self, position: usize) {
        let previous = std::mem::replace(&mut self.latest, position);
        if previous < self.existing.len() {
            self.summarize(previous);
        }
        self.summarize(position);
    }

    fn summarize_all(&mut self) {
        self.has_changed = true;
        self.summaries = SummaryTree::new((0..self.existing.len()).map(|at| self.leaf(at)));
    }

    fn summarize(&mut self, position: usize) {
        self.has_changed = true;
        self.summaries.set(position, self.leaf(position));
    }

    fn leaf(&self, position: usize) -> Summary {
        if position == self.latest { Summary::NONE } else { self.summary_at(position) }
    }

    #[inline(always)]
    fn summary_at(&self, position: usize) -> Summary {
        self.existing.get(position).map_or(Summary::NONE, |(_, database)| Summary::of(database))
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
