//! Replays through real shards.

use shard::{Layout, Policy, Settings};
use slotcache_replay::offline::{Replayer, Trial};
use slotcache_replay::workload::{Pattern, Workload};
use slotcache_replay::{Defaults, plot, sizing};

const SHARDS: usize = 2;
const KEYS: u64 = 10_000;
const KB: u64 = 1024;

fn workload(pattern: Pattern, skew: f64) -> Workload {
    Workload {
        pattern,
        keys: KEYS,
        requests: 100_000,
        skew,
        seed: 1,
        defaults: Defaults::default(),
    }
}

fn trial(total: u64, policy: Policy) -> Trial {
    let maxmemory = Some(total / SHARDS as u64);
    let shards = vec![Settings { maxmemory, policy, ..Settings::default() }; SHARDS];
    Trial { policy: policy.to_string(), shards }
}

fn with_replayer<T>(source: Workload, allowance: u64, work: impl FnOnce(&Replayer) -> T) -> T {
    let layout = &Layout::even(SHARDS, 1);
    work(&Replayer { source: &source, layout, threads: 2, allowance, progress: &|_| () })
}

#[test]
fn uniform_traffic_hits_as_often_as_keys_are_held() {
    let trials = [Policy::AllkeysLru, Policy::Noeviction].map(|policy| trial(256 * KB, policy));
    // The allowance makes it two passes.
    let outcomes = with_replayer(workload(Pattern::Zipf, 0.0), 300 * KB, |r| r.run(&trials));
    let [lru, full] = &outcomes.unwrap()[..] else { panic!("two trials have two outcomes") };
    for outcome in [lru, full] {
        let held: u64 = outcome.shards.iter().map(|shard| shard.keys).sum();
        assert!((outcome.hit_ratio() - held as f64 / KEYS as f64).abs() < 0.01, "{outcome:?}");
        assert_eq!(outcome.misses, held + outcome.evictions + outcome.refused_writes);
        assert!(outcome.shards.iter().all(|shard| shard.peak_memory <= shard.maxmemory));
    }
    assert_eq!((lru.refused_writes, full.evictions), (0, 0));
}

#[test]
fn keys_expire_on_the_virtual_clock() {
    let defaults = Defaults { rate: 1, ttl_ms: 9500, ..Defaults::default() };
    let one_key = Workload { keys: 1, requests: 100, defaults, ..workload(Pattern::Zipf, 0.0) };
    let outcomes =
        with_replayer(one_key, u64::MAX, |r| r.run(&[trial(KB * KB, Policy::AllkeysLru)]));
    let outcome = &outcomes.unwrap()[0];
    assert_eq!((outcome.hits, outcome.misses, outcome.expiries), (90, 10, 9));
}

#[test]
fn the_range_ends_where_every_key_fits() {
    with_replayer(workload(Pattern::Scan, 0.9), u64::MAX, |replayer| {
        let range = sizing::range(replayer).unwrap();
        let trials: Vec<_> = range.iter().map(|&total| trial(total, Policy::AllkeysLru)).collect();
        let outcomes = replayer.run(&trials).unwrap();
        let evicts: Vec<_> = outcomes.iter().rev().map(|outcome| outcome.evictions > 0).collect();
        assert_eq!((evicts[0], evicts[2]), (false, true));
        let svg = plot::svg("<a> & b", &outcomes).unwrap();
        assert!(svg.contains("&lt;a&gt; &amp; b") && svg.contains("allkeys-lru"));
    });
}

#[test]
fn the_search_finds_the_smallest_total_or_says_that_there_is_none() {
    with_replayer(workload(Pattern::HotTag, 0.9), u64::MAX, |replayer| {
        let lru = |total| Ok(trial(total, Policy::AllkeysLru));
        let found = sizing::smallest_total(replayer, 0.8, lru).unwrap();
        let smaller = replayer.run(&[lru(found.maxmemory * 96 / 100).unwrap()]).unwrap();
        assert!(smaller[0].hit_ratio() < 0.8 && found.hit_ratio() >= 0.8);
        let refusal = sizing::smallest_total(replayer, 0.99, lru).unwrap_err();
        assert!(refusal.to_string().contains("no amount of memory"));
    });
}

#[test]
fn a_cache_may_not_outgrow_the_allowance() {
    let trials = [trial(KB * KB, Policy::AllkeysLru)];
    let refusal = with_replayer(workload(Pattern::Shift, 0.5), 100 * KB, |r| r.run(&trials));
    assert!(refusal.unwrap_err().to_string().contains("outgrown"));
}
