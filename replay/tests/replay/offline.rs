//! Replays through real shards.

use shard::Policy;
use slotcache_replay::doubt::Doubt;
use slotcache_replay::offline::{Change, Plan, Replayer, Trial};
use slotcache_replay::peer::Server;
use slotcache_replay::report::text;
use slotcache_replay::traffic::{Assumptions, Sample};
use slotcache_replay::workload::Pattern;
use slotcache_replay::{plot, sizing};

use crate::{KB, MB, assert_near, lru, replayer, run, run_planned, traffic_of, trial, workload};

const KEYS: u64 = 10_000;
/// They span one second.
const REQUESTS: u64 = 100_000;

#[test]
fn uniform_traffic_hits_as_often_as_keys_are_held() {
    let trials = [Policy::AllkeysLru, Policy::Noeviction].map(|policy| trial(2, 256 * KB, policy));
    let (traffic, plan) = (workload(Pattern::Zipf, KEYS, REQUESTS, 0.0), Plan::default());
    // The allowance makes it two passes.
    let outcomes = Replayer { allowance: 300 * KB, ..replayer(&traffic, &plan) }.run(&trials);
    let [lru, full] = &outcomes.unwrap()[..] else { panic!("two trials have two outcomes") };
    for outcome in [lru, full] {
        assert_near(outcome.hit_ratio(), outcome.keys() as f64 / KEYS as f64, 0.01);
        assert_eq!(
            outcome.reads.misses,
            outcome.keys() + outcome.evictions + outcome.refused_writes
        );
        assert!(outcome.shards.iter().all(|shard| shard.peak_memory <= shard.maxmemory));
        // So many requests have brought as many keys as fit.
        let filled_ms = outcome.shards[0].filled_ms.unwrap() as f64;
        assert_near(filled_ms, -100.0 * (1.0 - outcome.keys() as f64 / KEYS as f64).ln(), 4.0);
    }
    assert_eq!((lru.refused_writes, full.evictions), (0, 0));
}

#[test]
fn keys_expire_on_the_virtual_clock() {
    let mut traffic = workload(Pattern::Zipf, 1, 100, 0.0);
    (traffic.assumptions.rate, traffic.assumptions.ttl_ms) = (1, 9500);
    let outcome = run(&traffic, lru(2, MB));
    let reads = outcome.reads;
    assert_eq!((reads.hits, reads.misses, reads.first_reads, outcome.expiries), (90, 10, 1, 9));
}

#[test]
fn the_warm_up_is_not_counted() {
    let traffic = workload(Pattern::Zipf, 1000, REQUESTS, 0.0);
    let outcome = run_planned(&traffic, &Plan { warmup_ms: 250, changes: Vec::new() }, lru(2, MB));
    assert_eq!((outcome.reads.hits, outcome.reads.misses, outcome.requests), (75_000, 0, REQUESTS));
    assert!(outcome.timeline[0].1 < 0.5, "the timeline has it");
    let too_long = Plan { warmup_ms: 1000, changes: Vec::new() };
    let refusal = replayer(&traffic, &too_long).run(&[lru(2, MB)]).unwrap_err();
    assert!(refusal.to_string().contains("nothing to count"));
}

#[test]
fn the_hit_ratio_by_bytes_weighs_each_read() {
    let traffic = traffic_of(
        &["key,size\nsmall,100\nsmall,100\nsmall,100\nlarge,700\n"],
        Assumptions::default(),
    );
    let reads = run(&traffic, lru(1, MB)).reads;
    assert_eq!((reads.hit_ratio(), reads.byte_hit_ratio), (0.5, 0.2));
}

#[test]
fn the_range_ends_where_every_key_fits() {
    let (traffic, plan) = (workload(Pattern::Scan, KEYS, REQUESTS, 0.9), Plan::default());
    let replayer = replayer(&traffic, &plan);
    let range = sizing::range(&replayer, Server::Slotcache, 2).unwrap();
    let outcomes = replayer.run(&Vec::from_iter(range.iter().map(|&total| lru(2, total)))).unwrap();
    let evicts: Vec<_> = outcomes.iter().rev().map(|outcome| outcome.evictions > 0).collect();
    assert_eq!((evicts[0], evicts[2]), (false, true));
    let svg = plot::against_memory("<a> & b", &outcomes).unwrap();
    assert!(svg.contains("&lt;a&gt; &amp; b") && svg.contains("allkeys-lru"));
}

#[test]
fn the_search_finds_the_smallest_total_or_says_why_it_cannot() {
    let (mut traffic, plan) = (workload(Pattern::HotTag, KEYS, REQUESTS, 0.9), Plan::default());
    let search = |traffic: &_, target| {
        sizing::smallest_total(&replayer(traffic, &plan), target, |total| Ok(lru(2, total)))
    };
    let found = search(&traffic, 0.8).unwrap();
    assert!(
        run(&traffic, lru(2, found.maxmemory * 96 / 100)).hit_ratio() < 0.8
            && found.hit_ratio() >= 0.8
    );
    assert!(search(&traffic, 0.99).unwrap_err().to_string().contains("cannot tell"));
    traffic.assumptions.ttl_ms = 20;
    assert!(search(&traffic, 0.99).unwrap_err().to_string().contains("no amount of memory"));
}

#[test]
fn a_cache_may_not_outgrow_the_allowance() {
    let (traffic, plan) = (workload(Pattern::Shift, KEYS, REQUESTS, 0.5), Plan::default());
    let refusal = Replayer { allowance: 100 * KB, ..replayer(&traffic, &plan) }.run(&[lru(2, MB)]);
    assert!(refusal.unwrap_err().to_string().contains("--sample"));
}

#[test]
fn a_sample_of_the_keys_stands_for_all() {
    for server in [Server::Slotcache, Server::Redis] {
        let mut traffic = workload(Pattern::Zipf, 200_000, 400_000, 0.9);
        let trial = Trial { server, ..lru(1, 6 * MB) };
        let whole = run(&traffic, trial.clone());
        traffic.sample = Sample::new(0.2).unwrap();
        let sampled = run(&traffic, trial.clone());
        assert_near(sampled.hit_ratio(), whole.hit_ratio(), 0.015);
        assert_near(sampled.keys() as f64 / whole.keys() as f64, 1.0, 0.03);
        assert_eq!((sampled.maxmemory, sampled.doubts), (6 * MB, Vec::new()));
        traffic.sample = Sample::new(0.001).unwrap();
        assert_eq!(run(&traffic, trial).doubts, [Doubt::SmallSample]);
    }
}

#[test]
fn joined_traces_get_no_number() {
    let node = |name| {
        (0..50).map(|second| format!("{second},{name}{},9\n", second % 5)).collect::<String>()
    };
    let [a, b] = ["a", "b"].map(|name| format!("time,key,size\n{}", node(name)));
    let joined = run(&traffic_of(&[&format!("{a}{b}")], Assumptions::default()), lru(1, MB));
    assert_eq!(joined.doubts, [Doubt::Order]);
    assert!(!text::summary(&[joined]).contains("90.00%"));
    let merged = run(&traffic_of(&[&a, &b], Assumptions::default()), lru(1, MB));
    assert!(text::summary(&[merged]).contains("90.00%"));
}

#[test]
fn a_list_of_keys_says_what_size_it_assumes() {
    let mut outcome = run(&traffic_of(&["a\nb\na\n"], Assumptions::default()), lru(1, MB));
    assert!(text::summary(std::slice::from_ref(&outcome)).contains("hit ratio at 100b"));
    outcome.is_found = true;
    assert!(text::summary(&[outcome]).lines().nth(1).unwrap().trim_start().starts_with("unknown"));
}

#[test]
fn shards_come_and_go_with_or_without_their_keys() {
    const FEW_KEYS: u64 = 3000;
    let traffic = workload(Pattern::Zipf, FEW_KEYS, REQUESTS, 0.0);
    let lending = |mut trial: Trial| {
        trial.shards.iter_mut().for_each(|shard| shard.lends = true);
        trial
    };
    let roomy = trial(3, 15 * MB, Policy::AllkeysLfu);
    for trial in [roomy.clone(), lending(roomy.clone()), Trial { server: Server::Valkey, ..roomy }]
    {
        let after = |changes: &[Change]| {
            let plan =
                Plan { warmup_ms: 500, changes: changes.iter().map(|&it| (500, it)).collect() };
            let outcome = run_planned(&traffic, &plan, trial.clone());
            let shares =
                outcome.shards.iter().map(|shard| (shard.keys as f64 / 250.0).round() as u64);
            assert_eq!(outcome.keys(), FEW_KEYS);
            ((outcome.reads.misses as f64 / 250.0).round() as u64, shares.collect::<Vec<_>>())
        };
        // In twelfths of the keys: those that missed, and those of each shard.
        assert_eq!(after(&[Change::Add]), (0, vec![3, 3, 3, 3]));
        assert_eq!(after(&[Change::Remove(1)]), (0, vec![6, 0, 6]));
        assert_eq!(after(&[Change::Lose(0)]), (4, vec![0, 6, 6]));
        assert_eq!(after(&[Change::Restart(2)]), (4, vec![4, 4, 4]));
        assert_eq!(after(&[Change::Add, Change::Lose(3)]), (3, vec![4, 4, 4, 0]));
    }
}

#[test]
fn a_change_shows_in_the_timeline_or_is_refused() {
    let traffic = workload(Pattern::Zipf, 4000, REQUESTS, 0.0);
    let plan = |at_ms, change| Plan { warmup_ms: 0, changes: vec![(at_ms, change)] };
    let shrink = plan(500, Change::Maxmemory(256 * KB));
    let outcome = run_planned(&traffic, &shrink, lru(2, MB));
    let at = |ms| outcome.timeline.iter().rfind(|point| point.0 <= ms).unwrap().1;
    assert_near(at(480), 1.0, 0.01);
    assert_near(at(900), outcome.keys() as f64 / 4000.0, 0.08);
    assert!(
        plot::against_time("", &[outcome], &shrink.changes).unwrap().contains("maxmemory=256kb")
    );

    let refusal = |plan, shards| {
        format!("{:#}", replayer(&traffic, &plan).run(&[lru(shards, MB)]).unwrap_err())
    };
    assert!(refusal(plan(1, Change::Lose(2)), 2).contains("there is no shard 2"));
    assert!(refusal(plan(1, Change::Lose(0)), 1).contains("the last one"));
    assert!(refusal(plan(60_000, Change::Add), 2).contains("ends before add at 1m"));
}
