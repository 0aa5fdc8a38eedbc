//! Choosing what to evict.
//!
//! A hand sweeps each database's table a bucket at a time, which is cheaper than random probes
//! because the next bucket can be prefetched. Every eviction pays for `maxmemory-samples` more
//! keys to be ranked, the worst-ranked few wait in a pool, and the worst of those goes. Databases
//! are sampled in proportion to their size and share the pool, so keys compete by worth alone.

mod adaptive;
mod clock;
mod pool;
mod tracker;

use rand::RngExt;
use rand::rngs::SmallRng;

use self::pool::{POOL_LEN, Pool};
pub(crate) use self::tracker::history::History;
pub(crate) use self::tracker::{Access, Tracker};
use crate::settings::{Settings, Victims};
use crate::store::TABLE_BYTES_PER_KEY;
use crate::store::{Database, Databases, Found, Usage};

/// What some policies need to know of a key besides its usage.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    pub bytes: usize,
    pub deadline: Option<u64>,
}

pub(crate) struct Victim {
    pub hash: u64,
    pub bytes: usize,
    /// How many keys it was chosen from.
    pub eligible: usize,
}

impl Footprint {
    #[inline(always)]
    pub fn of(database: &Database, found: Found) -> Self {
        let entry = database.entry(found);
        Self { bytes: entry.bytes, deadline: entry.deadline }
    }

    /// The key's bytes with its share of the table.
    #[inline]
    pub fn cost(self) -> usize {
        self.bytes + TABLE_BYTES_PER_KEY
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    db: usize,
    found: Found,
    /// As they were when it was ranked. If either has changed, the rank is void.
    usage: Usage,
    deadline: Option<u64>,
}

pub(crate) struct Evictor {
    pool: Pool<Candidate>,
    /// Keys that the hand owes. Negative when the last bucket had more than was due.
    owed_samples: i64,
    rng: SmallRng,
}

impl Evictor {
    pub fn new(rng: SmallRng) -> Self {
        Self { pool: Pool::default(), owed_samples: 0, rng }
    }

    /// Ranks from different policies do not compare.
    pub fn forget_candidates(&mut self) {
        self.pool = Pool::default();
    }

    /// The database, entry and deadline of the next victim, if the policy allows any.
    pub fn choose(
        &mut self,
        databases: &mut Databases,
        tracker: &mut Tracker,
        settings: &Settings,
    ) -> Option<(usize, Found, Option<u64>)> {
        let victims = settings.policy.victims();
        let eligible: usize = databases.iter().map(|(_, db)| eligible_len(db, victims)).sum();
        if eligible == 0 {
            return None;
        }
        self.owed_samples += i64::from(tracker.samples()).min(eligible as i64);
        loop {
            while self.owed_samples > 0 {
                let db = self.pick_database(databases, victims, eligible);
                self.sample(db, databases.touch(db), tracker, victims);
            }
            let Some(candidate) = self.pool.take_lowest() else {
                self.owed_samples = 1;
                continue;
            };
            if databases.get(candidate.db).is_some_and(|db| candidate.is_unchanged_in(db)) {
                let Candidate { db, found, usage, deadline, .. } = candidate;
                tracker.evicted(usage, || {
                    let entry = databases.get(db).expect("it was just seen").entry(found);
                    Victim { hash: databases.hash(entry.key).0, bytes: entry.bytes, eligible }
                });
                tracker.shrink_to(|| databases.key_count());
                return Some((db, found, deadline));
            }
        }
    }

    fn pick_database(&mut self, databases: &Databases, victims: Victims, eligible: usize) -> usize {
        let mut skipped =
            if databases.iter().len() == 1 { 0 } else { self.rng.random_range(0..eligible) };
        for (number, database) in databases.iter() {
            match skipped.checked_sub(eligible_len(database, victims)) {
                Some(rest) => skipped = rest,
                None => return number,
            }
        }
        unreachable!("`eligible` is the sum over these databases")
    }

    fn sample(
        &mut self,
        db: usize,
        database: &mut Database,
        tracker: &mut Tracker,
        victims: Victims,
    ) {
        database.sweep_bucket(victims == Victims::Volatile, |found, database| {
            self.owed_samples = (self.owed_samples - 1).max(-(POOL_LEN as i64));
            let usage = database.usage(found);
            let rank = tracker.rank(usage, || Footprint::of(database, found));
            self.pool.offer(rank, || Candidate {
                db,
                found,
                usage,
                deadline: database.entry(found).deadline,
            });
        });
    }
}

impl Candidate {
    fn is_unchanged_in(&self, database: &Database) -> bool {
        database.is_current(self.found) && {
            let entry = database.entry(self.found);
            (entry.usage, entry.deadline) == (self.usage, self.deadline)
        }
    }
}

pub(crate) fn eligible_len(database: &Database, victims: Victims) -> usize {
    match victims {
        Victims::None => 0,
        Victims::Volatile => database.volatile_len(),
        Victims::All => database.len(),
    }
}
