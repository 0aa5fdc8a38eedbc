//! Choosing what to evict.
//!
//! A hand sweeps each database's table a bucket at a time, which is cheaper than random probes
//! because the next bucket can be prefetched. Every eviction pays for `maxmemory-samples` more
//! keys to be ranked, the worst-ranked few are kept as candidates, and the worst of those goes. Databases
//! are sampled in proportion to their size and share the candidates, so keys compete by worth alone.

mod adaptive;
mod candidates;
mod clock;
mod timeline;
mod tracker;

use rand::RngExt;
use rand::rngs::SmallRng;

pub(crate) use self::candidates::Candidates;
use self::candidates::MAX_CANDIDATES;
pub(crate) use self::tracker::history::Historian;
pub(crate) use self::tracker::{Access, Tracker};
use crate::settings::Victims;
use crate::store::TABLE_BYTES_PER_KEY;
use crate::store::{Database, Databases, Found, KeyName, Summary, Usage};

/// After passing over spared keys this often, the evictor takes it that there are no others.
const MAX_SPARED: usize = 4 * MAX_CANDIDATES;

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

/// The key that the policy would evict next.
pub(crate) struct Choice {
    pub db: usize,
    pub found: Found,
    pub usage: Usage,
    pub footprint: Footprint,
    /// How many keys it was chosen from.
    pub eligible: usize,
}

impl Choice {
    /// Tells the policy that the key is about to be evicted.
    #[inline]
    pub fn tell(&self, tracker: &mut Tracker, databases: &Databases) {
        tracker.evicted(self.usage, || {
            let key = databases.get(self.db).expect("it was just seen").entry(self.found).key;
            let hash = databases.hash(key).0;
            Victim { hash, bytes: self.footprint.bytes, eligible: self.eligible }
        });
        tracker.shrink_to(|| databases.key_count());
    }
}

pub(crate) struct Evictor {
    candidates: Candidates<Candidate>,
    /// Keys that the hand owes. Negative when the last bucket had more than was due.
    owed_samples: i64,
    rng: SmallRng,
}

impl Evictor {
    pub fn new(rng: SmallRng) -> Self {
        Self { candidates: Candidates::default(), owed_samples: 0, rng }
    }

    /// Ranks from different policies do not compare.
    pub fn forget_candidates(&mut self) {
        self.candidates = Candidates::default();
    }

    /// The next victim, if the policy allows any whose key is not `spared`.
    pub fn choose(
        &mut self,
        databases: &mut Databases,
        tracker: &mut Tracker,
        victims: Victims,
        spared: &[KeyName],
    ) -> Option<Choice> {
        let eligible = eligible_len(&databases.summary(), victims);
        let mut passes_left = if eligible > 1 { MAX_SPARED } else { eligible };
        self.owed_samples += i64::from(tracker.samples()).min(eligible as i64);
        while passes_left > 0 {
            while self.owed_samples > 0 {
                let is_alone = databases.iter().len() == 1;
                let nth = if is_alone { 0 } else { self.rng.random_range(0..eligible) };
                let db = databases.holder_of(nth, |summary| eligible_len(summary, victims));
                self.sample(db, databases.get_mut(db), tracker, victims);
            }
            let Some(Candidate { db, found, usage, deadline }) = self.candidates.take_lowest()
            else {
                self.owed_samples = 1;
                continue;
            };
            let database = databases.get(db).filter(|database| database.is_current(found));
            let Some(entry) = database.map(|database| database.entry(found)) else { continue };
            if spared.contains(&(db, entry.key)) {
                passes_left -= 1;
            } else if (entry.usage, entry.deadline) == (usage, deadline) {
                let footprint = Footprint { bytes: entry.bytes, deadline };
                return Some(Choice { db, found, usage, footprint, eligible });
            }
        }
        None
    }

    fn sample(
        &mut self,
        db: usize,
        database: &mut Database,
        tracker: &mut Tracker,
        victims: Victims,
    ) {
        database.sweep_bucket(victims == Victims::Volatile, |found, database| {
            self.owed_samples = (self.owed_samples - 1).max(-(MAX_CANDIDATES as i64));
            let usage = database.usage(found);
            let rank = tracker.rank(usage, || Footprint::of(database, found));
            self.candidates.offer(rank, || Candidate {
                db,
                found,
                usage,
                deadline: database.header(found).deadline,
            });
        });
    }
}

#[inline]
pub(crate) fn eligible_len(summary: &Summary, victims: Victims) -> usize {
    match victims {
        Victims::None => 0,
        Victims::Volatile => summary.volatile_keys,
        Victims::All => summary.keys,
    }
}
