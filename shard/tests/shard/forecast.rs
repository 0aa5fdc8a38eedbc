//! Forecasts against full runs, and the rebalancing that relies on them.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy::{self, *};
use slotcache_shard::{Forecast, Rebalancer};

use crate::cache::{Cache, KB, MB};

const REQUESTS: usize = 100_000;

/// The hit ratio of skewed reads, a millisecond apart, and the forecast afterwards.
fn run(limit: usize, policy: Policy, options: &str) -> (f64, Forecast) {
    let (mut cache, mut rng) = (Cache::limited(limit, policy), SmallRng::seed_from_u64(1));
    let hits = (0..REQUESTS).filter(|_| {
        cache.advance(1);
        let key = (40_000.0 * rng.random::<f64>().powi(3)) as u32;
        !cache.fetch(&key.to_string(), 100, options)
    });
    (hits.count() as f64 / REQUESTS as f64, cache.shards[0].forecast())
}

#[test]
fn forecasts_agree_with_full_runs() {
    for (policy, options) in [(AllkeysLru, ""), (VolatileLfu, "EX 30"), (Noeviction, "")] {
        let estimates = *run(MB, policy, options).1.estimates().unwrap();
        let (rival, under_rival) = estimates.by_policy[2];
        for (limit, policy, forecast) in [
            (MB / 2, policy, estimates.at(0.5)),
            (4 * MB, policy, estimates.at(4.0)),
            (MB, rival, under_rival),
        ] {
            let actual = run(limit, policy, options).0;
            assert!((actual - forecast).abs() < 0.03, "{policy} {limit}: {forecast}, not {actual}");
        }
    }
}

#[test]
fn a_shard_says_why_it_has_no_forecast() {
    let mut cache = Cache::new(1);
    assert_eq!(cache.shards[0].forecast(), Forecast::NoLimit);
    cache.limit(MB, AllkeysLru);
    (0..100_000).for_each(|index| _ = cache.fetch(&(index % 100).to_string(), 10, ""));
    assert_eq!(cache.shards[0].forecast(), Forecast::TooLittleSeen);
    cache.configure(|settings| settings.forecast = false);
    assert_eq!(cache.shards[0].forecast(), Forecast::Off);
}

/// The two shards' limits after uniform reads of so many keys in each, with rebalancing.
fn rebalanced_limits(policy: Policy, keys: [u32; 2]) -> [usize; 2] {
    let (mut cache, mut rng) = (Cache::new(2), SmallRng::seed_from_u64(1));
    cache.limit(512 * KB, policy);
    let mut rebalancer = Rebalancer::default();
    let limits =
        |cache: &Cache| [0, 1].map(|n| cache.shards[n].settings().maxmemory.unwrap() as usize);
    for _ in 0..100 {
        for (tag, keys) in ["b", "a"].into_iter().zip(keys).cycle().take(2000) {
            cache.fetch(&format!("{{{tag}}}{}", rng.random_range(0..keys)), 100, "");
        }
        cache.advance(100);
        rebalancer.turn(&mut cache.shards, &[0, 1]);
        assert_eq!(limits(&cache).iter().sum::<usize>(), MB);
    }
    limits(&cache)
}

#[test]
fn unused_room_moves_down_to_a_floor() {
    assert_eq!(rebalanced_limits(AllkeysLru, [10, 50_000]), [128 * KB, 896 * KB]);
    assert_eq!(rebalanced_limits(AllkeysLru, [10, 10]), [512 * KB; 2]);
}

#[test]
fn full_shards_trade_by_forecast_unless_they_cannot_evict() {
    assert!(rebalanced_limits(AllkeysLru, [6000, 1_000_000])[0] > 700 * KB);
    // A few steps may move on the sample's noise, or while one shard is still filling.
    for (policy, keys) in [(AllkeysLru, [20_000, 20_000]), (Noeviction, [6000, 1_000_000])] {
        assert!(rebalanced_limits(policy, keys)[0].abs_diff(512 * KB) <= 64 * KB, "{policy}");
    }
}
