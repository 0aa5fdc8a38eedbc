//! What expires, is hidden and is evicted in each role.

use std::collections::BTreeSet;

use proto::Value;
use slotcache_shard::{Policy, Role};

use super::spell;
use crate::cache::{Cache, KB, OOM, strings};

/// A replica, after `commands` and 100 milliseconds.
fn replica(commands: &[&str]) -> Cache {
    let mut cache = Cache::journalled(2, 1);
    commands.iter().for_each(|command| _ = cache.call(command));
    cache.take_effects();
    cache.set_role(Role::Replica);
    cache.advance(100);
    cache
}

#[test]
fn a_replica_hides_expired_keys_and_keeps_them() {
    let mut cache = replica(&[
        "SET string v PX 5",
        "SADD set a",
        "PEXPIRE set 5",
        "HSETEX hash PX 5 FIELDS 1 f v",
    ]);
    cache.check(
        r#"GET string -> nil
        EXISTS string set hash -> 0
        PTTL string -> -2
        SUNION set set -> []
        BITCOUNT string -> 0
        TYPE hash -> none
        HGET hash f -> nil
        HRANDFIELD hash -> nil
        DUMP hash -> nil
        KEYS * -> []
        SCAN 0 COUNT 100 -> ["0", []]
        RANDOMKEY -> nil"#,
    );
    cache.settle();
    assert!(cache.shards.iter().all(|shard| shard.background_due().is_none()));
    assert_eq!((cache.integer("DBSIZE"), cache.take_effects().len()), (3, 0));

    cache.set_role(Role::Replaying);
    cache.check("PERSIST string -> 1\n DEL set -> 1");
    cache.set_role(Role::Master);
    cache.settle();
    cache.check("GET string -> \"v\"\n DBSIZE -> 1");
}

#[test]
fn randomkey_finds_the_one_live_key_of_a_replica() {
    let mut cache = Cache::new(2);
    cache.set_many("expired", 3000, 1, "PX 5");
    cache.call("SET live v");
    cache.set_role(Role::Replica);
    cache.advance(10);
    cache.check(r#"RANDOMKEY -> "live""#);
}

#[test]
fn a_replica_hides_expired_fields_of_packed_and_large_hashes() {
    for len in [6, 600] {
        let lifetime = |field| if field % 3 == 0 { 5000 + field } else { 1 + field * 7 % 90 };
        let commands: Vec<_> = (0..len)
            .map(|field| format!("HSETEX h PX {} FIELDS 1 {field} v", lifetime(field)))
            .collect();
        let mut cache = replica(&commands.iter().map(String::as_str).collect::<Vec<_>>());
        let live: BTreeSet<_> = (0..len).step_by(3).map(|field| field.to_string()).collect();
        cache.check(&format!(
            r#"HLEN h -> {}
            HMGET h 0 1 -> ["v", nil]
            HEXISTS h 1 -> 0
            HSTRLEN h 1 -> 0
            HTTL h FIELDS 1 1 -> [-2]"#,
            live.len()
        ));
        let scanned = cache.call("HSCAN h 0 COUNT 1000 NOVALUES").as_slice().unwrap()[1].clone();
        let lists = ["HKEYS h", "HRANDFIELD h 1000", "HRANDFIELD h -5000"].map(|it| cache.call(it));
        for fields in lists.iter().chain([&scanned]) {
            assert_eq!(BTreeSet::from_iter(strings(fields)), live);
        }
        let Value::Bulk(payload) = cache.call("DUMP h") else { panic!("no payload") };
        cache.settle();
        assert!(cache.take_effects().is_empty());

        cache.set_role(Role::Replaying);
        cache.run(&[&b"RESTORE"[..], b"copy", b"0", &payload]);
        assert_eq!((cache.integer("HLEN h"), cache.integer("HLEN copy")), (len, len / 3));
    }
}

#[test]
fn a_write_on_a_replica_removes_the_expired_keys_that_it_meets() {
    let mut cache = replica(&[
        "SET counter 5 PX 5",
        "SADD source a",
        "PEXPIRE source 5",
        "HSETEX hash PX 5 FIELDS 1 f 5",
        "HSET hash other 1",
    ]);
    let mut effects = Vec::new();
    for line in ["INCR counter -> 1", "SUNIONSTORE union source -> 0", "HINCRBY hash f 1 -> 1"] {
        cache.check(line);
        effects.extend(cache.take_effects().iter().map(|effect| spell(&effect.words)));
    }
    let expected = ["DEL counter", "INCR counter", "DEL source", "HDEL hash f", "HINCRBY hash f 1"];
    assert_eq!(effects, expected);
}

#[test]
fn a_replay_stores_deadlines_that_have_passed() {
    let mut cache = Cache::new(2);
    cache.set_role(Role::Replaying);
    cache.check(
        r#"SET a 1 PXAT 5 -> OK
        INCR a -> 2
        RENAME a b -> OK
        PEXPIREAT b 0 -> 1
        COPY b c -> 1
        HSETEX h PXAT 5 FIELDS 2 f 1 g 1 -> 1
        HPEXPIREAT h 0 FIELDS 1 g -> [1]
        HINCRBY h f 1 -> 2
        HGETALL h -> ["f", "2", "g", "1"]"#,
    );
    cache.settle();
    assert_eq!(cache.keys("*"), ["b", "c", "h"]);
    cache.set_role(Role::Master);
    cache.settle();
    cache.check("DBSIZE -> 0");
}

#[test]
fn the_limit_applies_only_to_a_master() {
    for role in [Role::Replica, Role::Replaying] {
        let mut cache = Cache::limited(200 * KB, Policy::Noeviction);
        cache.set_role(role);
        cache.set_many("large", 1, 300 * KB, "");
        cache.set_many("small", 300, KB, "");
        cache.limit(200 * KB, Policy::AllkeysLru);
        cache.settle();
        assert_eq!((cache.integer("DBSIZE"), cache.shards[0].is_full()), (301, false));

        cache.set_role(Role::Master);
        cache.settle();
        assert!(cache.used_memory() <= 200 * KB);
        cache.limit(KB, Policy::Noeviction);
        cache.check(&format!("SET k v -> {OOM}"));
    }
}
