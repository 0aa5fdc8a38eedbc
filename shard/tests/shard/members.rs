//! The layout that large sets, hashes and sorted sets share, through the commands of all three.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::cache::{Cache, KB, MB, strings};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Set,
    Hash,
    Zset,
}

const TYPES: [Type; 3] = [Type::Set, Type::Hash, Type::Zset];

/// Names with their values or scores, which are empty for a set.
type Model = BTreeMap<String, String>;

impl Type {
    fn command(self, ending: &str) -> String {
        format!("{}{ending}", ["S", "H", "Z"][self as usize])
    }

    fn put(self, cache: &mut Cache, key: &str, name: &str, value: &str) -> bool {
        let reply = match self {
            Self::Set => cache.run(&["SADD", key, name]),
            Self::Hash => cache.run(&["HSET", key, name, value]),
            Self::Zset => cache.run(&["ZADD", key, value, name]),
        };
        reply.as_integer().unwrap() == 1
    }

    fn remove(self, cache: &mut Cache, key: &str, name: &str) -> bool {
        cache.run(&[["SREM", "HDEL", "ZREM"][self as usize], key, name]).as_integer().unwrap() == 1
    }

    fn pairs(self, listed: &[String]) -> Vec<(String, String)> {
        let pair = |pair: &[String]| (pair[0].clone(), pair[1..].concat());
        listed.chunks(if self == Self::Set { 1 } else { 2 }).map(pair).collect()
    }

    #[track_caller]
    fn compare(self, cache: &mut Cache, key: &str, model: &Model) {
        let mut expected: Vec<_> = model.clone().into_iter().collect();
        let request = ["SMEMBERS #", "HGETALL #", "ZRANGE # 0 -1 WITHSCORES"][self as usize];
        let mut listed = self.pairs(&strings(&cache.call(request.replace('#', key))));
        if self == Self::Zset {
            let score = |pair: &(String, String)| pair.1.parse::<f64>().unwrap();
            expected.sort_by(|a, b| score(a).total_cmp(&score(b)));
        } else {
            listed.sort();
        }
        assert!(listed == expected, "{self:?} {key}: {} for {}", listed.len(), expected.len());
    }

    /// One step of a scan: the names, and the next cursor.
    fn scan(self, cache: &mut Cache, cursor: &str, count: usize) -> (Vec<String>, String) {
        let reply = cache.call(format!("{} k {cursor} COUNT {count}", self.command("SCAN")));
        let [next, found] = reply.as_slice().unwrap() else { panic!("{reply:?}") };
        let names = self.pairs(&strings(found)).into_iter().map(|(name, _)| name);
        (names.collect(), next.as_str().unwrap().to_owned())
    }
}

fn padded(id: usize, len: usize) -> String {
    format!("{id}{}", "x".repeat(len.saturating_sub(id.to_string().len())))
}

/// Scores that tie, crowd together, rise, and lie far apart.
fn score(step: usize, rng: &mut SmallRng) -> String {
    match rng.random_range(0..16) {
        0 => ["inf", "-inf", "0", "1e+300"].choose(rng).unwrap().to_string(),
        1..6 => rng.random_range(-3..3).to_string(),
        6..11 => (1_700_000_000_000 + step).to_string(),
        _ => (f64::from(rng.random_range(1..1 << 20)) / 64.0).to_string(),
    }
}

/// Grows a collection to about `members` and empties it again. Copies are taken on the way, so that
/// its pages are shared for a part of the time.
fn grow_and_shrink(kind: Type, members: usize, lens: &[usize]) {
    let (mut cache, mut rng) = (Cache::new(1), SmallRng::seed_from_u64(members as u64));
    let (mut model, mut copied) = (Model::new(), Model::new());
    let name_of = |id: usize| padded(id, lens[id % lens.len()]);
    let steps = 6 * members;
    for step in 0..steps {
        let name = name_of(rng.random_range(0..members));
        if rng.random_bool(if step < steps * 2 / 3 { 0.95 } else { 0.1 }) {
            let value = match kind {
                Type::Set => String::new(),
                Type::Hash => padded(step, *lens.choose(&mut rng).unwrap()),
                Type::Zset => score(step, &mut rng),
            };
            assert_eq!(
                kind.put(&mut cache, "k", &name, &value),
                model.insert(name, value).is_none()
            );
        } else {
            assert_eq!(kind.remove(&mut cache, "k", &name), model.remove(&name).is_some());
        }
        if step % members == members / 2 {
            kind.compare(&mut cache, "copy", &copied);
            cache.call("DEL copy");
            copied.clear();
            if step / members % 2 == 1 {
                cache.call("COPY k copy");
                copied.clone_from(&model);
            }
            cache.settle();
            kind.compare(&mut cache, "k", &model);
        }
    }
    kind.compare(&mut cache, "k", &model);
    model.keys().for_each(|name| assert!(kind.remove(&mut cache, "k", name)));
    kind.compare(&mut cache, "copy", &copied);
    cache.check("EXISTS k -> 0");
}

/// Around the most that are packed, and that fit a bucket, a leaf, a segment and a branch.
#[test]
fn any_number_of_members_agrees_with_a_model() {
    for kind in TYPES {
        for members in [9, 13, 78, 95, 125, 145, 500, 570, 660, 760, 3500] {
            grow_and_shrink(kind, members, &[1, 8, 20]);
            grow_and_shrink(kind, members, &[3, 64, 65]);
        }
    }
}

/// Around the lengths at which a prefix gets longer, and a record goes to another kind of page.
#[test]
fn members_of_any_length_agree_with_a_model() {
    for kind in TYPES {
        for (members, middle) in [(300, 125), (300, 248), (200, 506), (60, 8186), (24, 64 * KB - 4)]
        {
            grow_and_shrink(kind, members, &Vec::from_iter(middle - 6..middle + 7));
        }
        grow_and_shrink(kind, 6, &[MB - 16, MB - 7, MB + 1]);
        grow_and_shrink(kind, 100, &[0, 2, 30, 600, 5000, 20 * KB]);
    }
}

#[test]
fn a_scan_meets_every_member_that_stays_while_the_rest_come_and_go() {
    for kind in TYPES {
        let mut cache = Cache::new(1);
        (0..150).for_each(|id| _ = kind.put(&mut cache, "k", &padded(id, 70), "1"));
        let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
        for step in 0.. {
            let (names, next) = kind.scan(&mut cache, &cursor, 5 + step % 3 * 20);
            seen.extend(names.into_iter().filter(|name| name.ends_with('x')));
            if next == "0" {
                break;
            }
            cursor = next;
            for id in (0..1500).map(|id| format!("passing:{id}")).filter(|_| step % 4 == 0) {
                assert!(kind.remove(&mut cache, "k", &id) || kind.put(&mut cache, "k", &id, "2"));
            }
            kind.put(&mut cache, "k", &padded(step % 150, 70), &(step * step).to_string());
        }
        assert_eq!(seen.len(), 150, "{kind:?}");
    }
}

#[test]
fn a_scan_of_members_that_do_not_change_meets_each_once() {
    for (members, count) in [(9, 1), (83, 7), (670, 1), (670, 640), (5000, 3), (5000, 900)] {
        let mut cache = Cache::new(1);
        (0..members).for_each(|id| _ = Type::Set.put(&mut cache, "k", &padded(id, 70), "1"));
        let (mut seen, mut cursor) = Type::Set.scan(&mut cache, "0", count);
        while cursor != "0" {
            let (names, next) = Type::Set.scan(&mut cache, &cursor, count);
            seen.extend(names);
            cursor = next;
        }
        assert_eq!((seen.len(), BTreeSet::from_iter(&seen).len()), (members, members));
    }
}

#[test]
fn single_picks_are_fair_and_counted_ones_distinct() {
    for (kind, command) in TYPES.into_iter().zip(["SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER"]) {
        let mut cache = Cache::new(1);
        (0..1000).for_each(|id| _ = kind.put(&mut cache, "k", &padded(id, id % 10 * 30), "1"));
        let mut tenths = [[0; 10]; 2];
        for name in (0..200).flat_map(|_| strings(&cache.call(format!("{command} k -100")))) {
            let id: usize = name.trim_end_matches('x').parse().unwrap();
            tenths[0][id % 10] += 1;
            tenths[1][id / 100] += 1;
        }
        assert!(
            tenths.as_flattened().iter().all(|count| (1700..2300).contains(count)),
            "{tenths:?}"
        );
        for count in [1, 32, 33, 249, 250, 999, 1000] {
            let picks = BTreeSet::from_iter(strings(&cache.call(format!("{command} k {count}"))));
            assert_eq!(picks.len(), count);
        }
    }
}

#[test]
fn a_member_costs_little_beyond_its_bytes() {
    for (kind, allowed) in TYPES.into_iter().zip([12.0, 14.0, 30.0]) {
        for (len, step) in [(8, 1), (100, 7919)] {
            let mut cache = Cache::new(1);
            for count in 1..=50_000 {
                let value = format!("{:06}", count * step % 100_003);
                kind.put(&mut cache, "k", &padded(count, len), &value);
                if count >= 30_000 && count % 5000 == 0 {
                    let own = len + if kind == Type::Hash { value.len() } else { 0 };
                    let overhead = cache.used_memory() as f64 / count as f64 - own as f64;
                    assert!(overhead <= allowed, "{overhead} for {count} of {len} in a {kind:?}");
                }
            }
        }
    }
}

#[test]
fn background_work_closes_the_holes_that_removals_leave() {
    for (kind, len) in TYPES.into_iter().flat_map(|kind| [(kind, 30), (kind, 3000)]) {
        let (mut cache, count) = (Cache::new(1), 3 * MB / (len + 300));
        (0..count).for_each(|id| _ = kind.put(&mut cache, "k", &padded(id, len), "1"));
        let full = cache.used_memory();
        (0..count).step_by(4).for_each(|id| _ = kind.remove(&mut cache, "k", &padded(id, len)));
        cache.call("RENAME k moved");
        assert!(
            cache.used_memory() > full * 95 / 100 && cache.shards[0].background_due().is_some()
        );
        cache.settle();
        assert!(cache.used_memory() < full * 94 / 100, "{kind:?} {len}");
    }
}

#[test]
fn writers_close_holes_when_background_work_never_runs() {
    for kind in TYPES {
        let mut cache = Cache::new(1);
        (0..10_000).for_each(|id| _ = kind.put(&mut cache, "k", &padded(id, 80), "1"));
        let full = cache.used_memory();
        for id in (0..10_000).filter(|id| id % 10 > 0) {
            kind.remove(&mut cache, "k", &padded(id, 80));
        }
        assert!(cache.used_memory() < full / 5, "{kind:?}");
    }
}

/// With so few left of so many, the heap is sparse enough for them to be moved.
#[test]
fn small_collections_are_the_same_after_they_are_moved() {
    const KEYS: usize = 15_000;
    let (mut cache, long) = (Cache::new(1), "x".repeat(800));
    let writes = [
        "SADD # $ a",
        "HSETEX # EX 99 FIELDS 5 a $ b # c $ d $ e $",
        "ZADD # 1 $ 2 #",
        "RPUSH # $ $ $ $ $ $ $ $ $ $ $",
        "XADD # 1-1 field $",
    ];
    let write = |cache: &mut Cache, id: usize| {
        cache.call(writes[id % writes.len()].replace('#', &id.to_string()).replace('$', &long));
        cache.call(format!("EXPIRE {id} 999"));
    };
    let mut only_kept = Cache::new(1);
    (0..KEYS).step_by(23).for_each(|id| write(&mut only_kept, id));
    (0..KEYS).for_each(|id| write(&mut cache, id));
    (0..KEYS).filter(|id| id % 23 > 0).for_each(|id| _ = cache.call(format!("DEL {id}")));
    cache.settle();
    for request in (0..KEYS).step_by(23).map(|id| format!("DUMP {id}")) {
        assert_eq!(cache.call(&request), only_kept.call(&request));
    }
}
