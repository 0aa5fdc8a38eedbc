//! Glob patterns. The input is a pattern, a line break and a text.
#![no_main]

use proto::glob::matches;

libfuzzer_sys::fuzz_target!(
    init: slotcache_fuzz::sow("glob", ["user:*:[a-f]?\\*[^0-9]\nuser:17:c9*x"]),
    |input: &[u8]| check(input)
);

fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (pattern, text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let matches_an_end = (0..=text.len()).any(|start| matches(pattern, &text[start..]));
    assert_eq!(matches(&[b"*", pattern].concat(), text), matches_an_end);
    let escaped: Vec<_> = text.iter().flat_map(|&byte| [b'\\', byte]).collect();
    assert!(matches(&escaped, text));
}
