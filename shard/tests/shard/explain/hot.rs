//! The busiest keys and hash tags, against exact counts.

use std::collections::HashMap;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy::*;
use slotcache_shard::explain::Hot;

use super::zipf;
use crate::cache::{Cache, MB};

/// Of all shards, with the busiest first.
fn hot_keys(cache: &mut Cache) -> Vec<(String, Hot)> {
    let mut all: Vec<_> = cache.shards.iter_mut().flat_map(|shard| shard.hot_keys().keys).collect();
    all.sort_by(|a, b| b.commands_per_second.total_cmp(&a.commands_per_second));
    all.into_iter().map(|hot| (String::from_utf8_lossy(&hot.key).into(), hot)).collect()
}

/// Reads keys at 2,000 a second.
fn read(cache: &mut Cache, seconds: usize, mut key: impl FnMut(usize) -> String) {
    for turn in 0..2000 * seconds {
        cache.run(&["GET", &key(turn)]);
        cache.advance((turn % 2) as i64);
    }
}

#[test]
fn the_top_of_a_zipf_workload_is_found_with_its_shares() {
    for shards in [1, 16] {
        let (mut cache, mut rng) = (Cache::new(shards), SmallRng::seed_from_u64(1));
        let (layout, mut counts, mut totals) = (cache.layout.clone(), HashMap::new(), [0.0; 16]);
        for _ in 0..300_000 {
            let key = format!("key:{}", zipf(&mut rng, 100_000));
            cache.run(&["GET", &key]);
            totals[layout.shard_of(0, key.as_bytes())] += 1.0;
            *counts.entry(key).or_insert(0.0) += 1.0;
        }
        let found = hot_keys(&mut cache);
        assert_eq!([&found[0].0, &found[1].0], ["key:1", "key:2"]);
        for key in (1..=6).map(|rank| format!("key:{rank}")) {
            let (_, hot) = found[..10].iter().find(|(name, _)| *name == key).expect(&key);
            let truth = counts[&key] / totals[layout.shard_of(0, key.as_bytes())];
            assert!((hot.share / truth - 1.0).abs() < 0.3, "{key}: {}, not {truth}", hot.share);
        }
    }
}

#[test]
fn an_even_workload_has_no_hot_key() {
    let (mut cache, mut rng) = (Cache::new(1), SmallRng::seed_from_u64(1));
    read(&mut cache, 30, |_| rng.random_range(0..1_000_000).to_string());
    assert!(hot_keys(&mut cache).is_empty());
}

#[test]
fn the_figures_follow_the_traffic() {
    let mut cache = Cache::limited(MB, Noeviction);
    // A sample of every nth command would see this key always or never.
    let quarter = |name: &'static str| {
        move |turn: usize| if turn.is_multiple_of(4) { name.into() } else { turn.to_string() }
    };
    for (name, seconds) in [("first", 5), ("second", 60)] {
        read(&mut cache, seconds, quarter(name));
        let (found, hot) = hot_keys(&mut cache).remove(0);
        assert_eq!(found, name);
        assert!((0.2..0.3).contains(&hot.share), "{hot:?}");
        assert!((400.0..600.0).contains(&hot.commands_per_second), "{hot:?}");
    }
    cache.advance(600_000);
    assert!(hot_keys(&mut cache).is_empty());
    (0..100).for_each(|turn| _ = cache.call(format!("GET {}", ["a", "b"][turn % 2])));
    assert!(hot_keys(&mut cache).iter().all(|(_, hot)| (0.4..0.6).contains(&hot.share)));
}

#[test]
fn a_hash_tag_is_hot_though_none_of_its_keys_is() {
    let mut cache = Cache::new(1);
    read(&mut cache, 10, |turn| format!("cart:{{{}}}:{turn}", if turn % 5 < 2 { 1 } else { turn }));
    let found = cache.shards[0].hot_keys();
    assert!(found.keys.is_empty());
    assert_eq!((found.tags.len(), found.tags[0].tag()), (1, Some(&b"1"[..])));
    assert!((0.35..0.45).contains(&found.tags[0].share), "{found:?}");
}

#[test]
fn every_key_of_a_command_counts_in_its_own_database() {
    let (mut cache, long) = (Cache::new(16), "k".repeat(300));
    for (db, times) in [(0, 20), (3, 10)] {
        cache.caller.db = db;
        (0..times).for_each(|_| _ = cache.run(&["SUNION", "a", &long]));
    }
    let found = hot_keys(&mut cache).into_iter();
    let mut found: Vec<_> =
        found.map(|(key, hot)| (hot.db, key.len(), hot.is_cut, hot.commands_per_second)).collect();
    found.sort_by_key(|&(db, len, ..)| (db, len));
    let expected =
        [(0, 1, false, 20.0), (0, 256, true, 20.0), (3, 1, false, 10.0), (3, 256, true, 10.0)];
    assert_eq!(found, expected);
}

/// `redis-cli --hotkeys` asks for the frequency of every key.
#[test]
fn frequencies_put_the_hottest_keys_in_order_under_an_adaptive_policy() {
    for mut cache in [Cache::pooled(16, 64 * MB, AllkeysAdaptive), Cache::new(1)] {
        cache.configure(|settings| settings.policy = AllkeysAdaptive);
        cache.set_many("key", 20_000, 10, "");
        for turn in 0..1_u32 << 16 {
            cache.call(format!("GET key:{}", turn.trailing_ones()));
        }
        let mut ids: Vec<_> = (0..20_000).rev().collect();
        ids.sort_by_cached_key(|id| -cache.integer(format!("OBJECT FREQ key:{id}")));
        assert_eq!(ids[..5], [0, 1, 2, 3, 4]);
    }
}
