//! The text of a config file: lines, words and comments.
//!
//! A file is bytes, so comments may be in any encoding that extends ASCII.

use std::iter;

use proto::words::{self, UnbalancedQuotes};

/// One directive with its arguments, from a file or from the flags.
pub struct Statement {
    /// In lower case.
    pub name: Vec<u8>,
    pub words: Vec<Vec<u8>>,
}

/// A line, in parts that add up to exactly what was read.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a [u8],
    pub ending: &'a [u8],
}

/// Splits off the byte order mark, if there is one.
pub fn split_bom(file: &[u8]) -> (&[u8], &[u8]) {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    file.split_at(if file.starts_with(BOM) { BOM.len() } else { 0 })
}

/// Lines end with LF, CRLF or CR.
pub fn lines(mut file: &[u8]) -> impl Iterator<Item = Line<'_>> {
    iter::from_fn(move || {
        if file.is_empty() {
            return None;
        }
        let length = file.iter().take_while(|byte| !matches!(byte, b'\r' | b'\n')).count();
        let (text, rest) = file.split_at(length);
        let ending;
        (ending, file) =
            rest.split_at(if rest.starts_with(b"\r\n") { 2 } else { rest.len().min(1) });
        Some(Line { text, ending })
    })
}

impl<'a> Line<'a> {
    /// The statement, unless the line has none, and the comment or white space that follows it.
    pub fn parse(self) -> Result<(Option<Statement>, &'a [u8]), UnbalancedQuotes> {
        // Joining files leaves byte order marks in the middle.
        let mut rest = split_bom(self.text).1;
        let mut statement: Option<Statement> = None;
        let mut word = Vec::new();
        loop {
            let at_hash = rest.trim_ascii_start().starts_with(b"#");
            if at_hash && !statement.as_ref().is_some_and(Statement::takes_hash) {
                return Ok((statement, rest));
            }
            let Some(after) = words::next(rest, &mut word)? else { return Ok((statement, rest)) };
            rest = after;
            match &mut statement {
                None => statement = Some(Statement::new(&word)),
                Some(statement) => statement.words.push(word.clone()),
            }
        }
    }
}

impl Statement {
    pub fn new(name: &[u8]) -> Self {
        Self { name: name.to_ascii_lowercase(), words: Vec::new() }
    }

    /// Whether a `#` would begin the next word and not a comment. ACL rules use it for hashes.
    fn takes_hash(&self) -> bool {
        self.words.is_empty() || self.name == b"user"
    }
}

/// `value` as one word that [`Line::parse`] reads back unchanged.
pub fn word(value: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'#".contains(byte);
    match str::from_utf8(value) {
        Ok(plain) if !value.is_empty() && value.iter().all(is_plain) => plain.to_owned(),
        _ => words::quote(value),
    }
}
