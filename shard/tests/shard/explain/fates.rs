//! Why a key is missing.

use slotcache_shard::Policy::{self, *};
use slotcache_shard::explain::Reason::*;
use slotcache_shard::explain::{Departure, Fate, Reason, fate};
use slotcache_shard::{Role, Victims};

use crate::cache::{Cache, MB, OOM, START_MS, show};

const START: u64 = START_MS / 1000;
const UNKNOWN: Fate = Fate::Unknown { since: START };

impl Cache {
    fn fate(&self, key: &str) -> Fate {
        fate(&self.all(), &self.layout, self.caller.db, key.as_bytes())
    }
}

fn gone(reason: Reason, second: u64) -> Fate {
    Fate::Gone(Departure { reason, unix_second: START + second, is_certain: true })
}

#[test]
fn each_way_of_leaving_has_its_reason_and_time() {
    for (before, removal, reason) in [
        ("SET k 1", "DEL k", Deleted),
        ("SET k 1", "UNLINK k", Deleted),
        ("SET k 1", "GETDEL k", Deleted),
        ("SET k 1", "EXPIRE k -1", Deleted),
        ("SET k 1", "SINTERSTORE k none", Deleted),
        ("SET k 1", "RENAME k new", Deleted),
        ("SET k 1", "MOVE k 1", Deleted),
        ("RPUSH k 1", "LPOP k", Deleted),
        ("SET k 1", "FLUSHALL", Flushed),
        ("SET k 1", "FLUSHDB ASYNC", Flushed),
        ("SET k 1", "SWAPDB 1 0", Flushed),
        ("SET k 1 PX 6500", "GET k", Expired),
        ("SET k 1 PX 6500", "FLUSHALL", Expired),
        ("HSETEX k PX 6500 FIELDS 1 f v", "HGET k f", Expired),
    ] {
        let mut cache = Cache::new(16);
        assert_eq!(cache.fate("k"), UNKNOWN);
        cache.call(before);
        assert_eq!(cache.fate("k"), Fate::Present);
        cache.advance(7000);
        cache.call(removal);
        cache.advance(60_000);
        assert_eq!(cache.fate("k"), gone(reason, 7), "{removal}");
        assert_eq!(cache.fate("other"), UNKNOWN, "{removal}");
        cache.caller.db = 2;
        assert_eq!(cache.fate("k"), UNKNOWN, "{removal}");
    }
}

#[test]
fn an_expired_key_is_known_before_and_after_it_is_reclaimed() {
    let mut cache = Cache::new(2);
    cache.check("SET k 1 PX 2500 -> OK");
    cache.advance(2600);
    assert_eq!(cache.fate("k"), gone(Expired, 2));
    cache.settle();
    assert_eq!((cache.stat(|stats| stats.expired_keys), cache.fate("k")), (1, gone(Expired, 2)));
}

#[test]
fn a_replica_takes_the_deletion_of_an_overdue_key_for_its_expiry() {
    let mut cache = Cache::new(1);
    cache.shards[0].set_role(Role::Replaying);
    cache.check("SET due 1 EX 1 -> OK \n SET early 1 EX 100 -> OK");
    cache.advance(1100);
    cache.check("DEL due early -> 2");
    assert_eq!([cache.fate("due"), cache.fate("early")], [gone(Expired, 1), gone(Deleted, 1)]);
}

#[test]
fn a_write_that_finds_no_room_is_remembered_for_each_key_that_it_would_have_made() {
    let mut cache = Cache::pooled(16, 2 * MB, Noeviction);
    let accepted = cache.fill("key", 1000, "");
    assert_eq!(cache.fate(&format!("key:{accepted}")), gone(Refused, 0));
    for write in ["MSET a 1 key:0 1 b 1", "LPUSH c 1", "SUNIONSTORE d source", "INCR e"] {
        assert_eq!(show(&cache.call(write)), OOM);
    }
    assert_eq!(["a", "b", "c", "d", "e"].map(|key| cache.fate(key)), [gone(Refused, 0); 5]);
    assert_eq!([cache.fate("key:0"), cache.fate("source")], [Fate::Present, UNKNOWN]);
}

#[test]
fn the_latest_departure_is_the_one_that_counts() {
    let mut cache = Cache::new(1);
    for (day, removal, reason) in [(1, "DEL k", Deleted), (2, "FLUSHDB", Flushed)] {
        cache.call("SET k 1");
        cache.advance(86_400_000);
        cache.call(removal);
        assert_eq!(cache.fate("k"), gone(reason, day * 86_400));
    }
}

#[test]
fn a_large_flush_is_noted_as_a_whole() {
    let mut cache = Cache::new(1);
    cache.set_many("key", 2000, 10, "");
    cache.check("DEL key:0 -> 1 \n SET key:0 again -> OK \n FLUSHDB -> OK");
    let flushed = Departure { reason: Flushed, unix_second: START, is_certain: false };
    assert_eq!([cache.fate("key:0"), cache.fate("key:1")], [Fate::Gone(flushed); 2]);
    cache.check("SET key:0 again -> OK \n DEL key:0 -> 1");
    assert_eq!(cache.fate("key:0"), gone(Deleted, 0));
    cache.caller.db = 1;
    assert_eq!(cache.fate("key:1"), UNKNOWN);
}

#[test]
fn every_policy_says_how_long_its_victims_had_been_idle() {
    for &policy in Policy::ALL.iter().filter(|policy| policy.victims() != Victims::None) {
        let mut cache = Cache::pooled(16, 16 * MB, policy);
        let mut written = Vec::new();
        while cache.evicted() < 300 {
            let key = format!("key:{}", written.len());
            assert!(cache.try_set(&key, 4000, "EX 100000"));
            written.push((key, cache.now() / 1000));
            cache.advance(50);
        }
        let (mut evicted, is_lfu) = (0, matches!(policy, AllkeysLfu | VolatileLfu));
        for (key, second) in &written {
            match cache.fate(key) {
                Fate::Present => continue,
                Fate::Gone(Departure { reason: Evicted { idle_seconds }, unix_second, .. }) => {
                    let error = idle_seconds.abs_diff(unix_second - second);
                    assert!(error <= if is_lfu { 60 } else { 0 }, "{policy}: {key} by {error} s");
                }
                other => panic!("{policy}: {key} is {other:?}"),
            }
            evicted += 1;
        }
        assert_eq!(evicted, cache.evicted(), "{policy}");
        let mean_bytes = cache.stat(|stats| stats.evicted_bytes) / evicted;
        assert!((4000..4200).contains(&mean_bytes), "{mean_bytes}");
    }
}

#[test]
fn it_says_how_far_back_it_remembers() {
    let mut cache = Cache::limited(MB, AllkeysLru);
    for id in 0..5000 {
        cache.check(&format!("SET key:{id} 1 -> OK \n DEL key:{id} -> 1"));
        cache.advance(1000);
    }
    let Fate::Unknown { since } = cache.fate("key:0") else { panic!("it forgot nothing") };
    assert!((3500..4000).contains(&(since - START)), "{}", since - START);
    for id in 0..5000 {
        let expected = if START + id > since { gone(Deleted, id) } else { Fate::Unknown { since } };
        assert_eq!(cache.fate(&format!("key:{id}")), expected);
    }
}
