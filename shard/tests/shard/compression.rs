//! Compressing before evicting.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use proto::Value;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use slotcache_shard::{CompressionReport, Policy, Role, Shard, train_dictionary};

use crate::cache::{Cache, KB, MB, OOM, document, show};

const LIMIT: usize = 4 * MB;

fn noise(id: usize, len: usize) -> Vec<u8> {
    SmallRng::seed_from_u64(id as u64).random_iter().take(len).collect()
}

impl Cache {
    pub fn compressing(shards: usize, total: usize, policy: Policy) -> Self {
        let mut cache = Self::pooled(shards, total, policy);
        cache.set_compression(true);
        cache
    }

    pub fn set_compression(&mut self, is_on: bool) {
        self.configure(|settings| settings.compresses = is_on);
    }

    /// Says whether it was accepted.
    pub fn put(&mut self, key: &str, value: &[u8]) -> bool {
        let reply = show(&self.run(&[b"SET", key.as_bytes(), value]));
        assert!(reply == "OK" || reply.starts_with(OOM), "{reply}");
        reply == "OK"
    }

    /// Stores documents of 1,000 bytes that come to `bytes`, and returns how many.
    fn put_documents(&mut self, kind: u64, bytes: usize) -> usize {
        for id in 0..bytes / 1000 {
            assert!(self.put(&format!("{kind}:{id}"), &document(kind, id, 1000)), "key {id}");
        }
        bytes / 1000
    }

    fn check_documents(&mut self, kind: u64, count: usize) {
        for id in 0..count {
            assert!(self.call(format!("GET {kind}:{id}")) == Value::bulk(document(kind, id, 1000)));
        }
    }

    pub fn compression(&self, figure: fn(CompressionReport) -> usize) -> usize {
        self.shards.iter().map(|shard| figure(shard.report().compression)).sum()
    }

    fn key_count(&mut self) -> usize {
        self.integer("DBSIZE") as usize
    }
}

#[test]
fn every_policy_compresses_before_it_evicts_or_refuses() {
    for &policy in Policy::ALL {
        let mut cache = Cache::compressing(1, LIMIT, policy);
        let count = cache.put_documents(1, 2 * LIMIT);
        cache.check_documents(1, count);
        cache.settle();
        assert!(cache.used_memory() <= LIMIT && cache.evicted() == 0, "{policy}");
        assert!(cache.compression(|of| of.overhead_bytes) <= 3 * MB / 2);
    }
}

#[test]
fn nothing_is_compressed_while_there_is_room() {
    let mut cache = Cache::compressing(1, 2 * LIMIT, Policy::AllkeysLru);
    cache.put_documents(1, 3 * LIMIT / 2);
    cache.settle();
    assert_eq!(cache.compression(|of| of.keys), 0);
}

#[test]
fn hot_values_come_to_be_stored_raw() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::AllkeysLru);
    cache.put_documents(1, 2 * LIMIT);
    (0..100).for_each(|_| cache.check_documents(1, 50));
    let before = cache.stat(|stats| stats.decompressions);
    cache.check_documents(1, 50);
    assert!(before > 0 && cache.stat(|stats| stats.decompressions) == before);
    assert_eq!(cache.evicted(), 0);
}

#[test]
fn noeviction_refuses_only_when_all_is_compressed_and_stays_within_its_limit() {
    let mut cache = Cache::compressing(2, 2 * LIMIT, Policy::Noeviction);
    let count = (0..).find(|&id| !cache.put(&format!("1:{id}"), &document(1, id, 1000))).unwrap();
    assert!(cache.compression(|of| of.keys) > count * 99 / 100);
    // These expand their values, and are never refused.
    for id in 0..count {
        cache.call(format!("RENAME 1:{id} 1:{id}"));
        cache.call(format!("SETRANGE 1:{id} 0 '\"'"));
    }
    cache.check_documents(1, count);
    cache.settle();
    assert!(cache.used_memory() <= 2 * LIMIT);
}

#[test]
fn noeviction_keeps_its_limit_when_values_save_less_than_their_sample() {
    for (shards, len) in [(1, 1000), (1, 600 * KB), (3, 1000), (3, 600 * KB)] {
        let mut cache = Cache::compressing(shards, 3 * LIMIT, Policy::Noeviction);
        cache.put_documents(1, 2 * LIMIT);
        // Clients that wait for nobody get far ahead of the background work.
        cache.repays = false;
        for id in 0.. {
            let is_accepted = cache.put(&id.to_string(), &noise(id, len));
            assert!(cache.used_memory() <= 3 * LIMIT, "{shards} shards, key {id} of {len}");
            if !is_accepted {
                break;
            }
        }
        cache.settle();
        assert!(cache.used_memory() <= 3 * LIMIT && cache.compression(|of| of.keys) > 6000);
    }
}

#[test]
fn values_that_writes_expand_are_compressed_again_to_keep_the_limit() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::Noeviction);
    let count = (0..).find(|&id| !cache.put(&format!("1:{id}"), &document(1, id, 1000))).unwrap();
    for id in 0..count / 10 {
        cache.call(format!("RENAME 1:{id} 2:{id}"));
        assert!(cache.used_memory() <= LIMIT, "key {id}");
    }
}

#[test]
fn long_strings_are_compressed_and_expanded_in_steps() {
    let mut cache = Cache::compressing(1, 8 * LIMIT, Policy::Noeviction);
    let text = document(1, 0, 2 * MB);
    let mut values: Vec<_> =
        (0..26).map(|id| &text[id * 9..][..512 * KB + 1 + id * 20_000]).collect();
    let zeros = vec![0; MB];
    values.push(&zeros);
    values.iter().enumerate().for_each(|(id, value)| assert!(cache.put(&id.to_string(), value)));
    let steps_for_each_change = |cache: &mut Cache| {
        let before = cache.compression(|of| of.keys);
        let steps = (0..).take_while(|_| cache.shards[0].background_step()).count();
        steps / cache.compression(|of| of.keys).abs_diff(before)
    };
    let check = |cache: &mut Cache| {
        for (id, value) in values.iter().enumerate() {
            assert!(cache.call(format!("GET {id}")) == Value::bulk(value), "key {id}");
        }
        cache.settle();
    };
    cache.pool(4 * LIMIT, Policy::Noeviction);
    assert!(steps_for_each_change(&mut cache) >= 16);
    check(&mut cache);
    assert!(cache.used_memory() <= 4 * LIMIT && cache.compression(|of| of.keys) > 5);

    cache.set_compression(false);
    cache.pool(8 * LIMIT, Policy::Noeviction);
    assert!(steps_for_each_change(&mut cache) >= 8);
    assert_eq!(cache.compression(|of| of.keys), 0);
    check(&mut cache);
}

#[test]
fn a_long_string_that_is_read_again_and_again_is_soon_raw() {
    let mut cache = Cache::compressing(1, 3 * LIMIT, Policy::AllkeysLru);
    let text = document(1, 0, MB);
    (0..30).for_each(|id| assert!(cache.put(&id.to_string(), &text[id..][..700 * KB])));
    assert!(cache.integer("MEMORY USAGE 0") < 350 * KB as i64);
    (0..200).for_each(|_| cache.check("GETBIT 0 2 -> 1"));
    assert!(cache.stat(|stats| stats.decompressions) < 20 && cache.evicted() == 0);
}

#[test]
fn a_pool_compresses_in_idle_shards_for_a_write_elsewhere() {
    for policy in [Policy::Noeviction, Policy::AllkeysLru] {
        let mut cache = Cache::compressing(3, 3 * LIMIT, policy);
        let count = cache.put_documents(1, 2 * LIMIT);
        assert!(cache.put("{a}large", &noise(0, 3 * MB)));
        assert!((0..1000).all(|id| cache.put(&format!("{{a}}{id}"), &noise(id, 1000))));
        cache.check_documents(1, count);
        cache.settle();
        assert!(cache.used_memory() <= 3 * LIMIT);
    }
}

/// Every key is compressed in one cache and raw in its twin.
#[test]
fn commands_cannot_tell() {
    const COMMANDS: &str = "GET s#; STRLEN s#; GETRANGE s# 5 -7; APPEND s# x; SETRANGE s# 9 y; \
        SETBIT s# 70 1; GETBIT s# 99; BITCOUNT s#; BITPOS s# 0; BITFIELD s# INCRBY u8 8 1; \
        BITOP XOR s0 s# s# big#; LCS s# s# LEN; MGET s# h# big#; GETEX s# EX 900; SET s# x NX GET; \
        SET s# x IFEQ y; DIGEST big#; INCR s#; GETRANGE big# 16380 16390; APPEND big# z; GET big#; \
        PFCOUNT p# p#; PFADD p# #; HGETALL h#; HSET h# # #; HDEL h# f#; HEXPIRE h# 900 FIELDS 1 f#; \
        HSCAN h# 0; LRANGE l# 0 -1; LMOVE l# l# LEFT RIGHT; LSET l# 1 #; SORT l# ALPHA GET s*; \
        SMEMBERS t#; SINTERCARD 3 t# t# t#; SMOVE t# t# m#; SISMEMBER i# #; SINTERCARD 2 i# i#; \
        ZRANGE z# 0 -1 WITHSCORES; ZINCRBY z# 1 m#; ZUNION 2 z# t#; ZRANGESTORE z0 z# 0 -1; \
        TYPE ?; OBJECT ENCODING ?; DUMP ?; EXISTS ?; TTL ?; EXPIRE ? 900; PERSIST ?; GET ?; LLEN ?; \
        COPY ? copy REPLACE; DUMP copy; RENAME ? moved; DUMP moved";
    const PREFIXES: [&str; 8] = ["s", "big", "p", "h", "l", "t", "i", "z"];
    let mut caches = [Cache::compressing(1, LIMIT, Policy::Noeviction), Cache::new(1)];
    for cache in &mut caches {
        for id in 0..40 {
            let text =
                |n| document(1, id + n, 40).escape_ascii().to_string().replace(['\\', '"'], "");
            let each =
                |word: &dyn Fn(usize) -> String| (0..20).map(word).collect::<Vec<_>>().join(" ");
            cache.put(&format!("s{id}"), &document(1, id, 300));
            cache.put(&format!("big{id}"), &document(1, id, 16 * KB - 20 + id * id * 50));
            cache.call(format!("HSET h{id} {}", each(&|n| format!("f{n} {}", text(n)))));
            cache.call(format!("RPUSH l{id} {}", each(&text)));
            cache.call(format!("SADD t{id} {}", each(&|n| format!("m{n} {}", text(n)))));
            cache.call(format!("SADD i{id} {}", each(&|n| format!("{n} {}", n << 40))));
            cache.call(format!("ZADD z{id} {}", each(&|n| format!("{n} {}", text(n)))));
            cache.call(format!(
                "PFADD p{id} {}",
                (0..9000).map(|n| format!("{n} ")).collect::<String>()
            ));
        }
    }
    let mut rng = SmallRng::seed_from_u64(1);
    let commands: Vec<_> = COMMANDS.split("; ").collect();
    for round in 0..4 {
        caches[0].put_documents(1, 3 * LIMIT / 2);
        for prefix in PREFIXES {
            let sizes = caches.each_mut().map(|cache| {
                (1..40)
                    .filter_map(|id| cache.call(format!("MEMORY USAGE {prefix}{id}")).as_integer())
                    .sum::<i64>()
            });
            assert!(round > 0 || sizes[0] < sizes[1], "{prefix} is not compressed");
        }
        for _ in 0..600 {
            let line = commands
                .choose(&mut rng)
                .unwrap()
                .replace('?', &format!("{}#", PREFIXES.choose(&mut rng).unwrap()));
            let id = |letter| {
                if letter == '#' {
                    rng.random_range(0..40).to_string()
                } else {
                    String::from(letter)
                }
            };
            let line: String = line.chars().map(id).collect();
            let [compressed, raw] = caches.each_mut().map(|cache| cache.call(&line));
            assert!(
                compressed == raw,
                "{line}: {:.200} for {:.200}",
                show(&compressed),
                show(&raw)
            );
        }
        caches[0].settle();
    }
}

#[test]
fn large_strings_are_compressed_in_steps_that_a_write_can_overtake() {
    let mut cache = Cache::compressing(1, 2 * LIMIT, Policy::Noeviction);
    let mut values: Vec<_> = (0..30).map(|id| document(1, id, 512 * KB - id * 5000)).collect();
    values.iter().enumerate().for_each(|(id, value)| assert!(cache.put(&id.to_string(), value)));
    (cache.repays, values[0][0]) = (false, b'"');
    for step in 0..600 {
        let (id, before) = (step * 7 % values.len(), cache.stat(|stats| stats.compressions));
        if step % 10 == 0 && cache.call(format!("SETRANGE {id} {step} !")).as_integer().is_some() {
            values[id][step] = b'!';
        }
        cache.shards[0].background_step();
        assert!(cache.stat(|stats| stats.compressions) <= before + 1);
    }
    cache.settle();
    for (id, value) in values.iter().enumerate() {
        assert!(cache.call(format!("GET {id}")) == Value::bulk(value), "key {id}");
    }
}

#[test]
fn values_that_do_not_compress_cost_no_keys_and_few_tries() {
    let held = [true, false].map(|is_on| {
        let mut cache = Cache::pooled(1, LIMIT, Policy::AllkeysLru);
        cache.set_compression(is_on);
        assert!((0..10_000).all(|id| cache.put(&id.to_string(), &noise(id, 1000))));
        assert_eq!(cache.stat(|stats| stats.failed_compressions), 0);
        cache.key_count()
    });
    assert!(held[0] >= held[1] * 99 / 100, "{held:?}");
}

#[test]
fn among_others_such_a_value_is_tried_once() {
    let mut cache = Cache::compressing(1, 2 * LIMIT, Policy::Noeviction);
    let value =
        |id: usize| if id.is_multiple_of(4) { noise(id, 1000) } else { document(1, id, 1000) };
    let count = (0..).find(|&id| !cache.put(&id.to_string(), &value(id))).unwrap();
    let failed = cache.stat(|stats| stats.failed_compressions) as usize;
    assert!((count / 5..=count / 4 + 1).contains(&failed), "{failed} of {count}");
    cache.settle();
}

#[test]
fn it_follows_values_of_one_kind_after_another() {
    let mut fresh = Cache::compressing(1, LIMIT, Policy::AllkeysLru);
    fresh.put_documents(1, 5 * LIMIT);
    let usual = fresh.key_count();
    for kind in 2..4 {
        fresh.put_documents(kind, 2 * usual * 1000);
        assert!(fresh.key_count() >= usual * 9 / 10, "{} of {usual}", fresh.key_count());
    }
    fresh.settle();
    assert_eq!(fresh.compression(|of| of.dictionaries), 1);
}

#[test]
fn the_oldest_dictionary_makes_way_and_its_values_stay_whole() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::VolatileLru);
    for kind in 1..8 {
        for id in 0..6000 {
            let (key, value) = (format!("{kind}:{id}"), document(kind, id, 1000));
            assert!(cache.put(&key, &value));
            if id % 200 != 199 {
                cache.call(format!("EXPIRE {key} 900"));
            }
        }
        cache.settle();
        assert!(cache.compression(|of| of.dictionaries) < 4);
    }
    assert!(cache.stat(|stats| stats.dictionary_trainings) >= 7);
    for (kind, id) in (1..8).flat_map(|kind| (199..6000).step_by(200).map(move |id| (kind, id))) {
        assert!(cache.call(format!("GET {kind}:{id}")) == Value::bulk(document(kind, id, 1000)));
    }
}

#[test]
fn turning_it_off_loses_nothing_and_expands_what_fits() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::AllkeysLru);
    let count = cache.put_documents(1, 2 * LIMIT);
    cache.set_compression(false);
    cache.settle();
    cache.check_documents(1, count);
    assert!(cache.used_memory() <= LIMIT && cache.compression(|of| of.keys) > 0);
    cache.pool(3 * LIMIT, Policy::AllkeysLru);
    cache.settle();
    assert_eq!(cache.compression(|of| of.keys + of.overhead_bytes), 0);
    cache.check_documents(1, count);
}

#[test]
fn turning_it_off_and_on_faster_than_values_are_rewritten_loses_nothing() {
    let mut cache = Cache::compressing(1, 2 * LIMIT, Policy::AllkeysLru);
    let mut count = cache.put_documents(1, 4 * LIMIT);
    cache.repays = false;
    for _ in 0..8 {
        cache.set_compression(false);
        cache.shards[0].background_step();
        cache.set_compression(true);
        for id in count..count + 100 {
            assert!(cache.put(&format!("1:{id}"), &document(1, id, 1000)));
            cache.shards[0].background_step();
        }
        count += 100;
    }
    cache.settle();
    assert_eq!(cache.evicted(), 0);
    cache.check_documents(1, count);
}

#[test]
fn long_strings_are_expanded_only_into_room_that_is_there() {
    // Several shards see the same room, and a lowered limit leaves less than one string needs.
    for (shards, limit) in [(4, 8 * LIMIT), (1, 4 * LIMIT)] {
        let mut cache = Cache::compressing(shards, 8 * LIMIT, Policy::AllkeysLru);
        let text = document(1, 0, 2 * MB);
        (0..40).for_each(|id| assert!(cache.put(&id.to_string(), &text[id..][..1900 * KB])));
        (24..40).for_each(|id| assert_eq!(cache.integer(format!("DEL {id}")), 1));
        cache.pool(limit, Policy::AllkeysLru);
        cache.settle();
        cache.set_compression(false);
        for key in (0..24).rev() {
            assert_eq!(cache.integer(format!("DEL {key}")), 1);
            assert_eq!((cache.key_count(), cache.evicted()), (key, 0), "{shards} shards");
            assert!(cache.used_memory() <= limit);
            assert!(key > 4 || cache.compression(|of| of.keys + of.overhead_bytes) == 0);
        }
    }
}

#[test]
fn a_lower_limit_is_met_by_compressing() {
    let mut cache = Cache::new(1);
    let count = cache.put_documents(1, 2 * LIMIT);
    let estimate = Shard::prepare_estimate(&mut [&mut cache.shards[0]]).unwrap()().unwrap();
    assert!((LIMIT..2 * LIMIT).contains(&estimate.saved_bytes) && estimate.ratio > 3.0);
    cache.set_compression(true);
    cache.pool(LIMIT, Policy::AllkeysLru);
    cache.settle();
    assert!(cache.used_memory() <= LIMIT);
    cache.check_documents(1, count);
}

#[test]
fn roles_without_a_limit_compress_as_they_go() {
    for role in [Role::Replica, Role::Replaying] {
        let mut cache = Cache::compressing(1, LIMIT, Policy::AllkeysLru);
        cache.repays = false;
        cache.shards[0].set_role(role);
        let count = cache.put_documents(1, 2 * LIMIT);
        assert!(cache.used_memory() <= LIMIT + LIMIT / 16, "{role:?}");
        cache.shards[0].set_role(Role::Master);
        cache.settle();
        cache.check_documents(1, count);
    }
}

#[test]
fn writes_borrow_while_the_first_dictionary_is_trained() {
    let (mut cache, jobs) =
        (Cache::compressing(1, LIMIT, Policy::AllkeysLru), Arc::new(Mutex::new(Vec::new())));
    let queue = jobs.clone();
    cache.shards[0].set_trainer(Arc::new(move |job| queue.lock().unwrap().push(job)));
    let count = cache.put_documents(1, LIMIT - 100 * KB);
    assert!(cache.used_memory() > LIMIT && cache.evicted() == 0);
    assert!(cache.shards[0].background_due() > Some(cache.now()));
    jobs.lock().unwrap().drain(..).for_each(|job| job());
    cache.settle();
    assert!(cache.used_memory() <= LIMIT);
    cache.check_documents(1, count);
}

#[test]
fn a_replica_leaves_the_wait_for_its_first_dictionary_to_its_sender() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::AllkeysLru);
    let (sender, jobs) = channel();
    cache.shards[0].set_trainer(Arc::new(move |job| sender.send(job).unwrap()));
    cache.shards[0].set_role(Role::Replica);
    cache.put_documents(1, 3 * LIMIT / 2);
    let pool = cache.shards[0].pool_awaiting_dictionary().unwrap();
    assert!(pool.is_in_arrears());
    jobs.try_iter().for_each(|job| job());
    cache.settle();
    assert!(!pool.is_in_arrears() && cache.used_memory() <= LIMIT);
}

#[test]
fn flushing_drops_every_dictionary() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::AllkeysLru);
    (1..3).for_each(|kind| _ = cache.put_documents(kind, 3 * LIMIT / 2));
    assert!(cache.compression(|of| of.dictionaries) >= 2);
    cache.check("FLUSHALL -> OK");
    assert_eq!((cache.compression(|of| of.dictionaries), cache.used_memory()), (0, 0));
}

#[test]
fn no_dictionary_has_a_token_of_one_value() {
    let random = |id| noise(id, 16).iter().map(|byte| format!("{byte:02x}")).collect();
    // Each of these is covered by runs of bytes that it shares with its neighbours.
    let serial = |id| format!("{}", 10_000_000 + id);
    for token in [&random as &dyn Fn(usize) -> String, &serial] {
        let session = |id| {
            format!("{{\"token\":\"{0}\",\"again\":\"{0}\",\"backend\":\"default\"}}", token(id))
        };
        let sessions: Vec<_> = (0..2000).map(session).collect();
        let dictionary = train_dictionary(&Vec::from_iter(sessions.iter().map(String::as_bytes)));
        let dictionary = String::from_utf8_lossy(&dictionary);
        assert!(dictionary.contains("\"backend\":\"default\""));
        assert!((0..2000).all(|id| !dictionary.contains(&token(id)[..8])));
    }
}

#[test]
fn a_first_dictionary_that_comes_at_the_limit_gets_no_write_refused() {
    let mut cache = Cache::compressing(1, LIMIT, Policy::Noeviction);
    let (sender, jobs) = channel();
    cache.shards[0].set_trainer(Arc::new(move |job| sender.send(job).unwrap()));
    let mut ids = 0..;
    let mut put = |cache: &mut Cache| {
        let id = ids.next().unwrap();
        assert!(cache.put(&id.to_string(), &document(1, id, 1000)), "key {id}");
    };
    while !cache.shards[0].pool().unwrap().is_in_arrears() {
        put(&mut cache);
    }
    jobs.try_iter().for_each(|job| job());
    cache.repays = false;
    (0..100).for_each(|_| put(&mut cache));
    assert!(cache.compression(|of| of.keys) > 0 && cache.used_memory() <= LIMIT);
}
