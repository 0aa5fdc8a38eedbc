//! Asking the shards for room before a write.

use super::Keyspace;
use crate::Entry;
use crate::command::{Error, Result};
use crate::shard::{Change, Demand, Strictness, Write};
use crate::store::KeyName;
use crate::types::Kind;

impl Keyspace<'_> {
    /// Makes room for `key` to hold `value_len` bytes, or refuses. A command that can grow the
    /// keyspace calls this before it changes anything. It does not evict `key`, but may evict any
    /// other, so those are looked up only afterwards.
    #[inline(always)]
    pub fn admit(&mut self, key: &[u8], value_len: usize) -> Result {
        self.admit_change(&[(self.caller.db, key)], value_len, Change::Replace)
    }

    /// [`admit`](Self::admit) for about `bytes` more in the collection at `key`.
    #[inline]
    pub fn admit_growth(&mut self, key: &[u8], bytes: usize) -> Result {
        self.refuse_if_crowded(key)?;
        self.admit_change(&[(self.caller.db, key)], bytes, Change::Grow)
    }

    /// [`admit_growth`](Self::admit_growth) for what comes from `source`, which is not evicted.
    pub fn admit_growth_from(&mut self, source: &[u8], key: &[u8], bytes: usize) -> Result {
        self.refuse_if_crowded(key)?;
        self.admit_change(&[(self.caller.db, key), (self.caller.db, source)], bytes, Change::Grow)
    }

    /// [`admit`](Self::admit) for a value that the request does not contain, such as a copy.
    pub fn admit_built(&mut self, key: &[u8], value_len: usize) -> Result {
        self.shard(key).refuse_if_deep_in_debt(value_len)?;
        self.admit(key, value_len)
    }

    /// [`admit`](Self::admit) for `bytes` that move from `source` to `key`. If the two share a limit,
    /// that takes no room, and is accepted for as long as the limit itself holds.
    pub fn admit_move(&mut self, source: KeyName, key: &[u8], bytes: usize) -> Result {
        if !self.share_limit(source, key) {
            return self.admit(key, bytes);
        }
        let keys = [(self.caller.db, key), source];
        let mut write = self.write(&keys, Demand::of(key, 0), Change::Replace);
        if write.strictness == Strictness::Usual {
            write.strictness = Strictness::Rearranging;
        }
        self.shard(key).admit(&write)
    }

    /// Whether memory that `source` frees is room for `key`.
    pub fn share_limit(&mut self, (db, source): KeyName, key: &[u8]) -> bool {
        let both = [self.position_of(db, source), self.position_of(self.caller.db, key)];
        both[0] == both[1] || both.iter().all(|&position| self.shards[position].settings().lends)
    }

    /// For a command that may add members to the collection at `key`.
    #[inline]
    pub fn refuse_if_crowded(&mut self, key: &[u8]) -> Result {
        let most = self.settings().max_collection_bytes;
        let is_crowded = |entry: Entry| {
            matches!(entry.value.kind(), Some(Kind::Hash | Kind::Set | Kind::Zset))
                && entry.value.bytes() >= most
        };
        if self.shard(key).used_memory() >= most && self.peek(key).is_some_and(is_crowded) {
            return Err(Error::fixed("ERR the collection has reached its maximum size"));
        }
        Ok(())
    }

    #[inline(always)]
    fn admit_change(&mut self, keys: &[KeyName], value_len: usize, change: Change) -> Result {
        let (db, key) = keys[0];
        if self.shard(key).has_room(db, key, value_len) {
            return Ok(());
        }
        self.admit_if_room_is_made(keys, value_len, change)
    }

    #[inline(never)]
    fn admit_if_room_is_made(
        &mut self,
        keys: &[KeyName],
        value_len: usize,
        change: Change,
    ) -> Result {
        let (_, key) = keys[0];
        let write = self.write(keys, Demand::of(key, value_len), change);
        self.shard(key).admit(&write)
    }

    #[inline]
    fn write<'k>(&self, keys: &'k [KeyName<'k>], demand: Demand, change: Change) -> Write<'k> {
        let strictness =
            if self.caller.admitted { Strictness::Admitted } else { Strictness::Usual };
        Write { db: self.caller.db, demand, keys, change, strictness }
    }

    /// Refuses a value that `key` could never hold. Whatever else it takes is borrowed afterwards.
    pub(crate) fn refuse_if_too_large(&mut self, key: &[u8], value_len: usize) -> Result {
        let keys = [(self.caller.db, key)];
        let write = self.write(&keys, Demand::of(key, value_len), Change::Replace);
        self.shard(key).refuse_if_deep_in_debt(value_len)?;
        self.shard(key).check(&Write { strictness: Strictness::Admitted, ..write })
    }

    /// [`admit`](Self::admit) for an [`edit_string`](Self::edit_string) with this `min_len`.
    pub fn admit_edit(&mut self, key: &[u8], min_len: usize) -> Result {
        let old = self.peek(key).map(|entry| entry.value.string()).transpose()?;
        let capacity = old.map_or(min_len, |text| text.padded_capacity(min_len));
        let growth = capacity - old.map_or(0, |text| text.padded_capacity(0));
        if min_len as u64 > self.max_string_bytes() {
            return Err(Error::fixed(
                "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
            ));
        }
        self.shard(key).refuse_if_deep_in_debt(growth)?;
        self.admit(key, capacity)
    }

    /// Lets `change` add a little to the shard of `key`, and evicts for that afterwards. `change`
    /// must record its effect, which would otherwise follow those evictions.
    #[inline]
    pub fn grow_unadmitted(&mut self, key: &[u8], change: impl FnOnce(&mut Self)) {
        let (db, used_before) = (self.caller.db, self.shard(key).used_memory());
        change(self);
        self.shard(key).pay_for_growth((db, key), used_before);
    }

    /// Admits and stores a string that was made from the keys at `sources`. If making room evicts
    /// one of those, the command could not be replayed, so its result is recorded instead.
    pub fn set_derived<'k>(
        &mut self,
        key: &[u8],
        (text, deadline): (Vec<u8>, Option<u64>),
        sources: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Result {
        let present = |keys: &mut Self| {
            let sources = sources.clone();
            keys.is_recording().then(|| sources.filter(|key| keys.metadata(key).is_some()).count())
        };
        let present_before = present(self);
        self.admit_built(key, text.len())?;
        let result = (present(self) != present_before).then(|| text.clone());
        let deadline = deadline.into();
        self.set(key, text.into(), deadline);
        if let Some(text) = result {
            self.record_set(key, &text, deadline);
        }
        Ok(())
    }

    /// For a growing command that turns out to have nothing to write. Evicts nothing.
    pub fn refuse_if_full(&mut self, key: &[u8]) -> Result {
        let write = self.write(&[], Demand::default(), Change::Replace);
        if self.caller.admitted {
            return Ok(());
        }
        self.shard(key).check(&write).inspect_err(|_| self.note_refusal(key))
    }

    /// The same for a write that finds `key` already as it should be, which is still a use of it.
    pub fn leave_unchanged(&mut self, key: &[u8]) -> Result {
        self.refuse_if_full(key)?;
        let db = self.caller.db;
        self.shard(key).note_use(db, key);
        Ok(())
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
        let mut demands = vec![None::<Demand>; self.shards.len()];
        let mut pooled = Demand::default();
        for (key, value_len) in writes {
            demands[self.position_of(self.caller.db, key)]
                .get_or_insert_default()
                .add(key, value_len);
            if self.shard(key).settings().lends {
                pooled.add(key, value_len);
            }
        }
        let write = self.write(&[], pooled, Change::Replace);
        // Shards that lend must have room for all their parts together.
        let mut pooled = Some(pooled);
        for (shard, &own) in self.shards.iter_mut().zip(&demands) {
            let Some(own) = own else { continue };
            let demand = pooled.take_if(|_| shard.settings().lends).unwrap_or(own);
            shard.check(&Write { demand, ..write })?;
        }
        for (shard, demand) in self.shards.iter_mut().zip(demands) {
            if let Some(demand) = demand {
                shard.make_room(&Write { demand, ..write });
            }
        }
        Ok(())
    }
}
