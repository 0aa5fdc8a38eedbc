//! The string commands. Expected replies are Redis 8.8's.

use proto::{Protocol, Value};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::cache::{Cache, KB, MB, converse, show};

#[test]
fn whole_strings() {
    converse(
        r#"
        GET a -> nil
        SET a 1 -> OK
        GETSET a 2 -> "1"
        GETSET b 3 -> nil
        SETNX a 4 -> 0
        SETNX c 4 -> 1
        MGET a b none c a -> ["2", "3", nil, "4", "2"]
        SET "" "" -> OK
        GET "" -> ""
        SET "\x00\r\n" "\xff\r\n" -> OK
        STRLEN "\x00\r\n" -> 3
        STRLEN none -> 0
        GETDEL a -> "2"
        GETDEL a -> nil
        "#,
    );
}

#[test]
fn set_conditions() {
    converse(
        r#"
        SET a 1 XX -> nil
        SET a 1 IFEQ 1 -> nil
        SET a 1 IFDEQ short -> nil
        SET a 1 nx NX -> OK
        SET a 2 NX -> nil
        SET a 2 NX GET -> "1"
        DIGEST a -> "65cd25028f98f158"
        DIGEST none -> nil
        SET a 2 IFDNE 65cd25028f98f158 -> nil
        SET a 2 IFDEQ short -> ERR must be exactly 16 hexadecimal characters
        SET a 2 IFDEQ 65CD25028F98F158 -> OK
        SET a 3 IFEQ 9 GET -> "2"
        SET a 3 IFEQ 9 IFEQ 2 GET -> "2"
        SET a 4 IFNE 3 -> nil
        SET b 4 IFNE 3 XX -> nil
        SET b 4 IFNE 3 -> OK
        SET b 5 IFNE 3 NX -> nil
        MGET a b -> ["3", "4"]
        SET a 1 XX IFEQ 3 -> ERR syntax error
        SET a 1 IFEQ 3 IFNE 2 -> ERR syntax error
        SET a 1 NX XX -> ERR syntax error
        SET a 1 IFEQ -> ERR syntax error
        SET a 1 a-word-longer-than-any-option -> ERR syntax error
        "#,
    );
}

#[test]
fn set_lifetimes() {
    converse(
        r#"
        SET a 1 EX 5 ex 10 -> OK
        SET a 2 KEEPTTL -> OK
        INCR a -> 3
        APPEND a 0 -> 2
        PTTL a -> 10000
        GETSET a 1 -> "30"
        PTTL a -> -1
        SET a 1 PXAT 9223372036854775807 -> OK
        PEXPIRETIME a -> 9223372036854775807
        SET a 2 EXAT 1 GET -> "1"
        DBSIZE -> 0
        SETEX a 3 v -> OK
        PTTL a -> 3000
        PSETEX a 3 v -> OK
        PTTL a -> 3
        SET a 1 EX 0 -> ERR invalid expire time in 'set' command
        SET a 1 EX 9223372036854775 -> ERR invalid expire time in 'set' command
        SET a 1 PX 9223372036854775807 -> ERR invalid expire time in 'set' command
        SETEX a -1 v -> ERR invalid expire time in 'setex' command
        SET a 1 EX 1.5 -> ERR value is not an integer or out of range
        SET a 1 EX x PX 1 -> ERR syntax error
        SET a 1 KEEPTTL EX 1 -> ERR syntax error
        SET a 1 PERSIST -> ERR syntax error
        SET a 1 EX -> ERR syntax error
        "#,
    );
}

#[test]
fn getex() {
    converse(
        r#"
        GETEX a EX 0 -> nil
        GETEX a KEEPTTL -> ERR syntax error
        SET a 1 -> OK
        GETEX a EX 0 -> ERR invalid expire time in 'getex' command
        GETEX a PX 500 -> "1"
        GETEX a -> "1"
        PTTL a -> 500
        GETEX a PERSIST EX 1 -> ERR syntax error
        GETEX a PERSIST -> "1"
        PTTL a -> -1
        GETEX a PXAT 1 -> "1"
        DBSIZE -> 0
        "#,
    );
}

#[test]
fn several_at_once() {
    converse(
        r#"
        MSET a 1 b 2 a 3 -> OK
        MSET a 1 b -> ERR wrong number of arguments for 'mset' command
        MSETNX c 1 b -> ERR wrong number of arguments for 'msetnx' command
        MSETNX c 1 b 1 -> 0
        MSETNX c 1 d 1 c 2 -> 1
        MGET a b c d -> ["3", "2", "2", "1"]
        MSETEX 2 a 5 e 5 XX -> 0
        MSETEX 2 a 5 e 5 NX -> 0
        MSETEX 2 a 5 b 6 XX EX 9 -> 1
        MSETEX 2 b 7 e 8 KEEPTTL -> 1
        MGET a b e -> ["5", "7", "8"]
        TTL b -> 9
        TTL e -> -1
        MSETEX 0 a b -> ERR invalid numkeys value
        MSETEX 9223372036854775807 a b -> ERR invalid numkeys value
        MSETEX 2 a b -> ERR wrong number of key-value pairs
        MSETEX 1 a b GET -> ERR syntax error
        MSETEX 1 a b EX 0 -> ERR invalid expire time in 'msetex' command
        "#,
    );
}

#[test]
fn conditional_deletes() {
    converse(
        r#"
        MSET a 1 b 1 c 1 d 1 e 1 -> OK
        DELEX a -> 1
        DELEX a IFNE 1 -> 0
        DELEX a what 1 -> 0
        DELEX b what 1 -> ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE
        DELEX b IFEQ -> ERR wrong number of arguments for 'delex' command
        DELEX b IFEQ 2 -> 0
        DELEX b IFEQ 1 -> 1
        DELEX c IFDNE 65cd25028f98f158 -> 0
        DELEX c IFDEQ 65cd25028f98f158 -> 1
        DELEX d IFNE 2 -> 1
        DELIFEQ e 2 -> 0
        DELIFEQ e 1 -> 1
        RPUSH list 1 -> 1
        DELEX list IFEQ 1 -> ERR Key should be of string type if conditions are specified
        DELIFEQ list 1 -> WRONGTYPE Operation against a key holding the wrong kind of value
        DEL list -> 1
        DBSIZE -> 0
        "#,
    );
}

#[test]
fn ranges() {
    converse(
        r#"
        APPEND a "" -> 0
        EXISTS a -> 1
        APPEND a hello -> 5
        GETRANGE a 0 -1 -> "hello"
        SUBSTR a -3 100 -> "llo"
        GETRANGE a 3 1 -> ""
        GETRANGE a 5 9 -> ""
        GETRANGE a 0 -100 -> "h"
        GETRANGE a -100 -200 -> ""
        GETRANGE a -9223372036854775808 9223372036854775807 -> "hello"
        GETRANGE none 0 x -> ERR value is not an integer or out of range
        GETRANGE none 0 -1 -> ""
        SETRANGE a 1 EL -> 5
        SETRANGE a 7 ! -> 8
        GET a -> "hELlo\x00\x00!"
        SETRANGE a 9223372036854775807 "" -> 8
        SETRANGE b 5 "" -> 0
        SETRANGE b -1 x -> ERR offset is out of range
        SETRANGE b 536870912 x -> ERR string exceeds maximum allowed size (proto-max-bulk-len)
        SETRANGE b 9223372036854775807 x -> ERR string exceeds maximum allowed size (proto-max-bulk-len)
        EXISTS b -> 0
        "#,
    );
}

#[test]
fn strings_stop_at_the_configured_length() {
    let mut cache = Cache::new(1);
    cache.configure(|settings| settings.max_string_bytes = MB as u64);
    cache.check(
        "SETRANGE a 1048575 x -> 1048576
        APPEND a x -> ERR string exceeds maximum allowed size (proto-max-bulk-len)",
    );
}

#[test]
fn editing_a_large_string_leaves_its_copy_alone() {
    converse(
        r#"
        SETRANGE a 99999 x -> 100000
        COPY a b -> 1
        SETRANGE a 99999 y -> 100000
        APPEND b z -> 100001
        GETRANGE a -2 -1 -> "\x00y"
        GETRANGE b -2 -1 -> "xz"
        "#,
    );
}

#[test]
fn integers() {
    converse(
        r#"
        INCR a -> 1
        DECR b -> -1
        INCRBY a 9223372036854775806 -> 9223372036854775807
        INCR a -> ERR increment or decrement would overflow
        DECRBY b 9223372036854775807 -> -9223372036854775808
        DECR b -> ERR increment or decrement would overflow
        DECRBY c -9223372036854775808 -> ERR decrement would overflow
        INCRBY c +1 -> ERR value is not an integer or out of range
        MSET c 007 d " 1" e "" -> OK
        INCR c -> ERR value is not an integer or out of range
        INCR d -> ERR value is not an integer or out of range
        INCR e -> ERR value is not an integer or out of range
        MGET a b c -> ["9223372036854775807", "-9223372036854775808", "007"]
        "#,
    );
}

#[test]
fn floats() {
    converse(
        r#"
        INCRBYFLOAT a 0.1 -> "0.1"
        INCRBYFLOAT a .2 -> "0.3"
        INCRBYFLOAT a -0.3 -> "0"
        INCRBYFLOAT a 5.0E3 -> "5000"
        INCRBYFLOAT a 0.1 -> "5000.10000000000000009"
        INCRBYFLOAT b 0x10 -> "16"
        INCRBYFLOAT b -0x1.8p4 -> "-8"
        INCRBYFLOAT c -1e-30 -> "0"
        INCRBYFLOAT c 0e99999999999999999999 -> "0"
        INCRBYFLOAT c 18446744073709551615 -> "18446744073709551615"
        INCRBYFLOAT d 1e30 -> "1000000000000000000024696061952"
        INCRBYFLOAT d -Infinity -> ERR increment would produce NaN or Infinity
        SET e 1e4932 -> OK
        INCRBYFLOAT e 1e4932 -> ERR increment would produce NaN or Infinity
        "#,
    );
    let mut cache = Cache::new(1);
    let too_long = "0".repeat(5 * KB);
    let malformed = ["", " 1", "1 ", "nan", ".", "1e", "--1", "0x", "1.2.3", "é", &too_long];
    for text in malformed.into_iter().chain(["1e4933", "1e-4952", "0x10000p2147483647"]) {
        let reply = cache.run(&["INCRBYFLOAT", "a", text]);
        assert_eq!(show(&reply), "ERR value is not a valid float", "{text}");
    }
    assert_eq!(cache.call("INCRBYFLOAT a 0x1p16383").as_str().unwrap().len(), 4932);
}

#[test]
fn lcs() {
    converse(
        r#"
        MSET a ohmytext b mynewtext -> OK
        LCS a b -> "mytext"
        LCS a b LEN -> 6
        LCS a b IDX -> ["matches", [[[4, 7], [5, 8]], [[2, 3], [0, 1]]], "len", 6]
        LCS a b IDX MINMATCHLEN 4 WITHMATCHLEN -> ["matches", [[[4, 7], [5, 8], 4]], "len", 6]
        LCS a none -> ""
        LCS a b LEN IDX -> ERR If you want both the length and indexes, please just use IDX.
        LCS a b MINMATCHLEN -> ERR syntax error
        MSET a xy b yx -> OK
        LCS a b -> "y"
        SETRANGE a 20000 x -> 20001
        LCS a a LEN -> ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len
        "#,
    );
    let mut cache = Cache::new(1);
    cache.configure(|settings| settings.max_string_bytes = u64::MAX);
    cache.check("SETRANGE a 20000 x -> 20001 \n LCS a a -> ERR String too long for LCS");
}

#[test]
fn lcs_is_as_long_as_the_textbook_says() {
    let (mut cache, mut rng) = (Cache::new(2), SmallRng::seed_from_u64(1));
    for _ in 0..100 {
        let [a, b] = [(); 2].map(|()| -> Vec<u8> {
            (0..rng.random_range(0..300)).map(|_| rng.random_range(b'a'..b'e')).collect()
        });
        let mut row = vec![0; b.len() + 1];
        for byte in &a {
            let above = row.clone();
            for (at, other) in b.iter().enumerate() {
                row[at + 1] =
                    if byte == other { above[at] + 1 } else { row[at].max(above[at + 1]) };
            }
        }
        cache.run(&[b"MSET".as_slice(), b"a", &a, b"b", &b]);
        let Value::Bulk(common) = cache.call("LCS a b") else { panic!("not a string") };
        assert_eq!(common.len(), row[b.len()]);
        for whole in [a, b] {
            let mut rest = whole.iter();
            assert!(common.iter().all(|byte| rest.any(|other| other == byte)));
        }
    }
}

#[test]
fn lcs_indexes_are_a_map_in_resp3() {
    let mut cache = Cache::new(1);
    cache.out.set_protocol(Protocol::Resp3);
    let pairs =
        [(Value::bulk("matches"), Value::Array(vec![])), (Value::bulk("len"), Value::Integer(0))];
    assert_eq!(cache.call("LCS a b IDX"), Value::Map(pairs.into()));
}
