//! Keys, memory, reads and evictions by prefix, against exact counts.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy::*;
use slotcache_shard::explain::{PrefixFigures, prefixes};

use super::zipf;
use crate::cache::{Cache, KB, MB};

fn ranking(cache: &Cache) -> Vec<(String, PrefixFigures)> {
    let named = prefixes(&cache.all()).into_iter();
    named.map(|(prefix, figures)| (String::from_utf8(prefix.into()).unwrap(), figures)).collect()
}

fn names(cache: &Cache) -> Vec<String> {
    ranking(cache).into_iter().map(|(prefix, _)| prefix).collect()
}

#[track_caller]
fn assert_near(what: &str, estimate: f64, truth: usize, share: f64) {
    assert!((estimate - truth as f64).abs() <= share * truth as f64, "{what}: {estimate}, {truth}");
}

/// An id that looks like a word.
fn word(id: u32) -> String {
    id.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

#[test]
fn a_small_cache_is_counted_exactly() {
    let mut cache = Cache::new(16);
    assert!(names(&cache).is_empty());
    cache.set_many("page", 30, 1000, "");
    cache.check("SET plain 1 -> OK \n GET user:1 -> nil");
    cache.caller.db = 5;
    cache.set_many("user", 200, 10, "");
    cache.check("EXISTS user:1 user:2 user:3 -> 3");
    cache.check("TYPE user:1 -> string \n OBJECT REFCOUNT user:1 -> 1 \n TYPE page:1 -> none");
    assert_eq!(cache.stat(|stats| stats.keyspace_hits + stats.keyspace_misses), 7);
    let figures = ranking(&cache).into_iter().map(|(name, of)| (name, of.keys, of.hit_ratio()));
    let expected = [("page:", 30.0, None), ("user:", 200.0, Some(0.75)), ("", 1.0, None)];
    assert_eq!(Vec::from_iter(figures), expected.map(|(name, a, b)| (name.to_owned(), a, b)));
}

#[test]
fn a_few_large_keys_are_not_lost_among_many_small_ones() {
    let mut cache = Cache::new(16);
    let kinds = [("queue", 1, 9 * MB), ("app:page", 400, 12 * KB), ("app:user", 60_000, 20)];
    kinds.iter().for_each(|&(prefix, keys, len)| cache.set_many(prefix, keys, len, ""));
    let ranking = ranking(&cache);
    assert_eq!(ranking.len(), kinds.len());
    for ((name, figures), (prefix, keys, _)) in ranking.iter().zip(kinds) {
        assert_eq!(*name, format!("{prefix}:"));
        let usage = cache.integer(format!("MEMORY USAGE {prefix}:{}", keys / 2)) as usize;
        assert_near(name, figures.keys, keys, 0.02);
        assert_near(name, figures.bytes, keys * usage, 0.02);
    }
}

#[test]
fn each_prefix_has_its_own_hit_ratio_and_evictions() {
    for (shards, policy) in [(16, AllkeysAdaptive), (1, AllkeysLru)] {
        let (mut cache, mut rng) =
            (Cache::pooled(shards, 4 * MB, policy), SmallRng::seed_from_u64(1));
        let mut truth = BTreeMap::<_, (usize, usize)>::new();
        for scanned in 0..100_000 {
            let (prefix, rest, len) = match rng.random_range(0..10) {
                0..5 => ("user:", word(zipf(&mut rng, 20_000)) + ":cart", 100),
                5..8 => ("img/thumb/", format!("{}.png", zipf(&mut rng, 500)), 900),
                _ => ("report:daily:", scanned.to_string(), 300),
            };
            let (reads, misses) = truth.entry(prefix).or_default();
            *reads += 1;
            *misses += usize::from(cache.fetch(&format!("{prefix}{rest}"), len, ""));
        }
        let ranking = BTreeMap::from_iter(ranking(&cache));
        for (prefix, (reads, misses)) in truth {
            let (figures, keys) = (ranking[prefix], cache.keys(&format!("{prefix}*")).len());
            let error = figures.hit_ratio().unwrap() - (1.0 - misses as f64 / reads as f64);
            assert!(error.abs() < 0.03, "{prefix} is off by {error}");
            assert_near(prefix, figures.keys, keys, 0.05);
            let error = (figures.evictions - (misses - keys) as f64) / cache.evicted() as f64;
            assert!(error.abs() < 0.03, "{prefix} is off by {error}");
        }
        let mut rest = ranking.iter().filter(|(_, of)| of.keys > 0.0).map(|(name, _)| &name[..]);
        assert!(rest.by_ref().eq(["img/thumb/", "report:daily:", "user:"]), "{ranking:?}");
        cache.shards.iter_mut().for_each(|shard| shard.reset_stats());
        assert!(self::ranking(&cache).iter().all(|(_, of)| of.hit_ratio().is_none()));
    }
}

#[test]
fn a_prefix_that_comes_late_and_only_misses_is_found() {
    let (mut cache, mut rng) = (Cache::limited(MB, AllkeysLru), SmallRng::seed_from_u64(1));
    for id in 0..100_000 {
        let owner = word(zipf(&mut rng, 50_000));
        cache.fetch(&format!("app:user:{owner}:cart"), 10, "");
        if id > 50_000 && id % 5 == 0 {
            cache.call(format!("GET app:typo:{id}"));
        }
    }
    assert_eq!(names(&cache), ["app:user:", "app:typo:"]);
    let typo = ranking(&cache)[1].1;
    assert_eq!((typo.keys, typo.hits), (0.0, 0.0));
    assert_near("misses", typo.misses, 10_000, 0.2);
}
