//! A snapshot keeps what the policy knows.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy::{self, *};

use crate::cache::{Cache, KB, MB};

type Trace = fn(u32, &mut SmallRng) -> u32;

/// Another cache, which has loaded a snapshot of this one after an hour.
fn restarted(cache: &mut Cache, mut next: Cache) -> Cache {
    cache.begin_snapshot(false);
    let file = cache.finish_snapshot(Vec::new());
    next.advance((cache.now() - next.now()) as i64 + 3_600_000);
    next.load(&file);
    next
}

/// About 4,000 keys fit, and each request takes a tenth of a millisecond.
fn misses(cache: &mut Cache, trace: Trace, positions: std::ops::Range<u32>) -> usize {
    let mut rng = SmallRng::seed_from_u64(positions.start.into());
    let is_missed = |&position: &u32| {
        cache.advance((position % 10 == 0).into());
        cache.fetch(&trace(position, &mut rng).to_string(), 100, "")
    };
    positions.filter(is_missed).count()
}

#[test]
fn a_restart_costs_next_to_no_hits() {
    let skewed: Trace = |_, rng| 100_000_f64.powf(rng.random()) as u32;
    let drifting: Trace = |position, rng| position / 3 + rng.random_range(0..2500);
    let looping: Trace = |position, _| position % 6000;
    let cases: [(Policy, Trace); 5] = [
        (AllkeysLru, drifting),
        (AllkeysLfu, skewed),
        (AllkeysAdaptive, skewed),
        (AllkeysAdaptive, drifting),
        (AllkeysAdaptive, looping),
    ];
    for (number, (policy, trace)) in cases.into_iter().enumerate() {
        let mut cache = Cache::limited(512 * KB, policy);
        misses(&mut cache, trace, 0..100_000);
        let mut next = restarted(&mut cache, Cache::limited(512 * KB, policy));
        let [without, with] = [&mut cache, &mut next].map(|of| misses(of, trace, 100_000..120_000));
        assert!(with < without + 60, "case {number}: {with} misses for {without}");
    }
}

#[test]
fn shards_that_borrowed_before_they_first_evicted_keep_their_lessons_too() {
    let looping: Trace = |position, _| position % 24_000;
    let mut cache = Cache::pooled(4, 2 * MB, AllkeysAdaptive);
    misses(&mut cache, looping, 0..200_000);
    let mut next = restarted(&mut cache, Cache::pooled(4, 2 * MB, AllkeysAdaptive));
    let [without, with] = [&mut cache, &mut next].map(|of| misses(of, looping, 200_000..248_000));
    assert!(with < without + 1000, "{with} misses for {without}");
}

#[test]
fn idle_times_and_frequencies_come_back_under_any_layout() {
    for policy in [AllkeysLru, VolatileLrm, AllkeysAdaptive] {
        let mut cache = Cache::pooled(3, 4 * MB, policy);
        for (key, pause_ms) in [("days", 200_000_000), ("minute", 57_000), ("recent", 3000)] {
            cache.check(&format!("SET {key} 1 -> OK"));
            cache.advance(pause_ms);
        }
        let mut next = restarted(&mut cache, Cache::pooled(2, 4 * MB, policy));
        next.advance(2000);
        restarted(&mut next, Cache::limited(MB, policy)).check(
            "OBJECT IDLETIME days -> 200062 \n OBJECT IDLETIME minute -> 62 \n OBJECT IDLETIME recent -> 5",
        );
    }
    let mut cache = Cache::limited(MB, AllkeysLfu);
    cache.configure(|settings| settings.lfu_log_factor = 0);
    cache.check("MSET a 1 b 1 -> OK \n TOUCH a a a -> 3");
    restarted(&mut cache, Cache::limited(MB, AllkeysLfu))
        .check("OBJECT FREQ a -> 8 \n OBJECT FREQ b -> 5");
}

#[test]
fn a_key_that_is_read_while_it_is_being_saved_is_not_taken_for_an_old_one() {
    for (policy, check) in
        [(AllkeysAdaptive, "OBJECT IDLETIME a -> 0"), (AllkeysLfu, "OBJECT FREQ a -> 4")]
    {
        let mut cache = Cache::limited(MB, policy);
        cache.check("SET a 1 -> OK");
        cache.begin_snapshot(false);
        cache.advance(120_000);
        cache.check("TOUCH a -> 1");
        let (file, mut next) = (cache.finish_snapshot(Vec::new()), Cache::limited(MB, policy));
        next.load(&file);
        next.check(check);
    }
}
