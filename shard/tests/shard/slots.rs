//! A node's index of its keys by slot.

use proto::key_slot;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::SlotDetail;

use crate::cache::Cache;

fn listed(cache: &mut Cache, slot: u16) -> Vec<String> {
    let keys = cache.shards[0].slot_keys(slot).map(|key| String::from_utf8(key.into()).unwrap());
    let mut keys: Vec<_> = keys.collect();
    keys.sort();
    keys
}

#[test]
fn an_index_that_is_built_while_the_table_splits_and_merges_is_exact() {
    for (seed, detail) in [(1, SlotDetail::Totals), (2, SlotDetail::Keys)] {
        let (mut cache, mut rng) = (Cache::seeded(1, seed), SmallRng::seed_from_u64(seed));
        let name = |id: usize| format!("{{{}}}{id}{}", id % 5, "k".repeat(id % 97 / 96 * 70_000));
        (0..3000).for_each(|id| _ = cache.run(&["SET", &name(id), "v"]));
        let mut steps = 0;
        while !cache.shards[0].index_slots_step(detail) {
            steps += 1;
            for id in 0..if steps < 4 { 4000 } else { 0 } {
                match rng.random_range(0..10) {
                    0 => cache.run(&["APPEND", &name(id), "longer"]),
                    1 => cache.run(&["EXPIRE", &name(id), "100"]),
                    _ if steps % 2 == 1 => cache.run(&["DEL", &name(id)]),
                    _ => cache.run(&["SET", &name(id), "v"]),
                };
            }
            cache.shards[0].audit();
        }
        assert!(steps > 1);
        cache.shards[0].audit();
        let (slot, mut expected) = (key_slot(b"3"), cache.keys("{3}*"));
        expected.sort();
        assert_eq!(cache.shards[0].slot_totals(slot).keys, expected.len());
        assert!(listed(&mut cache, slot) == expected);
    }
}

#[test]
fn the_index_follows_expiry_and_flushes() {
    let (mut cache, slot) = (Cache::new(1), key_slot(b"a"));
    assert!(listed(&mut cache, slot).is_empty());
    cache.check("SET {a}1 x PX 10 -> OK\nSADD {a}2 x -> 1\nSET b x -> OK");
    assert_eq!(listed(&mut cache, slot), ["{a}1", "{a}2"]);
    cache.advance(1000);
    cache.settle();
    assert_eq!(listed(&mut cache, slot), ["{a}2"]);
    cache.check("FLUSHALL -> OK\nSET {a}3 x -> OK");
    assert_eq!(listed(&mut cache, slot), ["{a}3"]);
}

#[test]
fn the_keys_are_forgotten_soon_after_their_last_use_and_the_totals_later() {
    let mut cache = Cache::new(1);
    cache.set_many("k", 5000, 1, "");
    listed(&mut cache, 0);
    let mut is_kept_after = |ms, detail| {
        cache.advance(ms);
        cache.shards[0].drop_idle_slot_index();
        cache.shards[0].index_slots_step(detail)
    };
    assert!(is_kept_after(9000, SlotDetail::Keys));
    assert!(is_kept_after(11_000, SlotDetail::Totals));
    assert!(!is_kept_after(0, SlotDetail::Keys));
    cache.shards[0].slot_totals(0);
    cache.advance(300_000);
    cache.shards[0].drop_idle_slot_index();
    assert!(!cache.shards[0].index_slots_step(SlotDetail::Totals));
}
