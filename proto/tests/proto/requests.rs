//! Reading requests, however the stream is cut.

use proptest::collection::vec;
use proptest::prelude::*;
use slotcache_proto::ProtocolError::{self, *};
use slotcache_proto::{Args, Limits, RequestReader, Requests, write_request};

const LIMITS: Limits = Limits { max_bulk_bytes: 512 << 20, authenticated: true };

type Request = Vec<Vec<u8>>;

fn owned(args: Args) -> Request {
    args.iter_from(0).map(<[u8]>::to_vec).collect()
}

fn request(words: &[&str]) -> Request {
    words.iter().map(|word| word.as_bytes().to_vec()).collect()
}

fn encode(requests: &[Request]) -> Vec<u8> {
    let mut stream = Vec::new();
    requests.iter().for_each(|request| write_request(&mut stream, request));
    stream
}

/// Hands `bytes` to the reader as a socket would, and shows `visit` each request.
fn feed(
    reader: &mut RequestReader,
    mut bytes: &[u8],
    limits: Limits,
    mut visit: impl FnMut(Args),
) -> Result<(), ProtocolError> {
    while !bytes.is_empty() {
        let room = reader.room();
        let len = bytes.len().min(room.capacity() - room.len());
        assert!(len > 0, "no room was offered");
        room.extend_from_slice(bytes.split_off(..len).unwrap());
        while reader.parse(limits)? {
            visit(reader.args());
            reader.consume();
            // The quicker way takes what it can, but for requests of three arguments.
            let (mut store, mut ids) = (Requests::default(), Vec::new());
            store.push_words(["earlier"]);
            if let Some(mut short) = reader.short_requests(&mut store) {
                while let Some(opening) = short.peek()
                    && let Some(taken) = short.take(opening, |args| {
                        (opening.arg_count != 3).then(|| args.get(opening.arg_count - 1).to_vec())
                    })
                {
                    ids.push(taken);
                }
            }
            for (id, last) in ids {
                assert_eq!(store.get(id).iter_from(0).last(), Some(&*last));
                visit(store.get(id));
            }
        }
    }
    Ok(())
}

/// The requests in a stream that arrives in pieces, and the error that ended it.
fn read<'a>(
    pieces: impl IntoIterator<Item = &'a [u8]>,
    limits: Limits,
) -> (Vec<Request>, Option<ProtocolError>) {
    let (mut reader, mut requests) = (RequestReader::default(), Vec::new());
    let result = pieces.into_iter().enumerate().try_for_each(|(index, piece)| {
        if index % 3 == 1 {
            reader.shrink(0);
        }
        feed(&mut reader, piece, limits, |args| requests.push(owned(args)))
    });
    (requests, result.err())
}

#[track_caller]
fn check_every_cut(stream: &[u8], requests: &[Request], error: Option<ProtocolError>) {
    let expected = (requests.to_vec(), error);
    assert_eq!(read(stream.chunks(1), LIMITS), expected);
    for first in 0..=stream.len() {
        for second in first..=stream.len() {
            let pieces = [&stream[..first], &stream[first..second], &stream[second..]];
            assert_eq!(read(pieces, LIMITS), expected, "cut at {first} and {second}");
        }
    }
}

#[test]
fn framed_and_inline_requests_mix() {
    check_every_cut(
        b"*2\r\n$3\r\nGET\r\n$0\r\n\r\nPING\r\n\r\n*0\r\n*-1\r\n  \n\
          SET 'a b' \"\\x41\\n\"\n*1\r\n$10\r\n\r\n*1\r\n$1\r\n\r\n",
        &[
            request(&["GET", ""]),
            request(&["PING"]),
            request(&["SET", "a b", "A\n"]),
            request(&["\r\n*1\r\n$1\r\n"]),
        ],
        None,
    );
}

#[test]
fn a_malformed_request_is_an_error_after_the_good_ones() {
    for (frame, error) in [
        ("*x\r\n", InvalidCount),
        ("*\r\n", InvalidCount),
        ("*01\r\n", InvalidCount),
        ("*1\n", InvalidCount),
        ("*9999999999\r\n", InvalidCount),
        ("*1\r\n:1\r\n", ExpectedBulk(b':')),
        ("*1\r\n$-1\r\n", InvalidLength),
        ("*1\r\n$+1\r\n", InvalidLength),
        ("*1\r\n$536870913\r\n", InvalidLength),
        ("*1\r\n$99999999999999999999\r\n", InvalidLength),
        ("*1\r\n$1\r\nab\r\n", MissingCrlf),
        ("GET \"a\r\n", UnbalancedQuotes),
        ("GET 'a'b\r\n", UnbalancedQuotes),
    ] {
        check_every_cut(format!("PING\r\n{frame}").as_bytes(), &[request(&["PING"])], Some(error));
    }
}

#[test]
fn lines_are_limited() {
    let long = "1".repeat(64 * 1024);
    for piece_len in [1000, 1 << 20] {
        let read = |stream: String| read(stream.as_bytes().chunks(piece_len), LIMITS);
        assert_eq!(read(format!("{long}\n")), (vec![request(&[&long])], None));
        assert_eq!(read(format!("{long}1\n")).1, Some(InlineTooBig));
        assert_eq!(read(format!("{long}1")).1, Some(InlineTooBig));
        assert_eq!(read(format!("*{long}")).1, Some(CountLineTooBig));
        assert_eq!(read(format!("*1\r\n${long}")).1, Some(LengthLineTooBig));
    }
}

#[test]
fn requests_are_small_before_authentication() {
    let limits = Limits { authenticated: false, ..LIMITS };
    let error = |stream: &str| read([stream.as_bytes()], limits).1;
    assert_eq!(error("*10\r\n$16384\r\n"), None);
    assert_eq!(error("*11\r\n"), Some(CountBeforeAuth));
    assert_eq!(error("*1\r\n$16385\r\n"), Some(LengthBeforeAuth));
}

#[test]
fn a_large_argument_survives_cuts_around_its_edges() {
    let requests = [vec![b"SET".to_vec(), vec![b'\n'; 40_000], b"EX".to_vec()], request(&["PING"])];
    let mut stream = encode(&requests);
    let edges: Vec<_> = (0..30).chain(stream.len() - 30..=stream.len()).collect();
    for (index, &first) in edges.iter().enumerate() {
        for &second in &edges[index..] {
            let pieces = [&stream[..first], &stream[first..second], &stream[second..]];
            assert!(read(pieces, LIMITS) == (requests.to_vec(), None), "{first} and {second}");
        }
    }
    stream.insert(100, b'x');
    assert_eq!(read(stream.chunks(1000), LIMITS), (vec![], Some(MissingCrlf)));
}

#[test]
fn memory_follows_what_arrives_and_not_what_is_declared() {
    let mut reader = RequestReader::default();
    feed(&mut reader, b"*100000000\r\n$500000000\r\nabc", LIMITS, |_| panic!()).unwrap();
    assert!(reader.held_bytes() < 100);
    assert!(reader.room().capacity() <= 64 << 10);
    feed(&mut reader, &[0; 100_000], LIMITS, |_| panic!()).unwrap();
    assert!((100_000..100_100).contains(&reader.held_bytes()));
    assert!(reader.room().capacity() <= 2 << 20);
}

#[test]
fn stored_requests_share_their_large_arguments() {
    let words =
        vec![b"MSET".to_vec(), b"a".to_vec(), vec![1; 100_000], b"b".to_vec(), vec![2; 100_000]];
    let stream = encode(&[words.clone(), words.clone()]);
    let (mut store, mut ids) = (Requests::default(), Vec::new());
    feed(&mut RequestReader::default(), &stream, LIMITS, |args| {
        let whole = store.push(args);
        let part = store.push_part(whole, 3..5);
        assert!(std::ptr::eq(store.get(part).at(2), args.at(4)));
        ids.push((whole, part));
    })
    .unwrap();
    assert_eq!(ids.len(), 2);
    for (whole, part) in ids {
        assert!(owned(store.get(whole)) == words);
        assert!(owned(store.get(part)) == [0, 3, 4].map(|index| words[index].clone()));
    }
}

#[test]
fn a_stored_value_too_long_for_a_record_becomes_a_blob() {
    let words = vec![b"MSET".to_vec(), vec![1; 16 << 10], vec![2; (16 << 10) + 1], b"b".to_vec()];
    let (mut store, mut ids) = (Requests::default(), Vec::new());
    let stream = encode(std::slice::from_ref(&words));
    feed(&mut RequestReader::default(), &stream, LIMITS, |args| ids.push(store.push(args)))
        .unwrap();
    let args = store.get(ids[0]);
    assert!(owned(args) == words);
    assert_eq!([1, 2].map(|index| args.blob(index).is_some()), [false, true]);
}

fn argument() -> impl Strategy<Value = Vec<u8>> {
    let large = |len: usize| (0..len).map(|index| (index % 251) as u8).collect();
    prop_oneof![
        12 => vec(any::<u8>(), 0..120),
        1 => (32_760..32_775usize).prop_map(large),
        1 => (60_000..200_000usize).prop_map(large),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn any_requests_survive_any_cuts(
        requests in vec(vec(argument(), 1..6), 1..6),
        piece_lens in vec(prop_oneof![1..20usize, 1..100_000usize], 1..8),
    ) {
        let stream = encode(&requests);
        let mut rest = &stream[..];
        let pieces = piece_lens.iter().cycle().map_while(|&len| {
            rest.split_off(..len.min(rest.len())).filter(|piece| !piece.is_empty())
        });
        prop_assert!(read(pieces, LIMITS) == (requests, None));
    }

    #[test]
    fn noise_reads_the_same_whole_and_byte_by_byte(
        noise in r#"(\*[0-3]\r\n|\$[0-2]\r\n|\r\n|[-*$01a "'\\\r\n]){0,30}"#,
    ) {
        prop_assert_eq!(read([noise.as_bytes()], LIMITS), read(noise.as_bytes().chunks(1), LIMITS));
    }
}
