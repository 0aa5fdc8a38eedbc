//! Trace files. The input's first byte chooses the format, or leaves it to the contents.
#![no_main]

use std::fs;

use replay::trace::{Format, TraceFile};
use replay::{Defaults, MAX_VALUE_BYTES, Source};
use slotcache_fuzz::scratch;

const FORMATS: [Format; 4] = [Format::Keys, Format::Csv, Format::Twitter, Format::Monitor];

libfuzzer_sys::fuzz_target!(
    init: slotcache_fuzz::sow("trace", [
        "7a\nb\r\nc\r",
        "7time,key,op,size,ttl\n10,a,set,1200,60\n11.5,\"a\",get,,\n12,b,del,,\n",
        "7A title\nts (us);obj_id;ttl_ms\n2026-01-31 23:59:59;a;5\n1700000000000000;b;1e3\n",
        "70,key,7,200,1,get,0\n1,key,7,200,1,set,60\n",
        "7OK\n1700000000.5 [0 10.0.0.1:5000] \"SET\" \"a\" \"\\x41\" \"EX\" \"9\"\n\
         1700000001.5 [1 lua] \"MGET\" \"a\" \"b\"\n\
         1700000002.5 [0 lua] \"PEXPIREAT\" \"a\" \"1700000009000\"\n",
    ]),
    |input: &[u8]| check(input)
);

fn check(input: &[u8]) {
    let Some((&choice, contents)) = input.split_first() else { return };
    let (path, format) = (scratch("trace"), FORMATS.get(usize::from(choice % 8)).copied());
    fs::write(&path, contents).unwrap();
    let trace = TraceFile::new(&path, format, Defaults::default()).unwrap();
    let Ok(chunks) = trace.open(&|_| ()) else { return };
    let mut time_ms = 0;
    for chunk in chunks.map_while(Result::ok) {
        for (_, request) in chunk.iter() {
            assert!(request.time_ms >= time_ms && request.value_bytes <= MAX_VALUE_BYTES);
            assert!(request.time_ms.checked_add(request.ttl_ms).is_some_and(|at| at < 1 << 62));
            time_ms = request.time_ms;
        }
    }
}
