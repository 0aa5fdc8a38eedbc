//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.

/// Whether `pattern` matches all of `text`, in O(pattern × text) time at worst.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    // Only the latest `*` ever needs to take more: whatever an earlier one could, it can too.
    let mut latest_star: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', after @ ..], _) => {
                latest_star = Some((after, text));
                pattern = after;
            }
            (_, []) => return false,
            (_, [byte, rest @ ..]) => match (match_one(pattern, *byte), latest_star) {
                (Some(after), _) => (pattern, text) = (after, rest),
                (None, Some((after_star, [_, later @ ..]))) => {
                    let later = from_first_chance(after_star, later);
                    latest_star = Some((after_star, later));
                    (pattern, text) = (after_star, later);
                }
                (None, _) => return false,
            },
        }
    }
}

/// Skips the text where a pattern that starts with a plain byte cannot begin.
#[inline]
fn from_first_chance<'a>(pattern: &[u8], text: &'a [u8]) -> &'a [u8] {
    match pattern {
        [] | [b'?' | b'[' | b'\\', ..] => text,
        [plain, ..] => &text[text.iter().position(|byte| byte == plain).unwrap_or(text.len())..],
    }
}

/// The rest of `pattern` if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (matched, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = search_class(class, byte);
            (!found, rest)
        }
        [b'[', class @ ..] => search_class(class, byte),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte, rest),
    };
    matched.then_some(rest)
}

/// A class that is never closed ends with the pattern.
fn search_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (from, to, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [from, b'-', to, rest @ ..] => (from, to, rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (from.min(to)..=from.max(to)).contains(&&byte);
        class = rest;
    }
}
