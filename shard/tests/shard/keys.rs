//! The commands for keys of any type, and for databases. Expected replies are Redis 8.8's.

use std::collections::HashSet;

use slotcache_shard::Policy;

use crate::cache::{COMMANDS, Cache, MB, converse, show};

#[test]
fn counting_and_deleting() {
    converse(
        "MSET a 1 b 2 c 3 -> OK
        EXISTS a a none b -> 3
        TOUCH a none c -> 2
        TYPE a -> string
        TYPE none -> none
        DEL a a none -> 1
        UNLINK b c -> 2
        RANDOMKEY -> nil",
    );
}

#[test]
fn deadlines() {
    converse(
        "EXPIRE a 10 -> 0
        TTL a -> -2
        SET a 1 -> OK
        EXPIRETIME a -> -1
        PERSIST a -> 0
        PEXPIRE a 1499 -> 1
        TTL a -> 1
        PEXPIREAT a 1800000001500 -> 1
        TTL a -> 2
        EXPIRETIME a -> 1800000002
        EXPIREAT a 9223372036854775 -> 1
        PEXPIRETIME a -> 9223372036854775000
        PERSIST a -> 1
        PTTL a -> -1
        EXPIRE a 9223372036854775 -> ERR invalid expire time in 'expire' command
        EXPIREAT a -9223372036854775808 -> ERR invalid expire time in 'expireat' command
        PEXPIRE a 9223372036854775807 -> ERR invalid expire time in 'pexpire' command
        EXPIRE a x -> ERR value is not an integer or out of range
        EXPIRE a 0 -> 1
        SET b 1 -> OK
        PEXPIRE b -9223372036854775808 -> 1
        DBSIZE -> 0",
    );
}

#[test]
fn conditional_deadlines() {
    converse(
        "SET a 1 -> OK
        EXPIRE a 10 XX -> 0
        EXPIRE a 10 GT -> 0
        EXPIRE a 10 XX LT -> 0
        EXPIRE a 10 LT -> 1
        EXPIRE a 20 NX -> 0
        EXPIRE a 10 GT -> 0
        EXPIRE a 10 LT -> 0
        EXPIRE a -1 GT -> 0
        EXPIRE a 20 gt xx -> 1
        TTL a -> 20
        EXPIRE a x Soon -> ERR Unsupported option Soon
        EXPIRE a 1 bientôt -> ERR Unsupported option bientôt
        EXPIRE a 1 NX GT -> ERR NX and XX, GT or LT options at the same time are not compatible
        EXPIRE a 1 GT LT -> ERR GT and LT options at the same time are not compatible",
    );
}

#[test]
fn renaming() {
    converse(
        r#"
        RENAME a a -> ERR no such key
        RENAMENX a b -> ERR no such key
        SET a 1 EX 10 -> OK
        SET b 2 EX 20 -> OK
        RENAME a a -> OK
        RENAMENX a a -> 0
        RENAMENX a b -> 0
        RENAMENX a longer -> 1
        RENAME longer b -> OK
        MGET a longer b -> [nil, nil, "1"]
        TTL b -> 10
        SET c 3 -> OK
        RENAME c b -> OK
        TTL b -> -1
        "#,
    );
}

#[test]
fn copying_and_moving() {
    converse(
        r#"
        COPY a b -> 0
        MOVE a 1 -> 0
        SET a 1 EX 10 -> OK
        SET b 2 -> OK
        COPY a b -> 0
        COPY a b REPLACE -> 1
        TTL b -> 10
        COPY a a DB 1 -> 1
        MOVE a 1 -> 0
        MOVE b 1 -> 1
        KEYS * -> ["a"]
        SWAPDB 0 1 -> OK
        MGET a b -> ["1", "1"]
        TTL b -> 10
        COPY a a -> ERR source and destination objects are the same
        MOVE a 0 -> ERR source and destination objects are the same
        MOVE a 16 -> ERR DB index is out of range
        COPY a b DB -1 -> ERR DB index is out of range
        COPY a b DB -> ERR syntax error
        MOVE a x -> ERR value is not an integer or out of range
        MOVE a 2147483648 -> ERR value is out of range, value must between -2147483648 and 2147483647
        "#,
    );
}

#[test]
fn databases() {
    converse(
        "MSET a 1 b 2 c 3 -> OK
        MOVE a 15 -> 1
        SWAPDB 0 0 -> OK
        DBSIZE -> 2
        FLUSHDB async -> OK
        DBSIZE -> 0
        SWAPDB 15 0 -> OK
        DBSIZE -> 1
        MOVE a 3 -> 1
        FLUSHALL SYNC -> OK
        SWAPDB 0 3 -> OK
        DBSIZE -> 0
        FLUSHALL now -> ERR syntax error
        FLUSHDB SYNC SYNC -> ERR syntax error
        SWAPDB x 99 -> ERR invalid first DB index
        SWAPDB 99 x -> ERR invalid second DB index
        SWAPDB 0 16 -> ERR DB index is out of range",
    );
}

#[test]
fn objects() {
    converse(
        r#"
        MSET a -12 b 012 -> OK
        SETRANGE c 44 x -> 45
        OBJECT ENCODING a -> "int"
        OBJECT ENCODING b -> "embstr"
        OBJECT ENCODING c -> "raw"
        OBJECT ENCODING none -> nil
        OBJECT REFCOUNT a -> 1
        OBJECT FREQ none -> nil
        MEMORY USAGE c SAMPLES 0 -> 60
        MEMORY USAGE none -> nil
        MEMORY USAGE c SAMPLES -1 -> ERR syntax error
        MEMORY USAGE c SAMPLES -> ERR syntax error
        "#,
    );
}

#[test]
fn idle_time_follows_uses_and_not_questions() {
    let mut cache = Cache::new(1);
    cache.check("MSET a 1 b 1 -> OK");
    cache.advance(90_000);
    cache.check("EXISTS a -> 1 \n TTL a -> -1 \n TYPE a -> string \n OBJECT IDLETIME a -> 90");
    cache.check("STRLEN a -> 1 \n OBJECT IDLETIME a -> 0");
    cache.caller.no_touch = true;
    cache.check(
        "STRLEN b -> 1 \n OBJECT IDLETIME b -> 90 \n TOUCH b -> 1 \n OBJECT IDLETIME b -> 0",
    );
    assert!(
        show(&cache.call("OBJECT FREQ a")).starts_with("ERR An LFU maxmemory policy is not sel")
    );
}

#[test]
fn frequency_rises_with_use_and_decays_with_time() {
    let mut cache = Cache::new(4);
    cache.limit(MB, Policy::AllkeysLfu);
    cache.configure(|settings| settings.lfu_log_factor = 0);
    cache.check("SET a 1 -> OK \n OBJECT FREQ a -> 5 \n TOUCH a a a -> 3 \n OBJECT FREQ a -> 8");
    cache.advance(3 * 60_000);
    cache.check("OBJECT FREQ a -> 5 \n RENAME a b -> OK \n OBJECT FREQ b -> 6");
    assert!(
        show(&cache.call("OBJECT IDLETIME b")).starts_with("ERR An LFU maxmemory policy is sel")
    );
}

#[test]
fn only_reads_count_hits_and_misses() {
    let cases = [
        ("MGET a none a", (2, 1)),
        ("EXISTS a none", (1, 1)),
        ("TTL none", (0, 1)),
        ("LCS a none", (1, 1)),
        ("GETSET a 2", (1, 0)),
        ("SET none 2 GET", (0, 1)),
        ("SET a 2 IFEQ 1", (1, 0)),
        ("SET none 2 IFEQ 1", (0, 0)),
        ("DELEX none IFEQ 1", (0, 1)),
        ("COPY a b", (1, 0)),
        ("SET a 2 XX", (0, 0)),
        ("INCR a", (0, 0)),
        ("APPEND none 1", (0, 0)),
        ("EXPIRE a 1", (0, 0)),
        ("RENAME a b", (0, 0)),
        ("DEL a none", (0, 0)),
        ("MEMORY USAGE a", (0, 0)),
    ];
    for (request, expected) in cases {
        let mut cache = Cache::new(2);
        cache.call("SET a 1");
        cache.call(request);
        let counted =
            (cache.stat(|stats| stats.keyspace_hits), cache.stat(|stats| stats.keyspace_misses));
        assert_eq!(counted, expected, "{request}");
    }
}

#[test]
fn randomkey_reaches_every_key() {
    for count in [1, 10, 200] {
        let mut cache = Cache::new(3);
        cache.set_many("key", count, 1, "");
        let seen: HashSet<_> = (0..30 * count).map(|_| show(&cache.call("RANDOMKEY"))).collect();
        assert_eq!(seen.len(), count);
    }
}

/// The harness checks that each reply is whole and that only declared shards are touched.
#[test]
fn every_command_answers_odd_arguments() {
    let odd = ["", "a", "1", "-1", "9223372036854775807", "-9223372036854775808", "ex"];
    let mut cache = Cache::new(5);
    for command in COMMANDS.values() {
        for count in 0..=4 {
            for combination in 0..odd.len().pow(count) {
                let picks = (0..count).map(|at| odd[combination / odd.len().pow(at) % odd.len()]);
                let words: Vec<_> = command.spec.name.split('|').chain(picks).collect();
                if command.spec.accepts_arg_count(words.len()) {
                    cache.check("MSET a 1 1 text -> OK");
                    cache.run(&words);
                }
            }
        }
    }
    cache.settle();
}

#[test]
fn deleting_stays_lazy_but_replacing_cannot_pile_up_garbage() {
    const VALUE_BYTES: usize = 3 << 20;
    let waiting = |cache: &mut Cache| cache.shards[0].take_garbage().len();
    let mut cache = Cache::new(1);
    for key in 0..20 {
        cache.call(format!("SETRANGE {key} {VALUE_BYTES} x"));
    }
    for key in 0..20 {
        assert_eq!(cache.integer(format!("UNLINK {key}")), 1);
    }
    assert_eq!(waiting(&mut cache), 20);

    for removal in ["SET k small", "UNLINK k", "FLUSHALL ASYNC", "PEXPIRE k 1"] {
        for _ in 0..20 {
            cache.call(format!("SETRANGE k {VALUE_BYTES} x"));
            cache.call(removal);
            cache.advance(2);
        }
        assert!((1..=4).contains(&waiting(&mut cache)), "{removal}");
    }
}
