//! The exact effects of commands, and those that Redis and Valkey send.

use proto::Value;
use slotcache_shard::{Atomicity, Caller, Keyspace, Policy, Role};

use super::{Effect, spell};
use crate::cache::{Cache, KB, START_MS};

/// A loose effect is in brackets, and `T+5` is five milliseconds after the start.
fn show_effects(effects: &[Effect]) -> String {
    let shown = effects.iter().map(|Effect { atomicity, words, .. }| {
        let text = spell(words).replace(&(START_MS / 1_000_000).to_string(), "T+");
        let text = text.split("T+").enumerate().map(|(index, part)| match index {
            0 => part.into(),
            _ => format!("T+{}{}", part[..6].parse::<u32>().unwrap(), &part[6..]),
        });
        let text: String = text.collect();
        if *atomicity == Atomicity::Loose { format!("({text})") } else { text }
    });
    shown.collect::<Vec<_>>().join("; ")
}

impl Cache {
    /// Checks lines of the form `request => effects`. A request on its own is its own effect.
    #[track_caller]
    fn check_effects(&mut self, script: &str) {
        for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (request, expected) = line.split_once(" =>").unwrap_or((line, line));
            self.call(request);
            self.serve_waiters();
            assert_eq!(show_effects(&self.take_effects()), expected.trim(), "{request}");
        }
    }
}

#[track_caller]
fn check_effects(script: &str) {
    for shards in [1, 4] {
        Cache::journalled(shards, 1).check_effects(script);
    }
}

#[test]
fn a_command_that_changes_nothing_has_no_effect() {
    check_effects(
        "SET k v
        GET k =>
        SET k w NX PX 5 =>
        DEL absent =>
        GETDEL absent =>
        LPUSH k wrong =>
        INCRBYFLOAT k 1 =>
        SET absent v PXAT 1 =>
        SUNIONSTORE absent none =>
        HSETEX absent PXAT 1 FIELDS 1 f v =>
        BLMOVE absent other LEFT LEFT 0 =>
        XADD absent NOMKSTREAM * f v =>",
    );
}

#[test]
fn strings_and_keys() {
    check_effects(
        "SET k 1 EX 2 NX GET => SET k 1 PXAT T+2000
        SET k 2 IFEQ 1 KEEPTTL => SET k 2 KEEPTTL
        INCRBYFLOAT k 0.5 => SET k 2.5 KEEPTTL
        GETSET k 3 => SET k 3
        SETEX k 1 v => SET k v PXAT T+1000
        GETEX k PX 7 => PEXPIREAT k T+7
        GETEX k PERSIST => PERSIST k
        EXPIRE k 3 NX => PEXPIREAT k T+3000
        EXPIRE k 0 => DEL k
        MSETEX 2 a 1 b 2 NX PX 9 => SET a 1 PXAT T+9; SET b 2 PXAT T+9
        SET a 1 PXAT 1 => DEL a
        DELIFEQ b 2 => DEL b
        MSET a 1 b 2
        DELEX a IFEQ 1 => DEL a
        GETDEL b => DEL b
        PFADD p x
        PFCOUNT p
        PFCOUNT p =>
        RENAME p q
        SWAPDB 0 1
        FLUSHDB SYNC => FLUSHDB
        FLUSHALL ASYNC",
    );
}

#[test]
fn a_restored_key_gets_an_absolute_deadline() {
    let mut cache = Cache::journalled(1, 1);
    cache.check_effects("SET k v");
    let Value::Bulk(payload) = cache.call("DUMP k") else { panic!("no payload") };
    cache.run(&[b"RESTORE", &b"k"[..], b"5", &payload, b"REPLACE"]);
    let expected = format!("RESTORE k T+5 {} REPLACE ABSTTL", payload.escape_ascii());
    assert_eq!(show_effects(&cache.take_effects()), expected);
    cache.run(&[b"RESTORE", &b"k"[..], b"5", &payload, b"REPLACE", b"ABSTTL"]);
    assert_eq!(show_effects(&cache.take_effects()), "DEL k");
}

#[test]
fn hashes() {
    check_effects(
        "HSET h a 1 b 2 c 3 d 4
        HPEXPIRE h 5 FIELDS 2 a absent => HPEXPIREAT h T+5 FIELDS 1 a
        HEXPIRE h 1 NX FIELDS 2 a b => HPEXPIREAT h T+1000 FIELDS 1 b
        HINCRBYFLOAT h a 0.5 => HSET h a 1.5; HPEXPIREAT h T+5 FIELDS 1 a
        HINCRBYFLOAT h c 0.5 => HSET h c 3.5
        HSETEX h KEEPTTL FIELDS 2 a 7 c 8 => HSET h a 7 c 8; HPEXPIREAT h T+5 FIELDS 1 a
        HSETEX h FNX PX 6 FIELDS 1 e 5 => HSET h e 5; HPEXPIREAT h T+6 FIELDS 1 e
        HGETEX h PERSIST FIELDS 2 a c => HPERSIST h FIELDS 1 a
        HGETEX h PX 8 FIELDS 1 c => HPEXPIREAT h T+8 FIELDS 1 c
        HGETEX h PXAT 1 FIELDS 1 c => HDEL h c
        HEXPIRE h 0 FIELDS 1 d => HDEL h d
        HSETEX h PXAT 1 FIELDS 1 e 6 => HDEL h e
        HGETDEL h FIELDS 1 a => HDEL h a",
    );
}

#[test]
fn pops_name_their_key_and_their_members() {
    check_effects(
        "RPUSH l a b c d e f g
        BLPOP absent l 0 => LPOP l
        BLMPOP 0 2 absent l RIGHT COUNT 2 => RPOP l 2
        LMPOP 1 l LEFT => LPOP l 1
        BLMOVE l m LEFT RIGHT 0 => LMOVE l m LEFT RIGHT
        BRPOPLPUSH l m 0 => RPOPLPUSH l m
        ZADD z 1 a 2 b 3 c
        BZPOPMAX absent z 0 => ZPOPMAX z
        ZMPOP 1 z MIN COUNT 5 => ZPOPMIN z 5
        SADD s 7
        SPOP s => SREM s 7
        SADD s 1 2
        SORT s BY w* ALPHA STORE sorted => DEL sorted; RPUSH sorted 1 2
        SPOP s 2 => DEL s",
    );
}

#[test]
fn streams() {
    let mut cache = Cache::journalled(2, 1);
    cache.configure(|settings| settings.stream_node.entries = 2);
    let claim = |consumer, seq, count, last| {
        format!(
            "XCLAIM x g {consumer} 0 T+0-{seq} TIME T+0 RETRYCOUNT {count} FORCE JUSTID LASTID T+0-{last}"
        )
    };
    let (first, again, taken) = (claim("c", 2, 1, 2), claim("c", 2, 2, 2), claim("e", 2, 3, 3));
    cache.check_effects(&format!(
        "XADD x * f 0 => XADD x T+0-0 f 0
        XADD x MAXLEN ~ 1 * f 1 => XADD x T+0-1 f 1
        XADD x MAXLEN ~ 0 LIMIT 2 * f 2 => XADD x MAXLEN = 1 T+0-2 f 2
        XADD x {START_MS}-* f 3 => XADD x T+0-3 f 3
        XGROUP CREATE x g 0
        XREADGROUP GROUP g c COUNT 1 STREAMS x > => {first}; XGROUP SETID x g T+0-2 ENTRIESREAD 3
        XREADGROUP GROUP g c STREAMS x 0 => {again}
        XREADGROUP GROUP g d NOACK STREAMS x > => XGROUP CREATECONSUMER x g d; \
                                                  XGROUP SETID x g T+0-3 ENTRIESREAD 4
        XREADGROUP GROUP g d STREAMS x > =>
        XAUTOCLAIM x g e 0 0 => {taken}
        XTRIM x MINID ~ {START_MS}-9 => XTRIM x MAXLEN = 0
        XREADGROUP GROUP g e STREAMS x 0 =>
        XCLAIM x g c 0 {START_MS}-2 => {taken}
        XCLAIM x g f 0 1-1 => XGROUP CREATECONSUMER x g f"
    ));
}

#[test]
fn what_a_blocked_client_does_is_loose() {
    let mut cache = Cache::journalled(4, 1);
    cache.run_or_wait(&["BLMOVE", "a", "b", "LEFT", "LEFT", "0"]);
    cache.run_or_wait(&["BRPOP", "other", "b", "0"]);
    cache.check_effects("RPUSH a 1 => RPUSH a 1; (LMOVE a b LEFT LEFT); (RPOP b)");
    cache.check_effects("RPUSH a 2");
}

#[test]
fn expiry_is_atomic_when_a_command_meets_it_and_loose_otherwise() {
    let mut cache = Cache::journalled(1, 1);
    for key in ["met", "unmet"] {
        cache.call(format!("SET {key} 1 PX 5"));
        cache.call(format!("HSETEX {key}-hash PX 5 FIELDS 2 a 1 b 2"));
        cache.call(format!("HSET {key}-hash c 3"));
    }
    cache.take_effects();
    cache.advance(6);
    cache.check_effects("INCR met => DEL met; INCR met\n HGET met-hash c => HDEL met-hash a b");
    cache.settle();
    assert_eq!(show_effects(&cache.take_effects()), "(DEL unmet); (HDEL unmet-hash a b)");
}

#[test]
fn an_eviction_comes_before_the_write_that_needs_it() {
    let mut cache = Cache::journalled(1, 1);
    cache.set_many("old", 1, 12 * KB, "");
    cache.take_effects();
    cache.limit(cache.used_memory(), Policy::AllkeysLru);
    cache.check_effects("SET new v => (DEL old:0); SET new v");
}

#[test]
fn a_flush_of_one_shard_deletes_its_keys() {
    let mut cache = Cache::journalled(2, 1);
    assert_eq!([b"b", b"a"].map(|key| cache.layout.shard_of(0, key)), [0, 1]);
    cache.check_effects("MSET a 1 b 2\n COPY a a DB 1");
    let changes = cache.shards[1].changes();
    Keyspace::new(&mut cache.shards[1..], &cache.layout, Caller::default()).flush(None, None);
    let effects = cache.take_effects();
    assert_eq!(show_effects(&effects), "DEL a; DEL a");
    assert_eq!((effects[0].db, effects[1].db, cache.shards[1].changes() - changes), (0, 1, 2));
}

#[test]
fn the_stream_effects_of_redis_are_accepted_only_in_a_replay() {
    let mut cache = Cache::new(1);
    cache.check(
        "XTRIM x MAXLEN 0 KEEPREF -> ERR syntax error
        XTRIM x MAXLEN = 0 LIMIT 1 -> ERR syntax error, LIMIT cannot be used without the special ~ option",
    );
    cache.set_role(Role::Replaying);
    cache.check(
        r#"XADD x IDMP producer token 1-0 f v -> "1-0"
        XADD x IDMPAUTO producer KEEPREF MAXLEN = 9 LIMIT 1 2-0 f v -> "2-0"
        XADD x IDMP producer token * f v -> nil
        XADD x 3-0 f v -> "3-0"
        XADD x 4-0 f v -> "4-0"
        XADD x 5-0 f v -> "5-0"
        XGROUP CREATE x g 0 ENTRIESREAD -1 -> OK
        XCLAIM x g c 0 1-0 2-0 TIME 5 RETRYCOUNT 1 FORCE JUSTID LASTID 4-0 -> ["1-0", "2-0"]
        XTRIM x MAXLEN 4 DELREF -> 1
        XPENDING x g -> [1, "2-0", "2-0", [["c", "1"]]]
        XTRIM x MAXLEN 0 ACKED -> 2
        XRANGE x - + -> [["2-0", ["f", "v"]], ["5-0", ["f", "v"]]]
        XTRIM x MINID = 18446744073709551615-18446744073709551615 LIMIT 1 -> 2
        XPENDING x g -> [1, "2-0", "2-0", [["c", "1"]]]"#,
    );
}
