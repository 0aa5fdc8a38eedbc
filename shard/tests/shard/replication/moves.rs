//! Keys that move between shards while they are compressed, changed and saved.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy;

use super::contents::{DATABASES, assert_same};
use crate::cache::{Cache, KB, MB, document};

const TOTAL: usize = 12 * MB;
const KEYS: usize = 6000;
/// `#` is the number of a key.
const COMMANDS: [&str; 14] = [
    "GET s#",
    "APPEND s# x",
    "RENAME s# s#",
    "COPY s# s# REPLACE",
    "MOVE s# 1",
    "MGET s# s# s#",
    "PEXPIRE s# 20",
    "DEL s# h#",
    "HGETALL h#",
    "HSET h# new #",
    "HPEXPIRE h# 20 FIELDS 1 a",
    "HPEXPIRE h# 900000 FIELDS 1 b",
    "RENAME h# h#",
    "SWAPDB 0 1",
];

/// Runs the same command on both caches.
fn step(caches: &mut [Cache; 2], rng: &mut SmallRng) {
    let mut line = COMMANDS.choose(rng).unwrap().to_string();
    while line.contains('#') {
        line = line.replacen('#', &rng.random_range(0..KEYS).to_string(), 1);
    }
    let db = rng.random_range(0..DATABASES);
    let [moving, steady] = caches.each_mut().map(|cache| {
        cache.caller.db = db;
        cache.advance(1);
        cache.call(&line)
    });
    assert_eq!(moving, steady, "{line}");
}

#[test]
fn a_compressed_cache_changes_its_layout_under_a_snapshot_and_loses_nothing() {
    let mut caches = [Cache::compressing(2, TOTAL, Policy::AllkeysLru), Cache::new(1)];
    for cache in &mut caches {
        for id in 0..KEYS {
            cache.caller.db = id % 2;
            let len = if id % 2000 == 0 { 600 * KB } else { 2 * KB };
            assert!(cache.put(&format!("s{id}"), &document(1, id, len)));
            let (key, text) = (format!("h{id}"), document(1, id, 300));
            cache.run(&[b"HSET", key.as_bytes(), b"a", &text, b"b", &text]);
        }
    }
    let mut rng = SmallRng::seed_from_u64(1);
    for count in [3, 1, 2] {
        let cache = &mut caches[0];
        assert!(cache.compression(|of| of.keys) > 0);
        let now = cache.now();
        cache.begin_move(count);
        cache.begin_snapshot(false);
        let (mut file, at_cut) = (Vec::new(), caches[1].settled_contents());
        while caches[0].move_some() {
            (0..10).for_each(|_| step(&mut caches, &mut rng));
            if rng.random_ratio(1, 4) {
                caches[0].save_some(&mut file);
            }
        }
        let file = caches[0].finish_snapshot(file);
        caches[0].finish_move();

        let mut loaded = Cache::new(1);
        loaded.advance((now - loaded.now()) as i64);
        loaded.load(&file);
        assert_same(&loaded.settled_contents(), &at_cut, "the snapshot");
        let [moved, steady] = caches.each_mut().map(Cache::settled_contents);
        assert_same(&moved, &steady, &format!("{count} shards"));
        assert!(caches[0].used_memory() <= TOTAL);
    }
}
