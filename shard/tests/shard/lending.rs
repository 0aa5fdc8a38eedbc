//! Shards that share one limit, and the key that a write never evicts.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::{Policy, Report, Role, Victims};

use crate::cache::{Cache, KB, MB, OOM, document, show};

const TOTAL: usize = 4 * MB;
const SHARDS: usize = 16;

fn evicting_policies() -> impl Iterator<Item = Policy> {
    Policy::ALL.iter().copied().filter(|policy| policy.victims() == Victims::All)
}

/// Writes small keys until they have replaced each other once, over some seconds.
fn fill_with_old_keys(cache: &mut Cache) {
    for round in 0..80 {
        cache.set_many(&format!("old{round}"), 200, 480, "");
        cache.advance(100);
    }
}

fn push(cache: &mut Cache, key: &str, bytes: usize) -> String {
    cache.advance(1);
    show(&cache.run(&["RPUSH", key, &"v".repeat(bytes)]))
}

fn limits(cache: &Cache) -> Vec<u64> {
    Report::of_all(&cache.shards).iter().map(|report| report.settings.maxmemory.unwrap()).collect()
}

#[test]
fn one_key_can_take_nearly_all_the_room_under_every_policy() {
    for &policy in Policy::ALL {
        let mut cache = Cache::pooled(SHARDS, TOTAL, policy);
        let refusal = (1..).find_map(|len: usize| {
            Some(push(&mut cache, "queue", KB)).filter(|reply| *reply != len.to_string())
        });
        let refusal = refusal.unwrap();
        let shard = format!("on shard {}", cache.layout.shard_of(0, b"queue"));
        assert!(refusal.starts_with(OOM) && refusal.contains(&shard), "{refusal}");
        assert!(refusal.contains(&format!("16 shards share is {TOTAL} bytes")), "{refusal}");
        cache.settle();
        assert!((TOTAL * 95 / 100..=TOTAL).contains(&cache.used_memory()), "{policy}");
        assert_eq!(cache.evicted(), 0, "{policy}");
        assert_eq!(limits(&cache).iter().sum::<u64>(), TOTAL as u64);
    }
}

#[test]
fn limits_are_even_until_a_shard_needs_more() {
    let mut cache = Cache::pooled(4, TOTAL, Policy::Noeviction);
    cache.set_many("key", 1000, KB, "");
    assert_eq!(limits(&cache), [MB as u64; 4]);
    assert!(cache.try_set("large", 2 * MB, ""));
    assert!(limits(&cache)[cache.layout.shard_of(0, b"large")] > 2 * MB as u64);
    assert_eq!(limits(&cache).iter().sum::<u64>(), TOTAL as u64);
}

#[test]
fn a_full_pool_refuses_on_every_shard_and_any_deletion_makes_room() {
    let mut cache = Cache::pooled(SHARDS, TOTAL, Policy::Noeviction);
    cache.set_many("key", 1000, KB, "");
    cache.fill("{hot}", 100, "");
    assert!((TOTAL * 99 / 100..=TOTAL).contains(&cache.used_memory()));
    assert!((0..100).all(|index| !cache.try_set(index, 1, "")));
    assert!(cache.shards.iter().all(|shard| shard.is_full()));
    assert_eq!(cache.integer("DEL key:0 key:1 key:2 key:3 key:4 key:5 key:6 key:7"), 8);
    assert!(cache.try_set("{hot}more", 100, ""));
}

#[test]
fn a_growing_key_takes_its_room_from_the_least_valuable_keys_anywhere() {
    for policy in evicting_policies() {
        let mut cache = Cache::pooled(SHARDS, TOTAL, policy);
        fill_with_old_keys(&mut cache);
        for len in 1..=3000 {
            assert_eq!(push(&mut cache, "queue", KB), len.to_string(), "{policy}");
            assert!(cache.used_memory() <= TOTAL, "{policy}");
        }
        assert!(cache.used_memory() > TOTAL * 94 / 100, "{policy}");
    }
}

#[test]
fn keys_in_use_outlast_idle_ones_on_other_shards() {
    for policy in [Policy::AllkeysLru, Policy::AllkeysLfu, Policy::AllkeysAdaptive] {
        let mut cache = Cache::pooled(SHARDS, TOTAL, policy);
        fill_with_old_keys(&mut cache);
        let mut misses = 0;
        for _ in 0..6 {
            cache.advance(100);
            misses = (0..5000).filter(|id| cache.fetch(&format!("{{hot}}{id}"), 480, "")).count();
        }
        assert!(misses < 100, "{policy}: {misses}");
    }
}

#[test]
fn even_traffic_hits_as_often_as_in_one_shard() {
    for policy in [Policy::AllkeysLru, Policy::AllkeysAdaptive] {
        let [alone, pooled] = [1, SHARDS].map(|shards| {
            let (mut cache, mut rng) =
                (Cache::pooled(shards, TOTAL, policy), SmallRng::seed_from_u64(1));
            let mut fetch = |request: &usize| {
                cache.advance(i64::from(request.is_multiple_of(20)));
                cache.fetch(&(50_000.0 * rng.random::<f64>().powi(3)).floor().to_string(), 480, "")
            };
            (0..100_000).filter(|request| fetch(request)).count()
        });
        assert!(pooled < alone * 103 / 100, "{policy}: {pooled} misses against {alone}");
    }
}

#[test]
fn volatile_keys_anywhere_make_room_and_others_never_do() {
    let volatile = Policy::ALL.iter().filter(|policy| policy.victims() == Victims::Volatile);
    for &policy in volatile {
        let mut cache = Cache::pooled(SHARDS, TOTAL, policy);
        cache.set_many("{a}volatile", 6000, 480, "EX 1000");
        let lasting = cache.fill("{b}lasting", 480, "");
        assert_eq!(cache.keys("{b}*").len(), lasting, "{policy}");
        assert!(lasting * 512 > TOTAL * 94 / 100, "{policy}");
        cache.settle();
        assert!(cache.used_memory() <= TOTAL, "{policy}");
    }
}

#[test]
fn a_large_write_evicts_little_itself_and_its_client_waits_for_the_rest() {
    for (shards, policy) in
        [1, SHARDS].into_iter().flat_map(|n| evicting_policies().map(move |p| (n, p)))
    {
        let mut cache = Cache::pooled(shards, TOTAL, policy);
        cache.set_many("key", 60_000, 50, "");
        let evicted = cache.evicted();
        cache.repays = false;
        assert!(cache.try_set("large", 3 * MB, ""));
        assert!(cache.evicted() - evicted <= 2048);
        let summons = cache.shards[cache.layout.shard_of(0, b"large")].take_summons();
        let (_, debtors) = summons.unwrap();
        assert!(debtors[0].must_wait());
        cache.settle();
        assert!(!debtors[0].must_wait());
        assert!((TOTAL * 94 / 100..=TOTAL).contains(&cache.used_memory()), "{policy}");
        assert_eq!(cache.integer("STRLEN large") as usize, 3 * MB, "{policy}");
    }
}

#[test]
fn of_two_values_that_cannot_both_be_held_the_later_stays() {
    let mut cache = Cache::pooled(SHARDS, TOTAL, Policy::AllkeysLru);
    for (kept, gone) in [("a", "b"), ("b", "a"), ("a", "b")] {
        cache.advance(10);
        assert!(cache.try_set(kept, 3 * MB, ""));
        cache.check(&format!("EXISTS {kept} -> 1 \n EXISTS {gone} -> 0"));
    }
    cache.advance(10_000);
    fill_with_old_keys(&mut cache);
    cache.check("EXISTS a -> 0");
}

#[test]
fn short_requests_cannot_borrow_without_bound() {
    let mut cache = Cache::pooled(SHARDS, TOTAL, Policy::AllkeysLru);
    cache.repays = false;
    for key in 0..100 {
        cache.call(format_args!("SETRANGE {key} {} x", 3 * MB));
        assert!(cache.used_memory() < 3 * TOTAL);
    }
    cache.settle();
    assert!(cache.used_memory() <= TOTAL);
}

#[test]
fn a_script_of_large_writes_cannot_borrow_without_bound() {
    let mut cache = Cache::pooled(SHARDS, TOTAL, Policy::AllkeysLru);
    fill_with_old_keys(&mut cache);
    (cache.repays, cache.caller.admitted) = (false, true);
    for key in 0..200 {
        assert!(cache.try_set(format_args!("{{tag}}{key}"), 200 * KB, ""));
        assert!(cache.used_memory() < TOTAL * 5 / 4);
    }
}

#[test]
fn a_large_key_moves_between_shards_without_room_for_two() {
    for policy in [Policy::Noeviction, Policy::AllkeysLru] {
        let mut cache = Cache::pooled(SHARDS, TOTAL, policy);
        cache.set_many("key", 1000, 480, "");
        assert!(cache.try_set("a", 3 * MB, ""));
        cache.check("RENAME a b -> OK \n MOVE b 1 -> 1 \n DBSIZE -> 1000");
    }
}

#[test]
fn a_write_of_many_keys_must_fit_the_pool_as_a_whole() {
    let mut cache = Cache::pooled(SHARDS, TOTAL, Policy::Noeviction);
    let value = "v".repeat(3 * MB);
    assert!(show(&cache.run(&["MSET", "a", &value, "b", &value])).starts_with(OOM));
    cache.check("DBSIZE -> 0");
}

#[test]
fn with_a_fixed_limit_a_write_never_evicts_its_own_key() {
    for &policy in Policy::ALL.iter().filter(|policy| policy.victims() != Victims::None) {
        let mut cache = Cache::limited(MB, policy);
        cache.set_many("key", 2000, 480, "EX 1000");
        cache.check("HSET tags first 1 -> 1 \n EXPIRE tags 10 -> 1");
        let (value, mut evicted) = ("v".repeat(KB), 0);
        let (fields, refusal) = (1..)
            .find_map(|field: i64| {
                evicted = cache.evicted();
                let reply = show(&cache.run(&["HSET", "tags", &field.to_string(), &value]));
                (reply != "1").then_some((field, reply))
            })
            .unwrap();
        assert!(refusal.contains(&format!("the limit of shard 0 is {MB} bytes")), "{refusal}");
        cache.settle();
        assert!(fields > 850, "{policy}");
        assert_eq!((cache.integer("HLEN tags"), cache.evicted()), (fields, evicted), "{policy}");
    }
}

#[test]
fn a_key_larger_than_the_whole_limit_goes_first() {
    let lower: fn(&mut Cache) = |cache| cache.pool(TOTAL, Policy::AllkeysLru);
    let promote: fn(&mut Cache) = |cache| {
        cache.shards.iter_mut().for_each(|shard| shard.set_role(Role::Replica));
        cache.pool(TOTAL, Policy::AllkeysLru);
        cache.settle();
        cache.check("DBSIZE -> 5001");
        cache.shards.iter_mut().for_each(|shard| shard.set_role(Role::Master));
    };
    for (shards, shrink) in [(1, lower), (SHARDS, lower), (SHARDS, promote)] {
        let mut cache = Cache::new(shards);
        cache.set_many("key", 5000, 480, "");
        cache.advance(10_000);
        assert!(cache.try_set("large", TOTAL + KB, ""));
        shrink(&mut cache);
        cache.settle();
        cache.check("EXISTS large -> 0 \n DBSIZE -> 5000");
    }
}

#[test]
fn any_mix_of_writes_keeps_within_the_limit_and_uses_it() {
    for (seed, policy) in (0..).zip(evicting_policies()) {
        let (mut cache, mut rng) = (Cache::pooled(8, TOTAL, policy), SmallRng::seed_from_u64(seed));
        for _ in 0..6000 {
            cache.caller.db = rng.random_range(0..3);
            cache.advance(rng.random_range(0..3));
            let key = format!("{{{}}}{}", rng.random_range(0..5), rng.random_range(0..300));
            let value = "v".repeat(rng.random_range(0..1 << rng.clone().random_range(4..19)));
            let reply = match rng.random_range(0..6) {
                0 => cache.run(&["DEL", &key]),
                1 => cache.run(&["RPUSH", &format!("list{}", value.len() % 3), &value]),
                2 => cache.run(&["SET", &key, &value, "PX", "300"]),
                3 => cache.run(&["APPEND", &key, &value]),
                _ => cache.run(&["SET", &key, &value]),
            };
            let reply = show(&reply);
            assert!(!reply.starts_with(OOM) || reply.contains("needs"), "{policy}: {reply}");
            assert!(cache.used_memory() <= TOTAL, "{policy}");
        }
        cache.settle();
    }
}

#[test]
fn a_loop_that_outgrows_the_pool_starves_no_shard() {
    let mut cache = Cache::pooled(4, 2 * MB, Policy::AllkeysAdaptive);
    for request in 0..600_000_usize {
        cache.advance(i64::from(request.is_multiple_of(2)));
        cache.fetch(&format!("l{}", (request + 1) % 24_000), 100, "");
    }
    let used = Vec::from_iter(cache.shards.iter().map(|shard| shard.used_memory()));
    assert!(used.iter().all(|&bytes| bytes > 2 * MB / 4 * 3 / 4), "{used:?}");
}

#[test]
fn repaying_ends_when_each_shard_has_only_a_key_or_two() {
    for (seed, policy) in (0..).zip(evicting_policies()) {
        for total in [9 * KB, 10 * KB, 12 * KB] {
            let (mut cache, mut rng) =
                (Cache::pooled(2, total, policy), SmallRng::seed_from_u64(seed));
            cache.repays = false;
            for _ in 0..300 {
                cache.advance(1);
                for _ in 0..rng.random_range(1..8) {
                    cache.fetch(&rng.random_range(0..50).to_string(), 400, "");
                }
                cache.settle();
            }
            assert!(cache.used_memory() <= total + KB, "{policy} {total}");
        }
    }
}

/// A client that has borrowed waits while the pool is in arrears, so some shard must then be at work.
#[test]
fn a_pool_in_arrears_has_always_summoned_a_shard() {
    for seed in 0..4 {
        let (mut cache, mut rng) = (Cache::new(3), SmallRng::seed_from_u64(seed));
        cache.pool([40 * KB, 4 * MB][seed as usize % 2], Policy::VolatileTtl);
        cache.configure(|settings| settings.compresses = true);
        cache.repays = false;
        for id in 0..2000 {
            let (key, value) = (rng.random_range(0..2000).to_string(), document(1, id, 6 * KB));
            cache.advance(1);
            cache.run(&[b"SET", key.as_bytes(), &value, b"EX", b"9000"]);
            let shard = &mut cache.shards[rng.random_range(0..3)];
            shard.background_step();
            shard.balance();
            let now = cache.now();
            let is_repaid = cache.shards.iter().any(|shard| shard.background_due() == Some(now));
            assert!(is_repaid || !cache.shards[0].pool().unwrap().is_in_arrears(), "{seed}, {id}");
        }
    }
}
