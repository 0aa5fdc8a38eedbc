//! The set commands, and through them the table that large collections share.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy;

use crate::cache::{Cache, MB, OOM, converse, strings};

fn add(cache: &mut Cache, key: &str, members: impl Iterator<Item: ToString>) {
    for member in members {
        assert_eq!(cache.run(&["SADD", key, &member.to_string()]).as_integer(), Some(1));
    }
}

fn members(cache: &mut Cache, request: &str) -> BTreeSet<String> {
    let listed = strings(&cache.call(request));
    let distinct: BTreeSet<_> = listed.iter().cloned().collect();
    assert_eq!(listed.len(), distinct.len(), "{request}");
    distinct
}

#[test]
fn sets_are_changed_and_combined() {
    converse(
        r#"
        SADD a 300 -9223372036854775808 1 1 -> 3
        SMEMBERS a -> ["-9223372036854775808", "1", "300"]
        SADD b 1 x 01 -> 3
        SMISMEMBER b 01 +1 1 -> [1, 0, 1]
        SINTER a b -> ["1"]
        SDIFF b a absent -> ["x", "01"]
        SINTERCARD 2 a a LIMIT 2 -> 2
        SINTERCARD 3 a a -> ERR Number of keys can't be greater than number of args
        SUNIONSTORE c a b -> 5
        SINTERSTORE c a absent -> 0
        EXISTS c -> 0
        SMOVE b c x -> 1
        SMOVE b c x -> 0
        SRANDMEMBER c -3 -> ["x", "x", "x"]
        SRANDMEMBER c -9223372036854775807 -> ERR value is out of range, at most 16777216 picks may repeat
        SSCAN b 0 MATCH 0* -> ["0", ["01"]]
        SPOP c 0 -> []
        SPOP c 9223372036854775807 -> ["x"]
        SPOP c -> nil
        SET s x -> OK
        SMOVE a s 1 -> WRONGTYPE Operation against a key holding the wrong kind of value
        SINTER absent s -> WRONGTYPE Operation against a key holding the wrong kind of value
        SCARD a -> 3
        "#,
    );
}

#[test]
fn encodings_change_where_they_do_in_redis() {
    let mut cache = Cache::new(1);
    add(&mut cache, "integers", 1000..1512);
    add(&mut cache, "mixed", 0..127);
    assert!(cache.integer("MEMORY USAGE integers") < 1100);
    cache.check(
        r#"
        OBJECT ENCODING integers -> "intset"
        SADD integers 5 -> 1
        OBJECT ENCODING integers -> "hashtable"
        SADD mixed x -> 1
        OBJECT ENCODING mixed -> "listpack"
        SADD mixed y -> 1
        OBJECT ENCODING mixed -> "hashtable"
        SINTERSTORE both mixed integers -> 1
        OBJECT ENCODING both -> "intset"
        "#,
    );
}

#[test]
fn random_commands_agree_with_a_model() {
    for (seed, range, texts) in [(1, 40, false), (2, 40, true), (3, 900, false), (4, 3000, true)] {
        let (mut cache, mut rng) = (Cache::seeded(2, seed), SmallRng::seed_from_u64(seed));
        let mut model = [BTreeSet::new(), BTreeSet::new()];
        for step in 0..12_000 {
            let (key, number) = (rng.random_range(0..2), rng.random_range(-range..range));
            let member = match number % 3 {
                0 if texts && number % 5 == 0 => {
                    format!("{number:x>width$}", width = 252 + (number & 7) as usize)
                }
                0 if texts => format!("{number:x>width$}", width = (number & 31) as usize),
                _ => (number << (number & 7i64).pow(2)).to_string(),
            };
            let (request, expected) = match rng.random_range(0..5) {
                0..=2 if step < 7000 => ("SADD", model[key].insert(member.clone())),
                3 => ("SISMEMBER", model[key].contains(&member)),
                4 => ("SREM", model[key].remove(&member)),
                _ => {
                    let popped = members(&mut cache, &format!("SPOP {key} 2"));
                    assert_eq!(popped.len(), model[key].len().min(2));
                    assert!(popped.iter().all(|member| model[key].remove(member)));
                    continue;
                }
            };
            assert_eq!(cache.integer(format!("{request} {key} {member}")), i64::from(expected));
            if step % 400 == 0 {
                cache.settle();
                assert_eq!(members(&mut cache, "SUNION 0 1"), &model[0] | &model[1]);
                assert_eq!(members(&mut cache, "SINTER 0 1"), &model[0] & &model[1]);
                assert_eq!(members(&mut cache, "SDIFF 0 1"), &model[0] - &model[1]);
                assert_eq!(members(&mut cache, "SDIFF 0 a b c d e f 1"), &model[0] - &model[1]);
            }
        }
    }
}

#[test]
fn a_large_set_and_its_copy_take_little_beyond_their_members() {
    let mut cache = Cache::new(1);
    add(&mut cache, "s", (0..5000).map(|n| format!("{n:x>36}")));
    cache.check("COPY s copy -> 1");
    for key in ["s", "copy"] {
        assert!(cache.integer(format!("MEMORY USAGE {key}")) < 5000 * (36 + 14));
        (100..5000).for_each(|n| cache.check(&format!("SREM {key} {n:x>36} -> 1")));
        assert!(cache.integer(format!("MEMORY USAGE {key}")) < 100 * 2 * (36 + 14));
    }
}

#[test]
fn a_scan_meets_every_member_that_stays() {
    let mut cache = Cache::new(1);
    add(&mut cache, "s", (0..6000).map(|n| format!("{}{n}", ["stays", "goes", "goes"][n % 3])));
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for step in 0.. {
        let reply = cache.call(format!("SSCAN s {cursor} COUNT 20 MATCH stays*"));
        let [next, found] = reply.as_slice().unwrap() else { panic!("{reply:?}") };
        seen.extend(strings(found));
        cursor = next.as_str().unwrap().to_owned();
        if cursor == "0" {
            break;
        }
        add(&mut cache, "s", (0..5).map(|n| format!("new{step}:{n}")));
        (0..90).for_each(|n| drop(cache.call(format!("SREM s goes{}", step * 90 + n))));
    }
    assert_eq!(seen.len(), 2000);
}

#[test]
fn random_members_are_fair_after_most_were_removed() {
    let mut cache = Cache::new(1);
    add(&mut cache, "s", 0..5000);
    (10..5000).for_each(|n| cache.check(&format!("SREM s {n} -> 1")));
    assert!(cache.integer("MEMORY USAGE s") < 1000);
    let mut counts = BTreeMap::new();
    for member in strings(&cache.call("SRANDMEMBER s -10000")) {
        *counts.entry(member).or_insert(0) += 1;
    }
    assert!(counts.values().all(|count| (850..1150).contains(count)), "{counts:?}");
    assert_eq!(members(&mut cache, "SRANDMEMBER s 7").len(), 7);
}

#[test]
fn a_full_shard_refuses_growth_and_loses_no_member() {
    let mut cache = Cache::new(2);
    let keys = ["a", "b", "c", "d"];
    let [from, to] = [0, 1]
        .map(|n| *keys.iter().find(|key| cache.layout.shard_of(0, key.as_bytes()) == n).unwrap());
    add(&mut cache, from, 0..2);
    cache.limit(MB, Policy::Noeviction);
    cache.fill(&format!("{{{to}}}"), 100, "");
    cache.check(&format!(
        "SADD {to} 1 -> {OOM}
        SMOVE {from} {to} 1 -> {OOM}
        SUNIONSTORE {to} {from} -> {OOM}
        SCARD {from} -> 2
        EXISTS {to} -> 0"
    ));
}

#[test]
fn evicting_a_large_set_frees_it_elsewhere_and_spares_the_other_keys() {
    let mut cache = Cache::limited(4 * MB, Policy::AllkeysLru);
    add(&mut cache, "large", 0..170_000);
    cache.advance(60_000);
    cache.set_many("small", 20, 100, "");
    cache.limit(2 * MB, Policy::AllkeysLru);
    cache.configure(|settings| settings.samples = 64);
    while cache.shards[0].background_step() {}
    assert_eq!((cache.evicted(), cache.integer("DBSIZE")), (1, 20));
    assert_eq!(cache.shards[0].take_garbage().len(), 1);
}
