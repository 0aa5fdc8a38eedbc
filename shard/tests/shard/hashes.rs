//! The hash commands, and the expiry of fields.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy;
use slotcache_shard::observe::{Class, Event};

use crate::cache::{Cache, MB, OOM, converse, strings};

#[test]
fn fields_are_stored_read_and_deleted() {
    converse(
        r#"
        HSET h a 1 b two a 007 -> 2
        HMSET h c "" -> OK
        HSETNX h c 3 -> 0
        HSET h a 1 b -> ERR wrong number of arguments for 'hset' command
        HMGET h a z c -> ["007", nil, ""]
        HGETALL h -> ["a", "007", "b", "two", "c", ""]
        HSCAN h 0 MATCH [ab] NOVALUES -> ["0", ["a", "b"]]
        HRANDFIELD h 9 -> ["a", "b", "c"]
        HSTRLEN h b -> 3
        HINCRBY h a 1 -> ERR hash value is not an integer
        HINCRBY h n 9223372036854775807 -> 9223372036854775807
        HINCRBY h n 1 -> ERR increment or decrement would overflow
        HINCRBYFLOAT h f 0.1 -> "0.1"
        HINCRBYFLOAT h f 0.2 -> "0.3"
        HINCRBYFLOAT h f inf -> ERR value is NaN or Infinity
        HDEL h n f f z -> 2
        HGETDEL h FIELDS 3 a a b -> ["007", nil, "two"]
        HRANDFIELD h -2 WITHVALUES -> ["c", "", "c", ""]
        HDEL h c -> 1
        EXISTS h -> 0
        "#,
    );
}

#[test]
fn a_few_long_values_cost_little_and_have_the_encoding_that_redis_gives_them() {
    let (mut cache, long) = (Cache::new(1), "v".repeat(100));
    for count in 1..=20 {
        cache.call(format!("HSET h f{count:02} {}", if count <= 8 { &long[..] } else { "v" }));
        cache.check(&format!("OBJECT ENCODING h -> \"hashtable\"\nHGET h f01 -> \"{long}\""));
        assert!(count > 16 || cache.integer("MEMORY USAGE h") < 64 + 110 * count);
    }
}

#[test]
fn deadlines_are_set_under_conditions() {
    converse(
        r#"
        HSET h a 1 b 2 c 3 -> 3
        HPEXPIRE h 1500 FIELDS 2 a z -> [1, -2]
        OBJECT ENCODING h -> "listpackex"
        HTTL h FIELDS 3 a b z -> [2, -1, -2]
        HEXPIRE h 10 GT FIELDS 2 a b -> [1, 0]
        HEXPIRE h 20 FIELDS 2 a b LT -> [0, 1]
        HINCRBY h a 1 -> 2
        HSET h b 2 -> 0
        HPTTL h FIELDS 2 a b -> [10000, -1]
        HSETEX h FXX KEEPTTL FIELDS 1 a 5 -> 1
        HSETEX h FNX EX 5 FIELDS 2 a 6 d 7 -> 0
        HGETEX h PX 7 FIELDS 2 b d -> ["2", nil]
        HPERSIST h FIELDS 3 a b c -> [1, 1, -1]
        HEXPIRE h 0 FIELDS 2 a a -> [2, -2]
        HSETEX h EX 0 FIELDS 2 b 1 c 1 -> 1
        EXISTS h -> 0
        HEXPIRE h -1 FIELDS 1 a -> ERR invalid expire time, must be >= 0
        HPEXPIREAT h 70368744177664 FIELDS 1 a -> ERR invalid expire time in 'hpexpireat' command
        HEXPIRE h 1 NX XX FIELDS 1 a -> ERR Multiple condition flags specified
        HEXPIRE h 1 FIELDS 2147483647 a -> ERR wrong number of arguments
        HGETEX h FIELDS 1 a EX -> ERR missing expire time
        HSETEX h PERSIST FIELDS 1 a b -> ERR unknown argument: PERSIST
        "#,
    );
}

/// Gives `key` the fields `0..count`, of which field `n` lives for `lifetime(n)` milliseconds.
fn fill(cache: &mut Cache, key: &str, count: usize, lifetime: impl Fn(usize) -> usize) {
    for n in 0..count {
        assert_eq!(cache.integer(format!("HSETEX {key} PX {} FIELDS 1 {n} v", lifetime(n))), 1);
    }
}

#[test]
fn a_hash_whose_fields_have_all_expired_is_never_seen() {
    let questions = [
        "EXISTS h -> 0",
        "TYPE h -> none",
        "KEYS * -> []",
        "RANDOMKEY -> nil",
        "HLEN h -> 0",
        "SADD h m -> 1",
        "RENAME h g -> ERR no such key",
    ];
    for (count, question) in [3, 2000].into_iter().flat_map(|n| questions.map(|q| (n, q))) {
        let mut cache = Cache::new(1);
        fill(&mut cache, "h", count + 1, |n| if n == count { 9999 } else { 1 + n });
        cache.check(&format!("HDEL h {count} -> 1"));
        cache.advance(count as i64 + 1);
        cache.check(question);
        cache.settle();
        assert_eq!(cache.stat(|stats| stats.expired_subkeys), count as u64);
    }
}

#[test]
fn a_backlog_of_expired_fields_is_hidden_and_goes_in_small_steps() {
    let mut cache = Cache::new(1);
    fill(&mut cache, "h", 20_000, |n| 1 + n);
    cache.check("HSET h live 1 -> 1");
    cache.advance(30_000);
    cache.check(
        r#"
        HGET h 19999 -> nil
        HKEYS h -> ["live"]
        HSCAN h 0 COUNT 99999 -> ["0", ["live", "1"]]
        HSETNX h 19998 new -> 1
        HDEL h 19997 19998 -> 1
        "#,
    );
    assert!(cache.shards[0].background_step());
    assert!(cache.stat(|stats| stats.expired_subkeys) < 1000);
    cache.check("HRANDFIELD h 5 -> [\"live\"]\nHLEN h -> 1");
    assert_eq!(cache.stat(|stats| stats.expired_subkeys), 20_000);
    assert!(cache.integer("MEMORY USAGE h") < 1000);
}

#[test]
fn active_expiry_follows_a_hash_wherever_it_goes() {
    let moves = [
        ("RENAME h g", 1),
        ("MOVE h 3", 1),
        ("COPY h g DB 2", 2),
        ("SWAPDB 0 5", 1),
        ("EXPIRE h 9999", 1),
        ("SET h string", 0),
        ("DEL h", 0),
        ("FLUSHALL", 0),
    ];
    for (count, (command, hashes)) in [2, 600].into_iter().flat_map(|n| moves.map(|m| (n, m))) {
        let mut cache = Cache::new(3);
        fill(&mut cache, "h", count, |n| 100 + n);
        cache.call(command);
        cache.settle();
        let databases = cache.shards.iter().flat_map(|shard| shard.report().databases);
        assert_eq!(databases.map(|db| db.subexpiry).sum::<usize>(), hashes, "{command}");
        let due = cache.shards.iter().filter_map(|shard| shard.background_due());
        assert_eq!(due.filter(|&due| due <= cache.now() + 200).count(), hashes, "{command}");

        cache.advance(1000);
        cache.settle();
        assert_eq!(cache.stat(|stats| stats.expired_subkeys) as usize, count * hashes, "{command}");
        assert!(hashes == 0 || cache.used_memory() == 0, "{command}");
    }
}

#[test]
fn expiry_is_announced() {
    let mut cache = Cache::new(1);
    cache.configure(|settings| settings.notified = Class::HASH | Class::GENERIC);
    fill(&mut cache, "h", 2, |n| 10 + 100 * n);
    for _ in 0..2 {
        cache.advance(100);
        cache.settle();
    }
    let names = cache.shards[0].observers.take_events().map(|event| match event {
        Event::Notification { name, .. } => name,
        _ => "other",
    });
    let expected = ["hset", "hexpire", "hset", "hexpire", "hexpired", "hexpired", "del"];
    assert_eq!(names.collect::<Vec<_>>(), expected);
}

#[test]
fn a_full_shard_refuses_growth_until_fields_expire() {
    let mut cache = Cache::limited(MB, Policy::Noeviction);
    fill(&mut cache, "timed", 3000, |_| 10);
    cache.check("HSET h a 1 -> 1\nHSET timed live 1 -> 1");
    cache.fill("filler", 100, "");
    cache.check(&format!("HSET h b 1 -> {OOM}"));
    cache.check("HLEN h -> 1");
    cache.advance(11);
    cache.check("HSET h b 1 -> 1");
}

#[test]
fn random_commands_agree_with_a_model() {
    for (seed, names) in [(1, 8), (2, 100), (3, 1500), (4, 4000)] {
        let (mut cache, mut rng) = (Cache::seeded(1, seed), SmallRng::seed_from_u64(seed));
        let mut model = BTreeMap::<String, (String, Option<u64>)>::new();
        for step in 0..12_000 {
            let (now, number) = (cache.now(), rng.random_range(0..names));
            let name = if number % 2 == 0 { number.to_string() } else { format!("f{number}") };
            let value = "7".repeat(rng.random_range(1..40));
            let at = now + rng.random_range(1..names);
            let old = model.get(&name).map(|(_, deadline)| *deadline);
            let (request, reply) = match rng.random_range(0..8) {
                0 => {
                    model.insert(name.clone(), (value.clone(), None));
                    (format!("HSET h {name} {value}"), u8::from(old.is_none()).to_string())
                }
                1..=3 => {
                    model.insert(name.clone(), (value.clone(), Some(at)));
                    (format!("HSETEX h PXAT {at} FIELDS 1 {name} {value}"), "1".into())
                }
                4 => {
                    (format!("HDEL h {name}"), u8::from(model.remove(&name).is_some()).to_string())
                }
                5 => {
                    model.entry(name.clone()).and_modify(|field| field.1 = Some(at));
                    let reply = if old.is_some() { "[1]" } else { "[-2]" };
                    (format!("HPEXPIREAT h {at} FIELDS 1 {name}"), reply.into())
                }
                6 => {
                    model.entry(name.clone()).and_modify(|field| field.1 = None);
                    let code = old.map_or(-2, |deadline| deadline.map_or(-1, |_| 1));
                    (format!("HPERSIST h FIELDS 1 {name}"), format!("[{code}]"))
                }
                _ => {
                    cache.advance(1);
                    model.retain(|_, (_, deadline)| deadline.is_none_or(|at| at > now));
                    ("HLEN h".into(), model.len().to_string())
                }
            };
            cache.check(&format!("{request} -> {reply}"));
            if step % 500 == 0 {
                cache.settle();
                let all = strings(&cache.call("HGETALL h"));
                let stored: BTreeSet<_> = all.chunks(2).map(|pair| (&pair[0], &pair[1])).collect();
                assert_eq!(stored, model.iter().map(|(name, field)| (name, &field.0)).collect());
            }
        }
    }
}
