//! Admission: before a write the shard claims room, reclaims expired keys, compresses, evicts or
//! borrows. It refuses only what none of that, anywhere in its pool, could make room for.

use super::Shard;
use super::compression::{Room, effort_to_free};
use crate::command::{Error, Result};
use crate::settings::Victims;
use crate::store::{Database, KeyName, MAX_INLINE_VALUE_BYTES, SEGMENT_BYTES};

/// What one more key can make the table grow by.
const TABLE_GROWTH_BYTES: usize = SEGMENT_BYTES + 256;
/// A write evicts this many keys at most. It borrows the rest, so that nobody else waits for it.
const EVICTIONS_PER_WRITE: usize = 2048;
/// A write compresses for no more of its pool's excess than a few dictionaries could have caused.
const MAX_MADE_UP_BYTES: isize = 4 << 20;
/// About what a small key takes beyond its own bytes and its value's.
const KEY_OVERHEAD_BYTES: usize = 64;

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

    #[inline]
    fn is_large(self) -> bool {
        self.bytes > MAX_INLINE_VALUE_BYTES
    }
}

/// What a write does to the value that its key has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Replace,
    Grow,
}

/// When a write is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Strictness {
    /// If it does not fit, or if the pool is so full that it takes no writes.
    Usual,
    /// Only if it does not fit: it takes from the pool about what it gives back.
    Rearranging,
    /// Only if its key could never be held: it is part of something that must run to its end.
    Admitted,
}

#[derive(Clone, Copy)]
pub(crate) struct Write<'k> {
    pub db: usize,
    pub demand: Demand,
    /// The key that is written, then any that the write takes from. None of them is evicted for it.
    pub keys: &'k [KeyName<'k>],
    pub change: Change,
    pub strictness: Strictness,
}

/// The value that a write finds at its key.
#[derive(Clone, Copy, Default)]
struct Existing {
    bytes: usize,
    is_evictable: bool,
    /// What the key that it takes from holds in this shard, if that could otherwise be evicted.
    evictable_source_bytes: usize,
}

impl Shard {
    /// Whether a write may go ahead without being [admitted](Self::admit). It looks at nothing
    /// that another shard can change.
    #[inline(always)]
    pub(crate) fn has_room(&mut self, db: usize, key: &[u8], value_len: usize) -> bool {
        let bytes = value_len.saturating_add(key.len() + KEY_OVERHEAD_BYTES);
        let has_room = bytes <= self.system_allowance
            && (self.budget.is_none() || self.is_within_claim(db, key, value_len));
        self.system_allowance -= if has_room { bytes } else { 0 };
        has_room
    }

    #[inline(never)]
    fn is_within_claim(&self, db: usize, key: &[u8], value_len: usize) -> bool {
        let minds_claim = self.is_limited || self.settings.compresses;
        self.budget.as_ref().filter(|_| minds_claim).is_none_or(|budget| {
            // The headroom covers a small value, with whatever the table grows by for it.
            let is_small = (key.len() + value_len) * 2 + TABLE_GROWTH_BYTES < budget.headroom;
            let size = if is_small { 0 } else { self.size_in(db, Demand::of(key, value_len)) };
            self.used_memory() + size.max(budget.headroom) <= budget.ceiling
        })
    }

    /// Makes room for a write, or refuses it.
    #[inline(never)]
    pub(crate) fn admit(&mut self, write: &Write) -> Result {
        if let Some((_, key)) = write.keys.first() {
            self.tracker.prefetch(|| self.databases.hash(key).0);
        }
        self.compressor.count_write(write.demand.bytes);
        let existing = self.existing(write);
        if let Err(refusal) = self.check_beside(write, existing) {
            if let (Some((_, key)), Change::Replace) = (write.keys.first(), write.change) {
                self.sample_refusal(write.db, key, write.demand.bytes);
            }
            return Err(refusal);
        }
        self.make_room_beside(write, existing);
        Ok(())
    }

    /// Refuses a write that eviction cannot make room for. Evicts nothing.
    pub(crate) fn check(&mut self, write: &Write) -> Result {
        let existing = self.existing(write);
        self.check_beside(write, existing)
    }

    /// For a write that has been [checked](Self::check).
    pub(crate) fn make_room(&mut self, write: &Write) {
        let existing = self.existing(write);
        self.make_room_beside(write, existing);
    }

    /// Makes room afterwards for a change to `key` that took no admission.
    #[inline]
    pub(crate) fn pay_for_growth(&mut self, key: KeyName, used_before: usize) {
        let used = self.used_memory();
        if let Some(budget) = self.budget.as_mut().filter(|budget| budget.ceiling == 0) {
            budget.give_back_if_in_debt(used.min(used_before));
        }
        if self.limit().is_some_and(|budget| self.used_memory() > budget.claimed()) {
            self.cover(&[key], EVICTIONS_PER_WRITE, |_| 0);
        }
    }

    /// Borrows what `key` has grown by beyond its admission. Evicts nothing.
    #[inline]
    pub(crate) fn borrow_for_growth(&mut self, key: KeyName) {
        if self.limit().is_some_and(|budget| self.used_memory() > budget.claimed()) {
            self.cover(&[key], 0, |_| 0);
        }
    }

    /// For a write that makes a large value from a short request. A pipeline or a script of those
    /// would otherwise borrow without bound, since a debtor waits only between its rounds.
    pub(crate) fn refuse_if_deep_in_debt(&mut self, new_bytes: usize) -> Result {
        let pool = self.limit().map(|budget| &budget.pool);
        if new_bytes > MAX_INLINE_VALUE_BYTES
            && pool.is_some_and(|pool| {
                -pool.unclaimed() > pool.total() as isize && !pool.is_shrinking()
            })
        {
            self.stats.oom_rejections += 1;
            return Err(Error::OOM);
        }
        Ok(())
    }

    /// Whether any write would be refused, unless keys have expired meanwhile.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.limit().is_some_and(|budget| budget.pool.is_full())
    }

    /// The largest write that this shard admits whatever it holds.
    #[inline]
    pub fn always_admitted_bytes(&self) -> usize {
        match self.limit().map(|budget| &budget.pool) {
            _ if self.is_starved => 0,
            None => usize::MAX,
            Some(pool) if pool.has_pinned => 0,
            Some(pool) => pool.total().saturating_sub(pool.slack + TABLE_GROWTH_BYTES) / 2,
        }
    }

    /// What the policy may not evict.
    #[inline]
    pub(super) fn pinned_bytes(&self) -> usize {
        match self.settings.policy.victims() {
            Victims::None => self.used_memory(),
            Victims::Volatile => self.used_memory() - self.databases.summary().volatile_bytes,
            Victims::All => 0,
        }
    }

    #[inline(always)]
    fn check_beside(&mut self, write: &Write, existing: Existing) -> Result {
        self.databases.has_changed = true;
        let added = write.demand.bytes.saturating_sub(replaced_bytes(write, existing));
        let has_memory = self.system_allows(added, write.strictness);
        while has_memory && !self.fits(write, existing) {
            if !self.reclaim() {
                let fits = self.settings.compresses && self.compress_until_fits(write);
                return if fits { Ok(()) } else { Err(self.refusal(write)) };
            }
        }
        if has_memory { Ok(()) } else { Err(self.starvation()) }
    }

    /// For a write that the pool's cushion cannot hold. The work is in proportion to the write, and to
    /// what the pool is over its limit by, as it is when a first dictionary comes late.
    #[cold]
    fn compress_until_fits(&mut self, write: &Write) -> bool {
        let (bytes, room) = (write.demand.total(), self.room_beside_pinned().max(0) as usize);
        if room + self.existing(write).bytes + self.compressible_above(self.raw_floor()) < bytes {
            return false;
        }
        let (mut effort, mut excess) = (0, 0);
        while effort < effort_to_free(bytes.saturating_add(excess))
            && self.compressible_above(self.raw_floor()) > 0
            && let Some(more) = self.compress_without_fail()
        {
            let existing = self.existing(write);
            if self.fits(write, existing) {
                return true;
            }
            effort += more;
            excess = excess.max((-self.room_beside_pinned()).clamp(0, MAX_MADE_UP_BYTES) as usize);
        }
        false
    }

    fn room_beside_pinned(&mut self) -> isize {
        let (pinned, budget) = (self.pinned_bytes(), self.budget_mut());
        budget.pool.total() as isize - budget.pinned_in_pool(pinned) as isize
    }

    #[inline(always)]
    fn fits(&self, write: &Write, existing: Existing) -> bool {
        let Some(budget) = self.limit() else { return true };
        let (pool, demand) = (&budget.pool, write.demand);
        let key_bytes = match write.change {
            Change::Grow if existing.bytes > 0 => existing.bytes + budget.headroom + demand.total(),
            _ => demand.total(),
        };
        let is_large = demand.is_large() || existing.bytes > MAX_INLINE_VALUE_BYTES;
        let slack = if is_large { pool.slack } else { 0 };
        let could_be_held = key_bytes.saturating_add(slack) <= pool.total();
        let reserve = match write.strictness {
            Strictness::Usual => pool.reserve,
            Strictness::Rearranging => 0,
            Strictness::Admitted => {
                return could_be_held
                    || !(demand.is_large() || (is_large && existing.is_evictable));
            }
        };
        // The key is not evicted for this write, so for now it counts as pinned.
        let size = self.size_in(write.db, demand);
        let more_pinned = match (write.change, existing.is_evictable) {
            (Change::Replace, false) => size.saturating_sub(existing.bytes),
            (Change::Grow, true) => size + existing.bytes,
            _ => size,
        };
        let pinned = budget.pinned_in_pool(self.pinned_bytes()) + existing.evictable_source_bytes;
        could_be_held && pinned.saturating_add(more_pinned.max(reserve)) <= pool.total()
    }

    #[inline(always)]
    fn make_room_beside(&mut self, write: &Write, existing: Existing) {
        let used = self.used_memory();
        let Some(budget) = self.budget.as_mut().filter(|_| self.is_limited) else {
            if self.settings.compresses {
                let needed = write.demand.bytes.saturating_sub(replaced_bytes(write, existing));
                self.compress_for(needed, self.raw_floor());
            }
            return;
        };
        // While the pool is in debt, a write pays for exactly what it takes.
        let headroom = if budget.give_back_if_in_debt(used) { 0 } else { budget.headroom };
        let replaced = replaced_bytes(write, existing);
        self.cover(write.keys, EVICTIONS_PER_WRITE, |shard| {
            shard.size_in(write.db, write.demand).saturating_sub(replaced).max(headroom)
        });
    }

    /// Makes the claim cover what is in use and what is `needed`, sparing `keys`.
    #[inline(always)]
    fn cover(&mut self, keys: &[KeyName], mut evictions: usize, needed: impl Fn(&Self) -> usize) {
        let (is_evicting, pinned) = (evictions > 0, self.pinned_bytes());
        self.budget_mut().report_pinned(pinned);
        loop {
            let wanted = self.used_memory() + needed(self);
            let budget = self.budget_mut();
            let mut shortfall = wanted.saturating_sub(budget.claimed());
            if shortfall == 0 {
                return;
            }
            if budget.claim(shortfall) {
                self.follow_limit();
                if self.settings.compresses {
                    self.report_victims();
                }
                continue;
            }
            let is_forced = is_evicting && budget.is_overdrawn();
            if self.settings.compresses {
                if evictions > 0 && self.reclaim() {
                    evictions -= 1;
                    continue;
                }
                match self.compress_for(needed(self), self.raw_floor()) {
                    Room::Made => continue,
                    Room::Pending(rest) => {
                        return self.borrow(rest, keys.first().copied().unwrap_or_default());
                    }
                    Room::Lacking(rest) => shortfall = rest,
                }
                self.report_victims();
            }
            let is_forced = is_forced && !self.budget_mut().pool.awaits_compression();
            if !((evictions > 0 || is_forced) && (self.reclaim() || self.evict(keys, is_forced))) {
                return self.borrow(shortfall, keys.first().copied().unwrap_or_default());
            }
            evictions = evictions.saturating_sub(1);
        }
    }

    #[cold]
    fn borrow(&mut self, bytes: usize, key: KeyName) {
        self.report_victims();
        let (client, now) = (self.observers.actor, self.now);
        self.budget_mut().borrow(bytes, key, client, now);
        self.follow_limit();
    }

    /// In a small shard a segment is much of the budget, so it is asked for only if it may be needed.
    #[inline]
    fn size_in(&self, db: usize, demand: Demand) -> usize {
        let table_has_room =
            self.databases.get(db).is_some_and(|it| it.takes_without_growing(demand.keys));
        if table_has_room { demand.bytes } else { demand.total() }
    }

    /// The key is looked up only if its size could change the outcome.
    #[inline(always)]
    fn existing(&mut self, write: &Write) -> Existing {
        let may_matter = match (write.change, self.limit()) {
            (Change::Replace, _) => write.demand.is_large(),
            (Change::Grow, None) => false,
            (Change::Grow, Some(budget)) => {
                let heap_bytes = self.databases.get(write.db).map_or(0, Database::heap_bytes);
                let beside = budget.pinned_in_pool(self.pinned_bytes()) + budget.pool.slack;
                let most = heap_bytes + budget.headroom + write.demand.total();
                heap_bytes > 0 && most + beside > budget.pool.total()
            }
        };
        if may_matter || write.keys.len() > 1 { self.look_up(write) } else { Existing::default() }
    }

    fn look_up(&mut self, write: &Write) -> Existing {
        let victims = self.settings.policy.victims();
        let mut found = write.keys.iter().map(|&(db, key)| {
            self.metadata(db, key).map(|entry| (entry.bytes, victims.includes(entry.deadline)))
        });
        let (bytes, is_evictable) = found.next().flatten().unwrap_or_default();
        let sources = found.flatten().filter(|&(_, is_evictable)| is_evictable);
        let is_own_source = write.keys.get(1) == write.keys.first();
        let source_bytes = if is_own_source { 0 } else { sources.map(|(bytes, _)| bytes).sum() };
        Existing { bytes, is_evictable, evictable_source_bytes: source_bytes }
    }

    #[cold]
    fn refusal(&mut self, write: &Write) -> Error {
        self.stats.oom_rejections += 1;
        let kept = if write.change == Change::Grow { self.look_up(write).bytes } else { 0 };
        let (bytes, number) = (kept.saturating_add(write.demand.total()), self.number);
        let pool = &self.budget_mut().pool;
        // Otherwise it is the other keys that have filled the pool, or the limit is a token one.
        if bytes <= (pool.total() / 2).max(MAX_INLINE_VALUE_BYTES) {
            return Error::OOM;
        }
        let (oom, name, total) = (Error::OOM, pool.name(), pool.total());
        Error::new(format!(
            "{oom} This write needs {bytes} bytes on shard {number}, and {name} is {total} bytes."
        ))
    }
}

#[inline]
fn replaced_bytes(write: &Write, existing: Existing) -> usize {
    if write.change == Change::Replace { existing.bytes } else { 0 }
}
