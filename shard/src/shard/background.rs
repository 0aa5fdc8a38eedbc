//! Work that no command waits for: active expiry, shrinking to a lower limit, and compaction.
//!
//! It comes in steps of some tens of microseconds. The caller owns the clock, and decides how many
//! steps make a slice.

use std::time::Duration;

use super::keys::announce_removal;
use super::{Removal, Role, Shard, dispose};
use crate::journal::Bond;
use crate::store::Database;

const EVICTIONS_PER_STEP: usize = 64;
const COMPACTED_BYTES_PER_STEP: usize = 16 << 10;
const SLICE: Duration = Duration::from_micros(250);

impl Shard {
    /// When [`background_step`](Self::background_step) will next have work, if nothing changes.
    pub fn background_due(&self) -> Option<u64> {
        if self.should_shrink() {
            return Some(self.now);
        }
        let due = self.databases.iter().filter_map(|(_, database)| {
            let field_deadline = database.fields().earliest().map(|(_, deadline)| deadline);
            let deadline = database.earliest_deadline().into_iter().chain(field_deadline).min();
            let deadline = deadline.filter(|_| self.role == Role::Master);
            if is_untidy(database) {
                Some(deadline.unwrap_or(self.now).min(self.now))
            } else {
                deadline
            }
        });
        // Cycles start on a grid of `hz` a second, so nearby deadlines share a wake-up.
        let period = 1000 / u64::from(self.settings.hz.clamp(1, 1000));
        due.min().map(|time| (time / period + 1) * period)
    }

    /// How long background steps may run before commands get a turn.
    pub fn background_slice(&self) -> Duration {
        SLICE * self.settings.active_expire_effort
    }

    /// Does a little of the most urgent work. Returns false if there was none.
    pub fn background_step(&mut self) -> bool {
        self.tracker.shrink_to(|| self.databases.key_count());
        if self.reclaim_expired() {
            return true;
        }
        if self.should_shrink() {
            for _ in 0..EVICTIONS_PER_STEP {
                if self.should_shrink() {
                    self.free_some();
                }
            }
            return true;
        }
        self.drop_empty_database() || self.compact()
    }

    /// Removes the expired keys of one table segment, or else some expired fields. Returns false
    /// if no deadline has passed.
    #[inline]
    pub(super) fn reclaim_expired(&mut self) -> bool {
        if self.role != Role::Master {
            return false;
        }
        let now = self.now;
        let deadlines = self.databases.iter().filter_map(|(number, database)| {
            database.earliest_deadline().filter(|&at| at < now).map(|at| (at, number))
        });
        let Some((_, db)) = deadlines.min() else { return self.reclaim_fields() };
        let lazily = self.settings.lazyfree.expire;
        self.databases.change(db, |database| {
            database.reclaim(
                now,
                |entry| {
                    self.stats.expired_keys += 1;
                    self.journal.record(Bond::Loose, db, [b"DEL", entry.key]);
                    announce_removal(
                        &mut self.observers,
                        &self.settings,
                        db,
                        entry.key,
                        Removal::Expired,
                    );
                },
                |object| dispose(&mut self.garbage, Some(object), lazily),
            )
        })
    }

    /// Gives back the table of a database that has emptied, if there is one.
    #[inline]
    pub(super) fn drop_empty_database(&mut self) -> bool {
        let empty = self.first_database(|database| database.len() == 0);
        let removed = empty.map(|db| Box::new(self.remove_database(db)));
        removed.map(|database| self.garbage.push(database)).is_some()
    }

    /// Closes some holes in a fragmented database, if there is one.
    fn compact(&mut self) -> bool {
        let fragmented = self.first_database(|database| database.is_fragmented(1));
        fragmented.map(|db| self.databases.touch(db).compact(COMPACTED_BYTES_PER_STEP)).is_some()
    }

    #[inline]
    fn first_database(&self, is_wanted: impl Fn(&Database) -> bool) -> Option<usize> {
        self.databases.iter().find(|(_, database)| is_wanted(database)).map(|(number, _)| number)
    }
}

fn is_untidy(database: &Database) -> bool {
    database.len() == 0 || database.is_fragmented(1)
}
