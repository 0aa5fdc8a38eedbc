//! Counts replies without decoding or keeping them.
//!
//! An aggregate only adds to the number of elements that the current reply still owes, so nesting
//! needs no stack. Payloads are skipped by length. The only bytes ever copied are those of a line
//! that a read cut in two.

use anyhow::{Context, Result, bail};

/// What the replies held, at any depth.
#[derive(Debug, Default, PartialEq)]
pub struct Contents {
    /// Bulk strings.
    pub hits: u64,
    /// Nulls.
    pub misses: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

#[derive(Default)]
pub struct Scanner {
    owed_elements: usize,
    owed_payload_bytes: usize,
    cut_line: Vec<u8>,
}

impl Scanner {
    /// Takes the next bytes of the stream and returns how many replies they complete.
    pub fn scan(&mut self, mut input: &[u8], contents: &mut Contents) -> Result<usize> {
        let mut replies = 0;
        while !input.is_empty() {
            if self.owed_payload_bytes == 0 {
                // Lines are a few bytes long, too short for a vector search to pay.
                let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
                    self.cut_line.extend_from_slice(input);
                    break;
                };
                if self.cut_line.is_empty() {
                    self.take_line(&input[..end], contents)?;
                } else {
                    let line = [&std::mem::take(&mut self.cut_line), &input[..end]].concat();
                    self.take_line(&line, contents)?;
                }
                input = &input[end + 1..];
            }
            let skipped = self.owed_payload_bytes.min(input.len());
            self.owed_payload_bytes -= skipped;
            input = &input[skipped..];
            replies += usize::from(self.owed_payload_bytes == 0 && self.owed_elements == 0);
        }
        Ok(replies)
    }

    #[inline]
    fn take_line(&mut self, line: &[u8], contents: &mut Contents) -> Result<()> {
        let malformed = || format!("not a RESP reply: {}", line.escape_ascii());
        let [kind, body @ .., b'\r'] = line else { bail!(malformed()) };
        let len = || {
            let len = proto::parse_i64(body).and_then(|len| u32::try_from(len).ok());
            len.map(|len| len as usize).with_context(malformed)
        };
        self.owed_elements = self.owed_elements.saturating_sub(1);
        match (kind, body) {
            (b'+' | b':' | b',' | b'#' | b'(', _) => {}
            (b'_', _) | (b'$' | b'*', b"-1") => contents.misses += 1,
            (b'$' | b'=', _) => {
                contents.hits += 1;
                self.owed_payload_bytes = len()? + "\r\n".len();
            }
            (b'*' | b'~' | b'>', _) => self.owed_elements += len()?,
            (b'%', _) => self.owed_elements += 2 * len()?,
            (b'-', _) => {
                contents.errors += 1;
                contents.first_error.get_or_insert_with(|| body.escape_ascii().to_string());
            }
            _ => bail!(malformed()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPLIES: [&str; 8] = [
        "+OK\r\n",
        "$4\r\n-\r\n*\r\n",
        "$0\r\n\r\n",
        "$-1\r\n",
        "*0\r\n",
        "*3\r\n*2\r\n:1\r\n$1\r\na\r\n*-1\r\n-ERR inner\r\n",
        "%1\r\n+k\r\n~2\r\n_\r\n,1.5\r\n",
        "-ERR outer\r\n",
    ];

    #[test]
    fn a_reply_ends_with_its_last_byte() {
        let (mut scanner, mut contents) = (Scanner::default(), Contents::default());
        for reply in REPLIES {
            let (most, last) = reply.as_bytes().split_at(reply.len() - 1);
            assert_eq!(scanner.scan(most, &mut contents).unwrap(), 0, "{reply:?}");
            assert_eq!(scanner.scan(last, &mut contents).unwrap(), 1, "{reply:?}");
        }
    }

    #[test]
    fn counts_do_not_depend_on_how_reads_cut_the_stream() {
        let stream = REPLIES.concat().into_bytes();
        for read_size in 1..=stream.len() {
            let (mut scanner, mut contents) = (Scanner::default(), Contents::default());
            let scan = |read| scanner.scan(read, &mut contents).unwrap();
            assert_eq!(stream.chunks(read_size).map(scan).sum::<usize>(), REPLIES.len());
            let first_error = Some("ERR inner".into());
            assert_eq!(contents, Contents { hits: 3, misses: 3, errors: 2, first_error });
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["hello\r\n", "$x\r\n", "*-2\r\n", "+OK\n"] {
            assert!(Scanner::default().scan(text.as_bytes(), &mut Contents::default()).is_err());
        }
    }
}
