//! Admission: what a limit refuses, and what it may evict.

use slotcache_shard::command::Flags;
use slotcache_shard::{Policy, Victims};

use crate::cache::{COMMANDS, Cache, KB, MB, OOM, show};

fn evicting_policies() -> impl Iterator<Item = Policy> {
    Policy::ALL.iter().copied().filter(|policy| policy.victims() != Victims::None)
}

/// Two shards: the one of `{b}` is full, and the one of `{a}` has room.
fn half_full() -> Cache {
    let mut cache = Cache::new(2);
    assert_eq!([b"b", b"a"].map(|tag| cache.layout.shard_of(0, tag)), [0, 1]);
    cache.limit(256 * KB, Policy::Noeviction);
    cache.check("MSET a 1 b 1 -> OK");
    cache.fill("{b}", 50, "");
    cache
}

#[test]
fn every_growing_command_is_refused_by_a_full_shard() {
    let mut source = Cache::new(1);
    source.call("SET k 2");
    let restore = format!("restore b 0 {} REPLACE", show(&source.call("DUMP k")));
    let requests = [
        "set b 2",
        "set b 2 NX",
        "set {b}new 2 GET EX 1",
        "setnx b 2",
        "setex b 1 2",
        "psetex b 1 2",
        "getset b 2",
        "mset a 2 b 2",
        "msetnx {a}new 2 {b}new 2",
        "msetnx a 2 b 2",
        "msetex 2 a 2 b 2",
        "append b 2",
        "setrange b 0 2",
        "setrange b 0 ''",
        "incr b",
        "hset b f 2",
        "hmset b f 2",
        "hsetnx b f 2",
        "hsetex b FIELDS 1 f 2",
        "hincrby b f 2",
        "hincrbyfloat b f 2",
        "sadd b 2",
        "sinterstore b none",
        "sunionstore b none",
        "sdiffstore b none",
        "decr b",
        "incrby b 2",
        "decrby b 2",
        "incrbyfloat b 2",
        "lpush {b}new 2",
        "rpush {b}new 2",
        "lpushx {b}new 2",
        "rpushx {b}new 2",
        "lset {b}new 0 2",
        "linsert {b}new AFTER 1 2",
        "lmove none {b}new LEFT LEFT",
        "blmove none {b}new LEFT LEFT 0",
        "rpoplpush none {b}new",
        "brpoplpush none {b}new 0",
        "zadd {b}new 1 m",
        "zincrby {b}new 1 m",
        "zrangestore b none 0 -1",
        "zunionstore b 1 none",
        "zinterstore b 1 none",
        "zdiffstore b 1 none",
        "geoadd {b}new 0 0 m",
        "geosearchstore b none FROMLONLAT 0 0 BYRADIUS 1 m",
        "georadius none 0 0 1 m STORE b",
        "georadiusbymember {b}new m 1 m",
        "sort none STORE b",
        "setbit b 0 1",
        "bitfield b SET u8 0 1",
        "bitop OR b a",
        "pfadd {b}new 2",
        "pfmerge {b}new",
        "xadd {b}new * f 2",
        "xsetid {b}new 1-1",
        "xgroup CREATE {b}new group $ MKSTREAM",
        "xgroup CREATECONSUMER {b}new group consumer",
        &restore,
        &restore.replace("restore ", "restore-asking "),
        "copy a {b}new",
        "copy none b",
        "rename a b",
        "renamenx a {b}new",
    ];
    for command in COMMANDS.values().filter(|command| command.spec.flags.contains(Flags::DENYOOM)) {
        let name = command.spec.name;
        let start = format!("{} ", name.replace('|', " "));
        assert!(requests.iter().any(|line| line.to_lowercase().starts_with(&start)), "add {name}");
    }
    let mut cache = half_full();
    let used = cache.used_memory();
    for (refusals, request) in (2..).zip(requests) {
        assert_eq!(show(&cache.call(request)), OOM, "{request}");
        cache.check("MGET a b -> [\"1\", \"1\"] \n TTL b -> -1");
        assert_eq!(cache.used_memory(), used, "{request}");
        assert_eq!(cache.stat(|stats| stats.oom_rejections), refusals);
    }
}

#[test]
fn a_full_shard_still_reads_deletes_and_rearranges() {
    let mut cache = half_full();
    cache.check(
        r#"
        SET a 2 -> OK
        GETEX b EX 10 -> "1"
        EXPIRE {b}:0 10 -> 1
        RENAME b {b}renamed -> OK
        MOVE {b}:1 1 -> 1
        RENAME {b}renamed a -> OK
        "#,
    );
    for index in 2..100 {
        assert_eq!(cache.integer(format_args!("DEL {{b}}:{index}")), 1);
    }
    cache.check("SET b 2 -> OK");
}

#[test]
fn a_command_that_is_already_admitted_is_not_refused() {
    let mut cache = half_full();
    cache.caller.admitted = true;
    cache.check("SET b 2 -> OK \n MSET a 3 b 3 -> OK \n MSETNX b 4 -> 0 \n INCR b -> 4");
}

#[test]
fn the_smallest_limit_holds_and_is_well_used() {
    for policy in evicting_policies() {
        let mut cache = Cache::limited(256 * KB, policy);
        for index in 0..15_000 {
            assert!(cache.try_set(index, 40, "EX 1000"), "{policy}");
            assert!(cache.used_memory() <= 256 * KB, "{policy}");
        }
        assert!(cache.used_memory() > 240 * KB, "{policy}");
        assert_eq!(cache.evicted() as i64 + cache.integer("DBSIZE"), 15_000);
        cache.settle();
    }
}

#[test]
fn writes_of_many_keys_stay_within_the_limit() {
    let mut cache = Cache::limited(MB, Policy::AllkeysLru);
    for round in 0..3000 {
        // Shrinking values make the table grow while the shard is full.
        let value = "v".repeat(400 - round / 8);
        let pairs = (0..40).flat_map(|index| [format!("{round}:{index}"), value.clone()]);
        let words: Vec<_> = ["MSET".to_owned()].into_iter().chain(pairs).collect();
        assert_eq!(show(&cache.run(&words)), "OK");
        assert!(cache.used_memory() <= MB, "round {round}");
    }
}

#[test]
fn deadlines_added_to_a_full_shard_are_paid_for() {
    let mut cache = Cache::limited(256 * KB, Policy::AllkeysLru);
    cache.set_many("key", 10_000, 10, "");
    for key in cache.keys("*") {
        cache.run(&["EXPIRE", &key, "100"]);
        assert!(cache.used_memory() <= 256 * KB);
    }
}

#[test]
fn expired_keys_make_room_before_anything_is_evicted_or_refused() {
    for &policy in Policy::ALL {
        let mut cache = Cache::limited(MB, Policy::Noeviction);
        cache.set_many("live", 2000, 100, "EX 1000");
        cache.caller.db = 1;
        let dead = cache.fill("dead", 100, "PX 10");
        cache.caller.db = 0;
        cache.limit(MB, policy);
        cache.advance(11);
        cache.set_many("new", dead * 9 / 10, 100, "");
        assert_eq!(cache.evicted(), 0, "{policy}");
    }
}

#[test]
fn a_write_that_cannot_fit_evicts_nothing() {
    for policy in evicting_policies() {
        let mut cache = Cache::limited(MB, policy);
        cache.set_many("key", 10_000, 100, "EX 1000");
        let (evicted, half) = (cache.evicted(), "v".repeat(MB / 2));
        assert!(!cache.try_set("large", MB, ""));
        assert!(!cache.try_set("large", MB, "NX"));
        assert!(show(&cache.call("SETRANGE large 2000000 x")).contains("the limit of shard 0"));
        assert!(show(&cache.run(&["MSET", "a", &half, "b", &half])).starts_with(OOM));
        assert_eq!(cache.evicted(), evicted, "{policy}");
    }
}

#[test]
fn a_write_that_one_shard_refuses_evicts_nothing_on_another() {
    let mut cache = half_full();
    cache.fill("{a}", 50, "EX 100");
    cache.limit(256 * KB, Policy::VolatileLru);
    assert_eq!(show(&cache.run(&["MSET", "a", &"v".repeat(50 * KB), "b", "2"])), OOM);
    assert_eq!(cache.evicted(), 0);
}

#[test]
fn a_write_that_will_not_happen_evicts_nothing() {
    let mut cache = Cache::limited(MB, Policy::Noeviction);
    assert!(cache.try_set("large", 200 * KB, ""));
    cache.fill("key", 100, "");
    cache.limit(MB, Policy::AllkeysLru);
    let large = "v".repeat(300 * KB);
    cache.check(&format!(
        "SET key:0 {large} NX -> nil
        SET none {large} XX -> nil
        SET key:0 {large} IFEQ other -> nil
        SETNX key:0 {large} -> 0
        MSETNX none {large} key:0 1 -> 0
        MSETEX 1 none {large} XX -> 0
        COPY large key:0 -> 0"
    ));
    assert_eq!(cache.evicted(), 0);
}

#[test]
fn a_volatile_policy_evicts_only_if_that_makes_enough_room() {
    let mut cache = Cache::limited(MB, Policy::Noeviction);
    assert!(cache.try_set("volatile", 100 * KB, "EX 100"));
    cache.fill("key", 100, "");
    cache.limit(MB, Policy::VolatileLru);
    assert!(!cache.try_set("other", 150 * KB, ""));
    // The old value counts as room or as a victim, but not as both.
    assert!(!cache.try_set("volatile", 150 * KB, ""));
    assert_eq!(cache.evicted(), 0);
    assert!(cache.try_set("other", 80 * KB, ""));
    assert!(cache.used_memory() <= MB);
}

#[test]
fn a_large_value_is_replaced_and_extended_without_room_for_two() {
    let mut cache = Cache::limited(MB, Policy::Noeviction);
    assert!(cache.try_set("large", 700 * KB, ""));
    assert!(cache.try_set("large", 800 * KB, ""));
    let chunk = "v".repeat(KB);
    while cache.run(&["APPEND", "large", &chunk]).as_integer().is_some() {
        assert!(cache.used_memory() <= MB);
    }
    assert!(cache.integer("STRLEN large") as usize > 900 * KB);
}

#[test]
fn emptied_databases_give_their_tables_back() {
    let mut cache = Cache::limited(256 * KB, Policy::AllkeysLru);
    for db in 0..16 {
        cache.caller.db = db;
        cache.set_many("key", 10, 10, "");
    }
    assert!(cache.try_set("large", 240 * KB, ""));
    assert!(cache.used_memory() <= 256 * KB);
}

#[test]
fn a_lowered_limit_is_reached_in_the_background() {
    let mut cache = Cache::limited(8 * MB, Policy::AllkeysLru);
    cache.set_many("key", 50_000, 100, "");
    cache.limit(MB, Policy::AllkeysLru);
    assert_eq!(cache.shards[0].background_due(), Some(cache.now()));
    assert!(cache.try_set("one more", 100, ""));
    assert!(cache.evicted() < 500);
    cache.settle();
    assert!((MB * 98 / 100..=MB).contains(&cache.used_memory()));
}

#[test]
fn a_shard_that_cannot_shrink_has_no_background_work() {
    for policy in [Policy::Noeviction, Policy::VolatileLru] {
        let mut cache = Cache::new(1);
        cache.set_many("key", 5000, 100, "");
        cache.limit(256 * KB, policy);
        assert_eq!(cache.shards[0].background_due(), None);
        assert!(!cache.try_set("one more", 1, ""));
    }
}

#[test]
fn table_growth_at_the_limit_evicts_little_at_once() {
    const LIMIT: usize = 4 * MB;
    let mut cache = Cache::limited(LIMIT, Policy::AllkeysLru);
    cache.set_many("large", 20_000, 200, "");
    for index in 0..200_000 {
        let before = cache.used_memory();
        let (keys, evicted) = (20_000 + index - cache.evicted(), cache.evicted());
        assert!(cache.try_set(index, 1, ""));
        assert!(cache.evicted() - evicted <= keys / 200, "key {index}");
        assert!(cache.used_memory() <= LIMIT);
        assert!(cache.used_memory().abs_diff(before) <= LIMIT / 200);
    }
}
