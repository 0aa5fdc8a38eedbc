//! Lua source, and the decoders that scripts can call. The input's first byte chooses which, and
//! the rest is its arguments, each ended by a form feed.
#![no_main]

use std::cell::RefCell;
use std::io::BufRead;
use std::time::Duration;

use slotcache_fuzz::server::{self, Client};

const SCRIPTS: [&str; 8] = [
    "return cjson.encode(cjson.decode(ARGV[1]))",
    "return cmsgpack.pack(cmsgpack.unpack(ARGV[1]))",
    "return struct.pack(ARGV[1], struct.unpack(unpack(ARGV)))",
    "return {string.find(unpack(ARGV))}",
    "return {string.gsub(unpack(ARGV))}",
    "local n = 0 for _ in string.gmatch(unpack(ARGV)) do n = n + 1 end return n",
    "return cjson.encode({cmsgpack.unpack_limit(unpack(ARGV))})",
    "return cmsgpack.pack(cjson.decode(ARGV[1]))",
];
const SEEDS: [&[u8]; 11] = [
    b"\0{\"a\":[1,-2.5e3,true,null,\"\\ud83d\\ude00\\n\"]}",
    b"\x01\x82\xa1a\x93\x01\xd1\xff\0\xcb\x40\0\0\0\0\0\0\0\xc3\xc0",
    b"\x02>!4Bc0i3sd\x0c\x02ab12345text\0 1234567890123\x0c1",
    b"\x03a (b) 12\x0c^(%a*)%s-(%b())()[^%w_]?%f[%d].+$\x0c-9",
    b"\x04one two\x0c(%w)(%w*)\x0c%2%1%0%%\x0c5",
    b"\x05a=1, a=a\x0c(%w+)=%1?",
    b"\x06\x01\x91\x02\x03\x0c2\x0c1",
    b"\x07[[0x10,1e300],{\"a\":{}}]",
    b"\x08#!lua flags=no-writes\nlocal k = KEYS[1] --[=[a]=]\nreturn redis.call('get', k)",
    b"\x08return {map = {[1] = {set = {a = 1}}}, bit.tohex(-1, 9), ('x'):rep(9), math.random(5)}",
    b"\x08return {xpcall(function() table.insert({}, -5, coroutine.wrap(load)()) end, error)}",
];

thread_local!(static CLIENT: RefCell<Client> = RefCell::new(Client::connect().unwrap()));

libfuzzer_sys::fuzz_target!(
    init: {
        server::start("--busy-reply-threshold 10 --lua-memory-limit 16mb");
        slotcache_fuzz::sow("script", SEEDS.map(Vec::from).into_iter().chain(tested_scripts()));
    },
    |input: &[u8]| CLIENT.with_borrow_mut(|client| check(client, input))
);

/// The tests have many lines of the form `script => reply`.
fn tested_scripts() -> impl Iterator<Item = Vec<u8>> {
    let lines = include_str!("../../tests/server/scripts.rs").lines();
    lines.filter_map(|line| Some(format!("\x08{}", line.rsplit_once(" => ")?.0.trim()).into()))
}

/// Any script must end, or let itself be killed.
fn check(client: &mut Client, input: &[u8]) {
    // Unlike the script's reply, this one has a known end.
    const LAST_REPLY: &[u8] = b"the script has ended";
    let Some((&choice, rest)) = input.split_first() else { return };
    let script = SCRIPTS.get(usize::from(choice) % (SCRIPTS.len() + 1)).map(|it| it.as_bytes());
    let words = [b"EVAL_RO", &b"0"[..]].into_iter().chain(rest.split(|&byte| byte == b'\x0c'));
    let mut words: Vec<_> = words.collect();
    words.insert(1, script.unwrap_or(words[2]));
    client.send(&words);
    client.0.get_ref().set_read_timeout(Some(Duration::from_millis(30))).unwrap();
    while client.0.fill_buf().is_err() {
        Client::connect().unwrap().call(&["SCRIPT", "KILL"]);
    }
    client.0.get_ref().set_read_timeout(None).unwrap();
    client.send(&[b"ECHO", LAST_REPLY]);
    let mut lines = (&mut client.0).split(b'\n');
    assert!(lines.any(|line| line.unwrap().starts_with(LAST_REPLY)));
}
