//! What a command handler works on: the shards that are held, seen as one keyspace.

use crate::command::{Error, Result};
use crate::layout::{Layout, MAX_SHARDS};
use crate::shard::{Deadline, Demand, Removal, Shard, Taken};
use crate::store::ScanCursor;
use crate::value::{Entry, Stored, Text};

/// Who a command runs for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    pub db: usize,
    /// `CLIENT NO-TOUCH`: reads do not count as uses.
    pub no_touch: bool,
    /// The command is part of one that was already admitted, so it makes room but is not refused.
    pub admitted: bool,
}

pub struct Keyspace<'a> {
    /// In ascending order, and including the shard of every key that the command names.
    shards: &'a mut [Box<Shard>],
    layout: &'a Layout,
    pub caller: Caller,
}

/// Single keys. An expired key is removed when it is met, and never shown.
impl<'a> Keyspace<'a> {
    #[inline]
    pub fn new(shards: &'a mut [Box<Shard>], layout: &'a Layout, caller: Caller) -> Self {
        Self { shards, layout, caller }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.shards[0].now()
    }

    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    #[inline]
    pub fn shard(&mut self, key: &[u8]) -> &mut Shard {
        let position = self.position_of(key);
        &mut self.shards[position]
    }

    /// Runs `work` with another database selected.
    pub fn in_db<R>(&mut self, db: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let selected = std::mem::replace(&mut self.caller.db, db);
        let result = work(self);
        self.caller.db = selected;
        result
    }

    /// For commands that return a key's value: counts a hit or a miss, and a use of the key.
    #[inline]
    pub fn read(&mut self, key: &[u8]) -> Option<Entry<'_>> {
        let Caller { db, no_touch, .. } = self.caller;
        self.shard(key).read(db, key, !no_touch)
    }

    /// [`read`](Self::read) for a string.
    #[inline]
    pub fn read_string(&mut self, key: &[u8]) -> Result<Option<Text<'_>>> {
        self.read(key).map(|entry| entry.value.string()).transpose()
    }

    /// For commands that ask about a key: counts a hit or a miss, but no use.
    #[inline]
    pub fn inspect(&mut self, key: &[u8]) -> Option<Entry<'_>> {
        let db = self.caller.db;
        self.shard(key).read(db, key, false)
    }

    /// Counts a hit or a miss, and a use even for a `NO-TOUCH` caller. Says whether the key exists.
    pub fn touch(&mut self, key: &[u8]) -> bool {
        let db = self.caller.db;
        self.shard(key).read(db, key, true).is_some()
    }

    /// For commands about to write: counts nothing.
    #[inline]
    pub fn peek(&mut self, key: &[u8]) -> Option<Entry<'_>> {
        let db = self.caller.db;
        self.shard(key).peek(db, key)
    }

    /// Makes room for `key` to hold `value_len` bytes, or refuses. A command that can grow the
    /// keyspace calls this before it changes anything, and looks keys up only afterwards, since
    /// they may have been evicted.
    #[inline]
    pub fn admit(&mut self, key: &[u8], value_len: usize) -> Result {
        let Caller { db, admitted, .. } = self.caller;
        let demand = Demand::of(key, value_len);
        let shard = self.shard(key);
        if !admitted {
            return shard.admit(db, demand, Some(key));
        }
        shard.make_room(db, demand, Some(key));
        Ok(())
    }

    /// [`admit`](Self::admit) for an [`edit_string`](Self::edit_string) with this `min_len`.
    pub fn admit_edit(&mut self, key: &[u8], min_len: usize) -> Result {
        let old = self.peek(key).map(|entry| entry.value.string()).transpose()?;
        let capacity = old.map_or(min_len, |text| text.padded_capacity(min_len));
        if min_len as u64 > self.shard(key).settings().max_string_bytes {
            return Err(Error::fixed(
                "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
            ));
        }
        self.admit(key, capacity)
    }

    /// [`admit`](Self::admit) for a value that comes to `key` from the same shard. A full shard
    /// accepts it for as long as the limit itself holds.
    pub fn admit_within_shard(&mut self, key: &[u8]) -> Result {
        let db = self.caller.db;
        if self.shard(key).fits_limit(db, Demand::of(key, 0)) {
            return Ok(());
        }
        self.admit(key, 0)
    }

    /// For a growing command that turns out to have nothing to write. Evicts nothing.
    pub fn refuse_if_full(&mut self, key: &[u8]) -> Result {
        let Caller { db, admitted, .. } = self.caller;
        if admitted { Ok(()) } else { self.shard(key).check(db, Demand::default(), None) }
    }

    /// [`admit`](Self::admit) for several keys, all or nothing: no shard evicts unless all accept.
    pub fn admit_all<'k>(
        &mut self,
        mut writes: impl ExactSizeIterator<Item = (&'k [u8], usize)>,
    ) -> Result {
        if writes.len() == 1
            && let Some((key, value_len)) = writes.next()
        {
            return self.admit(key, value_len);
        }
        let Caller { db, admitted, .. } = self.caller;
        let mut demands = vec![None::<Demand>; self.shards.len()];
        for (key, value_len) in writes {
            demands[self.position_of(key)].get_or_insert_default().add(key, value_len);
        }
        for (shard, demand) in self.shards.iter_mut().zip(&demands) {
            if let Some(demand) = demand.filter(|_| !admitted) {
                shard.check(db, demand, None)?;
            }
        }
        for (shard, demand) in self.shards.iter_mut().zip(demands) {
            if let Some(demand) = demand {
                shard.make_room(db, demand, None);
            }
        }
        Ok(())
    }

    /// Creates or replaces a key. A deadline in the past deletes it instead.
    #[inline]
    pub fn set(&mut self, key: &[u8], value: Stored, deadline: Deadline) {
        let db = self.caller.db;
        self.shard(key).set(db, key, value, deadline);
    }

    /// Stores what `make` makes of the key's string, in one lookup. The deadline stays.
    #[inline]
    pub fn replace_string<'v>(
        &mut self,
        key: &[u8],
        make: impl FnOnce(Option<Text>) -> Result<Stored<'v>>,
    ) -> Result {
        let db = self.caller.db;
        self.shard(key).replace_string(db, key, make)
    }

    /// Gives a key a deadline, or deletes it if that time has come. It is never refused.
    pub fn expire_at(&mut self, key: &[u8], deadline: u64) {
        let db = self.caller.db;
        if deadline <= self.now() {
            self.remove(key, Removal::Implicit);
        } else {
            self.shard(key).set_deadline(db, key, Some(deadline));
        }
    }

    pub fn persist(&mut self, key: &[u8]) {
        let db = self.caller.db;
        self.shard(key).set_deadline(db, key, None);
    }

    /// Pads the string with zeros to `min_len` if it is shorter or absent, then lets `edit` change
    /// it in place. The deadline stays.
    pub fn edit_string<R>(
        &mut self,
        key: &[u8],
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> R,
    ) -> Result<R> {
        let db = self.caller.db;
        self.shard(key).edit_string(db, key, min_len, edit)
    }

    /// Says whether the key existed.
    #[inline]
    pub fn remove(&mut self, key: &[u8], removal: Removal) -> bool {
        let db = self.caller.db;
        self.shard(key).remove(db, key, removal)
    }

    /// Removes a key so that [`put`](Self::put) can store it elsewhere, deadline and all.
    pub fn take(&mut self, key: &[u8]) -> Option<Taken> {
        let db = self.caller.db;
        self.shard(key).take(db, key)
    }

    pub fn put(&mut self, key: &[u8], taken: Taken) {
        let db = self.caller.db;
        self.shard(key).put(db, key, taken);
    }

    /// A database number given by a client.
    pub fn database_number(&self, number: i64) -> Result<usize> {
        let number = usize::try_from(number).ok().filter(|&db| db < self.layout.databases());
        number.ok_or(Error::DB_OUT_OF_RANGE)
    }

    #[inline]
    fn position_of(&self, key: &[u8]) -> usize {
        if self.shards.len() == 1 {
            return 0;
        }
        let number = self.layout.shard_of(key);
        if self.shards.len() == self.layout.shards() {
            return number;
        }
        let position = self.shards.binary_search_by_key(&number, |shard| shard.number());
        position.expect("a command holds the shards of the keys it declares")
    }
}

/// The selected database as a whole, for commands that hold every shard.
impl Keyspace<'_> {
    pub fn shards(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.shards.iter_mut().map(Box::as_mut)
    }

    pub fn key_count(&self) -> usize {
        self.shards.iter().map(|shard| shard.len(self.caller.db)).sum()
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        self.shards().for_each(|shard| shard.swap_databases(first, second));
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
