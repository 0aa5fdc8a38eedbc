/// Parses an integer the way Redis does: only its one canonical spelling, so no `+`, spaces,
/// leading zeros or `-0`.
#[inline]
pub fn parse_i64(text: &[u8]) -> Option<i64> {
    match text {
        [b'0'] => Some(0),
        [b'1'..=b'9', ..] => magnitude(text)?.try_into().ok(),
        [b'-', b'1'..=b'9', ..] => 0_i64.checked_sub_unsigned(magnitude(&text[1..])?),
        _ => None,
    }
}

fn magnitude(digits: &[u8]) -> Option<u64> {
    // No more digits fit an `i64`, and these cannot overflow a `u64`.
    const MAX_DIGITS: usize = 19;
    let next =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    if digits.len() <= MAX_DIGITS { digits.iter().try_fold(0, next) } else { None }
}
