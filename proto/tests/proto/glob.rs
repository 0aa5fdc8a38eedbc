//! Glob patterns. The tabled outcomes are those of `KEYS` in Redis 8.8.

use proptest::prelude::*;
use slotcache_proto::glob::matches;

/// A pattern, texts that it matches, and texts that it does not.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("*", &["", "a", "*"], &[]),
    ("", &[""], &["a"]),
    ("h?llo", &["hello"], &["hllo", "Hello"]),
    ("a*b*c", &["abc", "aXbXbc"], &["abcX", "acb"]),
    ("a**", &["a", "ab"], &["b"]),
    ("[ac]", &["a", "c"], &["b", "ac"]),
    ("[^ac]", &["b", "^"], &["a", ""]),
    ("[!a]", &["!", "a"], &["b"]),
    ("[c-a]", &["a", "b", "c"], &["-", "d"]),
    ("[a-]", &["]", "_", "a"], &["-"]),
    ("[-a]", &["-", "a"], &["_"]),
    ("[]", &[], &["]", "[]", ""]),
    ("[^]", &["a", "]"], &[""]),
    ("[ab", &["a", "b"], &["[ab"]),
    ("[", &[], &["["]),
    (r"[\]]", &["]"], &["\\"]),
    (r"[a\-c]", &["-", "c"], &["b"]),
    (r"\*\a", &["*a"], &["xa", r"\*\a"]),
    (r"a\", &[r"a\"], &["a"]),
];

#[test]
fn patterns_mean_what_they_do_in_redis() {
    for (pattern, matching, others) in CASES {
        for text in matching.iter().chain(*others) {
            let expected = matching.contains(text);
            assert_eq!(matches(pattern.as_bytes(), text.as_bytes()), expected, "{pattern} {text}");
        }
    }
}

#[test]
fn many_stars_do_not_take_exponential_time() {
    let (pattern, text) = ("a*".repeat(1000) + "b", "a".repeat(5000));
    assert!(!matches(pattern.as_bytes(), text.as_bytes()));
}

fn matches_by_trying_everything(pattern: &[u8], text: &[u8]) -> bool {
    match (pattern, text) {
        ([b'*', rest @ ..], _) => {
            (0..=text.len()).any(|skipped| matches_by_trying_everything(rest, &text[skipped..]))
        }
        ([wanted, rest @ ..], [byte, after @ ..]) => {
            (*wanted == b'?' || wanted == byte) && matches_by_trying_everything(rest, after)
        }
        _ => pattern.is_empty() && text.is_empty(),
    }
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn stars_find_every_match(pattern in "[ab*?]{0,7}", text in "[ab]{0,8}") {
        let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
        prop_assert_eq!(matches(pattern, text), matches_by_trying_everything(pattern, text));
    }
}
