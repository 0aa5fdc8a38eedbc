//! Forecasts against full runs.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Forecast;
use slotcache_shard::Policy::{self, *};

use crate::cache::{Cache, MB};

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

#[test]
fn a_forecast_forgets_what_it_counted_before_compression_was_switched() {
    let mut cache = Cache::limited(MB, AllkeysLru);
    (0..40_000).for_each(|index| _ = cache.fetch(&(index % 20_000).to_string(), 100, ""));
    assert!(cache.shards[0].forecast().estimates().is_some());
    cache.configure(|settings| settings.compresses = true);
    assert_eq!(cache.shards[0].forecast(), Forecast::TooLittleSeen);
}

#[test]
fn a_forecast_warms_up_for_as_long_as_twice_the_limit_would_be_filling() {
    let (mut cache, mut rng) = (Cache::limited(4 * MB, AllkeysLru), SmallRng::seed_from_u64(1));
    for (requests, is_warming) in [(25_000, true), (250_000, false)] {
        for _ in 0..requests {
            cache.advance(1);
            cache.fetch(&rng.random_range(0..20_000).to_string(), 250, "");
        }
        assert_eq!(cache.shards[0].forecast().estimates().unwrap().is_warming, is_warming);
    }
}
