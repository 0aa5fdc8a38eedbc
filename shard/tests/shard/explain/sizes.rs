//! The largest keys, against a scan.

use std::cmp::Reverse;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy::AllkeysLru;
use slotcache_shard::explain::largest_keys;

use crate::cache::{Cache, KB, MB, document};

/// A value on the heap is ranked without its record.
const TIE_BYTES: usize = 16;

#[track_caller]
fn assert_finds_the_largest(cache: &mut Cache, count: usize) {
    let mut scanned = Vec::new();
    for db in 0..3 {
        cache.caller.db = db;
        for key in cache.keys("*") {
            scanned.push((cache.integer(format!("MEMORY USAGE {key}")) as usize, db, key));
        }
    }
    scanned.sort_by_key(|(bytes, ..)| Reverse(*bytes));
    let mut found: Vec<_> = (largest_keys(&cache.all(), count).into_iter())
        .map(|big| (big.bytes, big.db, String::from_utf8(big.key.into()).unwrap()))
        .collect();
    for (found, expected) in found.iter().zip(&scanned) {
        assert!(found.0 + TIE_BYTES >= expected.0, "{found:?} for {expected:?}");
        assert!(scanned.contains(found), "{found:?}");
    }
    found.sort();
    found.dedup();
    assert_eq!(found.len(), count.min(scanned.len()));
}

#[test]
fn the_largest_keys_follow_writes_deletions_and_expiry() {
    let (mut cache, mut rng) = (Cache::new(16), SmallRng::seed_from_u64(1));
    assert_finds_the_largest(&mut cache, 10);
    for most_bytes in [60, 16 * KB, 80 * KB, 900, 30] {
        for _ in 0..2500 {
            cache.caller.db = rng.random_range(0..3);
            let (id, len) = (rng.random_range(0..600), rng.random_range(1..most_bytes));
            match rng.random_range(0..8) {
                0 => _ = cache.run(&["RPUSH", &format!("list:{}", id % 9), &"v".repeat(len)]),
                1 => _ = cache.call(format!("LPOP list:{} 3", id % 9)),
                2 => _ = cache.call(format!("DEL key:{id}")),
                3 => _ = cache.try_set(format!("key:{id}"), len, "PX 100"),
                _ => _ = cache.try_set(format!("key:{id}"), len, ""),
            }
        }
        cache.advance(200);
        assert_finds_the_largest(&mut cache, 40);
        cache.settle();
        assert_finds_the_largest(&mut cache, 1000);
    }
}

#[test]
fn a_long_key_is_named_whole() {
    let (mut cache, key) = (Cache::new(1), "k".repeat(5000));
    cache.run(&["SADD", &key, "member"]);
    let found = largest_keys(&cache.all(), 1).remove(0);
    assert_eq!((&*found.key, found.type_name), (key.as_bytes(), "set"));
}

#[test]
fn a_compressed_key_counts_at_the_size_that_it_takes() {
    let mut cache = Cache::pooled(2, 4 * MB, AllkeysLru);
    cache.configure(|settings| settings.compresses = true);
    for id in 0..600 {
        cache.run(&[b"SET", format!("doc:{id}").as_bytes(), &document(1, id, 500 + 40 * id)]);
    }
    cache.settle();
    assert!(cache.shards[0].report().compression.keys > 100);
    assert_finds_the_largest(&mut cache, 200);
}
