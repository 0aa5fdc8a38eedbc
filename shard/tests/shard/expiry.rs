//! Lazy and active expiry.

use crate::cache::Cache;

const DAY_MS: i64 = 24 * 3600 * 1000;

#[test]
fn no_command_sees_an_expired_key() {
    let conversations = [
        "GET a -> nil",
        "MGET a -> [nil]",
        "EXISTS a -> 0",
        "TYPE a -> none",
        "PTTL a -> -2",
        "PERSIST a -> 0",
        "EXPIRE a 10 -> 0",
        "DEL a -> 0",
        "KEYS * -> []",
        "SCAN 0 -> [\"0\", []]",
        "RANDOMKEY -> nil",
        "RENAME a b -> ERR no such key",
        "COPY a b -> 0",
        "MOVE a 1 -> 0",
        "MEMORY USAGE a -> nil",
        "SETNX a 1 -> 1",
        "INCR a -> 1 \n TTL a -> -1",
        "APPEND a x -> 1 \n TTL a -> -1",
        "SET a 1 KEEPTTL -> OK \n TTL a -> -1",
    ];
    for conversation in conversations {
        let mut cache = Cache::new(2);
        cache.call("SET a 5 PX 100");
        cache.advance(100);
        cache.check("PTTL a -> 0");
        cache.advance(1);
        cache.check(conversation);
        cache.settle();
        assert_eq!(cache.stat(|stats| stats.expired_keys), 1, "{conversation}");
    }
}

#[test]
fn background_work_removes_exactly_the_expired_keys() {
    for step_ms in [1, 700, 20_000, 3 * DAY_MS] {
        let mut cache = Cache::new(1);
        cache.set_many("stays", 3000, 1, "");
        for wave in 1..=10 {
            cache.set_many(&format!("wave{wave}"), 500, 1, &format!("PX {}", wave * step_ms));
        }
        cache.advance(1);
        for waves_left in (0..10).rev() {
            cache.advance(step_ms);
            cache.settle();
            assert_eq!(cache.integer("DBSIZE"), 3000 + 500 * waves_left);
        }
        assert_eq!(cache.shards[0].background_due(), None);
    }
}

#[test]
fn a_shard_asks_to_be_woken_within_a_cycle_of_its_next_deadline() {
    let mut cache = Cache::new(1);
    assert_eq!(cache.shards[0].background_due(), None);
    cache.call("SET a 1 PX 5030");
    assert_eq!(cache.shards[0].background_due(), Some(cache.now() + 5100));
    cache.call("PERSIST a");
    assert_eq!(cache.shards[0].background_due(), None);
}

#[test]
fn sleeping_until_work_is_due_reaches_a_distant_deadline_in_few_wakings() {
    let mut cache = Cache::new(1);
    cache.set_many("key", 2000, 1, &format!("PX {}", 400 * DAY_MS + 12_345));
    let mut wakings = 0;
    while let Some(due) = cache.shards[0].background_due() {
        cache.advance((due - cache.now()) as i64);
        cache.settle();
        wakings += 1;
        assert!(wakings < 10);
    }
    assert_eq!(cache.used_memory(), 0);
}

#[test]
fn deadlines_hold_when_the_clock_steps_back() {
    let mut cache = Cache::new(1);
    cache.set_many("later", 1000, 1, "EX 10");
    cache.advance(-60_000);
    cache.set_many("sooner", 1000, 1, "EX 10");
    cache.settle();
    cache.advance(10_001);
    cache.settle();
    cache.check("DBSIZE -> 1000 \n PTTL later:0 -> 59999");
}
