//! Payloads built by hand, in the forms that other servers write.

use slotcache_shard::rdb::{Form, Writer, payload};

use self::Part::{Length, Raw, Text};
use crate::cache::START_MS;

pub const LATER: u64 = START_MS + 5000;

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Length(u64),
    Text(&'a [u8]),
    Raw(&'a [u8]),
}

pub fn sealed(body: &[u8], version: u16) -> Vec<u8> {
    let mut writer = Writer::default();
    writer.bytes(body);
    payload::seal(writer, version)
}

/// Under the latest version of whichever server writes that form.
pub fn build(form: Form, parts: &[Part]) -> Vec<u8> {
    let mut body = Writer::default();
    body.byte(form as u8);
    for part in parts {
        match *part {
            Length(length) => body.length(length),
            Text(text) => body.string(text),
            Raw(bytes) => body.bytes(bytes),
        }
    }
    payload::seal(body, if form == Form::ValkeyHashWithDeadlines { 80 } else { 14 })
}

/// Has the words of `text` as strings, whatever they spell.
pub fn listpack(text: &str) -> Vec<u8> {
    let mut entries = Vec::new();
    for word in text.split_whitespace() {
        let len = word.len() + 5;
        entries.extend([&[0xf0][..], &(word.len() as u32).to_le_bytes(), word.as_bytes()].concat());
        entries.extend(if len < 128 { vec![len as u8] } else { vec![(len >> 7) as u8, len as u8] });
    }
    let count = text.split_whitespace().count() as u16;
    [&(entries.len() as u32 + 7).to_le_bytes()[..], &count.to_le_bytes(), &entries, &[0xff]]
        .concat()
}

/// Takes elements that are already encoded.
fn ziplist(elements: &[&[u8]]) -> Vec<u8> {
    let (mut bytes, mut previous_len, mut last) = (vec![0; 10], 0, 10);
    for element in elements {
        last = bytes.len();
        bytes.extend([&[previous_len], *element].concat());
        previous_len = element.len() as u8 + 1;
    }
    bytes.push(0xff);
    let [size, last] = [bytes.len(), last].map(|number| (number as u32).to_le_bytes());
    bytes.splice(..10, [&size[..], &last, &(elements.len() as u16).to_le_bytes()].concat());
    bytes
}

fn raw_id(ms: u64) -> [u8; 16] {
    (u128::from(ms) << 64).to_be_bytes()
}

/// One node, based at 5-0, whose last id is 9-0.
pub fn stream(form: Form, node: &str, len: u64, rest: &[Part]) -> Vec<u8> {
    let (base, node) = (raw_id(5), listpack(node));
    let start = [Length(1), Text(&base), Text(&node), Length(len), Length(9), Length(0)];
    build(form, &[&start, rest].concat())
}

pub const ONE_ENTRY: &str = "1 0 1 f 0  2 0 0 v 4";

/// A Redis 8.8 stream whose group has 5-0 pending. `owned` and `nacked` say where it is listed.
pub fn grouped_stream(owned: usize, nacked: usize) -> Vec<u8> {
    let (id, time) = (raw_id(5), START_MS.to_le_bytes());
    let listed = |times: usize| [vec![Length(times as u64)], vec![Raw(&id); times]].concat();
    let rest: [&[Part]; 7] = [
        &[5, 0, 0, 0, 1].map(Length),
        &[Length(1), Text(b"g"), Length(5), Length(0), Length(1)],
        &[Length(1), Raw(&id), Raw(&time), Length(3)],
        &[Length(1), Text(b"c"), Raw(&time), Raw(&time)],
        &[listed(owned), listed(nacked)].concat(),
        &[Length(100), Length(100), Length(1), Text(b"producer"), Length(1), Text(b"token")],
        &[5, 0, 1, 0].map(Length),
    ];
    stream(Form::StreamWithNacks, ONE_ENTRY, 1, &rest.concat())
}

/// Payloads as only other servers write them, each with a conversation about it.
pub fn foreign_payloads() -> Vec<(Vec<u8>, &'static str)> {
    let later = LATER.to_le_bytes();
    let integers: [&[u8]; 6] = [
        b"\xf3",
        b"\xfe\xff",
        b"\xc0\x00\x80",
        b"\xf0\x00\x00\x80",
        b"\xd0\x00\x00\x00\x01",
        b"\xe0\x00\x00\x00\x00\x01\x00\x00\x00",
    ];
    let pairs = ziplist(&[b"\x01a", b"\x031.5", b"\x40\x01b", b"\xf2"]);
    let old_group = [1, 1, b'g', 5, 0, 0, 1, 1, b'c', 1, 0, 0, 0, 0, 0, 0, 0, 0];
    vec![
        (build(Form::String, &[Raw(b"\xc3\x05\x0a\x00a\xe0\x00\x00")]), "GET k -> \"aaaaaaaaaa\""),
        (sealed(b"\x00\x01v", 15), r#"GET k -> "v""#),
        (sealed(b"\x00\x01v", 81), r#"GET k -> "v""#),
        (build(Form::ListZiplist, &[Text(&pairs)]), r#"LRANGE k 0 -1 -> ["a", "1.5", "b", "1"]"#),
        (
            build(Form::HashZipmap, &[Text(b"\x02\x01a\x01\x02x..\xfe\x01\0\0\0b\0\0\xff")]),
            r#"HGETALL k -> ["a", "x", "b", ""]"#,
        ),
        (
            build(Form::ZsetWithTextScores, &[Raw(b"\x03\x01a\xfe\x01b\x031.5\x01c\xff")]),
            r#"ZRANGE k 0 -1 WITHSCORES -> ["c", "-inf", "b", "1.5", "a", "inf"]"#,
        ),
        (
            build(Form::ListZiplists, &[Length(1), Text(&ziplist(&integers))]),
            r#"LRANGE k 0 -1 -> ["2", "-1", "-32768", "-8388608", "16777216", "4294967296"]"#,
        ),
        (
            build(
                Form::ListListpacks,
                &[Length(2), Length(2), Text(&listpack("a 7")), Length(1), Text(b"plain")],
            ),
            r#"LRANGE k 0 -1 -> ["a", "7", "plain"]"#,
        ),
        (
            build(Form::SetIntset, &[Text(&[2, 0, 0, 0, 2, 0, 0, 0, 0xfe, 0xff, 0, 1])]),
            r#"SMEMBERS k -> ["-2", "256"]"#,
        ),
        (build(Form::SetListpack, &[Text(&listpack("a 7"))]), "SMISMEMBER k a 7 b -> [1, 1, 0]"),
        (build(Form::HashZiplist, &[Text(&pairs)]), r#"HGETALL k -> ["a", "1.5", "b", "1"]"#),
        (build(Form::HashListpack, &[Text(&listpack("1 a"))]), r#"HGET k 1 -> "a""#),
        (
            build(Form::ZsetZiplist, &[Text(&pairs)]),
            r#"ZRANGE k 0 -1 WITHSCORES -> ["b", "1", "a", "1.5"]"#,
        ),
        (
            build(Form::ZsetListpack, &[Text(&listpack("a -inf b 2"))]),
            r#"ZRANGE k 0 -1 WITHSCORES -> ["a", "-inf", "b", "2"]"#,
        ),
        (
            build(
                Form::HashListpackWithDeadlines,
                &[Raw(&later), Text(&listpack(&format!("gone 0 1  a 1 {LATER}  b 2 0")))],
            ),
            "HPTTL k FIELDS 3 a b gone -> [5000, -1, -2]",
        ),
        (
            build(
                Form::ValkeyHashWithDeadlines,
                &[Length(2), Raw(b"\x01a\x01x"), Raw(&later), Raw(b"\x01b\x01y"), Raw(&[0xff; 8])],
            ),
            "HPTTL k FIELDS 2 a b -> [5000, -1]",
        ),
        (
            stream(
                Form::Stream,
                "2 1 1 f 0  2 0 0 v 4  3 1 0 deleted 4  0 2 1 1 g w 6",
                2,
                &[Raw(&old_group)],
            ),
            r#"XRANGE k - + -> [["5-0", ["f", "v"]], ["7-1", ["g", "w"]]]
               XGROUP CREATECONSUMER k g c -> 0"#,
        ),
        (
            stream(Form::StreamWithCounters, ONE_ENTRY, 1, &[5, 0, 9, 0, 2, 0].map(Length)),
            r#"XADD k 9-* f v -> "9-1""#,
        ),
        (grouped_stream(1, 0), r#"XPENDING k g - + 9 -> [["5-0", "c", 0, 3]]"#),
        (grouped_stream(0, 1), r#"XPENDING k g - + 9 -> [["5-0", "", 0, 3]]"#),
    ]
}
