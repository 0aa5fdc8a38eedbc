//! Requests, which must parse alike however they are cut into reads, and the replies that the
//! tools read.
#![no_main]

use proto::{Limits, RequestReader, Value};
use slotcache_fuzz::extremes::Request;

/// Stands for a run of bytes, so that short inputs reach the limits and the large arguments.
const FILLER: u8 = b'~';
const FILLER_BYTES: usize = 20_000;

libfuzzer_sys::fuzz_target!(
    init: slotcache_fuzz::sow("resp", [
        "1*3\r\n$3\r\nSET\r\n$1\r\na\r\n$40000\r\n~~\r\n*0\r\n*1\r\n$4\r\nPING\r\n",
        "2SET 'a\\'' \"\\x41\\n\"\r\n\nGET ~\n",
        "3%1\r\n+a\r\n>3\r\n,1.5\r\n=5\r\ntxt:a\r\n*2\r\n:1\r\n_\r\n",
    ]),
    |input: &[u8]| check(input)
);

fn check(input: &[u8]) {
    let Some((&choices, mut rest)) = input.split_first() else { return };
    let parts: Vec<_> = rest.splitn(8, |&byte| byte == FILLER).collect();
    let stream = parts.join(&[FILLER; FILLER_BYTES][..]);
    let limits = Limits { max_bulk_bytes: 512 << 20, authenticated: choices % 2 == 1 };
    let read_bytes = 1 + usize::from(choices / 2) + stream.len() / 256;
    assert_eq!(parse(&stream, limits, read_bytes), parse(&stream, limits, usize::MAX));
    while Value::read(&mut rest).is_ok() {}
}

/// The requests, and whether an error ends them.
fn parse(mut stream: &[u8], limits: Limits, read_bytes: usize) -> (Vec<Request>, bool) {
    let (mut reader, mut requests) = (RequestReader::default(), Vec::new());
    loop {
        match reader.parse(limits) {
            Ok(true) => {
                requests.push(reader.args().iter_from(0).map(Vec::from).collect());
                reader.consume();
            }
            Ok(false) if !stream.is_empty() => {
                let room = reader.room();
                assert!(room.capacity() < 4 << 20, "memory follows a declared length");
                let len = read_bytes.min(stream.len()).min(room.capacity() - room.len());
                room.extend_from_slice(stream.split_off(..len).unwrap());
            }
            end => return (requests, end.is_err()),
        }
    }
}
