//! Incremental parsing of requests, in RESP and inline form.
//!
//! Parsing resumes where it stopped, so a request costs the same however it is cut into reads.
//! Memory follows the bytes that have arrived, never a length that a client merely declared.

use std::sync::Arc;

use crate::args::{Args, RequestId, Requests, Span};
use crate::short::{Opening, ShortRequests};
use crate::{memory, parse_i64, words};

/// The longest inline request, and the longest `*` or `$` line.
const MAX_LINE_BYTES: usize = 64 * 1024;
const MAX_ARGS: i64 = 1 << 27;
const MAX_ARGS_BEFORE_AUTH: i64 = 10;
const MAX_BULK_BYTES_BEFORE_AUTH: u64 = 16 * 1024;
/// The room offered to one read.
const READ_BYTES: usize = 64 * 1024;
/// Large values tend to follow one another, and what is read along with the header is copied.
const READ_BYTES_BEFORE_BLOB: usize = 4096;
/// An argument this long is read straight into an allocation of its own.
const BLOB_BYTES: usize = 32 * 1024;
/// A blob's capacity is at most this many times the bytes received of it.
const BLOB_GROWTH: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// At least 1,000.
    pub max_bulk_bytes: u64,
    /// A client that has yet to authenticate may send only small requests.
    pub authenticated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooBig,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    CountBeforeAuth,
    #[error("too big bulk count string")]
    LengthLineTooBig,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    ExpectedBulk(u8),
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    LengthBeforeAuth,
    #[error("invalid CRLF in request")]
    MissingCrlf,
    #[error("the system has no memory for this request")]
    NoMemory,
}

/// Turns a byte stream into requests: fill [`room`](Self::room), then
/// [`parse`](Self::parse), use [`args`](Self::args) and [`consume`](Self::consume).
#[derive(Default)]
pub struct RequestReader {
    /// All that has been received, with the spans and blobs of the current request.
    input: Requests,
    /// Where the current request starts in the bytes.
    start: usize,
    /// How far the current request has been parsed, relative to `start`.
    parsed: usize,
    /// Arguments that the current request declared and has yet to deliver.
    missing: usize,
    blob_bytes: usize,
    arriving: Option<ArrivingBlob>,
    /// The last request had a blob.
    expects_blob: bool,
    /// The size of the unfinished request when it was last parsed, in [`memory::UNASKED_BYTES`].
    size_step: usize,
    /// Nothing can be parsed past an error.
    error: Option<ProtocolError>,
}

struct ArrivingBlob {
    bytes: Vec<u8>,
    /// The declared length and the CRLF after it.
    total: usize,
}

impl RequestReader {
    /// The vector to append received bytes to, without outgrowing its spare capacity.
    /// Call it only after [`parse`](Self::parse) has asked for more.
    pub fn room(&mut self) -> &mut Vec<u8> {
        if self.arriving.is_none() {
            self.drop_consumed();
            if self.expects_blob && self.input.bytes.is_empty() {
                self.input.bytes.shrink_to(READ_BYTES_BEFORE_BLOB);
                self.input.bytes.reserve(READ_BYTES_BEFORE_BLOB);
            } else if self.input.bytes.capacity() - self.input.bytes.len() < READ_BYTES / 2 {
                self.input.bytes.reserve(READ_BYTES);
            }
        }
        let Some(ArrivingBlob { bytes, total }) = &mut self.arriving else {
            return &mut self.input.bytes;
        };
        if bytes.len() == bytes.capacity() {
            bytes.reserve_exact(blob_capacity(bytes.len(), *total) - bytes.len());
        }
        bytes
    }

    /// Whether a whole request is ready. Empty requests are skipped. Asking again, without
    /// consuming or receiving anything, gives the same answer.
    #[inline(always)]
    pub fn parse(&mut self, limits: Limits) -> Result<bool, ProtocolError> {
        if self.parsed == 0 && self.error.is_none() && self.parse_short().is_some() {
            return Ok(true);
        }
        self.parse_any(limits)
    }

    /// At anything but a whole, short request it leaves the reader as it was.
    #[inline(always)]
    fn parse_short(&mut self) -> Option<()> {
        let request = self.input.bytes.get(self.start..)?;
        let Some(rest) =
            Opening::of(request)?.finish(&mut self.input.spans, self.input.bytes.len())
        else {
            self.input.spans.clear();
            return None;
        };
        self.parsed = request.len() - rest.len();
        Some(())
    }

    #[inline(never)]
    fn parse_any(&mut self, limits: Limits) -> Result<bool, ProtocolError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let parsed = match self.advance(limits) {
            Ok(false) if !self.is_empty() && !self.may_grow() => Err(ProtocolError::NoMemory),
            parsed => parsed,
        };
        parsed.inspect_err(|error| self.error = Some(*error))
    }

    /// Whether the system has memory for the unfinished request, once it has been given more room.
    fn may_grow(&mut self) -> bool {
        let room = self.arriving.as_ref().map_or(0, |ArrivingBlob { bytes, total }| {
            let is_full = bytes.len() == bytes.capacity();
            (if is_full { blob_capacity(bytes.len(), *total) } else { bytes.capacity() })
                - bytes.len()
        });
        let bytes = self.held_bytes() + room;
        let step = bytes / memory::UNASKED_BYTES;
        step <= std::mem::replace(&mut self.size_step, step) || memory::can_spare_copies_of(bytes)
    }

    #[inline(always)]
    fn advance(&mut self, limits: Limits) -> Result<bool, ProtocolError> {
        while self.missing == 0 && self.input.spans.is_empty() {
            let begun = match self.input.bytes.get(self.start) {
                None => false,
                Some(b'*') => self.parse_count(limits)?,
                Some(_) => self.parse_inline()?,
            };
            if !begun {
                return Ok(false);
            }
            if self.missing == 0 && self.input.spans.is_empty() {
                self.consume();
            }
        }
        if self.arriving.is_some() && !self.finish_blob()? {
            return Ok(false);
        }
        self.parse_bulks(limits)
    }

    /// The request that [`parse`](Self::parse) reported ready.
    #[inline(always)]
    pub fn args(&self) -> Args<'_> {
        self.input.get(RequestId::new(0, self.input.spans.len()))
    }

    /// A quicker way to take the next requests, for as long as they are whole and short. There is
    /// none while one has been parsed in part.
    #[inline(always)]
    pub fn short_requests<'a>(&'a mut self, store: &'a mut Requests) -> Option<ShortRequests<'a>> {
        let text = self
            .input
            .bytes
            .get(self.start..)
            .filter(|_| self.parsed == 0 && self.error.is_none())?;
        self.expects_blob &= text.is_empty();
        Some(ShortRequests::new(text, &mut self.start, store))
    }

    /// Moves past the ready request and returns how many bytes it held.
    #[inline(always)]
    pub fn consume(&mut self) -> usize {
        let parsed = std::mem::take(&mut self.parsed);
        self.start += parsed;
        self.input.spans.clear();
        self.expects_blob = !self.input.blobs.is_empty();
        if self.expects_blob { parsed + self.drop_blobs() } else { parsed }
    }

    #[cold]
    fn drop_blobs(&mut self) -> usize {
        self.input.blobs.clear();
        std::mem::take(&mut self.blob_bytes)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start == self.input.bytes.len()
    }

    /// What has been received from the start of the current request on, less its blobs.
    #[inline]
    pub fn unconsumed(&self) -> &[u8] {
        &self.input.bytes[self.start..]
    }

    /// The memory taken by what has been received and not consumed.
    pub fn held_bytes(&self) -> usize {
        let arriving = self.arriving.as_ref().map_or(0, |blob| blob.bytes.len());
        self.input.bytes.len() - self.start
            + size_of_val(&self.input.spans[..])
            + self.blob_bytes
            + arriving
    }

    /// Gives back spare room beyond `keep_bytes`, unless that would mean copying a long request.
    pub fn shrink(&mut self, keep_bytes: usize) {
        if self.input.bytes.len() - self.start < READ_BYTES / 2 {
            self.drop_consumed();
            self.input.bytes.shrink_to(keep_bytes);
            self.input.spans.shrink_to(keep_bytes / size_of::<Span>());
        }
    }

    fn drop_consumed(&mut self) {
        self.input.drop_front(std::mem::take(&mut self.start));
    }

    #[inline(always)]
    fn parse_count(&mut self, limits: Limits) -> Result<bool, ProtocolError> {
        use ProtocolError::{CountBeforeAuth, CountLineTooBig, InvalidCount};
        let line = number_line(&self.input.bytes[self.start..], CountLineTooBig, InvalidCount)?;
        let Some((count, line_len)) = line else { return Ok(false) };
        if count > MAX_ARGS {
            return Err(InvalidCount);
        }
        if count > MAX_ARGS_BEFORE_AUTH && !limits.authenticated {
            return Err(CountBeforeAuth);
        }
        self.parsed = line_len;
        self.missing = count.max(0) as usize;
        Ok(true)
    }

    #[inline(always)]
    fn parse_bulks(&mut self, limits: Limits) -> Result<bool, ProtocolError> {
        use ProtocolError::{InvalidLength, LengthBeforeAuth, LengthLineTooBig};
        let request = &self.input.bytes[self.start..];
        let (mut rest, mut missing) = (&request[self.parsed..], self.missing);
        let mut unfinished = None;
        while missing > 0 {
            match rest.first() {
                Some(b'$') => {}
                Some(&other) => return Err(ProtocolError::ExpectedBulk(other)),
                None => break,
            }
            let Some((len, line_len)) = number_line(rest, LengthLineTooBig, InvalidLength)? else {
                break;
            };
            // One test for most arguments. A negative length is a huge one here.
            if len as u64 > limits.max_bulk_bytes.min(MAX_BULK_BYTES_BEFORE_AUTH) {
                if len < 0 || len as u64 > limits.max_bulk_bytes {
                    return Err(InvalidLength);
                }
                if !limits.authenticated {
                    return Err(LengthBeforeAuth);
                }
            }
            let len = len as usize;
            let after = match rest.get(line_len + len..) {
                Some([b'\r', b'\n', after @ ..]) => after,
                Some([_, _, ..]) => return Err(ProtocolError::MissingCrlf),
                _ => {
                    unfinished = Some((line_len, len));
                    break;
                }
            };
            self.input
                .spans
                .push(Span::inline(self.input.bytes.len() - rest.len() + line_len, len));
            (rest, missing) = (after, missing - 1);
        }
        (self.parsed, self.missing) = (request.len() - rest.len(), missing);
        if let Some((line_len, len @ BLOB_BYTES..)) = unfinished {
            self.begin_blob(line_len, len);
        }
        Ok(missing == 0)
    }

    /// Moves the unfinished argument at the end of the buffer into its own allocation.
    #[cold]
    fn begin_blob(&mut self, line_len: usize, len: usize) {
        self.parsed += line_len;
        let received = &self.input.bytes[self.start + self.parsed..];
        let total = len + 2;
        let mut bytes = Vec::with_capacity(blob_capacity(received.len(), total));
        bytes.extend_from_slice(received);
        self.input.bytes.truncate(self.start + self.parsed);
        self.arriving = Some(ArrivingBlob { bytes, total });
    }

    #[cold]
    fn finish_blob(&mut self) -> Result<bool, ProtocolError> {
        let whole = self.arriving.take_if(|blob| blob.bytes.len() == blob.total);
        let Some(ArrivingBlob { mut bytes, total }) = whole else { return Ok(false) };
        if !bytes.ends_with(b"\r\n") {
            return Err(ProtocolError::MissingCrlf);
        }
        bytes.truncate(total - 2);
        self.input.push_blob(Arc::new(bytes));
        self.blob_bytes += total;
        self.missing -= 1;
        Ok(true)
    }

    /// Unquotes an inline request in place: words never outgrow the line that spelled them.
    #[inline(never)]
    fn parse_inline(&mut self) -> Result<bool, ProtocolError> {
        let request = &mut self.input.bytes[self.start..];
        let newline = memchr::memchr(b'\n', &request[self.parsed..]).map(|at| self.parsed + at);
        if newline.unwrap_or(request.len()) > MAX_LINE_BYTES {
            return Err(ProtocolError::InlineTooBig);
        }
        let Some(newline) = newline else {
            self.parsed = request.len();
            return Ok(false);
        };
        let (mut read, mut written) = (0, 0);
        let mut word = Vec::new();
        while let Some(rest) = words::next(&request[read..newline], &mut word)
            .map_err(|_| ProtocolError::UnbalancedQuotes)?
        {
            read = newline - rest.len();
            request[written..][..word.len()].copy_from_slice(&word);
            self.input.spans.push(Span::inline(self.start + written, word.len()));
            written += word.len();
        }
        self.parsed = newline + 1;
        Ok(true)
    }
}

fn blob_capacity(received: usize, total: usize) -> usize {
    // Rounding up by a sixteenth spares a copy when only the last few bytes would not fit.
    let capacity = (received * BLOB_GROWTH).max(4096);
    if capacity + capacity / 16 >= total { total } else { capacity }
}

/// Reads `<type byte><integer>\r\n`: the integer and the line's length, or `None` if unfinished.
#[inline(always)]
fn number_line(
    text: &[u8],
    too_big: ProtocolError,
    invalid: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    match *text {
        [_, ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok(Some((i64::from(ones - b'0'), 4))),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok(Some((i64::from((tens - b'0') * 10 + (ones - b'0')), 5)))
        }
        _ => long_number_line(text, too_big, invalid),
    }
}

#[inline(never)]
fn long_number_line(
    text: &[u8],
    too_big: ProtocolError,
    invalid: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let Some(newline) = memchr::memchr(b'\n', text) else {
        return if text.len() > MAX_LINE_BYTES { Err(too_big) } else { Ok(None) };
    };
    let number = text[1..newline].strip_suffix(b"\r").and_then(parse_i64).ok_or(invalid)?;
    Ok(Some((number, newline + 1)))
}
