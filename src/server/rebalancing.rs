//! When `shard-rebalance` takes its turns. Whichever busy thread first finds one due borrows every
//! shard for it, so no command sees limits that do not add up, and an idle server sleeps on.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use shard::{Rebalancer, Settings, Shard};

use crate::config::Config;
use crate::threads::Locked;

const PERIOD_MS: u64 = 100;

#[derive(Default)]
pub struct Rebalancing {
    last_period: AtomicU64,
    rebalancer: Locked<Rebalancer>,
}

impl Rebalancing {
    /// Says yes to one caller in each period.
    #[inline]
    pub fn claim_turn(&self, now: u64) -> bool {
        // A thread whose time lags a little must not claim the period before again.
        let is_new = |last| !(last == now / PERIOD_MS || last == now / PERIOD_MS + 1);
        let claim = |last| is_new(last).then_some(now / PERIOD_MS);
        self.last_period.fetch_update(Relaxed, Relaxed, claim).is_ok()
    }

    pub fn take_turn(&self, config: &Config, all_shards: &mut [Box<Shard>]) {
        let mut rebalancer = self.rebalancer.lock();
        rebalancer.turn(all_shards, &config.rebalanced_shards());
    }
}

/// The shards' settings under a `new` config. A change that is not about limits leaves them where
/// rebalancing has moved them.
pub fn settings_after(old: &Config, new: &Config, all_shards: &[Box<Shard>]) -> Vec<Settings> {
    let limits = |config: &Config| {
        let limits = config.shard_settings().into_iter().map(|shard| shard.maxmemory);
        (Vec::from_iter(limits), config.rebalanced_shards())
    };
    let mut settings = new.shard_settings();
    if limits(old) == limits(new) {
        for (settings, shard) in settings.iter_mut().zip(all_shards) {
            settings.maxmemory = shard.settings().maxmemory;
        }
    }
    settings
}
