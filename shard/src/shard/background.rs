//! Work that no command waits for: active expiry, repaying the pool, dictionaries, and
//! compaction.
//!
//! It comes in steps of some tens of microseconds. The caller owns the clock, and decides how many
//! steps make a slice.

use std::time::Duration;

use super::keys::announce_removal;
use super::{Removal, Role, Shard};
use crate::explain::Reason;
use crate::journal::Atomicity;
use crate::store::Database;

const COMPACTED_BYTES_PER_STEP: usize = 16 << 10;
const SLICE: Duration = Duration::from_micros(250);

impl Shard {
    /// When [`background_step`](Self::background_step) will next have work, if nothing changes.
    pub fn background_due(&self) -> Option<u64> {
        let dictionaries_due = self.dictionaries_due();
        if self.is_summoned() {
            return dictionaries_due.filter(|_| self.awaits_dictionary()).or(Some(self.now));
        }
        let summary = self.databases.summary();
        let deadline = summary.earliest_deadline.min(summary.earliest_field_deadline);
        let mut due = if self.role == Role::Master { deadline } else { u64::MAX };
        if summary.has_empty_database
            || summary.has_fragmented_values
            || self.databases.is_fragmented(1)
        {
            due = due.min(self.now);
        }
        // Cycles start on a grid of `hz` a second, so nearby deadlines share a wake-up.
        let period = || 1000 / u64::from(self.settings.hz.clamp(1, 1000));
        let cycle = (due != u64::MAX).then(|| (due / period() + 1) * period());
        cycle.into_iter().chain(dictionaries_due).min()
    }

    /// How long background steps may run before commands get a turn.
    pub fn background_slice(&self) -> Duration {
        SLICE * self.settings.active_expire_effort
    }

    /// Does a little of the most urgent work. Returns false if there was none.
    pub fn background_step(&mut self) -> bool {
        self.tracker.shrink_to(|| self.databases.key_count());
        self.fit_explainer();
        self.balance();
        if self.reclaim_expired() {
            return true;
        }
        // Each gets a step, since under load there may always be more to repay.
        if self.tend_dictionaries() | (self.is_summoned() && self.repay()) {
            return true;
        }
        let is_fragmented = self.databases.is_fragmented(1);
        if is_fragmented {
            self.databases.compact(COMPACTED_BYTES_PER_STEP);
        }
        is_fragmented || self.compact_value() || self.drop_empty_database()
    }

    /// Returns false if no collection has holes to close.
    fn compact_value(&mut self) -> bool {
        let db = self.databases.find(|summary| summary.has_fragmented_values);
        db.map(|db| self.databases.change(db, Database::compact_value)).is_some()
    }

    /// Removes the expired keys of one table segment, or else some expired fields. Returns false
    /// if no deadline has passed.
    #[inline]
    pub(super) fn reclaim_expired(&mut self) -> bool {
        if self.role != Role::Master {
            return false;
        }
        let (now, earliest) = (self.now, self.databases.summary().earliest_deadline);
        let overdue = || self.databases.find(|summary| summary.earliest_deadline <= earliest);
        let Some(db) = (earliest < now).then(overdue).flatten() else {
            return self.reclaim_fields();
        };
        let lazily = self.settings.lazyfree.expire;
        self.databases.change(db, |database| {
            database.reclaim(
                now,
                |entry| {
                    self.stats.expired_keys += 1;
                    self.explainer.note_departure((db, entry.key), Reason::Expired, now);
                    self.journal.record(Atomicity::Loose, db, [b"DEL", entry.key]);
                    announce_removal(
                        &mut self.observers,
                        &self.settings,
                        db,
                        entry.key,
                        Removal::Expired,
                    );
                },
                |object| self.garbage.dispose(object, lazily),
            )
        })
    }

    /// Gives back the table of a database that has emptied, if there is one.
    #[inline]
    pub(super) fn drop_empty_database(&mut self) -> bool {
        let empty = self.databases.find(|summary| summary.has_empty_database);
        if let Some(database) = empty.and_then(|db| self.remove_database(db)) {
            self.garbage.add(database.used_bytes(), database);
        }
        empty.is_some()
    }
}
