//! `DUMP` and `RESTORE`. The exchange with real servers is in `tests/interop`.

mod payloads;

use std::collections::HashSet;

use proto::Value;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use slotcache_shard::Policy;
use slotcache_shard::observe::{Class, Event};
use slotcache_shard::rdb::{Form, Writer, payload};

use self::payloads::Part::{Length, Raw, Text};
use self::payloads::{
    LATER, ONE_ENTRY, Part, build, foreign_payloads, grouped_stream, listpack, sealed, stream,
};
use crate::cache::{Cache, KB, MB, OOM, show, strings};

const CORRUPT: &str = "ERR Bad data format";
const BAD_FOOTER: &str = "ERR DUMP payload version or checksum are wrong";
const FOOTER_BYTES: usize = 10;

impl Cache {
    fn dump(&mut self, key: &str) -> Vec<u8> {
        match self.run(&["DUMP", key]) {
            Value::Bulk(payload) => payload,
            other => panic!("not a payload: {other:?}"),
        }
    }

    /// `terms` are the TTL and the options.
    fn restore(&mut self, key: &str, payload: &[u8], terms: &str) -> String {
        let mut words = vec![b"RESTORE", key.as_bytes()];
        words.extend(terms.split(' ').map(str::as_bytes));
        words.insert(3, payload);
        show(&self.run(&words))
    }

    /// Creates keys of every type, with about `len` elements in each collection.
    fn populate(&mut self, len: usize) -> Vec<String> {
        self.call("SET integer -70000");
        self.call(format_args!("SET text {}", "ab".repeat(len * 20)));
        self.call("XGROUP CREATE hollow g $ MKSTREAM");
        for index in 1..=len {
            let number = (-3_i64).pow(index as u32 % 40);
            let text =
                format!("{index}{}", "x".repeat(if index % 97 == 0 { index * 9 } else { 1 }));
            self.call(format_args!("RPUSH list {text} {number}"));
            self.call(format_args!("SADD set {text} {number}"));
            self.call(format_args!("SADD integers {number}"));
            self.call(format_args!("ZADD zset {number}.5 {text} inf {index}"));
            self.call(format_args!("HSET hash {text} {number}"));
            self.call(format_args!("HSET timed {text} {number} {index} kept"));
            self.call(format_args!("HPEXPIRE timed {} FIELDS 1 {text}", index * 1000));
            self.call(format_args!(
                "XADD stream {index}-{} {} {text} n {number}",
                index % 3,
                index / 3
            ));
        }
        self.call("XADD stream 18446744073709551615-18446744073709551615 last one");
        self.call("XGROUP CREATE stream g 0");
        self.call("XGROUP CREATECONSUMER stream g idle");
        self.call("XREADGROUP GROUP g busy COUNT 3 STREAMS stream >");
        self.call("XDEL stream 2-2");
        let keys = self.keys("*");
        assert_eq!(keys.len(), 10);
        keys
    }

    /// All that commands can tell of a value, which is checked to be a possible one.
    fn contents(&mut self, key: &str) -> Vec<String> {
        let kind = show(&self.run(&["TYPE", key]));
        let mut items = |line: &str| self.call(line.replace('@', key)).as_slice().unwrap().to_vec();
        let mut lines: Vec<_> = match kind.as_str() {
            "none" => return Vec::new(),
            "string" => items("MGET @").iter().map(show).collect(),
            "list" => items("LRANGE @ 0 -1").iter().map(show).collect(),
            "set" => distinct(&items("SMEMBERS @"), 1),
            "zset" => {
                let pairs = items("ZRANGE @ 0 -1 WITHSCORES");
                let scores = pairs.chunks(2).map(|pair| pair[1].as_str().unwrap());
                let scores: Vec<f64> = scores.map(|score| score.parse().unwrap()).collect();
                assert!(scores.is_sorted() && !scores.iter().any(|score| score.is_nan()));
                distinct(&pairs, 2)
            }
            "hash" => {
                let mut fields = Vec::new();
                for pair in items("HGETALL @").chunks(2) {
                    let Value::Bulk(name) = &pair[0] else { panic!("not a name") };
                    let words = [b"HPEXPIRETIME", key.as_bytes(), b"FIELDS", b"1", name];
                    fields.extend([pair, &[self.run(&words)]].concat());
                }
                distinct(&fields, 3)
            }
            _ => {
                let entries = items("XRANGE @ - +");
                let ids =
                    entries.iter().map(|entry| entry.as_slice().unwrap()[0].as_str().unwrap());
                let ids = ids.map(|id| id.split('-').map(|part| part.parse().unwrap()).collect());
                assert!(ids.is_sorted_by(|a: &Vec<u64>, b| a < b));
                let info = items("XINFO STREAM @ FULL COUNT 0");
                assert_eq!(info[1].as_integer(), Some(entries.len() as i64));
                // Past the length and the counts of nodes.
                info[6..].iter().map(show).collect()
            }
        };
        assert!(!lines.is_empty(), "an empty {kind}");
        lines.push(kind);
        lines
    }
}

/// Sorts groups of `width` items, whose first ones must differ.
fn distinct(items: &[Value], width: usize) -> Vec<String> {
    let names: HashSet<_> = items.iter().step_by(width).map(show).collect();
    assert_eq!(names.len() * width, items.len());
    let mut lines: Vec<_> = items.chunks(width).map(|it| show(&Value::Array(it.into()))).collect();
    lines.sort();
    lines
}

fn text_payload() -> Vec<u8> {
    build(Form::String, &[Text(b"v")])
}

#[test]
fn every_type_comes_back_as_it_was() {
    for len in [4, 2000] {
        let (mut source, mut target) = (Cache::new(2), Cache::new(3));
        for key in source.populate(len) {
            assert_eq!(target.restore(&key, &source.dump(&key), "0"), "OK", "{key}");
            assert_eq!(target.contents(&key), source.contents(&key), "{key}");
            let encoding = ["OBJECT", "ENCODING", &key];
            assert_eq!(target.run(&encoding), source.run(&encoding), "{key}");
        }
        target.advance(len as i64 * 1000 + 1);
        target.settle();
        assert_eq!(target.stat(|stats| stats.expired_subkeys), len as u64);
    }
}

/// The expected bytes are what Redis 8.8 writes with `rdbcompression no`.
#[test]
fn small_collections_are_written_as_redis_writes_them() {
    let cases: [(&str, &[u8]); 5] = [
        ("SADD k 32768 -1", b"\x0b\x10\x04\0\0\0\x02\0\0\0\xff\xff\xff\xff\0\x80\0\0"),
        ("SADD k a -4097", b"\x14\x0e\x0e\0\0\0\x02\0\x81a\x02\xf1\xff\xef\x03\xff"),
        ("HSET k f 128 7 v", b"\x10\x12\x12\0\0\0\x04\0\x81f\x02\xc0\x80\x02\x07\x01\x81v\x02\xff"),
        ("ZADD k 0.5 a -inf b 3 9", b"\x11\x1c\x1c\0\0\0\x06\0\x81b\x02\x84-inf\x05\x81a\x02\x83\x30.\x35\x04\x09\x01\x03\x01\xff"),
        ("RPUSH k a 8388608", b"\x12\x01\x02\x10\x10\0\0\0\x02\0\x81a\x02\xf3\0\0\x80\0\x05\xff"),
    ];
    for (command, body) in cases {
        let mut cache = Cache::new(1);
        cache.call(command);
        let payload = cache.dump("k");
        assert_eq!(payload[..payload.len() - FOOTER_BYTES], *body, "{command}");
    }
}

#[test]
fn a_list_comes_back_whatever_the_sizes_of_its_elements() {
    let (mut cache, rng) = (Cache::new(1), &mut SmallRng::seed_from_u64(1));
    for len in [0, 63, 64, 126, 4096, 8190, 8191, 8192, 16_378, 1, 100_000, 5] {
        for _ in 0..rng.random_range(1..4) {
            cache.run(&["RPUSH", "k", &"x".repeat(len), &(-1_i64 << (len % 64)).to_string()]);
            cache.run(&["RPUSH", "k", &"y".repeat(len)]);
        }
        let payload = cache.dump("k");
        assert_eq!(cache.restore("copy", &payload, "0 REPLACE"), "OK");
        assert!(cache.contents("copy") == cache.contents("k"), "{len}");
    }
    cache.settle();
}

#[test]
fn a_compact_form_that_cannot_be_packed_as_it_comes_is_rebuilt() {
    let (mut cache, long) = (Cache::new(1), "x".repeat(65));
    let unordered = build(Form::ZsetListpack, &[Text(&listpack("b 1 9 1 10 1 a 0"))]);
    cache.restore("k", &unordered, "0");
    cache.check(r#"ZRANGE k 0 -1 -> ["a", "10", "9", "b"]"#);
    for (form, encoding) in [
        (Form::ZsetListpack, "skiplist"),
        (Form::HashListpack, "hashtable"),
        (Form::SetListpack, "hashtable"),
    ] {
        cache.restore("k", &build(form, &[Text(&listpack(&format!("{long} 1")))]), "0 REPLACE");
        cache.check(&format!(r#"OBJECT ENCODING k -> "{encoding}""#));
    }
    cache.settle();
}

#[test]
fn the_checksum_is_the_one_that_redis_uses() {
    let mut cache = Cache::new(1);
    cache.call("SET k 10");
    assert_eq!(cache.dump("k")[..5], *b"\x00\xc0\x0a\x0b\x00");
    assert_eq!(
        sealed(b"1234567", u16::from_le_bytes(*b"89"))[9..],
        0xe9c6_d914_c4b8_d9ca_u64.to_le_bytes()
    );
    cache.check("DUMP none -> nil");
}

#[test]
fn a_payload_has_the_lowest_version_that_is_safe() {
    let mut cache = Cache::new(1);
    cache.call("HSET hash f v");
    cache.call("COPY hash timed");
    cache.call("HEXPIRE timed 9 FIELDS 1 f");
    cache.run(&["XADD", "stream", "*", "f", &"x".repeat(16_377)]);
    cache.run(&["XADD", "disputed", "*", "f", &"x".repeat(16_378)]);
    for (key, version) in [("hash", 11), ("timed", 12), ("stream", 11), ("disputed", 14)] {
        let payload = cache.dump(key);
        assert_eq!(payload::open(&payload).unwrap().0, version, "{key}");
        assert_eq!(cache.restore(key, &payload, "0 REPLACE"), "OK");
    }
}

#[test]
fn the_forms_of_other_servers_are_read() {
    for (payload, conversation) in foreign_payloads() {
        let mut cache = Cache::new(1);
        assert_eq!(cache.restore("k", &payload, "0"), "OK", "{conversation}");
        cache.check(conversation);
        cache.settle();
    }
}

#[test]
fn restore_takes_a_ttl_and_options() {
    let (mut cache, payload) = (Cache::new(1), text_payload());
    for (terms, reply, ttl) in [
        ("-1", "ERR Invalid TTL value, must be >= 0", -2),
        ("soon", "ERR value is not an integer or out of range", -2),
        ("9223372036854775807", "ERR invalid expire time in 'restore' command", -2),
        ("0 IDLETIME -1", "ERR Invalid IDLETIME value, must be >= 0", -2),
        ("0 FREQ 256", "ERR Invalid FREQ value, must be >= 0 and <= 255", -2),
        ("0 FREQ 1 IDLETIME 1", "ERR syntax error", -2),
        ("0 FREQ", "ERR syntax error", -2),
        ("300", "OK", 300),
        ("0", "BUSYKEY Target key name already exists.", 300),
        ("0 REPLACE ABSTTL", "OK", -1),
        (&format!("{LATER} ABSTTL REPLACE"), "OK", 5000),
        ("1 ABSTTL REPLACE", "OK", -2),
    ] {
        assert_eq!(cache.restore("k", &payload, terms), reply, "{terms}");
        assert_eq!(cache.integer("PTTL k"), ttl, "{terms}");
    }
}

#[test]
fn a_key_keeps_the_history_that_it_comes_with() {
    let (mut cache, payload) = (Cache::new(1), text_payload());
    for (idle, kept) in [(1000, 1000), (i64::MAX, 1 << 21), (7, 7), (0, 0)] {
        cache.restore("k", &payload, &format!("0 REPLACE IDLETIME {idle}"));
        assert_eq!(cache.integer("OBJECT IDLETIME k"), kept);
    }
    (0..20).for_each(|_| cache.advance(1000));
    cache.restore("k", &payload, "0 REPLACE IDLETIME 12");
    cache.check("OBJECT IDLETIME k -> 12");

    cache.limit(MB, Policy::AllkeysLfu);
    cache.restore("k", &payload, "0 REPLACE FREQ 100");
    cache.check("OBJECT FREQ k -> 100");
    cache.restore("k", &payload, "0 REPLACE IDLETIME 1000");
    cache.check("OBJECT FREQ k -> 5");
}

#[test]
fn restore_notifies() {
    let mut cache = Cache::new(1);
    cache.configure(|settings| settings.notified = Class::GENERIC | Class::KEYEVENT);
    for terms in ["0", "0", "100 REPLACE", "1 ABSTTL REPLACE", "1 ABSTTL"] {
        cache.restore("k", &text_payload(), terms);
    }
    let names = cache.shards[0].observers.take_events().filter_map(|event| match event {
        Event::Notification { name, .. } => Some(name),
        _ => None,
    });
    assert_eq!(names.collect::<Vec<_>>(), ["restore", "restore", "del"]);
}

#[test]
fn a_value_is_admitted_at_its_real_size() {
    let set = |len: u64| {
        let members: Vec<_> = (0..len).map(|member| member.to_string()).collect();
        let members = members.iter().map(|member| Text(member.as_bytes()));
        build(Form::Set, &[Length(len)].into_iter().chain(members).collect::<Vec<_>>())
    };
    let (too_large, fitting) = (set(40_000), set(8000));
    assert!(too_large.len() < 150 * KB);
    let mut cache = Cache::limited(512 * KB, Policy::AllkeysLru);
    cache.set_many("other", 400, KB, "");
    assert!(cache.restore("other:0", &too_large, "0 REPLACE").starts_with(OOM));
    assert_eq!(strings(&cache.call("KEYS *")).len(), 400);
    assert_eq!(cache.restore("k", &fitting, "0"), "OK");
    assert!(cache.evicted() > 0 && cache.used_memory() <= 512 * KB);
    cache.settle();
}

#[test]
fn a_bad_payload_changes_nothing() {
    let plain_stream = |node, len| stream(Form::Stream, node, len, &[Length(0)]);
    let corrupt = [
        sealed(b"", 11),
        build(Form::String, &[Text(b"v"), Raw(b"more")]),
        build(Form::String, &[Length(u64::MAX)]),
        build(Form::String, &[Raw(b"\xc3"), Length(2), Length(1 << 30), Raw(b"\x00a")]),
        build(Form::String, &[Raw(b"\xc3"), Length(2), Length(2), Raw(b"\x00a")]),
        build(Form::List, &[Length(0)]),
        build(Form::List, &[Length(u64::MAX), Text(b"a")]),
        build(Form::ListListpacks, &[Length(1), Length(2), Text(&listpack(""))]),
        build(Form::Set, &[Length(2), Text(b"7"), Raw(b"\x017")]),
        build(Form::SetIntset, &[Text(&[0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff])]),
        build(Form::HashListpack, &[Text(&listpack("a 1 a 2"))]),
        build(Form::HashListpack, &[Text(&listpack("a 1 b"))]),
        build(Form::Zset, &[Length(1), Text(b"a"), Raw(&f64::NAN.to_le_bytes())]),
        build(Form::ZsetListpack, &[Text(&listpack("a nan"))]),
        build(Form::ZsetListpack, &[Text(&listpack("a 1 a 2"))]),
        plain_stream(ONE_ENTRY, 2),
        plain_stream("2 0 1 f 0  2 1 0 v 4  2 0 0 v 4", 2),
        plain_stream("1 0 1 f 0  2 5 0 v 4", 1),
        plain_stream("1 0 0 0  2 0 0 3", 1),
        build(Form::ZsetWithTextScores, &[Raw(b"\x01\x01a\xfd")]),
        build(Form::ZsetWithTextScores, &[Raw(b"\x01\x01a\x01x")]),
        build(Form::HashZipmap, &[Text(b"\x02\x01a\x01\x00x\xff")]),
        build(Form::HashZipmap, &[Text(b"\x01\x01a\x01\x09x\xff")]),
        build(Form::HashZipmap, &[Text(b"\x02\x01a\x01\x00x\x01a\x01\x00y\xff")]),
        grouped_stream(0, 0),
        grouped_stream(2, 0),
        grouped_stream(1, 1),
    ];
    let mut flipped = text_payload();
    flipped[2] ^= 1;
    let entries: String = (0..100).map(|seq| format!(" 2 0 {seq} v 4")).collect();
    let inflated = format!("100 0 1 {} 0 {entries}", "n".repeat(8 * KB));
    let others = [
        (Vec::new(), BAD_FOOTER),
        (flipped, BAD_FOOTER),
        (sealed(b"\x1d\x01v", 15), "ERR Bad data format: RDB type 29 is not supported"),
        (sealed(b"\x18", 81), "ERR Bad data format: RDB type 24 is not supported"),
        (sealed(b"\x07", 14), "ERR Bad data format: RDB type 7 is not supported"),
        (sealed(b"\x16", 12), "ERR Bad data format: RDB type 22 is not supported"),
        (sealed(b"\x18", 80), "ERR Bad data format: RDB type 24 is not supported"),
        (
            plain_stream(&inflated, 100),
            "ERR Bad data format: the stream's entries share field names that are too long",
        ),
    ];
    let mut cache = Cache::new(1);
    cache.call("SET k old");
    for (payload, error) in corrupt.into_iter().map(|payload| (payload, CORRUPT)).chain(others) {
        assert_eq!(cache.restore("k", &payload, "0 REPLACE"), error, "{}", payload.escape_ascii());
        cache.check(r#"GET k -> "old""#);
    }
}

#[test]
fn a_repeat_is_found_however_long_the_collection() {
    let mut cache = Cache::new(1);
    for (form, length, value) in [
        (Form::SetListpack, "SCARD", ""),
        (Form::HashListpack, "HLEN", "v"),
        (Form::ZsetListpack, "ZCARD", "1"),
    ] {
        for len in [2, 128, 129, 512, 513, 700, 1024, 1025] {
            // The first is an integer, so that a set changes its form.
            let name = |n: i64| format!("{}{n} {value} ", if n == 0 { "" } else { "name" });
            let distinct: String = (0..len).map(name).collect();
            cache.restore("k", &build(form, &[Text(&listpack(&distinct))]), "0 REPLACE");
            assert_eq!(cache.integer(format!("{length} k")), len);
            for repeated in [0, len - 1] {
                let payload =
                    build(form, &[Text(&listpack(&(distinct.clone() + &name(repeated))))]);
                assert_eq!(cache.restore("k", &payload, "0 REPLACE"), CORRUPT, "{length} {len}");
            }
        }
    }
}

fn mutate(body: &mut Vec<u8>, rng: &mut SmallRng) {
    let at = rng.random_range(0..body.len());
    let end = rng.random_range(at..body.len().min(at + 24));
    match rng.random_range(0..7) {
        0 => body[at] = rng.random(),
        1 => body[at] ^= 1 << rng.random_range(0..8),
        2 => body[at] = body[at].wrapping_add_signed(rng.random_range(-2..=2)),
        3 => body[at] = body[rng.random_range(0..body.len())],
        4 => body[at..end].fill([0, 0x7f, 0x81, 0xff][rng.random_range(0..4)]),
        5 => drop(body.drain(at..end)),
        _ => drop(body.splice(at..at, body[at..end].to_vec())),
    }
}

#[test]
fn a_mutated_payload_is_refused_or_makes_a_sound_value() {
    let (mut source, mut cache) = (Cache::new(1), Cache::new(1));
    let mut payloads: Vec<_> = source.populate(4).iter().map(|key| source.dump(key)).collect();
    payloads.extend(foreign_payloads().into_iter().map(|(payload, _)| payload));
    let (mut rng, mut accepted) = (SmallRng::seed_from_u64(1), 0);
    for original in payloads.iter().cycle().take(30_000) {
        let (body, footer) = original.split_at(original.len() - FOOTER_BYTES);
        let mut body = body.to_vec();
        (0..rng.random_range(1..=3)).for_each(|_| mutate(&mut body, &mut rng));
        let reply = cache.restore("k", &sealed(&body, footer[0].into()), "0 REPLACE");
        if reply != "OK" {
            assert!(reply.starts_with(CORRUPT), "{reply}");
            continue;
        }
        cache.shards[0].audit();
        let contents = cache.contents("k");
        // A hash is gone at once if all its fields have expired.
        if !contents.is_empty() {
            assert!(cache.integer("MEMORY USAGE k") as usize <= 2 * KB + 100 * body.len());
            let payload = cache.dump("k");
            assert_eq!(cache.restore("copy", &payload, "0 REPLACE"), "OK");
            assert_eq!(cache.contents("copy"), contents);
            accepted += 1;
        }
    }
    assert!((1000..20_000).contains(&accepted), "{accepted} were accepted");
    cache.settle();
}

/// A compressed string: `start`, then its last byte `264 * runs` times more.
fn compressed(start: &[u8], runs: usize) -> Vec<u8> {
    let lzf = [&[start.len() as u8 - 1], start, &b"\xe0\xff\x00".repeat(runs)].concat();
    let mut string = Writer::default();
    string.byte(0xc3);
    string.length(lzf.len() as u64);
    string.length((start.len() + 264 * runs) as u64);
    string.bytes(&lzf);
    string.into_bytes()
}

#[test]
fn a_payload_stops_unpacking_once_it_could_not_be_admitted() {
    let words: Vec<_> = (0..100).map(|id| compressed(format!("{id}x").as_bytes(), 2000)).collect();
    let huge = compressed(b"x", 200_000);
    let each = |after: &[Part<'static>]| {
        let members = words.iter().flat_map(|word| [&[Raw(word)], after].concat());
        // More are claimed than follow, so reading to the end would give another error.
        Vec::from_iter([Length(101)].into_iter().chain(members))
    };
    let empty_stream = [0; 9].map(Length);
    let group = [Length(1), Text(b"g"), Length(0), Length(0), Length(0), Length(0)];
    let payloads = [
        build(Form::String, &[Raw(&huge), Raw(b"junk")]),
        build(Form::SetListpack, &[Raw(&huge)]),
        build(Form::List, &each(&[])),
        build(Form::Set, &each(&[])),
        build(Form::Zset, &each(&[Raw(&[0; 8])])),
        build(Form::Hash, &each(&[Text(b"v")])),
        build(Form::StreamWithActiveTimes, &[&empty_stream[..], &each(&[Length(0); 5])].concat()),
        build(
            Form::StreamWithActiveTimes,
            &[&empty_stream[..], &group, &each(&[Raw(&[0; 16]), Length(0)])].concat(),
        ),
    ];
    let mut cache = Cache::limited(2 * MB, Policy::AllkeysLru);
    cache.check("SET other 1 -> OK");
    for (number, payload) in payloads.iter().enumerate() {
        let reply = show(&cache.run(&[b"RESTORE", &b"k"[..], b"0", payload]));
        assert!(reply.contains(OOM), "payload {number}: {reply}");
    }
    assert_eq!(cache.keys("*"), ["other"]);
}

#[test]
fn a_collection_of_too_many_members_is_an_error() {
    let mut cache = Cache::new(1);
    for form in [Form::Set, Form::Zset, Form::Hash] {
        let payload = build(form, &[Length(1 << 32), Text(b"a"), Text(b"1234567")]);
        let reply = show(&cache.run(&[b"RESTORE", &b"k"[..], b"0", &payload]));
        assert!(reply.contains("a collection of 4294967296 members is too large"), "{reply}");
    }
}
