/// Parses an integer the way Redis does: only its one canonical spelling, so no `+`, spaces,
/// leading zeros or `-0`.
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if text.len() <= 20 => {
            str::from_utf8(text).ok()?.parse().ok()
        }
        _ => None,
    }
}
