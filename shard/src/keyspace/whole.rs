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
        self.shards[0].observers.announce_flush();
    }

    /// Empties one database, or all. `lazily` overrides `lazyfree-lazy-user-flush`.
    pub fn flush(&mut self, db: Option<usize>, lazily: Option<bool>) {
        self.shards().for_each(|shard| shard.flush(db, lazily));
        self.shards[0].observers.announce_flush();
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
        let db = self.caller.db;
        loop {
            let total = Some(self.key_count()).filter(|&total| total > 0)?;
            let mut skipped = self.shards[0].random_below(total);
            let shard = self.shards.iter_mut().find(|shard| {
                skipped.checked_sub(shard.len(db)).map(|rest| skipped = rest).is_none()
            })?;
            if let Some(key) = shard.random_key(db) {
                return Some(key);
            }
        }
    }
}
