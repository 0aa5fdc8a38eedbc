//! Requests of a few short arguments, as nearly all are. No limit refuses one.

use crate::args::{RequestId, Requests, Span};

/// The start of a request, up to the end of its command's name.
#[derive(Clone, Copy)]
pub struct Opening<'a> {
    pub arg_count: usize,
    name: Bulk<'a>,
}

/// A whole bulk string of under 1,000 bytes.
#[derive(Clone, Copy)]
struct Bulk<'a> {
    len: usize,
    /// The text from its first byte on, and from after its line break.
    from: &'a [u8],
    after: &'a [u8],
}

impl<'a> Opening<'a> {
    #[inline(always)]
    pub(crate) fn of(request: &'a [u8]) -> Option<Self> {
        let (line, bulks) = request.split_first_chunk()?;
        // Anything but a digit between the right neighbours leaves a larger number.
        let digit = u32::from_le_bytes(*line).wrapping_sub(u32::from_le_bytes(*b"*1\r\n"));
        let further_args = Some(digit.rotate_right(8) as usize).filter(|&further| further < 9)?;
        Some(Self { arg_count: further_args + 1, name: bulk(bulks)? })
    }

    /// The name as in [`Args::chunk`](crate::Args::chunk).
    #[inline(always)]
    pub fn name<const N: usize>(&self) -> Option<(&'a [u8; N], usize)> {
        Some((self.name.from.first_chunk()?, self.name.len)).filter(|_| self.name.len <= N)
    }

    /// Adds the spans of all its arguments, given the offset that the text ends at, and returns the
    /// text after them. It may add some even if it fails.
    #[inline(always)]
    pub(crate) fn finish(self, spans: &mut Vec<Span>, end: usize) -> Option<&'a [u8]> {
        let span = |bulk: Bulk| Span::inline(end - bulk.from.len(), bulk.len);
        if self.arg_count == 1 {
            spans.push(span(self.name));
            return Some(self.name.after);
        }
        let mut last = bulk(self.name.after)?;
        spans.extend_from_slice(&[span(self.name), span(last)]);
        for _ in 2..self.arg_count {
            last = bulk(last.after)?;
            spans.push(span(last));
        }
        Some(last.after)
    }
}

/// Moves requests from a reader to a store. Their bytes are copied together when this is dropped.
pub struct ShortRequests<'a> {
    text: &'a [u8],
    /// The end of `text` that has not been taken.
    rest: &'a [u8],
    consumed: &'a mut usize,
    store: &'a mut Requests,
    /// Where `text` would end in the store.
    end: usize,
}

impl<'a> ShortRequests<'a> {
    #[inline(always)]
    pub(crate) fn new(text: &'a [u8], consumed: &'a mut usize, store: &'a mut Requests) -> Self {
        Self { text, rest: text, consumed, end: store.bytes.len() + text.len(), store }
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Opening<'a>> {
        Opening::of(self.rest)
    }

    /// Takes the request that was just peeked at, if it is whole and short, and `accept` returns
    /// something.
    #[inline(always)]
    pub fn take<T>(
        &mut self,
        opening: Opening<'a>,
        accept: impl FnOnce(ShortArgs<'a, '_>) -> Option<T>,
    ) -> Option<(RequestId, T)> {
        let (first, spans) = (self.store.spans.len(), &mut self.store.spans);
        let taken = opening.finish(spans, self.end).and_then(|rest| {
            let (text, offset) = (self.text, self.end - self.text.len());
            Some((rest, accept(ShortArgs { text, offset, spans, first })?))
        });
        let Some((rest, accepted)) = taken else {
            spans.truncate(first);
            return None;
        };
        self.rest = rest;
        Some((RequestId::new(first, opening.arg_count), accepted))
    }
}

impl Drop for ShortRequests<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let taken = self.text.len() - self.rest.len();
        self.store.bytes.extend_from_slice(&self.text[..taken]);
        *self.consumed += taken;
    }
}

/// The arguments of a request whose bytes are not yet in the store.
pub struct ShortArgs<'a, 's> {
    text: &'a [u8],
    /// Where `text` starts in the store.
    offset: usize,
    spans: &'s [Span],
    first: usize,
}

impl<'a> ShortArgs<'a, '_> {
    #[inline(always)]
    pub fn get(&self, index: usize) -> &'a [u8] {
        let Span { start, end } = self.spans[self.first + index];
        &self.text[start - self.offset..end - self.offset]
    }
}

#[inline(always)]
fn bulk(text: &[u8]) -> Option<Bulk<'_>> {
    let [b'$', line @ ..] = text.first_chunk::<8>()? else { return None };
    let ends_at = |at: usize| line[at..at + 2] == *b"\r\n";
    let digit = |at: usize| {
        Some(usize::from(line[at]).wrapping_sub(b'0'.into())).filter(|&digit| digit < 10)
    };
    let first = digit(0)?;
    let (len, from) = if ends_at(1) {
        (first, &text[4..])
    } else if first == 0 {
        return None;
    } else if ends_at(2) {
        (first * 10 + digit(1)?, &text[5..])
    } else if ends_at(3) {
        (first * 100 + digit(1)? * 10 + digit(2)?, &text[6..])
    } else {
        return None;
    };
    let (whole, after) = from.split_at_checked(len + 2)?;
    (whole.last_chunk() == Some(b"\r\n")).then_some(Bulk { len, from, after })
}
