//! From a file's bytes to its lines.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use liblzma::read::XzDecoder;
use wide::u8x16;

const READ_BYTES: u64 = 256 << 10;
/// A line of `MONITOR` output holds a whole value.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// What Markdown puts before and after a trace that was pasted into it.
const CODE_FENCE: &[u8] = b"```";

/// The bytes of a file that is plain, or in gzip, xz or zstd.
pub fn decompressed<'a>(mut file: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    file.by_ref().take(6).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(file);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        [0xfd, b'7', b'z', b'X', b'Z', 0] => Box::new(XzDecoder::new_multi_decoder(whole)),
        // A frame, or the skippable frame that parallel compressors put first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::new(whole)?)
        }
        _ => Box::new(whole),
    })
}

pub struct Lines<'a> {
    text: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// Where the next line starts in `buffer`.
    start: usize,
    number: u64,
    after_carriage_return: bool,
    /// The input has ended in the middle of a line, which is the last in `buffer`.
    is_cut_off: bool,
}

impl<'a> Lines<'a> {
    pub fn new(file: impl Read + 'a) -> Result<Self> {
        let bytes = decompressed(file)?;
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let text = Box::new(text);
        Ok(Self {
            text,
            buffer: Vec::new(),
            start: 0,
            number: 0,
            after_carriage_return: false,
            is_cut_off: false,
        })
    }

    /// The next line that is neither blank nor a code fence, and its number. Lines end in LF, CRLF
    /// or CR.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>> {
        let mut searched = 0;
        loop {
            let rest = &self.buffer[self.start..];
            let Some(found) = line_end(&rest[searched..]) else {
                searched = rest.len();
                if self.refill()? {
                    continue;
                }
                return Ok(None);
            };
            let len = std::mem::take(&mut searched) + found;
            let completes_crlf = self.after_carriage_return && rest[0] == b'\n';
            self.number += u64::from(!completes_crlf);
            self.after_carriage_return = rest[len] == b'\r';
            let line = self.start..self.start + len;
            self.start = line.end + 1;
            let text = rest[..len].trim_ascii_start();
            if !(text.is_empty() || text.starts_with(CODE_FENCE)) {
                return Ok(Some((self.number, &self.buffer[line])));
            }
        }
    }

    /// Whether the line that was last returned had no end.
    pub fn was_cut_off(&self) -> bool {
        self.is_cut_off && self.start == self.buffer.len()
    }

    /// Adds to the unfinished line. Returns false when there is neither a line nor more input.
    #[cold]
    fn refill(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let number = self.number + 1;
        ensure!(
            self.buffer.len() <= MAX_LINE_BYTES,
            "line {number} is longer than {} MiB",
            MAX_LINE_BYTES >> 20
        );
        let added = (self.text.by_ref().take(READ_BYTES).read_to_end(&mut self.buffer))
            .with_context(|| format!("cannot read on from line {number}"))?;
        if added == 0 && !self.buffer.is_empty() {
            self.buffer.push(b'\n');
            self.is_cut_off = true;
        }
        Ok(!self.buffer.is_empty())
    }
}

/// Many lines are only a short key, and end before a general search has got started.
#[inline]
fn line_end(text: &[u8]) -> Option<usize> {
    let start = text.first_chunk::<16>().map_or(u8x16::ZERO, |start| u8x16::from(*start));
    match (start.simd_eq(u8x16::splat(b'\n')) | start.simd_eq(u8x16::splat(b'\r'))).to_bitmask() {
        0 => memchr::memchr2(b'\n', b'\r', text),
        ends => Some(ends.trailing_zeros() as usize),
    }
}
