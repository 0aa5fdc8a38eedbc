//! HyperLogLogs. The bytes, digests and estimates are what Redis 8.8 gives for the same commands.

use proto::Value;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::cache::{Cache, converse, show};

const CORRUPT: &str = "INVALIDOBJ Corrupted HLL object detected";
const NOT_A_SKETCH: &str = "WRONGTYPE Key is not a valid HyperLogLog string value.";

fn add(cache: &mut Cache, key: &str, elements: std::ops::Range<usize>) {
    let elements: String = elements.map(|number| format!(" e{number}")).collect();
    cache.check(&format!("PFADD {key}{elements} -> 1"));
}

#[test]
fn small_sketches() {
    converse(
        r#"
        PFCOUNT h -> 0
        PFADD h -> 1
        PFADD h -> 0
        EXPIRE h 100 -> 1
        PFADD h a b c -> 1
        PFADD h c a -> 0
        GET h -> "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80`\xf3\x80P\xb1\x84K\xfb\x80BZ"
        PFCOUNT h -> 3
        GETRANGE h 8 15 -> "\x03\x00\x00\x00\x00\x00\x00\x00"
        PFADD other c d -> 1
        PFCOUNT h other none -> 4
        PFMERGE h other none -> OK
        PFCOUNT h -> 4
        TTL h -> 100
        "#,
    );
}

#[test]
fn a_growing_sketch_has_the_bytes_of_redis() {
    let (mut cache, mut added) = (Cache::new(1), 0);
    for (elements, estimate, len, digest) in [
        (100, 100, 285, "abf81925918addf2"),
        (1000, 1008, 1906, "ec78e648c860706f"),
        (1500, 1509, 2719, "77f355e13de3725c"),
        (2000, 2000, 12_304, "42e4a03cc02ebb2b"),
        (100_000, 100_853, 12_304, "a3eeed7a054f1140"),
    ] {
        add(&mut cache, "h", added..elements);
        cache.check(&format!("PFCOUNT h -> {estimate}\nSTRLEN h -> {len}\nDIGEST h -> {digest:?}"));
        added = elements;
    }
}

#[test]
fn a_union_counts_as_if_it_had_been_one_sketch() {
    let mut cache = Cache::new(4);
    add(&mut cache, "low", 0..1200);
    add(&mut cache, "high", 800..2000);
    add(&mut cache, "dense", 2000..100_000);
    cache.check(
        r#"
        PFMERGE both low high -> OK
        PFCOUNT both -> 2000
        DIGEST both -> "42e4a03cc02ebb2b"
        PFCOUNT low dense high -> 100853
        PFMERGE low high dense -> OK
        PFCOUNT low -> 100853
        PFCOUNT dense high both -> 100853
        PFMERGE dense both -> OK
        PFCOUNT dense -> 100853
        "#,
    );
}

#[test]
fn damaged_sketches_get_errors() {
    converse(&format!(
        r#"
        SET text hello -> OK
        PFADD text a -> {NOT_A_SKETCH}
        PFADD h a -> 1
        APPEND h hello -> 26
        PFCOUNT h -> {CORRUPT}
        PFMERGE union h -> {CORRUPT}
        EXISTS union -> 0
        SETRANGE h 4 "\x00" -> 26
        PFCOUNT h -> {NOT_A_SKETCH}
        SET short "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00" -> OK
        PFADD short a -> {CORRUPT}
        "#
    ));
}

#[test]
fn any_registers_give_a_count_or_an_error() {
    let (mut rng, mut cache) = (SmallRng::seed_from_u64(1), Cache::new(1));
    for round in 0..300 {
        let (encoding, len) = if round % 10 == 0 { (0, 12_288) } else { (1, round) };
        let mut bytes = [&b"HYLL"[..], &[encoding], &[0xff; 11]].concat();
        bytes.extend((0..len).map(|_| if round == 0 { 0xff } else { rng.random::<u8>() }));
        cache.run(&[&b"SET"[..], b"h", &bytes]);
        for command in ["PFCOUNT h", "PFADD h a b c d", "PFCOUNT h h"] {
            let reply = cache.call(command);
            assert!(matches!(reply, Value::Integer(0..)) || show(&reply) == CORRUPT, "{reply:?}");
        }
    }
}
