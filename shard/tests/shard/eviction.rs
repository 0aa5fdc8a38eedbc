//! Which keys each policy keeps.

use slotcache_shard::Policy::{self, *};

use crate::cache::{Cache, MB};

const GROUP: usize = 1500;
const VALUE_BYTES: usize = 100;

/// Writes groups of keys in order, and fills the rest of the shard.
fn full_of(policy: Policy, groups: &[(&str, &str)]) -> Cache {
    let mut cache = Cache::limited(64 * MB, policy);
    for (prefix, options) in groups {
        cache.set_many(prefix, GROUP, VALUE_BYTES, options);
    }
    let mut filler = 0;
    while cache.used_memory() < MB * 98 / 100 {
        assert!(cache.try_set(format_args!("filler:{filler}"), VALUE_BYTES, "EX 5000"));
        filler += 1;
    }
    cache.limit(MB, policy);
    cache
}

fn use_group(cache: &mut Cache, command: &str, prefix: &str) {
    for index in 0..GROUP {
        cache.call(command.replace('#', &format!("{prefix}:{index}")));
    }
}

/// Pushes out about a third of the shard.
fn press(cache: &mut Cache) {
    cache.set_many("new", 2 * GROUP, VALUE_BYTES, "EX 5000");
}

#[track_caller]
fn assert_kept(cache: &mut Cache, prefix: &str, percent: std::ops::RangeInclusive<usize>) {
    let kept = cache.keys(&format!("{prefix}:*")).len() * 100 / GROUP;
    assert!(
        percent.contains(&kept),
        "{} kept {kept}% of {prefix}",
        cache.shards[0].settings().policy
    );
}

/// The clock stands still throughout, so traffic alone has to order the keys.
#[test]
fn lru_keeps_what_was_used_last() {
    for policy in [AllkeysLru, VolatileLru] {
        let mut cache = full_of(policy, &[("read", "EX 5000"), ("idle", "EX 5000")]);
        use_group(&mut cache, "GET #", "read");
        use_group(&mut cache, "EXISTS #", "idle");
        press(&mut cache);
        assert_kept(&mut cache, "read", 99..=100);
        assert_kept(&mut cache, "idle", 0..=10);
    }
}

#[test]
fn lrm_keeps_what_was_written_last() {
    for policy in [AllkeysLrm, VolatileLrm] {
        let mut cache = full_of(policy, &[("written", "EX 5000"), ("read", "EX 5000")]);
        use_group(&mut cache, "SETRANGE # 0 x", "written");
        use_group(&mut cache, "GET #", "read");
        press(&mut cache);
        assert_kept(&mut cache, "written", 99..=100);
        assert_kept(&mut cache, "read", 0..=10);
    }
}

#[test]
fn lfu_keeps_what_is_used_often_until_that_fades() {
    for policy in [AllkeysLfu, VolatileLfu] {
        let mut cache = full_of(policy, &[("often", "EX 5000"), ("once", "EX 5000")]);
        (0..10).for_each(|_| use_group(&mut cache, "GET #", "often"));
        cache.set_many("flood", 20 * GROUP, VALUE_BYTES, "EX 5000");
        assert_kept(&mut cache, "often", 99..=100);
        assert_kept(&mut cache, "once", 0..=5);
        cache.advance(30 * 60_000);
        cache.set_many("later", 8 * GROUP, VALUE_BYTES, "EX 5000");
        assert_kept(&mut cache, "often", 0..=5);
    }
}

#[test]
fn random_ignores_use() {
    for policy in [AllkeysRandom, VolatileRandom] {
        let mut cache = full_of(policy, &[("read", "EX 5000"), ("idle", "EX 5000")]);
        use_group(&mut cache, "GET #", "read");
        press(&mut cache);
        assert_kept(&mut cache, "read", 60..=80);
        assert_kept(&mut cache, "idle", 60..=80);
    }
}

#[test]
fn ttl_keeps_what_expires_last() {
    let mut cache = full_of(VolatileTtl, &[("late", "EX 9000"), ("soon", "EX 100")]);
    use_group(&mut cache, "GET #", "soon");
    press(&mut cache);
    assert_kept(&mut cache, "late", 99..=100);
    assert_kept(&mut cache, "soon", 0..=10);
}

#[test]
fn volatile_policies_take_only_volatile_keys_and_then_refuse() {
    for policy in
        [VolatileLru, VolatileLrm, VolatileLfu, VolatileRandom, VolatileTtl, VolatileAdaptive]
    {
        let mut cache = Cache::limited(MB, policy);
        cache.set_many("volatile", 100, 1000, "EX 100");
        let stored = cache.fill("lasting", 10, "");
        assert_eq!(cache.keys("lasting:*").len(), stored, "{policy}");
        // The last few are spared if they would not make room for the table to grow.
        assert!(cache.evicted() >= 95, "{policy}");
    }
}

#[test]
fn databases_compete_by_worth() {
    let mut cache = Cache::limited(MB, AllkeysLru);
    for (db, prefix) in [(1, "idle"), (2, "read")] {
        cache.caller.db = db;
        cache.set_many(prefix, GROUP, VALUE_BYTES, "");
    }
    for round in 0..10 {
        cache.caller.db = 2;
        use_group(&mut cache, "GET #", "read");
        cache.caller.db = 0;
        cache.set_many(&format!("round{round}"), GROUP, VALUE_BYTES, "");
    }
    cache.caller.db = 1;
    assert_kept(&mut cache, "idle", 0..=1);
    cache.caller.db = 2;
    assert_kept(&mut cache, "read", 98..=100);
}

#[test]
fn a_new_policy_takes_over_a_full_shard() {
    for (from, to) in [
        (AllkeysLru, AllkeysLfu),
        (AllkeysLfu, AllkeysLru),
        (Noeviction, AllkeysLru),
        (AllkeysLru, AllkeysAdaptive),
        (AllkeysLfu, AllkeysAdaptive),
        (AllkeysAdaptive, AllkeysLru),
        (AllkeysAdaptive, AllkeysLfu),
    ] {
        let mut cache = full_of(from, &[("read", "")]);
        cache.advance(5000);
        cache.limit(MB, to);
        use_group(&mut cache, "GET #", "read");
        press(&mut cache);
        assert_kept(&mut cache, "read", 99..=100);
    }
}
