//! Writing replies and reading them back.

use std::io::ErrorKind;
use std::sync::Arc;

use slotcache_proto::{Protocol, Reply, Value};

fn wire(reply: &Reply) -> Vec<u8> {
    let bytes = reply.slices().collect::<Vec<_>>().concat();
    assert_eq!(bytes.len(), reply.len());
    bytes
}

fn decode(reply: &Reply) -> Vec<Value> {
    let bytes = wire(reply);
    let mut rest = &bytes[..];
    std::iter::from_fn(|| (!rest.is_empty()).then(|| Value::read(&mut rest).unwrap())).collect()
}

fn one_of_each(protocol: Protocol) -> Reply {
    let mut out = Reply::default();
    out.set_protocol(protocol);
    out.map(1);
    out.null();
    out.set(2);
    out.double(1.5);
    out.verbatim("a");
    out.array(3);
    out.ok();
    out.integer(-12);
    out.flag(true);
    out
}

#[test]
fn each_protocol_has_its_own_spelling() {
    let shared = "*3\r\n+OK\r\n:-12\r\n:1\r\n";
    for (protocol, own) in [
        (Protocol::Resp2, "*2\r\n$-1\r\n*2\r\n$3\r\n1.5\r\n$1\r\na\r\n"),
        (Protocol::Resp3, "%1\r\n_\r\n~2\r\n,1.5\r\n=5\r\ntxt:a\r\n"),
    ] {
        assert_eq!(str::from_utf8(&wire(&one_of_each(protocol))).unwrap(), [own, shared].concat());
    }
}

#[test]
fn replies_read_back() {
    use Value::*;
    let set = Set(vec![Double(1.5), Verbatim("a".into())]);
    let array = Array(vec![Status("OK".into()), Integer(-12), Integer(1)]);
    assert_eq!(decode(&one_of_each(Protocol::Resp3)), [Map(vec![(Null, set)]), array]);

    for len in [0, 9, 10, 99, 100, 5000] {
        let mut out = Reply::default();
        out.bulk(vec![b'\n'; len]);
        assert_eq!(decode(&out), [Bulk(vec![b'\n'; len])]);
    }
}

#[test]
fn text_in_a_line_cannot_forge_a_reply() {
    let mut out = Reply::default();
    out.error("ERR a\r\n+OK");
    out.status("b\nc");
    assert_eq!(wire(&out), b"-ERR a  +OK\r\n+b c\r\n");
}

#[test]
fn large_values_keep_their_place_without_being_copied() {
    let blob = Arc::new((0..20_000).map(|index| (index % 251) as u8).collect::<Vec<_>>());
    let ranges = [0..20_000, 5..10, 100..9000];
    let mut source = Reply::default();
    source.blob(&blob, 0..5000);
    let start = source.mark();
    source.counted_array(|out| ranges.iter().map(|range| out.blob(&blob, range.clone())).count());
    let middle = source.mark();
    source.array(1);
    source.blob(&blob, 1..5000);
    let end = source.mark();

    let mut target = Reply::default();
    target.flag(true);
    target.append_element(&source, middle..end);
    target.append(&source, start..middle);
    let array = Value::Array(ranges.map(|range| Value::bulk(&blob[range])).into());
    assert!(decode(&target) == [Value::Integer(1), Value::bulk(&blob[1..5000]), array]);
    assert!(target.slices().any(|slice| std::ptr::eq(slice, &blob[..])));

    source.clear(0);
    target.clear(0);
    assert_eq!((Arc::strong_count(&blob), target.len()), (1, 0));
}

#[test]
fn integers_can_be_read_in_place() {
    let mut out = Reply::default();
    let start = out.mark();
    out.integer(42);
    let middle = out.mark();
    out.ok();
    assert_eq!(out.integer_in(start..middle), Some(42));
    assert_eq!(out.integer_in(middle..out.mark()), None);
}

#[test]
fn values_past_the_allowance_are_left_out_and_reported() {
    let mut out = Reply::default();
    out.allow(100);
    out.bulk([0; 60]);
    assert!(!out.overflowed());
    out.bulk([0; 60]);
    assert!(out.overflowed() && out.len() < 100);
    out.clear(0);
    out.bulk([0; 600]);
    assert!(!out.overflowed());
}

#[test]
fn broken_replies_are_errors() {
    let kind = |wire: &str| Value::read(&mut wire.as_bytes()).unwrap_err().kind();
    for cut_short in ["", "$5\r\nab", "$999999999999\r\n", "*999999999999\r\n:1\r\n"] {
        assert_eq!(kind(cut_short), ErrorKind::UnexpectedEof, "{cut_short}");
    }
    let too_deep = "*1\r\n".repeat(100_000);
    for malformed in ["HTTP/1.1 400\r\n", ":x\r\n", "+OK\n", "$-2\r\n", "=1\r\na\r\n", &too_deep] {
        assert_eq!(kind(malformed), ErrorKind::InvalidData, "{malformed:.20}");
    }
}

#[test]
fn bulk_strings_of_every_short_length_are_whole() {
    let (mut reply, mut expected) = (Reply::default(), String::new());
    for len in 0..110 {
        let text: String = ('!'..='~').cycle().skip(len).take(len).collect();
        reply.bulk(&text);
        expected += &format!("${len}\r\n{text}\r\n");
    }
    assert_eq!(reply.as_contiguous(), Some(expected.as_bytes()));
}
