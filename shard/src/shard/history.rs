//! Keys that come with a history of use, and a policy that comes with what it has learnt.

use super::Shard;
use crate::evict::Tracker;
use crate::rdb::{History, Lesson};
use crate::store::{Located, Usage};

impl Shard {
    /// For a key that has just been created.
    pub fn set_history(&mut self, db: usize, key: &[u8], history: History) {
        self.change_usage(db, key, |tracker, usage| tracker.with_history(usage, history));
    }

    /// Follows the [loading](Self::load) of a snapshot that has these lessons. A shard that it did
    /// not have takes another's.
    pub fn relearn(&mut self, lessons: &[Lesson]) {
        let own = lessons.iter().find(|lesson| lesson.shard == self.number());
        if let Some(lesson) = own.or(lessons.first()) {
            self.tracker.relearn(&lesson.numbers);
            self.evictor.forget_candidates();
        }
    }

    pub(super) fn change_usage(
        &mut self,
        db: usize,
        key: &[u8],
        change: impl FnOnce(&Tracker, Usage) -> Usage,
    ) {
        if let Some(Located { found, .. }) = self.target(db, key).existing {
            let database = self.databases.get_mut(db);
            database.set_usage(found, change(&self.tracker, database.usage(found)));
        }
    }
}
