//! Quoted words, integers and hash slots.

use proptest::collection::vec;
use proptest::prelude::*;
use slotcache_proto::{key_slot, parse_i64, words};

#[test]
fn words_are_split_and_unquoted() {
    let cases: [(&str, &[&str]); 6] = [
        (" \t\r\n", &[]),
        (" a\tb  c ", &["a", "b", "c"]),
        (r#""" ''"#, &["", ""]),
        (r#""\x41\xg\n\r\t\b\a\"\\""#, &["Axg\n\r\t\x08\x07\"\\"]),
        (r#"'\n\'"'"#, &["\\n'\""]),
        (r#"a"b c" d\e"#, &["ab c", "d\\e"]),
    ];
    for (line, expected) in cases {
        let expected = expected.iter().map(|word| word.as_bytes().to_vec()).collect();
        assert_eq!(words::split(line.as_bytes()), Ok(expected), "{line}");
    }
    for line in [r#""a"#, "'a", r#""a"b"#, r#""a\""#, r#""a\"#] {
        assert_eq!(words::split(line.as_bytes()), Err(words::UnbalancedQuotes), "{line}");
    }
}

#[test]
fn integers_have_one_spelling() {
    for value in [0, 7, -1, i64::MAX, i64::MIN] {
        assert_eq!(parse_i64(value.to_string().as_bytes()), Some(value));
    }
    let too_large = ["9223372036854775808", "-9223372036854775809", "18446744073709551617"];
    for text in ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1:"].into_iter().chain(too_large) {
        assert_eq!(parse_i64(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn slots_are_those_of_redis_cluster() {
    for (key, slot) in [
        ("", 0),
        ("123456789", 12739),
        ("foo", 12182),
        ("a key that is longer than sixteen bytes", 7954),
        ("{foo}bar", 12182),
        ("x{foo}{bar}", 12182),
        ("{}foo", 9500),
        ("{}{foo}", 2263),
        ("{{foo}}", 13308),
        ("{foo", 13308),
        ("}foo{", 8453),
    ] {
        assert_eq!(key_slot(key.as_bytes()), slot, "{key}");
    }
}

#[test]
fn a_slot_is_the_checksum_of_a_key_of_any_length() {
    let bytewise = crc::Crc::<u16>::new(&crc::CRC_16_XMODEM);
    let bytes: Vec<u8> = (130..=255).collect();
    for key in (0..bytes.len()).map(|len| &bytes[..len]) {
        assert_eq!(key_slot(key), bytewise.checksum(key) % 16384, "{} bytes", key.len());
    }
}

#[test]
fn a_tag_is_found_anywhere_in_a_key_of_any_length() {
    for before in 0..40 {
        for after in 0..40 {
            let key = format!("{}{{t}}{}", "z".repeat(before), "|".repeat(after));
            assert_eq!(key_slot(key.as_bytes()), key_slot(b"t"), "{key}");
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn quoted_words_read_back(
        original in vec(vec(prop_oneof![any::<u8>(), Just(b'\\'), Just(b'\''), Just(b'"')], 0..12), 0..4),
    ) {
        let line = original.iter().map(|word| words::quote(word)).collect::<Vec<_>>().join(" ");
        prop_assert!(line.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        prop_assert_eq!(words::split(line.as_bytes()), Ok(original));
    }
}

#[test]
fn doubles_are_spelled_as_redis_spells_them() {
    let spellings = "0 -0 1 -2.5 inf -inf 4000000000000000000 5e+18 1.234567e+19 \
        123456789012345680000 1.2345678901234568e+24 0.1 0.0001 0.000001 1e-7 1.5e-6 1.2345678e-4 \
        0.0012345678901234 1234.123456789 1.2345123456789e+4 123456.123456 1.234561234567e+5 \
        5e-324 -1.7976931348623157e+308";
    for spelling in spellings.split(' ') {
        let text = slotcache_proto::DoubleText::new(spelling.parse().unwrap());
        assert_eq!(str::from_utf8(&text), Ok(spelling));
    }
}
