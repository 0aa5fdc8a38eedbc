//! Telling the [`Explainer`] what happens to keys, and asking it.

use super::{Removal, Role, Shard};
use crate::explain::{Departure, Explainer, Fate, HotKeys, Outcome, Reason};
use crate::store::{Found, Run, ScanCursor, Usage};
use crate::value::Entry;

/// A shard without a limit is taken to have one of this much, or of what it uses.
const MIN_ASSUMED_LIMIT: usize = 4 << 20;
/// A flush notes each key of a database of up to this many, if that leaves half of the other
/// departures. Otherwise it would not be O(1).
const MAX_NOTED_BY_FLUSH: usize = 1024;
const EVICTIONS_PER_IDLE_SAMPLE: u64 = 16;
/// About how many samples the moving average of idle times spans.
const IDLE_SAMPLES: u64 = 32;
/// The busiest keys' frequencies start above any that a policy's classes give, and rise by this
/// much when their commands double.
const HOT_FREQUENCY: f32 = 12.0;
const FREQUENCY_PER_DOUBLING: f32 = 8.0;

/// Asking.
impl Shard {
    pub fn hot_keys(&mut self) -> HotKeys {
        self.explainer.hot_keys(self.now)
    }

    pub(crate) fn fate_if_stored(&self, db: usize, key: &[u8]) -> Option<Fate> {
        let database = self.databases.get(db)?;
        let entry = database.entry_at(&database.find(key, self.databases.hash(key))?);
        if !database.is_expired(&entry, self.now) {
            return Some(Fate::Present);
        }
        let unix_second = entry.deadline.unwrap_or(self.now).min(self.now) / 1000;
        Some(Fate::Gone(Departure { reason: Reason::Expired, unix_second, is_certain: true }))
    }

    /// [`frequency`](Self::frequency) for a policy that tells few frequencies apart.
    pub(crate) fn refined_frequency(&self, db: usize, key: &[u8], usage: Usage) -> u8 {
        let commands = self.explainer.recent_commands((db, key), self.now).unwrap_or(0.0);
        let refined = HOT_FREQUENCY + FREQUENCY_PER_DOUBLING * commands.log2();
        self.frequency(usage).max(refined as u8)
    }

    /// Drops its notes on keys. Those of a load are of what did not happen now.
    pub fn forget_past(&mut self) {
        self.explainer.restart(self.settings.explains, self.now);
        self.fit_explainer();
    }

    pub(crate) fn explainer(&self) -> &Explainer {
        &self.explainer
    }

    /// Shows `visit` each run of keys of one size, with the number of its database.
    pub(crate) fn visit_runs(&self, mut visit: impl FnMut(usize, Run)) {
        for (db, database) in self.databases.iter() {
            database.visit_runs(|run| visit(db, run));
        }
    }

    pub(crate) fn entry_in_run(&self, db: usize, run: Run, index: usize) -> Option<Entry<'_>> {
        let database = self.databases.get(db)?;
        database.entry_in_run(run, index).filter(|entry| !database.is_expired(entry, self.now))
    }
}

/// Telling.
impl Shard {
    /// Counts a command. If it is sampled, [`take_command`](Self::take_command) must follow.
    #[inline(always)]
    pub(crate) fn samples_command(&mut self) -> bool {
        self.explainer.samples_command()
    }

    /// How many commands the sampled one stands for, unless nothing is being noted.
    pub(crate) fn take_command(&mut self) -> Option<f32> {
        self.explainer.take_command(self.now)
    }

    pub(crate) fn note_commands(&mut self, db: usize, key: &[u8], commands: f32) {
        self.fit_explainer();
        self.explainer.note_commands((db, key), commands, self.now);
    }

    /// For a write that there was no memory for.
    pub fn note_refusal(&mut self, db: usize, key: &[u8]) {
        if self.metadata(db, key).is_none() {
            self.note_departure(db, key, Reason::Refused);
        }
    }

    pub(crate) fn note_departure(&mut self, db: usize, key: &[u8], reason: Reason) {
        self.explainer.note_departure((db, key), reason, self.now);
    }

    #[inline(always)]
    pub(super) fn note_hit(&mut self, db: usize, found: Found) {
        self.stats.keyspace_hits += 1;
        if self.explainer.samples(Outcome::Hit) {
            self.sample_hit(db, found);
        }
    }

    #[cold]
    fn sample_hit(&mut self, db: usize, found: Found) {
        let key = self.databases.get_mut(db).entry(found).key;
        self.explainer.note_outcome(Outcome::Hit, (db, key));
    }

    #[inline(always)]
    pub(super) fn note_miss(&mut self, db: usize, key: &[u8]) {
        self.stats.keyspace_misses += 1;
        if self.explainer.samples(Outcome::Miss) {
            self.explainer.note_outcome(Outcome::Miss, (db, key));
        }
    }

    /// For a key that is about to be removed.
    #[inline]
    pub(super) fn note_removal(&mut self, db: usize, found: Found, removal: Removal) {
        let Self { databases, explainer, tracker, stats, now, .. } = self;
        let Entry { key, deadline, usage, bytes, .. } = databases.get_mut(db).entry(found);
        let reason = match removal {
            Removal::Evicted => {
                let idle_seconds =
                    explainer.idle_seconds(usage, *now, || tracker.idle_seconds(usage));
                if stats.evicted_keys.is_multiple_of(EVICTIONS_PER_IDLE_SAMPLE) {
                    let earlier =
                        (stats.evicted_keys / EVICTIONS_PER_IDLE_SAMPLE).min(IDLE_SAMPLES);
                    let total = stats.evicted_idle_ms * earlier + idle_seconds * 1000;
                    stats.evicted_idle_ms = total / (earlier + 1);
                }
                stats.evicted_keys += 1;
                stats.evicted_bytes += bytes as u64;
                if explainer.samples(Outcome::Eviction) {
                    explainer.note_outcome(Outcome::Eviction, (db, key));
                }
                Reason::Evicted { idle_seconds }
            }
            Removal::Expired => {
                stats.expired_keys += 1;
                Reason::Expired
            }
            // A master sends the expiry of a key as its deletion.
            _ if self.role == Role::Replaying && deadline.is_some_and(|at| at <= *now) => {
                Reason::Expired
            }
            _ => Reason::Deleted,
        };
        explainer.note_departure((db, key), reason, *now);
    }

    /// For a database that is about to lose all its keys.
    pub(super) fn note_flush(&mut self, db: usize) {
        let Some(database) = self.databases.get(db).filter(|it| it.len() > 0) else { return };
        if database.len() > MAX_NOTED_BY_FLUSH.min(self.explainer.departure_capacity() / 2) {
            return self.explainer.note_flush(db, self.now);
        }
        let mut cursor = Some(ScanCursor::default());
        while let Some(at) = cursor {
            cursor = database.scan(at, usize::MAX, |entry| {
                let has_expired = database.is_expired(&entry, self.now);
                let reason = if has_expired { Reason::Expired } else { Reason::Flushed };
                self.explainer.note_departure((db, entry.key), reason, self.now);
            });
        }
    }

    #[inline]
    pub(super) fn fit_explainer(&mut self) {
        let assumed = || self.used_memory().max(MIN_ASSUMED_LIMIT);
        self.explainer.fit(self.expected_limit.map_or_else(assumed, |limit| limit as usize));
    }
}
