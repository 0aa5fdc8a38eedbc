//! Writing replies in RESP2 or RESP3.

mod account;

use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

pub use self::account::{Account, Meter};
use self::account::{Pin, Tab};
use crate::{Blob, DoubleText, clear_within};

/// A shorter part of a blob is cheaper to copy than to point at.
const MIN_ATTACHED_BYTES: usize = 4096;

/// The header line of each length under 1,000, with a zero for its type. The last byte is its size.
static SHORT_LINES: [[u8; 8]; 1000] = {
    let mut lines = [[0; _]; _];
    let mut len = 0;
    while len < lines.len() {
        let [hundreds, tens, ones] = [len / 100, len / 10 % 10, len % 10];
        let [a, b, c] = [b'0' + hundreds as u8, b'0' + tens as u8, b'0' + ones as u8];
        lines[len] = match len {
            0..10 => [0, c, b'\r', b'\n', 0, 0, 0, 4],
            10..100 => [0, b, c, b'\r', b'\n', 0, 0, 5],
            _ => [0, a, b, c, b'\r', b'\n', 0, 6],
        };
        len += 1;
    }
    lines
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A position between two replies in a [`Reply`] buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    bytes: usize,
    attachments: usize,
}

/// Part of a blob that belongs in the stream before `bytes[at]`.
struct Attachment {
    at: usize,
    pin: Pin,
    range: Range<usize>,
}

/// A buffer of encoded replies. Large values are pointed at, not copied.
pub struct Reply {
    bytes: Vec<u8>,
    attachments: Vec<Attachment>,
    attached_bytes: usize,
    protocol: Protocol,
    /// How long `bytes` may get before more must be asked for.
    ceiling: usize,
    /// How far the ceiling may be raised while there is no account to charge.
    most_bytes: usize,
    overflowed: bool,
    tab: Option<Tab>,
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            bytes: Vec::new(),
            attachments: Vec::new(),
            attached_bytes: 0,
            protocol: Protocol::default(),
            ceiling: usize::MAX,
            most_bytes: 0,
            overflowed: false,
            tab: None,
        }
    }
}

/// Encoding.
impl Reply {
    #[inline]
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    #[inline]
    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    #[inline]
    pub fn queued(&mut self) {
        self.bytes.extend_from_slice(b"+QUEUED\r\n");
    }

    pub fn status(&mut self, text: impl Display) {
        self.line(b'+', text);
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl Display) {
        self.line(b'-', text);
    }

    #[inline]
    pub fn integer(&mut self, value: impl itoa::Integer) {
        self.bytes.push(b':');
        self.bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// The integer 1 or 0.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.bytes.extend_from_slice(if value { b":1\r\n" } else { b":0\r\n" });
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => self.line(b'#', if value { 't' } else { 'f' }),
        }
    }

    pub fn big_number(&mut self, digits: &str) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(digits.replace(['\r', '\n'], " ")),
            Protocol::Resp3 => self.line(b'(', digits),
        }
    }

    #[inline]
    pub fn bulk(&mut self, value: impl AsRef<[u8]>) {
        self.bulk_bytes(value.as_ref());
    }

    fn bulk_bytes(&mut self, value: &[u8]) {
        self.bulk_inlined(value);
    }

    /// [`bulk`](Self::bulk) without the cost of a call.
    #[inline(always)]
    pub fn bulk_inlined(&mut self, value: &[u8]) {
        if !self.has_room(value.len()) {
            return;
        }
        if !(4..=32).contains(&value.len()) {
            self.header(b'$', value.len());
            self.bytes.extend_from_slice(value);
            return self.bytes.extend_from_slice(b"\r\n");
        }
        match value.len() {
            16.. => self.short_bulk::<16>(value),
            8.. => self.short_bulk::<8>(value),
            _ => self.short_bulk::<4>(value),
        }
    }

    /// For `N` to `2 * N` bytes, which two copies of a fixed length cover without a call.
    #[inline(always)]
    fn short_bulk<const N: usize>(&mut self, value: &[u8]) {
        const ROOM: usize = 40;
        let (start, len) = (self.bytes.len(), value.len());
        self.bytes.extend_from_slice(&[0; ROOM]);
        let space = &mut self.bytes[start..][..ROOM];
        let at = if len < 10 { 4 } else { 5 };
        space[..2].copy_from_slice(&[b'$', b'0' + len as u8 / 10]);
        space[at - 3..at].copy_from_slice(&[b'0' + len as u8 % 10, b'\r', b'\n']);
        space[at..][..N].copy_from_slice(&value[..N]);
        space[at + len - N..][..N].copy_from_slice(&value[len - N..]);
        space[at + len..][..2].copy_from_slice(b"\r\n");
        self.bytes.truncate(start + at + len + 2);
    }

    /// Part of a blob as a bulk string. Less than half is copied: pointing at it would make the next
    /// write to the value copy all of it.
    pub fn blob(&mut self, blob: &Blob, range: Range<usize>) {
        if range.len() < MIN_ATTACHED_BYTES.max(blob.len() / 2) {
            return self.bulk(&blob[range]);
        }
        if self.overflowed() {
            return;
        }
        self.header(b'$', range.len());
        self.attach(self.bytes.len(), blob, range);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.bytes.extend_from_slice(b"$-1\r\n"),
            Protocol::Resp3 => self.bytes.extend_from_slice(b"_\r\n"),
        }
    }

    pub fn null_array(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.bytes.extend_from_slice(b"*-1\r\n"),
            Protocol::Resp3 => self.null(),
        }
    }

    #[inline]
    pub fn double(&mut self, value: f64) {
        let text = DoubleText::new(value);
        match self.protocol {
            Protocol::Resp2 => self.bulk(&*text),
            Protocol::Resp3 => {
                self.bytes.push(b',');
                self.bytes.extend_from_slice(&text);
                self.bytes.extend_from_slice(b"\r\n");
            }
        }
    }

    /// Text that a client should show as it is, such as `INFO`'s.
    pub fn verbatim(&mut self, text: &str) {
        self.verbatim_as("txt", text);
    }

    /// `format` is cut or padded to the three characters that it has on the wire.
    pub fn verbatim_as(&mut self, format: &str, text: &str) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => {
                self.header(b'=', "txt:".len() + text.len());
                self.bytes.extend(format.bytes().chain(*b"   ").take(3));
                self.bytes.extend([b":", text.as_bytes(), b"\r\n"].concat());
            }
        }
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub fn set(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'~', len),
        }
    }

    /// The start of a message that is not the reply to a command.
    #[inline]
    pub fn push(&mut self, len: usize) {
        self.header(if self.protocol == Protocol::Resp3 { b'>' } else { b'*' }, len);
    }

    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.header(b'%', pairs),
        }
    }

    /// A key of a map. Its value is written next.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name);
        self
    }

    /// An array of the bulk strings that `fill` writes and counts, for when their number is not
    /// known beforehand.
    pub fn counted_array(&mut self, fill: impl FnOnce(&mut Self) -> usize) {
        let start = self.mark();
        let len = fill(self);
        self.insert_header(start, |out| out.array(len));
    }

    /// Puts the header that `write` writes before what has been written since `start`.
    pub fn insert_header(&mut self, start: Mark, write: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        write(self);
        let header_len = self.bytes.len() - end;
        self.bytes[start.bytes..].rotate_right(header_len);
        for attachment in &mut self.attachments[start.attachments..] {
            attachment.at += header_len;
        }
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, len: usize) {
        let Some(line) = SHORT_LINES.get(len) else {
            self.bytes.push(kind);
            self.bytes.extend_from_slice(itoa::Buffer::new().format(len).as_bytes());
            return self.bytes.extend_from_slice(b"\r\n");
        };
        let end = self.bytes.len() + usize::from(line[7]);
        self.bytes.extend_from_slice(&(u64::from_le_bytes(*line) | u64::from(kind)).to_le_bytes());
        self.bytes.truncate(end);
    }

    /// Line breaks become spaces, so that a client's text in a message cannot forge a reply.
    fn line(&mut self, kind: u8, text: impl Display) {
        self.bytes.push(kind);
        let start = self.bytes.len();
        write!(self.bytes, "{text}").expect("writing to a vector cannot fail");
        for byte in &mut self.bytes[start..] {
            if matches!(byte, b'\r' | b'\n') {
                *byte = b' ';
            }
        }
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn attach(&mut self, at: usize, blob: &Blob, range: Range<usize>) {
        self.attached_bytes += range.len();
        self.ceiling = self.ceiling.saturating_sub(size_of::<Attachment>());
        let pin = Pin::new(blob);
        let share = pin.share();
        self.attachments.push(Attachment { at, pin, range });
        self.note_pinned(share);
    }
}

/// Moving encoded replies about.
impl Reply {
    /// The length on the wire.
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len() + self.attached_bytes
    }

    /// The part of [`len`](Self::len) that was copied in, not pointed at.
    #[inline]
    pub fn copied_len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { bytes: self.bytes.len(), attachments: self.attachments.len() }
    }

    /// Once it has overflowed, drops everything from `start` on, values or not.
    #[inline]
    pub fn shed_overflow(&mut self, start: Mark) {
        if self.overflowed() {
            self.truncate(start);
        }
    }

    /// Appends what `source` holds in `range`.
    #[inline(always)]
    pub fn append(&mut self, source: &Self, range: Range<Mark>) {
        let Range { start, end } = range;
        if start.attachments != end.attachments {
            self.append_attachments(source, start..end);
        }
        self.bytes.extend_from_slice(&source.bytes[start.bytes..end.bytes]);
    }

    #[inline(never)]
    fn append_attachments(&mut self, source: &Self, Range { start, end }: Range<Mark>) {
        for attachment in &source.attachments[start.attachments..end.attachments] {
            let at = self.bytes.len() + attachment.at - start.bytes;
            self.attach(at, &attachment.pin.blob, attachment.range.clone());
        }
    }

    /// Takes out everything from `start` on, as a buffer on the same account.
    pub fn split_off(&mut self, start: Mark) -> Self {
        let mut rest = Self { protocol: self.protocol, ..Self::default() };
        rest.append(self, start..self.mark());
        rest.charge_to(self.account());
        self.truncate(start);
        rest
    }

    fn truncate(&mut self, end: Mark) {
        self.bytes.truncate(end.bytes);
        let dropped = self.attachments.drain(end.attachments..);
        self.attached_bytes -= dropped.map(|attachment| attachment.range.len()).sum::<usize>();
    }

    /// Appends the element of the one-element array that `source` holds in `range`.
    #[inline]
    pub fn append_element(&mut self, source: &Self, mut range: Range<Mark>) {
        const HEADER: &[u8] = b"*1\r\n";
        debug_assert!(source.bytes[range.start.bytes..].starts_with(HEADER));
        range.start.bytes += HEADER.len();
        self.append(source, range);
    }

    /// The value of the reply in `range`, if it is an integer.
    pub fn integer_in(&self, range: Range<Mark>) -> Option<i64> {
        let line = &self.bytes[range.start.bytes..range.end.bytes];
        crate::parse_i64(line.strip_prefix(b":")?.strip_suffix(b"\r\n")?)
    }

    /// The wire bytes, unless some of them are attachments.
    #[inline]
    pub fn as_contiguous(&self) -> Option<&[u8]> {
        self.attachments.is_empty().then_some(&self.bytes)
    }

    /// The wire bytes in order, in as few slices as the attachments allow.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let last = self.attachments.last().map_or(0, |attachment| attachment.at);
        let mut from = 0;
        let interleaved = self.attachments.iter().flat_map(move |attachment| {
            let before = &self.bytes[std::mem::replace(&mut from, attachment.at)..attachment.at];
            [before, &attachment.pin.blob[attachment.range.clone()]]
        });
        interleaved.chain([&self.bytes[last..]])
    }

    /// Empties the buffer, keeping at most `keep_bytes` of it for reuse.
    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        clear_within(&mut self.bytes, keep_bytes);
        if self.attachments.capacity() > 0 {
            clear_within(&mut self.attachments, keep_bytes);
            self.attached_bytes = 0;
        }
        self.reset_ceiling(usize::MAX);
    }
}
