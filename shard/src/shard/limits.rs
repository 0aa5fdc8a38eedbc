//! Giving shards their limits, alone or in a pool.

use std::sync::Arc;

use super::Shard;
use crate::budget::{Budget, Cause, Debtor, Pool};
use crate::settings::Settings;

/// The policy and the forecast hear of a limit that moves only once it has moved by this share.
const NOTICED_DRIFT_SHARE: u64 = 16;

/// Gives each of `all_shards` its settings. Those that lend pool their limits.
pub fn configure_all(all_shards: &mut [Box<Shard>], settings: &[Settings]) {
    let terms =
        |settings: &Settings| settings.lends.then_some((settings.maxmemory, settings.policy));
    let keeps_pool = all_shards.iter().zip(settings).all(|(shard, new)| {
        terms(&shard.settings) == terms(new) && (shard.budget.is_some() || !new.lends)
    });
    for (shard, &settings) in all_shards.iter_mut().zip(settings) {
        shard.configure(settings);
    }
    let mut lenders: Vec<_> = all_shards.iter_mut().filter(|shard| shard.settings.lends).collect();
    let total: Option<u64> = lenders.iter().map(|shard| shard.settings.maxmemory).sum();
    if let Some(total) = total.filter(|_| !keeps_pool && !lenders.is_empty()) {
        let members: Vec<_> = lenders.iter().map(|it| (it.number, it.settings.policy)).collect();
        let pool = Arc::new(Pool::new(total, &members));
        for (seat, shard) in lenders.iter_mut().enumerate() {
            shard.join(Some(Budget::new(pool.clone(), seat)));
        }
        lenders.iter_mut().for_each(|shard| shard.follow_limit());
    }
}

impl Shard {
    /// Takes effect at once. Shrinking to a lower limit is background work. A shard that lends gets
    /// its limit from [`configure_all`].
    pub fn configure(&mut self, settings: Settings) {
        let old = std::mem::replace(&mut self.settings, settings);
        self.follow_role();
        if settings.replica_ignores_limit != old.replica_ignores_limit {
            self.shrink(Cause::LoweredLimit);
        }
        if old.compresses && !settings.compresses {
            self.pause_compressing();
        }
        if settings.explains != old.explains {
            self.forget_past();
        }
        if settings.policy != old.policy {
            self.evictor.forget_candidates();
        }
        self.observers.limit_tracking(settings.max_tracked_keys);
        let terms = |of: Settings| (of.maxmemory, of.policy, of.lends);
        if terms(settings) == terms(old) {
            return self.tell_of_limit(self.expected_limit);
        }
        self.tell_of_limit(settings.maxmemory);
        self.take_own_limit();
    }

    /// The pool whose limit applies to the shard, if one does.
    #[inline]
    pub fn pool(&self) -> Option<&Arc<Pool>> {
        self.limit().map(|budget| &budget.pool)
    }

    /// Hands over the shards that have been summoned to repay the pool, which need a batch to
    /// notice, and the clients that should wait for them.
    #[inline]
    pub fn take_summons(&mut self) -> Option<(Vec<usize>, Vec<Debtor>)> {
        let Budget { summoned, debtors, .. } = self.budget.as_mut()?;
        let is_any = !(summoned.is_empty() && debtors.is_empty());
        is_any.then(|| (std::mem::take(summoned), std::mem::take(debtors)))
    }

    /// The budget, if the shard has one and its role lets it apply.
    #[inline(always)]
    pub(super) fn limit(&self) -> Option<&Budget> {
        self.budget.as_ref().filter(|_| self.is_limited)
    }

    #[inline(always)]
    pub(super) fn budget_mut(&mut self) -> &mut Budget {
        self.budget.as_mut().expect("only a shard with a limit asks for it")
    }

    pub(super) fn take_own_limit(&mut self) {
        let members = [(self.number, self.settings.policy)];
        let limit = self.settings.maxmemory.filter(|_| !self.settings.lends);
        self.join(limit.map(|limit| Budget::new(Arc::new(Pool::new(limit, &members)), 0)));
    }

    /// Keeps the policy and the forecast up to date with a limit that moves.
    pub(super) fn follow_limit(&mut self) {
        let Some(budget) = self.budget.as_ref().filter(|budget| budget.pool.is_shared()) else {
            return;
        };
        let (new, old) = (budget.expected_limit() as u64, self.expected_limit.unwrap_or(0));
        if new.abs_diff(old) > old / NOTICED_DRIFT_SHARE {
            self.tell_of_limit(Some(new));
        }
    }

    fn tell_of_limit(&mut self, maxmemory: Option<u64>) {
        self.expected_limit = maxmemory;
        let settings = Settings { maxmemory, ..self.settings };
        self.tracker.configure(settings);
        self.forecaster.configure(settings, self.now);
        self.fit_explainer();
    }

    fn join(&mut self, budget: Option<Budget>) {
        if let Some(old) = std::mem::replace(&mut self.budget, budget) {
            old.disband();
        }
        (self.has_only_spared_keys, self.next_search_bytes) = (None, 0);
        self.shrink(Cause::LoweredLimit);
    }
}
