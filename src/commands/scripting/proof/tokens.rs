//! Lua source as tokens. The source has compiled, so nothing here looks for mistakes.

const KEYWORDS: [&str; 21] = [
    "and", "break", "do", "else", "elseif", "end", "false", "for", "function", "if", "in", "local",
    "nil", "not", "or", "repeat", "return", "then", "true", "until", "while",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    Name(&'a [u8]),
    Keyword(&'a [u8]),
    /// What is between the quotes, with its escapes as they were written.
    Text(&'a [u8]),
    Number,
    Symbol(&'a [u8]),
    End,
}

pub fn tokens(mut source: &[u8]) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        loop {
            let (token, len) = first_token(source)?;
            source = &source[len.min(source.len())..];
            if token.is_some() {
                return token;
            }
        }
    })
}

/// With the bytes that it takes. A space or a comment is no token.
fn first_token(source: &[u8]) -> Option<(Option<Token<'_>>, usize)> {
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let (token, len) = match source {
        [] => return None,
        [b' ' | b'\t'..=b'\r', ..] => return Some((None, 1)),
        [b'-', b'-', rest @ ..] => {
            let line = || span(rest, |byte| !matches!(byte, b'\n' | b'\r'));
            return Some((None, 2 + long_bracket(rest).map_or_else(line, |(_, len)| len)));
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let digits = span(source, |byte| byte.is_ascii_digit() || byte == b'.');
            (Token::Number, digits + span(&source[digits..], is_in_word))
        }
        [first, ..] if is_in_word(*first) => {
            let word = &source[..span(source, is_in_word)];
            let is_keyword = KEYWORDS.iter().any(|keyword| keyword.as_bytes() == word);
            (if is_keyword { Token::Keyword(word) } else { Token::Name(word) }, word.len())
        }
        [quote @ (b'"' | b'\''), rest @ ..] => {
            let mut len = 0;
            while let Some(byte) = rest.get(len).filter(|byte| *byte != quote) {
                len += if *byte == b'\\' { 2 } else { 1 };
            }
            (Token::Text(rest.get(..len)?), len + 2)
        }
        [b'.', b'.', b'.', ..] => (Token::Symbol(&source[..3]), 3),
        [b'.', b'.', ..] | [b'=' | b'~' | b'<' | b'>', b'=', ..] => {
            (Token::Symbol(&source[..2]), 2)
        }
        _ => long_bracket(source)
            .map_or((Token::Symbol(&source[..1]), 1), |(text, len)| (Token::Text(text), len)),
    };
    Some((Some(token), len))
}

/// The text inside `[==[ ]==]`, and the length of the whole.
fn long_bracket(source: &[u8]) -> Option<(&[u8], usize)> {
    let level = span(source.strip_prefix(b"[")?, |byte| byte == b'=');
    let inside = source[1 + level..].strip_prefix(b"[")?;
    let len = (0..inside.len()).filter(|&at| inside[at] == b']').find(|&at| {
        let rest = &inside[at + 1..];
        span(rest, |byte| byte == b'=') == level && rest.get(level) == Some(&b']')
    })?;
    Some((&inside[..len], len + 2 * (level + 2)))
}

fn span(bytes: &[u8], holds: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| holds(byte)).count()
}
