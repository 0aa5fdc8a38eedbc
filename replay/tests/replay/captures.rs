//! What a capture leaves unsaid: sizes, contents, and which writes came of misses.

use slotcache_replay::Op;
use slotcache_replay::doubt::Doubt;
use slotcache_replay::offline::{Plan, Trial};
use slotcache_replay::peer::Server;
use slotcache_replay::report::text;
use slotcache_replay::traffic::Traffic;

use crate::{KB, MB, assert_near, capture, lru, requests, run, run_planned, used_memory};

/// Each request's time, operation, size and TTL.
fn steps(traffic: &Traffic) -> Vec<(u64, Op, u32, u64)> {
    let requests = requests(traffic).unwrap().into_iter();
    requests.map(|(_, it)| (it.time_ms, it.op, it.value_bytes, it.ttl_ms)).collect()
}

fn value(len: usize) -> String {
    "v".repeat(len)
}

#[test]
fn the_write_after_a_miss_is_part_of_its_read() {
    let traffic = capture([
        (0, "GET a"),
        (2, "SET a xyz EX 10"),
        (1000, "GET a"),
        // The server has evicted it.
        (5000, "GET a"),
        (5001, "SET a xyzw EX 10"),
        // An update that happens to follow a hit.
        (5002, "GET a"),
        (5003, "SET a x EX 10"),
        (6000, "DEL a"),
        (6001, "GET a"),
    ]);
    let expected = [
        (0, Op::Fetch, 3, 10_002),
        (1000, Op::Fetch, 3, 10_000),
        (5000, Op::Fetch, 4, 10_001),
        (5002, Op::Read, 4, 10_000),
        (5003, Op::Write, 1, 10_000),
        (6000, Op::Delete, 0, 0),
        (6001, Op::Read, 1, 10_000),
    ];
    assert_eq!(steps(&traffic), expected);
}

#[test]
fn a_miss_does_not_wait_for_an_update_that_comes_later() {
    let traffic = capture([(0, "SET a x"), (10, "GET a"), (20, "GET a"), (900, "SET a y")]);
    let ops: Vec<_> = steps(&traffic).iter().map(|step| step.1).collect();
    assert_eq!(ops, [Op::Write, Op::Fetch, Op::Fetch, Op::Write]);
}

#[test]
fn a_fill_of_several_commands_is_as_many_uses() {
    let commands = ["HGETALL h:1", "DEL h:1", "HSET h:1 f v", "EXPIRE h:1 9", "HLEN h:2", "GET s"];
    let requests = requests(&capture(commands.map(|command| (0, command)))).unwrap();
    let uses: Vec<_> = requests.iter().map(|it| (it.1.op, it.1.extra_writes)).collect();
    assert_eq!(uses, [(Op::Fetch, 1), (Op::Fetch, 1), (Op::Fetch, 0)]);
}

#[test]
fn a_session_that_each_request_saves_does_not_expire() {
    let request = |second: u64| {
        [(1000 * second, "GET session:1"), (1000 * second + 1, "SETEX session:1 3 data")]
    };
    let reads = run(&capture((0..20).flat_map(request)), lru(1, MB)).reads;
    assert_eq!((reads.hits, reads.misses), (19, 1));
}

#[test]
fn a_key_that_the_application_never_refills_stays_evicted() {
    let logouts = (0..30).flat_map(|id| [format!("DEL token:{id}"), format!("GET token:{id}")]);
    let commands = logouts
        .chain(["SET token:99 x", "GET token:99", "SET page:1 x", "GET page:1"].map(String::from));
    let steps = steps(&capture((0..).step_by(2000).zip(commands)));
    assert_eq!((steps[61].1, steps[63].1), (Op::Read, Op::Fetch));
}

#[test]
fn unknown_sizes_come_from_keys_with_like_names() {
    let writes = (0..20).flat_map(|id| {
        [format!("SET user:{id}:feed {}", value(2000)), format!("SET user:{id}:name {}", value(30))]
    });
    let reads = ["GET user:77:feed", "GET user:77:name", "GET other"].map(String::from);
    let traffic = capture(reads.into_iter().chain(writes).map(|command| (0, command)));
    let guesses: Vec<_> =
        requests(&traffic).unwrap().iter().map(|it| (it.1.value_bytes, it.1.spread)).collect();
    assert_eq!(guesses[..2], [(2000, 1.0), (30, 1.0)]);
    assert!(matches!(guesses[2], (30 | 2000, 4.0)));
    let remarks = traffic.reading().remarks(&traffic.assumptions).join("\n");
    assert!(remarks.contains("guessed for 7.0% of the keys and 100.0% of the reads"), "{remarks}");
}

#[test]
fn an_answer_that_hangs_on_a_guess_is_a_range() {
    let reads = || (0..20_000_u64).map(|at| (at, format!("GET hot:{}", at * at % 997)));
    let write = |name, id| (0, format!("SET {name}:{id} {}", value(1000)));
    let shown_for = |name| capture((1000..1020).map(|id| write(name, id)).chain(reads()));
    let warm = Plan { warmup_ms: 5000, changes: Vec::new() };

    let cold = run(&shown_for("hot"), lru(1, MB));
    assert_eq!((&cold.doubts[..], cold.range.unwrap().1), (&[Doubt::ColdStart][..], 1.0));
    assert!(text::summary(&[cold]).contains("98% to 100%"));
    let informed = run_planned(&shown_for("hot"), &warm, lru(1, MB));
    assert_eq!((informed.hit_ratio(), informed.doubts), (1.0, Vec::new()));
    let blind = run_planned(&shown_for("other"), &warm, lru(1, MB));
    assert_eq!(blind.doubts, [Doubt::GuessedSizes]);
    let ample = run_planned(&shown_for("other"), &warm, lru(1, 8 * MB));
    assert_eq!(ample.doubts, []);
}

#[test]
fn a_cache_larger_than_the_captured_one_is_in_doubt_until_it_is_full() {
    // Every other key is read again after the captured server has evicted it.
    let visit = |id: u64| {
        let miss =
            |at, id| [(at, format!("GET k:{id}")), (at, format!("SET k:{id} {}", value(1000)))];
        let hit = (id * 10 + 1, format!("GET k:{id}"));
        let again = (id > 50 && id.is_multiple_of(2)).then(|| miss(id * 10 + 2, id - 50));
        miss(id * 10, id).into_iter().chain([hit]).chain(again.into_iter().flatten())
    };
    let traffic = capture((0..2000).flat_map(visit));
    let plan = Plan { warmup_ms: 10_000, changes: Vec::new() };
    assert_eq!(run_planned(&traffic, &plan, lru(1, 512 * KB)).doubts, []);
    assert_eq!(run_planned(&traffic, &plan, lru(1, 8 * MB)).doubts, [Doubt::ColdStart]);
}

#[test]
fn collections_grow_and_shrink_as_they_did() {
    let pushes = || (0..3000).map(|at| (at, format!("LPUSH queue {}", value(1000))));
    for server in [Server::Slotcache, Server::Redis] {
        let megabytes = |traffic: &Traffic| {
            let outcome = run(traffic, Trial { server, ..lru(1, 100 * MB) });
            (used_memory(&outcome) - server.idle_bytes(1)) as f64 / 1e6
        };
        assert_near(megabytes(&capture(pushes())), 3.0, 0.2);
        for (last, left) in [
            ("LTRIM queue 0 999", 1.0),
            ("COPY queue copy", 6.0),
            ("RENAME queue new", 3.0),
            ("FLUSHALL", 0.0),
        ] {
            assert_near(megabytes(&capture(pushes().chain([(3000, last.into())]))), left, 0.3);
        }
    }
}

#[test]
fn an_evicted_collection_comes_back_whole_and_only_once() {
    let push = format!("RPUSH feed{}", format!(" {}", value(1000)).repeat(100));
    let fill = |at| {
        [(at, "LRANGE feed 0 9".to_owned()), (at, push.clone()), (at, "EXPIRE feed 600".into())]
    };
    let flood = (0..400).map(|id| (2000, format!("SET other:{id} {} PX 500", value(1000))));
    let reads = [(3000, "LLEN feed".into()), (3500, "LLEN feed".into())];
    for (more, hits) in [(Vec::new(), 1), (fill(9000).into(), 2)] {
        let traffic =
            capture(fill(0).into_iter().chain(flood.clone()).chain(reads.clone()).chain(more));
        let outcome = run(&traffic, lru(1, 256 * KB));
        assert_eq!((outcome.reads.hits, outcome.reads.misses, outcome.keys()), (hits, 2, 1));
        assert_near(used_memory(&outcome) as f64, 110_000.0, 15_000.0);
    }
}

#[test]
fn commands_keep_their_order_across_shards() {
    let round = |id: u64| {
        let commands = [
            "SADD a:# x y",
            "SUNIONSTORE b:# a:#",
            "DEL a:#",
            "RENAME b:# c:#",
            "SCARD c:#",
            "SET n:# 5",
            "INCR n:#",
            "GET n:#",
            "XGROUP CREATE s:# g $ MKSTREAM",
        ];
        commands.map(|command| (id, command.replace('#', &id.to_string())))
    };
    for server in [Server::Slotcache, Server::Valkey] {
        let outcome =
            run(&capture((0..100).flat_map(round)), Trial { server, ..lru(16, 160 * MB) });
        assert_eq!((outcome.reads.hits, outcome.reads.misses, outcome.keys()), (200, 0, 300));
    }
}

#[test]
fn compression_promises_nothing_for_made_up_values() {
    let traffic = capture((0..4000).map(|id| (id, format!("SET k:{id} {}", value(1000)))));
    let mut compressing = lru(1, 3 * MB);
    compressing.shards[0].compresses = true;
    assert!(run(&traffic, compressing.clone()).keys() < 3100);
    let mut traffic = traffic;
    traffic.assumptions.keeps_strings = true;
    assert_eq!(run(&traffic, compressing).keys(), 4000);
}
