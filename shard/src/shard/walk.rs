//! A pass over all the keys of a shard, in steps between which commands run.

use super::Shard;
use crate::store::ScanCursor;
use crate::value::Entry;

const KEYS_PER_STEP: usize = 128;

/// The databases that are left, and where to go on in each. Keys that stay throughout are visited
/// at least once.
#[derive(Default)]
pub struct Walk(Vec<(usize, ScanCursor)>);

impl Walk {
    pub(super) fn of(databases: impl Iterator<Item = usize>) -> Self {
        Self(databases.map(|db| (db, ScanCursor::default())).collect())
    }

    /// Follows two databases that have changed their numbers.
    pub(super) fn swap(&mut self, first: usize, second: usize) {
        for (db, _) in self.0.iter_mut().filter(|(db, _)| [first, second].contains(db)) {
            *db = first + second - *db;
        }
    }
}

impl Shard {
    pub fn begin_walk(&self) -> Walk {
        Walk::of(self.databases.iter().map(|(db, _)| db))
    }

    /// Shows `visit` some keys of one database, expired or not. Returns false if none were left.
    pub(crate) fn walk_step(&self, walk: &mut Walk, mut visit: impl FnMut(usize, Entry)) -> bool {
        let Some((db, cursor)) = walk.0.pop() else { return false };
        let database = self.databases.get(db);
        let next = database.and_then(|it| it.scan(cursor, KEYS_PER_STEP, |entry| visit(db, entry)));
        walk.0.extend(next.map(|cursor| (db, cursor)));
        true
    }
}
