//! Evicting: for a write, to repay the pool, and to shrink to a limit that the keys have passed.

use log::warn;

use super::{Removal, Role, Shard};
use crate::budget::{Cause, Evicted, Fit, Offer};
use crate::evict::{Choice, eligible_len};
use crate::store::{Database, KeyName, ScanCursor};

const EVICTIONS_PER_STEP: usize = 64;
/// Any victim that is larger than this, or is one of fewer keys, may be unlike those before it.
const ORDINARY_VICTIM_BYTES: usize = 1 << 10;
const ORDINARY_SHARD_KEYS: usize = 256;

impl Shard {
    /// Squares the shard with its pool after commands: claims what it has grown by, gives back what
    /// it has freed, and says what it could evict.
    #[inline]
    pub fn balance(&mut self) {
        self.buffers.trim();
        if self.budget.is_none() {
            return;
        }
        let (used, pinned, now) = (self.used_memory(), self.pinned_bytes(), self.now);
        self.report_victims();
        let budget = self.budget_mut();
        budget.report_pinned(pinned);
        let has_new_offer = std::mem::take(&mut budget.has_new_offer);
        if (budget.fit(used) == Fit::Grown || has_new_offer) && budget.pool.is_low() {
            budget.summon_cheapest(now);
        }
        if self.role == Role::Replica && !self.is_limited {
            self.warn_replica_of_oversized();
        }
    }

    /// Tells the pool how the shard can free memory.
    #[inline]
    pub(super) fn report_victims(&mut self) {
        let eligible = eligible_len(&self.databases.summary(), self.settings.policy.victims());
        let spares_all = self.has_only_spared_keys.take_if(|&mut keys| keys < eligible).is_none()
            && self.has_only_spared_keys.is_some()
            && self.budget_mut().spared_key().is_some();
        let offer = match self.is_limited && eligible > 0 && !spares_all {
            _ if self.compression_backlog() > 0 => Offer::Compression,
            true => Offer::Victims,
            false => Offer::Nothing,
        };
        self.budget_mut().report_offer(offer);
    }

    /// Frees something that no client can miss. Returns whether it could.
    #[inline]
    pub(super) fn reclaim(&mut self) -> bool {
        self.reclaim_expired() || self.drop_empty_database()
    }

    /// Evicts one key that is not `spared`, unless another shard has cheaper ones and this one is
    /// not forced to. Returns whether it did.
    #[inline]
    pub(super) fn evict(&mut self, spared: &[KeyName], is_forced: bool) -> bool {
        let choice =
            self.choose_victim(spared).filter(|choice| is_forced || self.should_go(choice));
        choice.map(|choice| self.evict_chosen(choice)).is_some()
    }

    #[inline]
    fn choose_victim(&mut self, spared: &[KeyName]) -> Option<Choice> {
        let victims = self.settings.policy.victims();
        self.evictor.choose(&mut self.databases, &mut self.tracker, victims, spared)
    }

    #[inline]
    fn should_go(&mut self, choice: &Choice) -> bool {
        let Some(budget) = &mut self.budget else { return true };
        let is_ordinary = choice.footprint.bytes <= ORDINARY_VICTIM_BYTES
            && choice.eligible >= ORDINARY_SHARD_KEYS;
        self.oversized.is_empty()
            && (!budget.wants_appraisal(is_ordinary) || {
                let worth = self.tracker.worth(choice.usage, choice.footprint, budget.pool.scale);
                budget.appraise(worth, self.now)
            })
            // This comes last: a shard that never said what its victims are worth would be summoned
            // again and again, instead of the one that can compress.
            && !budget.pool.awaits_compression()
    }

    #[inline]
    fn evict_chosen(&mut self, choice: Choice) {
        choice.tell(&mut self.tracker, &self.databases);
        if let Some(deadline) = choice.footprint.deadline {
            let (stats, seconds_left) = (&mut self.stats, deadline.saturating_sub(self.now) / 1000);
            stats.evicted_volatile_keys += 1;
            stats.evicted_ttl_seconds = stats.evicted_ttl_seconds.saturating_add(seconds_left);
        }
        self.delete(choice.db, choice.found, Removal::Evicted);
    }

    /// Whether [`repay`](Self::repay) has work.
    #[inline]
    pub(super) fn is_summoned(&self) -> bool {
        self.budget.as_ref().is_some_and(|budget| budget.is_summoned())
    }

    /// Compresses or evicts a few keys for the pool, for as long as it is short and they are its
    /// cheapest. Returns false if it has to wait for a dictionary.
    pub(super) fn repay(&mut self) -> bool {
        let (used, evicted_keys, now) = (self.used_memory(), self.stats.evicted_keys, self.now);
        let shortage = self.budget_mut().pool.shortage();
        let mut is_waiting = false;
        let goes_on = shortage > 0
            && ((self.is_limited && self.evict_oversized())
                || self
                    .compress_towards(shortage)
                    .inspect(|went_on| is_waiting = !went_on)
                    .is_some()
                || (self.is_limited && self.evict_towards(shortage)));
        let freed = used.saturating_sub(self.used_memory());
        let evicted = Evicted { keys: self.stats.evicted_keys - evicted_keys, bytes: freed };
        self.report_victims();
        let pinned = self.pinned_bytes();
        let budget = self.budget_mut();
        budget.report_pinned(pinned);
        if evicted.keys > 0 {
            budget.pool.count_shrinking(evicted);
        }
        budget.give_back(freed);
        if !goes_on || budget.pool.shortage() == 0 {
            budget.end_summons(now);
        }
        self.follow_limit();
        !is_waiting
    }

    /// Takes one step towards freeing `bytes`. Returns false if no more of its keys should go.
    fn evict_towards(&mut self, bytes: usize) -> bool {
        let used = self.used_memory();
        let spared_key = self.budget_mut().spared_key().map(|(db, key)| (db, key.to_vec()));
        let spared = spared_key.as_ref().map(|(db, key)| (*db, &key[..]));
        for _ in 0..EVICTIONS_PER_STEP {
            if self.used_memory() + bytes <= used {
                break;
            }
            if self.drop_empty_database() {
                continue;
            }
            match self.choose_victim(spared.as_slice()) {
                Some(choice) if self.should_go(&choice) => self.evict_chosen(choice),
                Some(_) => return false,
                None => {
                    let victims = self.settings.policy.victims();
                    self.has_only_spared_keys =
                        Some(eligible_len(&self.databases.summary(), victims));
                    return false;
                }
            }
        }
        true
    }
}

/// Keys that are larger than their whole limit. No write makes one, but a limit can be lowered, and
/// a replica and a load take what they are given. Such a key goes first, so that no other is lost
/// for it.
impl Shard {
    /// Has the pool shrink to its limit, if the keys that it has now pass that.
    pub(super) fn shrink(&mut self, cause: Cause) {
        self.oversized.clear();
        self.balance();
        let Some(pool) = self.limit().map(|budget| budget.pool.clone()) else { return };
        if pool.is_low() {
            pool.begin_shrinking(cause);
        }
        let has_oversized = |database: &Database| {
            database.heap_bytes() > pool.total() && database.largest_value_bytes() > pool.total()
        };
        let databases = self.databases.iter().filter(|(_, database)| has_oversized(database));
        self.oversized = databases.map(|(db, _)| (db, ScanCursor::default())).collect();
        if !self.oversized.is_empty() {
            self.budget_mut().report_worthless_victims();
            let now = self.now;
            self.budget_mut().summon_cheapest(now);
        }
    }

    /// Searches one segment of a table for them. Returns false if there is none left to search.
    fn evict_oversized(&mut self) -> bool {
        let Some((db, cursor)) = self.oversized.pop() else { return false };
        let (total, victims) = (self.budget_mut().pool.total(), self.settings.policy.victims());
        let mut found = Vec::new();
        let (_, next) = self.scan(db, cursor, usize::MAX, |entry| {
            if entry.bytes > total && victims.includes(entry.deadline) {
                found.push((entry.key.to_vec(), entry.bytes));
            }
        });
        self.oversized.extend(next.map(|cursor| (db, cursor)));
        for (key, bytes) in found {
            self.warn_of_oversized("evicting", bytes);
            self.remove(db, &key, Removal::Evicted);
        }
        true
    }

    /// The values are searched again only when the shard has grown by enough to hold such a key.
    fn warn_replica_of_oversized(&mut self) {
        let (used, total) = (self.used_memory(), self.budget_mut().pool.total());
        let is_evicting = self.settings.policy.victims().includes(Some(0));
        if is_evicting && used > total.max(self.next_search_bytes) {
            let sizes = self.databases.iter().map(|(_, database)| database.largest_value_bytes());
            let largest = sizes.max().unwrap_or(0);
            self.next_search_bytes = match total.checked_sub(largest) {
                Some(left) => used + left.max(total / 256),
                None => {
                    self.warn_of_oversized("a promotion may evict", largest);
                    usize::MAX
                }
            };
        }
    }

    pub(super) fn warn_of_oversized(&mut self, action: &str, bytes: usize) {
        let (number, pool) = (self.number, &self.budget_mut().pool);
        let (name, total) = (pool.name(), pool.total());
        warn!("{action} a key of {bytes} bytes on shard {number}: {name} is only {total} bytes");
    }
}
