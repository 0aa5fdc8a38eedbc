//! What keys cost, and that freed memory is given back.

use slotcache_shard::Policy;

use crate::cache::{Cache, KB, MB};

fn hole_bytes(cache: &Cache) -> usize {
    cache.shards[0].report().databases.iter().map(|database| database.hole_bytes).sum()
}

#[test]
fn small_keys_cost_little_beyond_their_bytes() {
    const KEY_BYTES: usize = 12;
    for (options, allowed) in [("", 18.0), ("EX 1000", 24.0)] {
        // Lengths of every remainder by the class step, each at several table sizes.
        for value_len in [0, 1, 2, 3, 63, 64, 97, 100] {
            let mut cache = Cache::seeded(1, value_len as u64);
            for count in 1..=30_000 {
                assert!(cache.try_set(format_args!("{count:0KEY_BYTES$}"), value_len, options));
                if count >= 15_000 && count % 2500 == 0 {
                    let per_key = cache.used_memory() as f64 / f64::from(count);
                    let overhead = per_key - (KEY_BYTES + value_len) as f64;
                    assert!(overhead <= allowed, "{overhead} for {count} of {value_len} {options}");
                }
            }
        }
    }
}

#[test]
fn the_table_grows_a_segment_at_a_time() {
    let mut cache = Cache::new(1);
    for index in 0..300_000 {
        let before = cache.used_memory();
        assert!(cache.try_set(index, 0, ""));
        assert!(cache.used_memory() - before <= 4 * KB + 256, "key {index}");
    }
}

#[test]
fn memory_usage_adds_up_to_used_memory() {
    let mut cache = Cache::new(1);
    for (count, len) in [(5000, 10), (500, 3000), (5, 100 * KB)] {
        cache.set_many(&len.to_string(), count, len, "");
    }
    let keys = cache.keys("*");
    let total: i64 = keys.iter().map(|key| cache.integer(format_args!("MEMORY USAGE {key}"))).sum();
    assert!(cache.used_memory().abs_diff(total as usize) < cache.used_memory() / 100);
}

#[test]
fn holes_are_closed_after_value_sizes_shift() {
    let mut cache = Cache::new(1);
    for len in [400, 30, 1000, 200] {
        cache.set_many("key", 20_000, len, "");
        cache.settle();
        assert!(hole_bytes(&cache) <= 128 * KB + cache.used_memory() / 64);
    }
}

#[test]
fn writers_close_holes_when_background_work_never_runs() {
    let mut cache = Cache::limited(4 * MB, Policy::AllkeysLru);
    for len in [50, 300, 1000, 5000, 100] {
        cache.set_many(&len.to_string(), 6 * MB / len, len, "");
        assert!(hole_bytes(&cache) <= MB / 2, "{} after {len}", hole_bytes(&cache));
    }
    cache.settle();
}

#[test]
fn the_table_shrinks_with_its_keys() {
    let mut cache = Cache::new(1);
    cache.set_many("key", 50_000, 1, "");
    for index in 100..50_000 {
        cache.call(format_args!("DEL key:{index}"));
    }
    cache.settle();
    assert!(cache.used_memory() < 8 * KB, "{}", cache.used_memory());
}

#[test]
fn large_values_are_handed_over_to_be_freed_as_configured() {
    for (request, lazily, handed_over) in [
        ("DEL a", true, 1),
        ("DEL a", false, 0),
        ("UNLINK a", false, 1),
        ("FLUSHALL", true, 1),
        ("FLUSHALL SYNC", true, 0),
        ("FLUSHDB ASYNC", false, 1),
    ] {
        let mut cache = Cache::new(1);
        cache.configure(|settings| {
            settings.lazyfree.user_del = lazily;
            settings.lazyfree.user_flush = lazily;
        });
        assert!(cache.try_set("a", 3 * MB, ""));
        cache.call(request);
        assert!(cache.used_memory() < 8 * KB);
        assert_eq!(cache.shards[0].take_garbage().len(), handed_over, "{request}");
    }
}
