//! Strings as bits.

use std::sync::atomic::Ordering;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy;
use slotcache_shard::observe::Watch;

use crate::cache::{Cache, KB, OOM, converse};

#[test]
fn single_bits() {
    converse(
        r#"
        GETBIT k 100 -> 0
        SETBIT k 9 1 -> 0
        SETBIT k 9 1 -> 1
        SETBIT k 23 0 -> 0
        GET k -> "\x00@\x00"
        SETBIT k 9 0 -> 1
        BITPOS k 1 -> -1
        SETBIT k 0 2 -> ERR bit is not an integer or out of range
        SETBIT k -1 1 -> ERR bit offset is not an integer or out of range
        GETBIT k 4294967296 -> ERR bit offset is not an integer or out of range
        SET ones "\xff\xff" -> OK
        BITPOS ones 0 -> 16
        BITPOS ones 0 0 -1 -> -1
        BITPOS none 0 -> 0
        BITCOUNT ones -9223372036854775808 9223372036854775807 BIT -> 16
        BITCOUNT ones -5 -6 -> 0
        BITCOUNT ones 0 -> ERR syntax error
        "#,
    );
}

#[test]
fn ranges_agree_with_a_bit_by_bit_search() {
    let (mut rng, mut cache) = (SmallRng::seed_from_u64(1), Cache::new(1));
    for _ in 0..500 {
        let mut text = vec![if rng.random() { 0 } else { 0xff_u8 }; 400];
        for _ in 0..3 {
            text[rng.random_range(0..400)] = rng.random();
        }
        cache.run(&[&b"SET"[..], b"k", &text]);
        let first = rng.random_range(0..3200);
        let last = (first + rng.random_range(0..4096) / rng.random_range(1..200)).min(3199);
        let bit = |at: usize| text[at / 8] >> (7 - at % 8) & 1;
        let ones = (first..=last).filter(|&at| bit(at) == 1).count();
        assert_eq!(cache.integer(format!("BITCOUNT k {first} {last} BIT")), ones as i64);
        for wanted in [0, 1] {
            let found = (first..=last).find(|&at| bit(at) == wanted).map_or(-1, |at| at as i64);
            assert_eq!(cache.integer(format!("BITPOS k {wanted} {first} {last} BIT")), found);
        }
    }
}

#[test]
fn operations_pad_shorter_strings_with_zeros() {
    converse(
        r#"
        MSET a "\x0f\xff" b "\x33" c "\x55" -> OK
        BITOP AND and a b c -> 2
        BITOP OR or a b c -> 2
        BITOP XOR xor a b c -> 2
        BITOP NOT not a -> 2
        MGET and or xor not -> ["\x01\x00", "\x7f\xff", "i\xff", "\xf0\x00"]
        BITOP DIFF diff a b c -> 2
        BITOP DIFF1 diff1 a b c -> 2
        BITOP ANDOR andor a b c -> 2
        BITOP ONE one a b c -> 2
        MGET diff diff1 andor one -> ["\x08\xff", "p\x00", "\x07\x00", "h\xff"]
        SETBIT long 200000 1 -> 0
        BITOP OR long long a -> 25001
        BITCOUNT long -> 13
        BITOP OR long none -> 0
        EXISTS long -> 0
        BITOP NOT d a b -> ERR BITOP NOT must be called with a single source key.
        BITOP diff d a -> ERR BITOP DIFF must be called with at least two source keys.
        "#,
    );
}

#[test]
fn operations_on_long_strings_agree_with_those_on_bytes() {
    let mut cache = Cache::new(2);
    let text =
        |len: usize| -> String { (0..len).map(|n| char::from((n * len % 127) as u8)).collect() };
    let sources = [300, 128, 517].map(text);
    cache.run(&["MSET", "a", &sources[0], "b", &sources[1], "c", &sources[2]]);
    let mut check = |operation: &str, of: fn(u8, u8, u8) -> u8| {
        cache.check(&format!("BITOP {operation} result a b c -> 517"));
        let byte = |source: usize, at| sources[source].as_bytes().get(at).copied().unwrap_or(0);
        let expected: Vec<_> =
            (0..517).map(|at| of(byte(0, at), byte(1, at), byte(2, at))).collect();
        assert_eq!(cache.call("GET result"), proto::Value::Bulk(expected), "{operation}");
    };
    check("AND", |a, b, c| a & b & c);
    check("XOR", |a, b, c| a ^ b ^ c);
    check("DIFF", |a, b, c| a & !(b | c));
    check("DIFF1", |a, b, c| !a & (b | c));
    check("ANDOR", |a, b, c| a & (b | c));
    check("ONE", |a, b, c| (a ^ b ^ c) & !(a & b & c));
}

#[test]
fn fields_wrap_saturate_or_fail() {
    converse(
        r#"
        BITFIELD k GET u8 0 -> [0]
        EXISTS k -> 0
        BITFIELD k SET i8 #1 -100 GET u8 8 INCRBY i8 8 -100 -> [0, 156, 56]
        BITFIELD k OVERFLOW SAT INCRBY i8 8 100 INCRBY u4 0 -1 SET u4 0 -1 GET u4 0 -> [127, 0, 0, 15]
        BITFIELD k OVERFLOW FAIL INCRBY i8 8 1 GET i8 8 -> [nil, 127]
        BITFIELD k SET i64 19 9223372036854775807 INCRBY i64 19 1 -> [0, -9223372036854775808]
        BITFIELD_RO k GET u16 0 GET u63 20 -> [61567, 0]
        BITFIELD_RO k SET u8 0 1 -> ERR BITFIELD_RO only supports the GET subcommand
        BITFIELD k SET u8 0 1 GET u8 #9223372036854775807 -> ERR bit offset is not an integer or out of range
        BITFIELD k GET u4 0 -> [15]
        "#,
    );
}

#[test]
fn only_a_real_change_trips_a_watch() {
    for (command, is_change) in [
        ("SETBIT k 0 1", false),
        ("BITFIELD k SET u1 0 1 OVERFLOW FAIL INCRBY u1 0 1", false),
        ("PFADD sketch a", false),
        ("SETBIT k 0 0", true),
        ("SETBIT k 8 0", true),
        ("BITFIELD k INCRBY u8 0 1", true),
        ("PFADD sketch b", true),
    ] {
        let (mut cache, watch) = (Cache::new(1), Watch::default());
        cache.check("SETBIT k 0 1 -> 0 \n PFADD sketch a -> 1");
        for key in [&b"k"[..], b"sketch"] {
            cache.shards[0].observers.watch(0, key, &watch);
        }
        cache.call(command);
        assert_eq!(watch.load(Ordering::Relaxed), is_change, "{command}");
    }
}

#[test]
fn a_full_shard_refuses_and_changes_nothing() {
    let mut cache = Cache::limited(256 * KB, Policy::Noeviction);
    cache.check("SETBIT k 0 1 -> 0 \n PFADD sketch a -> 1");
    cache.fill("filler", 10, "");
    cache.limit(128 * KB, Policy::Noeviction);
    for command in [
        "SETBIT k 1 1",
        "SETBIT k 100 1",
        "BITFIELD k SET u8 0 1",
        "BITOP NOT k k",
        "PFADD sketch b",
        "PFMERGE union sketch",
    ] {
        cache.check(&format!("{command} -> {OOM}"));
    }
    cache.check("GET k -> \"\\x80\" \n PFCOUNT sketch -> 1 \n EXISTS union -> 0");
}
