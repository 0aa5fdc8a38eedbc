//! The selected database as a whole, for commands that hold every shard.

use super::Keyspace;
use crate::Shard;
use crate::shard::sort_out;

impl Keyspace<'_> {
    pub fn shards(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.shards.iter_mut().map(Box::as_mut)
    }

    pub fn key_count(&self) -> usize {
        self.shards.iter().map(|shard| shard.len(self.caller.db)).sum()
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        self.shards().for_each(|shard| shard.swap_databases(first, second));
        if first != second {
            self.follow_swap([first, second]);
        }
        self.shards[0].observers.changes += 1;
        self.shards[0].observers.announce_flush();
    }

    /// Brings swapped keys to their own shards, where their observers then learn of them.
    fn follow_swap(&mut self, both: [usize; 2]) {
        if !self.layout.routes_alike(both[0], both[1]) {
            sort_out(self.shards, self.layout, both);
        } else if self.layout.is_moving() {
            let observed = self.shards.iter().flat_map(|it| it.observers.watched_and_awaited());
            for (db, key) in observed.collect::<Vec<_>>() {
                self.in_db(db, |keys| _ = keys.fetch(&key));
            }
        } else {
            return;
        }
        for db in both {
            self.shards().for_each(|shard| shard.announce_replacement(db, &both));
        }
    }

    /// Empties one database, or all. `lazily` overrides `lazyfree-lazy-user-flush`.
    pub fn flush(&mut self, db: Option<usize>, lazily: Option<bool>) {
        if self.shards[0].journal.is_on {
            self.record_flush(db, lazily);
        }
        let changes_before = self.changes();
        self.shards().for_each(|shard| shard.flush(db, lazily));
        self.shards[0].observers.changes += u64::from(self.changes() == changes_before);
        self.shards[0].journal.has_flushed |= db.is_none();
        self.shards[0].observers.announce_flush();
    }

    fn record_flush(&mut self, db: Option<usize>, lazily: Option<bool>) {
        if !self.layout.is_all_in(self.shards) {
            self.shards().for_each(|shard| shard.record_deletions(db));
            return self.record_nothing();
        }
        let words = [if db.is_some() { "FLUSHDB" } else { "FLUSHALL" }, "ASYNC"];
        let words = &words[..if lazily == Some(true) { 2 } else { 1 }];
        self.append_effect(db.unwrap_or(self.caller.db), words);
    }

    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        /// Misses remove nothing on a replica, where every key may have expired.
        const DRAWS_WHILE_HIDING: usize = 100;
        let db = self.caller.db;
        for _ in 0..if self.shards[0].hides_expired { DRAWS_WHILE_HIDING } else { usize::MAX } {
            let total = Some(self.key_count()).filter(|&total| total > 0)?;
            let mut skipped = self.shards[0].random_below(total);
            let shard = self.shards.iter_mut().find(|shard| {
                skipped.checked_sub(shard.len(db)).map(|rest| skipped = rest).is_none()
            })?;
            if let Some(key) = shard.random_key(db) {
                return Some(key);
            }
        }
        self.first_key()
    }

    fn first_key(&self) -> Option<Vec<u8>> {
        const KEYS_PER_STEP: usize = 1024;
        let (mut cursor, mut first) = (0, None);
        loop {
            cursor = self.scan(cursor, KEYS_PER_STEP, |entry| _ = first.get_or_insert(entry.key));
            if first.is_some() || cursor == 0 {
                return first.map(<[u8]>::to_vec);
            }
        }
    }
}
