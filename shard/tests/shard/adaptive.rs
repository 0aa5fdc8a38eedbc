//! The adaptive policies, under the traffic of a cache-aside application.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy::{self, *};

use crate::cache::{Cache, KB, MB};

/// About 2,000 keys of 100 bytes.
const LIMIT: usize = 256 * KB;

/// Misses as a share of LRU's, for a trace of key numbers and value sizes.
fn against_lru(request: impl Fn(u32, &mut SmallRng) -> (u32, usize)) -> f64 {
    let count = |policy: Policy| {
        let (mut cache, mut rng) = (Cache::limited(LIMIT, policy), SmallRng::seed_from_u64(1));
        let requests = (0..100_000).map(|position| request(position, &mut rng));
        requests.filter(|(key, len)| cache.fetch(&key.to_string(), *len, "")).count() as f64
    };
    count(AllkeysAdaptive) / count(AllkeysLru)
}

fn skewed(rng: &mut SmallRng) -> u32 {
    50_000_f64.powf(rng.random()) as u32
}

#[test]
fn it_misses_less_than_lru_on_skew_loops_and_mixed_sizes() {
    assert!(against_lru(|_, rng| (skewed(rng), 100)) < 0.9);
    assert!(against_lru(|position, _| (position % 3000, 100)) < 0.6);
    let mixed = |key| (key, if key % 10 == 0 { 5000 } else { 50 });
    assert!(against_lru(|_, rng| mixed(rng.random_range(0..2000))) < 0.3);
}

#[test]
fn it_matches_lru_where_only_recency_counts() {
    assert!(against_lru(|position, rng| (position / 5 + rng.random_range(0..1200), 100)) < 1.05);
}

#[test]
fn large_values_that_lru_would_keep_are_missed_about_once_more() {
    for (pages, len) in [(5, 10 * KB), (40, KB), (60, 300)] {
        let (mut cache, mut rng) =
            (Cache::limited(MB, AllkeysAdaptive), SmallRng::seed_from_u64(1));
        let mut missed = 0;
        for round in 0..13 {
            (0..3000).for_each(|_| _ = cache.fetch(&rng.random::<u16>().to_string(), 100, ""));
            if round >= 3 {
                missed +=
                    (0..pages).filter(|at| cache.fetch(&format!("page:{at}"), len, "")).count();
            }
        }
        assert!(cache.evicted() > 20_000);
        assert!(missed < 3 * pages, "{missed} misses of {pages} pages in 10 rounds");
    }
}

#[test]
fn large_values_that_lru_would_lose_do_not_crowd_out_small_ones() {
    let request = |position, rng: &mut SmallRng| match position % 10 {
        0 => (10_000 + position / 10 % 100, 4 * KB),
        _ => (rng.random_range(0..1000), 50),
    };
    assert!(against_lru(request) < 0.5);
}

#[test]
fn small_keys_that_are_no_longer_read_soon_make_way_for_large_ones() {
    for (count, len) in [(180, 4 * KB), (40, 20 * KB), (1000, 700)] {
        let (mut cache, mut rng) =
            (Cache::limited(MB, AllkeysAdaptive), SmallRng::seed_from_u64(1));
        (0..25_000).for_each(|_| _ = cache.fetch(&rng.random_range(0..9400).to_string(), 100, ""));
        let large = (0..20 * count).map(|_| format!("large:{}", rng.random_range(0..count)));
        let missed = large.filter(|key| cache.fetch(key, len, "")).count();
        assert!(missed < 2 * count, "{missed} misses of {count} keys");
    }
}

#[test]
fn every_kind_of_read_protects_a_key_from_a_flood_but_overwriting_does_not() {
    let commands = ["GET #", "SET # 1 NX GET", "GETRANGE # 0 1", "APPEND # ''", "SET # 1"];
    let mut cache = Cache::limited(LIMIT, AllkeysAdaptive);
    (0..commands.len()).for_each(|group| cache.set_many(&group.to_string(), 100, 1, ""));
    for round in 0..30 {
        cache.set_many(&format!("flood{round}"), 4000, 1, "");
        for (group, command) in commands.iter().enumerate() {
            for key in cache.keys(&format!("{group}:*")) {
                cache.call(command.replace('#', &key));
            }
        }
    }
    cache.set_many("last", 20_000, 1, "");
    let kept = [0, 1, 2, 3, 4].map(|group| cache.keys(&format!("{group}:*")).len());
    assert!(kept[..4].iter().all(|&kept| kept > 90) && kept[4] < 50, "{kept:?}");
}

#[test]
fn of_equally_used_keys_those_about_to_expire_go_first() {
    let mut cache = Cache::limited(LIMIT, VolatileAdaptive);
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..50_000 {
        let (prefix, ttl) = [("soon", "EX 4"), ("late", "EX 4000")][rng.random_range(0..2)];
        cache.fetch(&format!("{prefix}:{}", rng.random_range(10_000..99_999)), 100, ttl);
        cache.advance(1);
    }
    assert!(cache.keys("late:*").len() > 2 * cache.keys("soon:*").len());
}

#[test]
fn the_last_few_keys_written_can_be_read_however_large() {
    let (mut cache, mut rng) = (Cache::limited(MB, AllkeysAdaptive), SmallRng::seed_from_u64(1));
    for index in 0..500 {
        assert!(cache.try_set(format_args!("large:{index}"), 4 * KB, ""));
        (0..10).for_each(|_| _ = cache.fetch(&skewed(&mut rng).to_string(), 100, ""));
        assert_eq!(cache.integer(format_args!("EXISTS large:{index}")), 1);
        (0..200).for_each(|_| _ = cache.fetch(&skewed(&mut rng).to_string(), 100, ""));
    }
    assert!(cache.evicted() > 10_000);
}

#[test]
fn its_state_is_three_bytes_a_key_and_leaves_with_the_keys() {
    let [lru, mut adaptive] = [AllkeysLru, AllkeysAdaptive].map(|policy| {
        let mut cache = Cache::limited(64 * MB, policy);
        cache.set_many("key", 10_000, 10, "");
        cache
    });
    assert_eq!(adaptive.used_memory() - lru.used_memory(), 3 * 10_000);
    adaptive.call("FLUSHALL");
    assert_eq!(adaptive.used_memory(), 0);
}

#[test]
fn idle_time_is_still_known() {
    let mut cache = Cache::limited(LIMIT, AllkeysAdaptive);
    cache.call("SET a 1");
    cache.advance(90_000);
    cache.check("OBJECT IDLETIME a -> 90\n GET a -> \"1\"\n OBJECT IDLETIME a -> 0");
}
