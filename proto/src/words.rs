//! The quoting rules shared by inline requests and config files.
//!
//! Words are separated by white space. Double quotes allow `\n`, `\r`, `\t`, `\b`, `\a`, `\xHH`
//! and a backslash before any other byte; single quotes allow only `\'`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Reads the first word of `line` into `word` and returns what follows it, or `None` if only
/// white space is left.
pub fn next<'a>(line: &'a [u8], word: &mut Vec<u8>) -> Result<Option<&'a [u8]>, UnbalancedQuotes> {
    word.clear();
    let mut rest = line.trim_ascii_start();
    if rest.is_empty() {
        return Ok(None);
    }
    while let [byte, after @ ..] = rest
        && !byte.is_ascii_whitespace()
    {
        if matches!(byte, b'"' | b'\'') {
            return read_quoted(after, *byte, word).map(Some);
        }
        word.push(*byte);
        rest = after;
    }
    Ok(Some(rest))
}

/// All the words of `line`.
pub fn split(mut line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let (mut words, mut word) = (Vec::new(), Vec::new());
    while let Some(rest) = next(line, &mut word)? {
        words.push(std::mem::take(&mut word));
        line = rest;
    }
    Ok(words)
}

/// `word` as one line of printable ASCII in double quotes, which [`next`] reads back unchanged.
pub fn quote(word: &[u8]) -> String {
    format!("\"{}\"", word.escape_ascii()).replace("\\'", "'")
}

fn read_quoted<'a>(
    mut rest: &'a [u8],
    quote: u8,
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    loop {
        let (byte, after) = match (quote, rest) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', escape, after @ ..]) => unescape(*escape, after),
            (b'\'', [b'\\', b'\'', after @ ..]) => (b'\'', after),
            (_, [closing, after @ ..]) if *closing == quote => {
                let word_ends = after.first().is_none_or(u8::is_ascii_whitespace);
                return word_ends.then_some(after).ok_or(UnbalancedQuotes);
            }
            (_, [byte, after @ ..]) => (*byte, after),
        };
        word.push(byte);
        rest = after;
    }
}

fn unescape(escape: u8, rest: &[u8]) -> (u8, &[u8]) {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    if let (b'x', [high, low, after @ ..]) = (escape, rest)
        && let (Some(high), Some(low)) = (hex(high), hex(low))
    {
        return ((high * 16 + low) as u8, after);
    }
    let byte = match escape {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    };
    (byte, rest)
}
