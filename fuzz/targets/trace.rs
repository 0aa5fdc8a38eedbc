//! Trace files. The input's first byte chooses the format, or leaves it to the contents.
#![no_main]

use std::{fmt, fs};

use replay::trace::{Format, TraceFile};
use replay::traffic::{Assumptions, Traffic};
use replay::{MAX_VALUE_BYTES, Op};
use slotcache_fuzz::scratch;

const FORMATS: [Format; 4] = [Format::Keys, Format::Csv, Format::Twitter, Format::Monitor];

libfuzzer_sys::fuzz_target!(
    init: slotcache_fuzz::sow("trace", [
        "7a\nb\r\nc\r",
        "7time,key,op,size,ttl\n10,a,set,1200,60\n11.5,\"a\",get,,\n12,b,del,,\n",
        "7A title\nts (us);obj_id;ttl_ms\n2026-01-31 23:59:59;a;5\n1700000000000000;b;1e3\n",
        "7key,op,size,op_count,key_size\n1,GET_LEASE,0,2,9\n1,SET_LEASE,40,1,9\n",
        "71 1 7454\n2 7 20\n",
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
    let trace = Box::new(TraceFile::new(&path, format).unwrap());
    let mut traffic = Traffic::new(vec![trace], Assumptions::default());
    traffic.allowance = 64 << 20;
    let Ok(pass) = traffic.begin() else { return };
    let (mut time_ms, mut requests) = (0, 0);
    _ = pass.run(&|_| (), |chunk| {
        for (_, request) in chunk.iter() {
            assert!(request.time_ms >= time_ms);
            assert!(request.op == Op::Run || request.value_bytes <= MAX_VALUE_BYTES);
            assert!(request.time_ms.checked_add(request.ttl_ms).is_some_and(|at| at < 1 << 62));
            time_ms = request.time_ms;
        }
        // A count repeats one line millions of times.
        requests += chunk.len();
        if requests > 1 << 16 { Err(fmt::Error.into()) } else { Ok(()) }
    });
}
