//! `SCAN` and `KEYS`.

use std::collections::HashSet;

use crate::cache::{Cache, converse, strings};

/// A whole scan, with `between` run after each call.
fn scan(cache: &mut Cache, options: &str, mut between: impl FnMut(&mut Cache)) -> Vec<String> {
    let (mut cursor, mut found) = (0u64, Vec::new());
    for _ in 0..1_000_000 {
        let reply = cache.call(format_args!("SCAN {cursor} {options}"));
        let [next, keys] = reply.as_slice().unwrap() else { panic!("not a pair") };
        found.extend(strings(keys));
        cursor = next.as_str().unwrap().parse().unwrap();
        assert!(cursor < 1 << 53);
        if cursor == 0 {
            found.sort();
            return found;
        }
        between(cache);
    }
    panic!("the scan never ends");
}

#[test]
fn options() {
    converse(
        r#"
        SCAN 0 -> ["0", []]
        MSET one 1 two 2 -> OK
        SCAN 0 MATCH o* COUNT 9223372036854775807 -> ["0", ["one"]]
        SCAN 0 TYPE STRING MATCH t?o -> ["0", ["two"]]
        SCAN 0 TYPE list -> ["0", []]
        KEYS [^o]* -> ["two"]
        SCAN -1 -> ERR invalid cursor
        SCAN 18446744073709551616 -> ERR invalid cursor
        SCAN 0 COUNT 0 -> ERR syntax error
        SCAN 0 COUNT x -> ERR value is not an integer or out of range
        SCAN 0 MATCH -> ERR syntax error
        SCAN 0 NOVALUES -> ERR NOVALUES option can only be used in HSCAN
        "#,
    );
}

#[test]
fn a_still_keyspace_is_listed_exactly_once() {
    for shards in [1, 3, 256] {
        let mut cache = Cache::new(shards);
        cache.set_many("key", 5000, 1, "");
        let mut expected: Vec<_> = (0..5000).map(|index| format!("key:{index}")).collect();
        expected.sort();
        assert_eq!(cache.keys("*"), expected);
        for count in [1, 10, 700, 100_000] {
            assert_eq!(scan(&mut cache, &format!("COUNT {count}"), |_| {}), expected);
        }
    }
}

#[test]
fn a_call_returns_about_as_many_keys_as_asked_for() {
    let mut cache = Cache::new(4);
    cache.set_many("key", 20_000, 1, "");
    let mut calls = 0;
    scan(&mut cache, "COUNT 100", |_| calls += 1);
    assert!((150..=200).contains(&calls), "{calls} calls");
}

#[test]
fn keys_that_stay_are_found_while_the_table_grows_and_shrinks() {
    for seed in 0..6 {
        let mut cache = Cache::seeded(1 + seed as usize % 2, seed);
        cache.set_many("stays", 500, 1, "");
        // Passing keys come in waves of 12,000, a hundred or more with each call.
        let (mut step, per_call) = (seed * 2000, 100 + 150 * seed);
        let found = scan(&mut cache, "COUNT 20", |cache| {
            for _ in 0..if step < 60_000 { per_call } else { 0 } {
                let key = format!("passes:{}", step % 12_000);
                match step / 12_000 % 2 {
                    0 => cache.run(&["SET", &key, "1"]),
                    _ => cache.run(&["DEL", &key]),
                };
                step += 1;
            }
        });
        let stayed: HashSet<_> = found.iter().filter(|key| key.starts_with("stays")).collect();
        assert_eq!(stayed.len(), 500, "seed {seed}");
    }
}

#[test]
fn a_made_up_cursor_gets_a_reply() {
    let mut cache = Cache::new(3);
    cache.set_many("key", 3000, 1, "");
    for cursor in (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit, u64::MAX >> bit << 8]) {
        assert!(cache.call(format_args!("SCAN {cursor}")).as_slice().is_some());
    }
}
