//! A snapshot holds the data as it was at the cut, whatever happens while it is taken.

use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::rdb::file::{Item, read_item};
use slotcache_shard::rdb::{self, Compressor, Lesson, Piece, Reader};
use slotcache_shard::{Loaded, Policy};

use super::Effect;
use super::contents::assert_same;
use super::workload::{Workload, follower};
use crate::cache::{Cache, KB, MB, document};

const VERSION: u16 = 12;

impl Cache {
    pub(super) fn begin_snapshot(&mut self, keeps_expired: bool) {
        self.shards.iter_mut().for_each(|shard| shard.begin_snapshot(keeps_expired));
    }

    /// Takes a step on each shard, and says whether any had work left.
    pub(super) fn save_some(&mut self, file: &mut Vec<Piece>) -> bool {
        let mut had_work = false;
        for shard in &mut self.shards {
            had_work |= shard.snapshot_step();
            let (bytes, pieces) = (shard.saved_bytes(), shard.take_saved());
            assert!(pieces.iter().map(Piece::own_bytes).sum::<usize>() <= bytes);
            assert_eq!(pieces.is_empty(), bytes == 0);
            file.extend(pieces);
        }
        had_work
    }

    /// The pieces are joined only now, since a large string is shared with the shard until then.
    pub(super) fn finish_snapshot(&mut self, file: Vec<Piece>) -> Vec<u8> {
        self.finish_snapshot_through(&mut Compressor::new(true), file)
    }

    fn finish_snapshot_through(
        &mut self,
        compressor: &mut Compressor,
        mut file: Vec<Piece>,
    ) -> Vec<u8> {
        while self.save_some(&mut file) {}
        self.shards.iter_mut().for_each(|shard| shard.end_snapshot());
        let mut joined = Vec::new();
        file.iter()
            .for_each(|piece| piece.write(compressor, |bytes| joined.extend_from_slice(bytes)));
        joined
    }

    pub(super) fn load(&mut self, file: &[u8]) -> Loaded {
        let (mut input, mut db, mut total) = (Reader::new(file), None, Loaded::default());
        let mut lessons = Vec::new();
        while !input.is_empty() {
            let start = file.len() - input.remaining();
            match read_item(&mut input, VERSION).unwrap() {
                Item::Select(number) => db = Some(number as usize),
                Item::Key { key, form, .. } => {
                    rdb::skip(form, &mut input).unwrap();
                    let bytes = &file[start..file.len() - input.remaining()];
                    let shard = &mut self.shards[self.layout.shard_of(0, &key)];
                    let loaded = shard.load(db.unwrap(), bytes, VERSION).unwrap();
                    total.keys += loaded.keys;
                    total.expired += loaded.expired;
                }
                Item::Aux { name, value } => lessons.push(Lesson::read(&name, &value).unwrap()),
                _ => panic!("a shard saves only its keys and its policy"),
            }
        }
        self.shards.iter_mut().for_each(|shard| shard.relearn(&lessons));
        total
    }
}

/// Adds or removes enough keys for segments to split or merge, and for records to move.
fn churn(workload: &mut Workload, commands: usize) -> Vec<Effect> {
    let template = match workload.rng.random_range(0..3) {
        0 => "DEL %filler %filler %filler %filler %filler %filler %filler %filler",
        1 => "MSETEX 3 %filler %value %filler 1 %filler 2 PX %ms",
        _ => "MSET %filler %value %filler 1 %filler 2 %filler 3 %filler 4 %filler 5",
    };
    (0..commands).flat_map(|_| workload.run(template)).collect()
}

#[test]
fn a_snapshot_and_the_effects_after_it_make_the_master() {
    for seed in [0, 1, 2, 3, 4, 12] {
        let mut workload = Workload::new(seed);
        for round in 0..4 {
            for _ in 0..200 {
                workload.step();
                workload.run("MSET %filler 1 %filler 2 %filler 3 %filler 4 %filler 5 %filler 6");
            }
            // The audit then also checks that every command keeps the index by slot exact.
            workload.master.shards.iter_mut().for_each(|shard| _ = shard.slot_keys(0));
            let at_cut = workload.master.everything();
            workload.master.begin_snapshot(true);
            let (mut file, mut effects) = (Vec::new(), Vec::new());
            for turn in 0..5 {
                effects.extend((0..workload.rng.random_range(0..80)).flat_map(|_| workload.step()));
                effects.extend(churn(&mut workload, 60));
                match (round, turn) {
                    (1, 1) => {
                        workload.master.shards.iter_mut().for_each(|it| it.abandon_snapshot())
                    }
                    (2, 0 | 1) => effects.extend(workload.run("SWAPDB 0 1|2")),
                    (3, 0 | 2) => effects.extend(workload.run("FLUSHDB|FLUSHALL")),
                    _ => _ = workload.master.save_some(&mut file),
                }
            }
            let file = workload.master.finish_snapshot(file);
            workload.master.shards.iter().for_each(|shard| shard.audit());
            if round == 1 {
                continue;
            }
            let (mut replica, context) = (follower(seed), format!("{seed}/{round}"));
            assert_eq!(replica.load(&file).keys, at_cut.len() as u64, "{context}");
            assert_same(&replica.everything(), &at_cut, &context);
            replica.replay(&effects);
            assert_same(&replica.everything(), &workload.master.everything(), &context);
            replica.settle();
        }
    }
}

/// In a command, `#` is a number below 30,000 and `$` a value of some length.
#[test]
fn a_large_collection_is_saved_as_it_was_and_writes_copy_little_of_it() {
    const MEMBERS: usize = 30_000;
    let cases: [(&[&str], &[&str]); 5] = [
        (&["SADD k member:#"], &["SREM k member:#", "SADD k new:#", "SPOP k"]),
        (
            &["HSETEX k PX 9999# FIELDS 1 # $"],
            &["HSET k # $$", "HDEL k #", "HPEXPIRE k 8888# FIELDS 1 #", "HPERSIST k FIELDS 1 #"],
        ),
        (&["ZADD k # member:#"], &["ZINCRBY k 7.5 member:#", "ZPOPMIN k", "ZREM k member:#"]),
        (&["RPUSH k #:$"], &["LPOP k", "RPUSH k #", "LPUSH k $", "RPOP k", "LSET k 20000 #:$"]),
        (
            &["XADD k #-1 field $", "XGROUP CREATE k g 0", "XREADGROUP GROUP g c STREAMS k >"],
            &["XADD k 99999-* field #", "XACK k g 7-1", "XTRIM k MAXLEN 29990", "XDEL k 500-1"],
        ),
    ];
    for (fill, writes) in cases {
        let mut cache = Cache::new(1);
        let run = |cache: &mut Cache, commands: &[&str], id: usize| {
            for command in commands {
                cache.call(
                    command.replace('#', &id.to_string()).replace('$', &"v".repeat(20 + id % 9)),
                );
            }
        };
        (0..MEMBERS).for_each(|id| run(&mut cache, fill, id));
        let (at_cut, used) = (cache.everything(), cache.used_memory());
        cache.begin_snapshot(true);
        let mut file = Vec::new();
        (0..300).for_each(|step| run(&mut cache, writes, step * 7919 % MEMBERS));
        while cache.save_some(&mut file) {}
        cache.settle();
        let kept: usize = file.iter().map(Piece::own_bytes).sum();
        assert!(cache.used_memory() + kept < used + used / 10, "{fill:?}: {kept} of {used}");

        (0..MEMBERS / 2).for_each(|step| run(&mut cache, writes, step * 7919 % MEMBERS));
        cache.settle();
        let mut loaded = Cache::new(1);
        loaded.load(&cache.finish_snapshot(file));
        assert_same(&loaded.everything(), &at_cut, fill[0]);
    }
}

/// In a command, `#` is a counter and `$` text that repeats itself.
#[test]
fn long_strings_are_compressed_wherever_they_are() {
    for (command, times) in [
        ("SET key:# $", 100),
        ("SET $:# 1", 100),
        ("APPEND k $", 1000),
        ("SETRANGE k 9000000 $", 1),
        ("HSET k member:of:the:hash:# some-value", 100),
        ("HSET k # $", 5000),
        ("SADD k member:of:the:set:#", 100),
        ("ZADD k 1 member:of:the:sorted:set:#", 100),
        ("RPUSH k element:of:the:list:#", 30_000),
        ("XADD k * field $", 100),
    ] {
        let mut cache = Cache::new(1);
        for id in 0..times {
            cache.call(command.replace('#', &id.to_string()).replace('$', &"text".repeat(50)));
        }
        let [plain, compressed] = [false, true].map(|is_enabled| {
            cache.begin_snapshot(false);
            let file = cache.finish_snapshot_through(&mut Compressor::new(is_enabled), Vec::new());
            let mut loaded = Cache::new(1);
            loaded.load(&file);
            assert_same(&loaded.everything(), &cache.everything(), command);
            file.len()
        });
        assert!(compressed < plain / 2, "{command}: {compressed} of {plain}");
    }
}

#[test]
fn a_long_string_stays_compressed_until_the_file_is_written() {
    let (mut cache, text) = (Cache::pooled(1, 12 * MB, Policy::AllkeysLru), document(1, 0, MB));
    cache.configure(|settings| settings.compresses = true);
    let value = |id: usize| &text[id..][..700 * KB];
    (0..30).for_each(|id| _ = cache.run(&[b"SET", id.to_string().as_bytes(), value(id)]));
    cache.begin_snapshot(false);
    let mut file = Vec::new();
    while cache.save_some(&mut file) {}
    cache.call("FLUSHALL");
    assert!(file.iter().any(|piece| matches!(piece, Piece::Compressed(_))));
    let mut loaded = Cache::new(1);
    loaded.load(&cache.finish_snapshot_through(&mut Compressor::new(false), file));
    assert!((0..30).all(|id| loaded.call(format!("GET {id}")) == proto::Value::bulk(value(id))));
}

#[test]
fn compression_resumes_after_strings_that_do_not_shrink() {
    let (mut cache, rng) = (Cache::new(1), &mut SmallRng::seed_from_u64(1));
    for id in 0..2000 {
        let noise = Alphanumeric.sample_string(rng, 100);
        cache.call(format!("SET key:{id} {noise}"));
    }
    let compressor = &mut Compressor::new(true);
    cache.begin_snapshot(false);
    assert!(cache.finish_snapshot_through(compressor, Vec::new()).len() > 2000 * 100);
    (0..2000).for_each(|id| _ = cache.call(format!("SET key:{id} {}", "x".repeat(100))));
    cache.begin_snapshot(false);
    assert!(cache.finish_snapshot_through(compressor, Vec::new()).len() < 2000 * 30);
}

#[test]
fn expired_keys_are_left_out_by_a_plain_save_and_by_a_master_that_loads() {
    let mut cache = Cache::new(2);
    cache.check("SET gone 1 PX 10 -> OK\n SET going 1 PX 30 -> OK\n SET stays 1 -> OK");
    cache.advance(20);
    cache.begin_snapshot(false);
    cache.advance(20);
    let file = cache.finish_snapshot(Vec::new());

    let mut restarted = Cache::new(3);
    restarted.advance(40);
    let Loaded { keys, expired } = restarted.load(&file);
    assert_eq!((keys, expired, restarted.keys("*")), (1, 1, vec!["stays".into()]));
}

#[test]
fn a_master_loads_within_its_limit_unless_it_may_not_evict() {
    let mut cache = Cache::new(1);
    cache.set_many("key", 500, KB, "");
    cache.begin_snapshot(false);
    let file = cache.finish_snapshot(Vec::new());

    let mut evicting = Cache::limited(200 * KB, Policy::AllkeysLru);
    evicting.load(&file);
    assert!(evicting.used_memory() <= 200 * KB);
    assert_eq!(evicting.integer("DBSIZE") as u64 + evicting.evicted(), 500);
    for policy in [Policy::Noeviction, Policy::VolatileLru] {
        let mut keeping = Cache::limited(200 * KB, policy);
        keeping.load(&file);
        assert_eq!((keeping.integer("DBSIZE"), keeping.stat(|it| it.oom_rejections)), (500, 0));
    }
}
