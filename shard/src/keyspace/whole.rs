//! The selected database as a whole, for commands that hold every shard.

use super::Keyspace;
use crate::layout::MAX_SHARDS;
use crate::store::ScanCursor;
use crate::{Entry, Shard};

impl Keyspace<'_> {
    pub fn shards(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.shards.iter_mut().map(Box::as_mut)
    }

    pub fn key_count(&self) -> usize {
        self.shards.iter().map(|shard| shard.len(self.caller.db)).sum()
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        self.shards().for_each(|shard| shard.swap_databases(first, second));
        self.shards[0].observers.changes += 1;
        self.shards[0].observers.announce_flush();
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
        if self.shards.len() < self.layout.shards() {
            self.shards().for_each(|shard| shard.record_deletions(db));
            return self.record_nothing();
        }
        let words = [if db.is_some() { "FLUSHDB" } else { "FLUSHALL" }, "ASYNC"];
        let words = &words[..if lazily == Some(true) { 2 } else { 1 }];
        self.append_effect(db.unwrap_or(self.caller.db), words);
    }

    /// Visits about `count` keys from `cursor` on, and returns the next cursor, or 0 at the end.
    /// A key that exists from a scan's start to its end is visited at least once; exactly once if
    /// the keyspace does not change. Cursors stay below 2^53, which any client can hold.
    pub fn scan<'s>(&'s self, cursor: u64, count: usize, mut visit: impl FnMut(Entry<'s>)) -> u64 {
        const RADIX: u64 = MAX_SHARDS as u64;
        let first = (cursor % RADIX) as usize;
        let mut wanted = count.max(1);
        for shard in self.shards.iter().skip_while(|shard| shard.number() < first) {
            let resumed = if shard.number() == first { cursor / RADIX } else { 0 };
            let mut next = Some(ScanCursor::from_bits(resumed));
            while let Some(at) = next {
                if wanted == 0 && shard.len(self.caller.db) > 0 {
                    return at.to_bits() * RADIX + shard.number() as u64;
                }
                let passed;
                (passed, next) = shard.scan(self.caller.db, at, wanted, &mut visit);
                wanted = wanted.saturating_sub(passed);
            }
        }
        0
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
