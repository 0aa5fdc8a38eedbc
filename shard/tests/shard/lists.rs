//! The list commands.

use std::collections::VecDeque;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use crate::cache::{Cache, KB, converse, strings};

#[test]
fn pushes_and_pops() {
    converse(
        r#"
        LPUSHX l a -> 0
        RPUSH l c 007 -12 -> 3
        LPUSHX l b a -> 5
        TYPE l -> list
        LRANGE l 0 -1 -> ["a", "b", "c", "007", "-12"]
        RPOP l 2 -> ["-12", "007"]
        LPOP l 0 -> []
        LPOP l -1 -> ERR value is out of range, must be positive
        LPOP l 1 1 -> ERR wrong number of arguments for 'lpop' command
        BLPOP none l 0 -> ["l", "a"]
        BLPOP l -1 -> ERR timeout is negative
        BRPOP l soon -> ERR timeout is not a float or out of range
        LMPOP 0 l LEFT -> ERR numkeys should be greater than 0
        LMPOP 9223372036854775807 l LEFT -> ERR syntax error
        LMPOP 1 l LEFT COUNT 0 -> ERR count should be greater than 0
        BLMPOP 0 2 none l RIGHT COUNT 9 -> ["l", ["c", "b"]]
        EXISTS l -> 0
        RPUSH l 101 102 4095 4096 -1 -> 5
        RPOP l 5 -> ["-1", "4096", "4095", "102", "101"]
        LPOP l -> nil
        SET s v -> OK
        BLPOP none s 0 -> WRONGTYPE Operation against a key holding the wrong kind of value
        "#,
    );
}

#[test]
fn indexes_and_searches() {
    converse(
        r#"
        RPUSH l a 1 a 2 a -> 5
        LINDEX l -2 -> "2"
        LINDEX l -9223372036854775808 -> nil
        LRANGE l -9223372036854775808 9223372036854775807 -> ["a", "1", "a", "2", "a"]
        LRANGE l 0 -6 -> []
        LPOS l a RANK -2 -> 2
        LPOS l a COUNT 0 MAXLEN 4 -> [0, 2]
        LPOS none a COUNT 1 -> []
        LSET l 5 x -> ERR index out of range
        LSET none 0 x -> ERR no such key
        LINSERT l AFTER 2 x -> 6
        LINSERT l BEFORE 02 x -> -1
        LINSERT none BEFORE a x -> 0
        LREM l -2 a -> 2
        LTRIM l 1 -1 -> OK
        LRANGE l 0 -1 -> ["1", "2", "x"]
        LTRIM l 3 9 -> OK
        EXISTS l -> 0
        "#,
    );
}

#[test]
fn moves_lose_nothing() {
    converse(
        r#"
        RPUSH from a b -> 2
        SET s v -> OK
        RPOPLPUSH from s -> WRONGTYPE Operation against a key holding the wrong kind of value
        RPOPLPUSH none s -> nil
        LMOVE from to LEFT RIGHT -> "a"
        EXPIRE from 100 -> 1
        LMOVE from from LEFT RIGHT -> "b"
        TTL from -> 100
        BRPOPLPUSH from to 0 -> "b"
        LRANGE to 0 -1 -> ["b", "a"]
        EXISTS from -> 0
        "#,
    );
}

#[test]
fn a_list_is_packed_again_when_it_has_halved() {
    let mut cache = Cache::new(1);
    let element = "x".repeat(3 * KB);
    cache.check(&format!(
        "RPUSH l {element} {element} -> 2
         OBJECT ENCODING l -> \"listpack\"
         LPUSH l {element} -> 3
         OBJECT ENCODING l -> \"quicklist\"
         LTRIM l 0 0 -> OK
         OBJECT ENCODING l -> \"listpack\""
    ));
}

#[test]
fn a_long_list_takes_little_beyond_its_elements() {
    for (len, push) in [(100, "RPUSH"), (KB, "RPUSH"), (KB, "LPUSH"), (4 * KB, "LPUSH")] {
        let (mut cache, element, count) = (Cache::new(1), "x".repeat(len), 8000 * KB / len);
        (0..count).for_each(|_| _ = cache.run(&[push, "l", &element]));
        let each = cache.used_memory() / count;
        assert!(each <= len + len / 20 + len * len / (40 * KB), "{each} for {len}");
    }
}

#[test]
fn random_edits_match_a_deque() {
    for (seed, longest) in [3, 200, 3 * KB, 20 * KB].into_iter().enumerate() {
        let mut rng = SmallRng::seed_from_u64(seed as u64);
        let mut cache = Cache::new(1);
        let mut model = VecDeque::new();
        let palette: Vec<_> = (0..40)
            .map(|nth| match nth % 3 {
                0 => (rng.random::<i64>() >> rng.random_range(0..64)).to_string(),
                _ => "x".repeat(rng.random_range(1..=longest)),
            })
            .collect();
        for step in 0..1500 {
            let element = &palette[rng.random_range(0..palette.len())];
            edit_both(&mut cache, &mut model, element, 1 + 600 / longest, &mut rng);
            assert_eq!(cache.integer("LLEN l"), model.len() as i64);
            let start = rng.random_range(0..=model.len());
            let count = if step % 50 == 0 { model.len() + 1 } else { 3 };
            let found = strings(&cache.call(format!("LRANGE l {start} {}", start + count - 1)));
            assert!(found.iter().eq(model.range(start..).take(count)), "seed {seed}, step {step}");
        }
        cache.settle();
    }
}

fn edit_both(
    cache: &mut Cache,
    model: &mut VecDeque<String>,
    element: &str,
    batch: usize,
    rng: &mut SmallRng,
) {
    let count = rng.random_range(1..=batch);
    let matches = (0..model.len()).filter(|&index| model[index] == element);
    match rng.random_range(0..10) {
        0 | 1 => {
            cache.run(&[&["LPUSH", "l"], &vec![element; count][..]].concat());
            (0..count).for_each(|_| model.push_front(element.into()));
        }
        2 | 3 => {
            cache.run(&[&["RPUSH", "l"], &vec![element; count][..]].concat());
            (0..count).for_each(|_| model.push_back(element.into()));
        }
        _ if model.is_empty() => {}
        4 => {
            let popped: Vec<_> = model.drain(..count.min(model.len())).collect();
            assert_eq!(strings(&cache.call(format!("LPOP l {count}"))), popped);
        }
        5 => {
            let popped: Vec<_> = model.drain(model.len().saturating_sub(count)..).rev().collect();
            assert_eq!(strings(&cache.call(format!("RPOP l {count}"))), popped);
        }
        6 => {
            let index = rng.random_range(0..model.len());
            cache.run(&["LSET", "l", &index.to_string(), element]);
            model[index] = element.into();
        }
        7 => {
            let pivot = &model[rng.random_range(0..model.len())];
            cache.run(&["LINSERT", "l", "AFTER", pivot, element]);
            let index = model.iter().position(|other| other == pivot).unwrap();
            model.insert(index + 1, element.into());
        }
        choice => {
            let mut removed: Vec<_> = matches.collect();
            let limit = if choice == 8 {
                removed.truncate(3 * count);
                format!("{}", 3 * count)
            } else {
                removed.drain(..removed.len().saturating_sub(count));
                format!("-{count}")
            };
            cache.run(&["LREM", "l", &limit, element]);
            removed.into_iter().rev().for_each(|index| _ = model.remove(index));
        }
    }
}
