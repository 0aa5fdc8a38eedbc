//! Asking the shards for room before a write.

use super::{Caller, Keyspace};
use crate::Entry;
use crate::command::{Error, Result};
use crate::shard::Demand;
use crate::types::Kind;

impl Keyspace<'_> {
    /// Makes room for `key` to hold `value_len` bytes, or refuses. A command that can grow the
    /// keyspace calls this before it changes anything, and looks keys up only afterwards, since
    /// they may have been evicted.
    #[inline]
    pub fn admit(&mut self, key: &[u8], value_len: usize) -> Result {
        self.admit_replacing(key, value_len, Some(key))
    }

    /// [`admit`](Self::admit) for about `bytes` more in the collection at `key`.
    #[inline]
    pub fn admit_growth(&mut self, key: &[u8], bytes: usize) -> Result {
        self.refuse_if_crowded(key)?;
        self.admit_replacing(key, bytes, None)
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
    fn admit_replacing(&mut self, key: &[u8], value_len: usize, replaced: Option<&[u8]>) -> Result {
        let Caller { db, admitted, .. } = self.caller;
        let shard = self.shard(key);
        if shard.is_unbounded(db) {
            return Ok(());
        }
        let demand = Demand::of(key, value_len);
        if !admitted {
            return shard.admit(db, demand, replaced);
        }
        shard.refuse_if_too_large(demand)?;
        shard.make_room(db, demand, replaced);
        Ok(())
    }

    /// [`admit`](Self::admit) for an [`edit_string`](Self::edit_string) with this `min_len`.
    pub fn admit_edit(&mut self, key: &[u8], min_len: usize) -> Result {
        let old = self.peek(key).map(|entry| entry.value.string()).transpose()?;
        let capacity = old.map_or(min_len, |text| text.padded_capacity(min_len));
        if min_len as u64 > self.max_string_bytes() {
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

    /// Lets `change` add a little to the shard of `key`, and evicts for that afterwards. `change`
    /// must record its effect, which would otherwise follow those evictions.
    #[inline]
    pub fn grow_unadmitted(&mut self, key: &[u8], change: impl FnOnce(&mut Self)) {
        let used_before = self.shard(key).used_memory();
        change(self);
        self.shard(key).pay_for_growth(used_before);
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
            keys.is_recording().then(|| sources.filter(|key| keys.peek(key).is_some()).count())
        };
        let present_before = present(self);
        self.admit(key, text.len())?;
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
        let Caller { db, admitted, .. } = self.caller;
        if admitted { Ok(()) } else { self.shard(key).check(db, Demand::default(), None) }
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
        let Caller { db, admitted, .. } = self.caller;
        let mut demands = vec![None::<Demand>; self.shards.len()];
        for (key, value_len) in writes {
            demands[self.position_of(key)].get_or_insert_default().add(key, value_len);
        }
        for (shard, demand) in self.shards.iter_mut().zip(&demands) {
            match *demand {
                Some(demand) if admitted => shard.refuse_if_too_large(demand)?,
                Some(demand) => shard.check(db, demand, None)?,
                None => {}
            }
        }
        for (shard, demand) in self.shards.iter_mut().zip(demands) {
            if let Some(demand) = demand {
                shard.make_room(db, demand, None);
            }
        }
        Ok(())
    }
}
