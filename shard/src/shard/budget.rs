//! Admission: before a write the shard reclaims expired keys, then evicts, then refuses.

use super::{Removal, Shard};
use crate::command::{Error, Result};
use crate::evict::eligible_len;
use crate::settings::Victims;
use crate::store::{Database, MAX_INLINE_VALUE_BYTES, SEGMENT_BYTES};
use crate::value::Entry;

/// What one more key can make the table grow by.
const TABLE_GROWTH_BYTES: usize = SEGMENT_BYTES + 256;

/// What a write is about to add to one shard.
#[derive(Clone, Copy, Default)]
pub(crate) struct Demand {
    bytes: usize,
    keys: usize,
}

impl Demand {
    #[inline]
    pub fn of(key: &[u8], value_len: usize) -> Self {
        Self { bytes: Database::cost(key.len(), value_len), keys: 1 }
    }

    #[inline]
    pub fn add(&mut self, key: &[u8], value_len: usize) {
        self.bytes = self.bytes.saturating_add(Database::cost(key.len(), value_len));
        self.keys += 1;
    }

    /// With room for the table to grow. On average one key in 500 splits a segment, but any may.
    #[inline]
    fn total(self) -> usize {
        let splits = self.keys.min(4 + self.keys / 256);
        self.bytes.saturating_add(splits * TABLE_GROWTH_BYTES)
    }
}

impl Shard {
    /// Makes room for a write, or refuses it. If the write replaces `replaced`, a large value
    /// there counts as room.
    #[inline]
    pub(crate) fn admit(&mut self, db: usize, demand: Demand, replaced: Option<&[u8]>) -> Result {
        if self.has_room(db, demand) {
            return Ok(());
        }
        replaced.inspect(|key| self.tracker.prefetch(|| self.databases.hash(key).0));
        if let Err(refusal) = self.check(db, demand, replaced) {
            replaced.inspect(|key| self.sample_refusal(db, key, demand.bytes));
            return Err(refusal);
        }
        self.make_room(db, demand, replaced);
        Ok(())
    }

    #[inline]
    pub(crate) fn has_room(&self, db: usize, demand: Demand) -> bool {
        !self.is_exhausted(db)
            && self.limit.is_none_or(|limit| {
                self.used_memory().saturating_add(self.size_in(db, demand).max(reserve(limit)))
                    <= limit
            })
    }

    /// Whether `demand` fits if it may use the reserve.
    pub(crate) fn fits_limit(&self, db: usize, demand: Demand) -> bool {
        !self.is_exhausted(db)
            && self.limit.is_none_or(|limit| self.used_memory() + self.size_in(db, demand) <= limit)
    }

    /// Evicts, as far as the policy allows, for a change that took no admission.
    pub(crate) fn pay_for_growth(&mut self, used_before: usize) {
        let ceiling = self.limit.unwrap_or(usize::MAX).max(used_before);
        while self.used_memory() > ceiling && self.free_some() {}
    }

    /// Refuses a write that eviction cannot make room for. Evicts nothing.
    pub(crate) fn check(&mut self, db: usize, demand: Demand, replaced: Option<&[u8]>) -> Result {
        let limit = self.limit.unwrap_or(usize::MAX);
        if demand.total() > limit {
            self.stats.oom_rejections += 1;
            return Err(self.too_large(demand, limit));
        }
        loop {
            let needed = self.needed(db, demand, replaced, limit);
            if self.used_memory().saturating_add(needed) <= limit && !self.is_exhausted(db) {
                return Ok(());
            }
            if !self.reclaim() {
                let overflow = (self.used_memory() + needed).saturating_sub(limit);
                // Evicting the replaced value frees nothing that `needed` has not counted on.
                let counted = self.replaced_entry(db, demand, replaced);
                let counted =
                    counted.filter(|entry| entry.deadline.is_some()).map_or(0, |entry| entry.bytes);
                if !self.is_exhausted(db) && self.can_evict(overflow + counted) {
                    return Ok(());
                }
                self.stats.oom_rejections += 1;
                return Err(Error::OOM);
            }
        }
    }

    /// Reclaims and evicts until `demand` fits, as far as the policy allows.
    pub(crate) fn make_room(&mut self, db: usize, demand: Demand, replaced: Option<&[u8]>) {
        let Some(limit) = self.limit else { return };
        // Far above a lowered limit, a write pays only for itself; background work does the rest.
        let ceiling = limit.max(self.used_memory());
        while self.needed(db, demand, replaced, limit).saturating_add(self.used_memory()) > ceiling
            && self.free_some()
        {}
    }

    #[inline(always)]
    pub(crate) fn is_unbounded(&self, db: usize) -> bool {
        self.limit.is_none() && !self.is_exhausted(db)
    }

    /// Even a write that was admitted beforehand does not get to empty the shard in vain.
    #[inline]
    pub(crate) fn refuse_if_too_large(&mut self, demand: Demand) -> Result {
        match self.limit {
            Some(limit) if demand.bytes > MAX_INLINE_VALUE_BYTES && demand.total() > limit => {
                self.stats.oom_rejections += 1;
                Err(self.too_large(demand, limit))
            }
            _ => Ok(()),
        }
    }

    /// Whether any write would be refused, unless keys have expired meanwhile.
    #[inline]
    pub fn is_full(&self) -> bool {
        let overflow = self
            .limit
            .map_or(0, |limit| (self.used_memory() + reserve(limit)).saturating_sub(limit));
        overflow > 0 && !self.can_evict(overflow)
    }

    /// The largest write that this shard admits whatever it holds.
    #[inline]
    pub fn always_admitted_bytes(&self) -> usize {
        match self.limit {
            _ if self.databases.iter().any(|(_, database)| database.is_exhausted()) => 0,
            None => usize::MAX,
            Some(limit) if self.settings.policy.victims() == Victims::All => {
                limit.saturating_sub(TABLE_GROWTH_BYTES) / 2
            }
            Some(_) => 0,
        }
    }

    /// Whether the shard is over its limit and can do something about it.
    pub(super) fn should_shrink(&self) -> bool {
        let victims = self.settings.policy.victims();
        self.limit.is_some_and(|limit| self.used_memory() > limit)
            && self.databases.iter().any(|(_, database)| eligible_len(database, victims) > 0)
    }

    /// Frees something that no client can miss. Says whether it could.
    #[inline]
    fn reclaim(&mut self) -> bool {
        self.reclaim_expired() || self.drop_empty_database()
    }

    /// Reclaims something or, failing that, evicts one key. Says whether it could.
    #[inline]
    pub(super) fn free_some(&mut self) -> bool {
        self.reclaim() || self.evict()
    }

    #[inline]
    fn evict(&mut self) -> bool {
        let victim = self.evictor.choose(&mut self.databases, &mut self.tracker, &self.settings);
        let Some((db, found, deadline)) = victim else { return false };
        if let Some(deadline) = deadline {
            let (stats, seconds_left) = (&mut self.stats, deadline.saturating_sub(self.now) / 1000);
            stats.evicted_volatile_keys += 1;
            stats.evicted_ttl_seconds = stats.evicted_ttl_seconds.saturating_add(seconds_left);
        }
        self.delete(db, found, Removal::Evicted);
        true
    }

    #[inline]
    fn needed(
        &mut self,
        db: usize,
        demand: Demand,
        replaced: Option<&[u8]>,
        limit: usize,
    ) -> usize {
        let credit = self.replaced_entry(db, demand, replaced).map_or(0, |entry| entry.bytes);
        self.size_in(db, demand).saturating_sub(credit).max(reserve(limit))
    }

    /// In a small shard a segment is much of the budget, so it is asked for only if it may be needed.
    #[inline]
    fn size_in(&self, db: usize, demand: Demand) -> usize {
        let table_has_room =
            self.databases.get(db).is_some_and(|it| it.takes_without_growing(demand.keys));
        if table_has_room { demand.bytes } else { demand.total() }
    }

    /// Only a large write is worth the lookup.
    #[inline]
    fn replaced_entry(
        &mut self,
        db: usize,
        demand: Demand,
        replaced: Option<&[u8]>,
    ) -> Option<Entry<'_>> {
        self.peek(db, replaced.filter(|_| demand.bytes > MAX_INLINE_VALUE_BYTES)?)
    }

    fn can_evict(&self, bytes: usize) -> bool {
        match self.settings.policy.victims() {
            Victims::None => false,
            Victims::All => true,
            Victims::Volatile => {
                self.databases.iter().map(|(_, db)| db.volatile_bytes()).sum::<usize>() >= bytes
            }
        }
    }

    #[inline]
    pub(super) fn is_exhausted(&self, db: usize) -> bool {
        self.databases.get(db).is_some_and(Database::is_exhausted)
    }

    #[cold]
    fn too_large(&self, demand: Demand, limit: usize) -> Error {
        // Under a token limit it is the limit, not the write, that is out of the ordinary.
        if demand.bytes <= MAX_INLINE_VALUE_BYTES {
            return Error::OOM;
        }
        Error::new(format!(
            "{} This write needs {} bytes and the limit of shard {} is {limit} bytes: raise \
             maxmemory, or use fewer shards.",
            Error::OOM,
            demand.total(),
            self.number,
        ))
    }
}

/// Every write asks for at least this much room, so that a full shard refuses small writes and
/// ordinary ones alike instead of accepting whichever happens to fit the last gap.
#[inline]
fn reserve(limit: usize) -> usize {
    const TINY_LIMIT_BYTES: usize = 128 << 10;
    let least = if limit < TINY_LIMIT_BYTES { 64 } else { 2 * SEGMENT_BYTES };
    (limit / 256).clamp(least, 64 << 10)
}
