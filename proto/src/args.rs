//! A request's arguments, borrowed ([`Args`]) and stored ([`Requests`]).

use std::ops::{Index, Range};
use std::sync::Arc;

/// A large value. It passes from request to keyspace to reply without being copied.
pub type Blob = Arc<Vec<u8>>;

/// A longer argument is stored as a blob. The keyspace gives it an allocation of its own anyway,
/// so that saves copying it again.
const MAX_STORED_INLINE_BYTES: usize = 16 << 10;

/// Where one argument is: a range of bytes, or a blob. A request's ranges are in ascending order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// No slice is this long, so the end is free to say that `start` is a blob's index.
    const IN_BLOB: usize = usize::MAX;

    pub(crate) fn inline(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    pub(crate) fn blob(index: usize) -> Self {
        Self { start: index, end: Self::IN_BLOB }
    }

    fn is_blob(self) -> bool {
        self.end == Self::IN_BLOB
    }
}

/// The arguments of one request. Index 0 is the command's name.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    store: &'a Requests,
    id: RequestId,
}

impl<'a> Args<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.id.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        (index < self.len()).then(|| self.at(index))
    }

    /// Like indexing, but the result outlives this copy of `Args`.
    #[inline(always)]
    pub fn at(&self, index: usize) -> &'a [u8] {
        self.store.resolve(self.span(index))
    }

    /// An argument of at most `N` bytes and its length, for loading it at once. What follows it in the
    /// chunk is unspecified. Near the end of the input there may be no such chunk.
    #[inline(always)]
    pub fn chunk<const N: usize>(&self, index: usize) -> Option<(&'a [u8; N], usize)> {
        let span = (index < self.len()).then(|| self.span(index))?;
        let len = Some(span.end - span.start).filter(|&len| len <= N)?;
        Some((self.store.bytes.get(span.start..)?.first_chunk()?, len))
    }

    /// The argument's own allocation, if it was large enough to be given one.
    #[inline]
    pub fn blob(&self, index: usize) -> Option<&'a Blob> {
        let span = self.span(index);
        span.is_blob().then(|| &self.store.blobs[span.start])
    }

    /// The arguments from `first` on.
    #[inline]
    pub fn iter_from(self, first: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.spans()[first.min(self.len())..].iter().map(move |span| self.store.resolve(*span))
    }

    #[inline(always)]
    fn span(&self, index: usize) -> Span {
        assert!(index < self.len(), "there is no such argument");
        self.store.spans[self.id.first() + index]
    }

    #[inline(always)]
    fn spans(&self) -> &'a [Span] {
        &self.store.spans[self.id.first()..self.id.first() + self.len()]
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    #[inline(always)]
    fn index(&self, index: usize) -> &[u8] {
        self.at(index)
    }
}

/// Many requests in three reusable vectors, so that storing one allocates nothing.
#[derive(Default)]
pub struct Requests {
    pub(crate) bytes: Vec<u8>,
    pub(crate) spans: Vec<Span>,
    pub(crate) blobs: Vec<Blob>,
}

/// Names one request within the [`Requests`] that returned it. It is one number, so that [`Args`]
/// are passed in registers.
#[derive(Clone, Copy, Debug)]
pub struct RequestId(u64);

impl RequestId {
    #[inline(always)]
    pub(crate) fn new(first_span: usize, len: usize) -> Self {
        Self((len as u64) << u32::BITS | first_span as u64)
    }

    #[inline(always)]
    fn first(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    fn len(self) -> usize {
        (self.0 >> u32::BITS) as usize
    }
}

impl Requests {
    pub fn with_capacity(bytes: usize, args: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            spans: Vec::with_capacity(args),
            blobs: Vec::new(),
        }
    }

    /// Stores a whole request.
    #[inline(always)]
    pub fn push(&mut self, args: Args) -> RequestId {
        let (source, spans) = (args.store, args.spans());
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else {
            return self.push_long(args);
        };
        let bytes = source.bytes.get(first.start..last.end);
        let Some(bytes) =
            bytes.filter(|bytes| bytes.len() <= MAX_STORED_INLINE_BYTES && source.blobs.is_empty())
        else {
            return self.push_long(args);
        };
        let (first_span, shift) = (self.spans.len(), self.bytes.len().wrapping_sub(first.start));
        let moved = |span: Span| Span {
            start: span.start.wrapping_add(shift),
            end: span.end.wrapping_add(shift),
        };
        // Fixed lengths are copied without a loop.
        match *spans {
            [a, b] => self.spans.extend([a, b].map(moved)),
            [a, b, c] => self.spans.extend([a, b, c].map(moved)),
            _ => self.spans.extend(spans.iter().copied().map(moved)),
        }
        self.bytes.extend_from_slice(bytes);
        RequestId::new(first_span, args.len())
    }

    #[cold]
    fn push_long(&mut self, args: Args) -> RequestId {
        let first_span = self.spans.len();
        for index in 0..args.len() {
            match args.blob(index) {
                Some(blob) => self.push_blob(blob.clone()),
                None => self.push_word(&args[index]),
            }
        }
        self.since(first_span)
    }

    /// Adds a request that shares the name of a stored one, and its arguments in `part`.
    #[inline]
    pub fn push_part(&mut self, whole: RequestId, part: Range<usize>) -> RequestId {
        assert!(part.end <= whole.len(), "there is no such argument");
        let first_span = self.spans.len();
        for index in std::iter::once(0).chain(part) {
            self.spans.push(self.spans[whole.first() + index]);
        }
        self.since(first_span)
    }

    /// Stores a request given as separate words.
    pub fn push_words(&mut self, words: impl IntoIterator<Item: AsRef<[u8]>>) -> RequestId {
        let first_span = self.spans.len();
        for word in words {
            self.push_word(word.as_ref());
        }
        self.since(first_span)
    }

    #[inline(always)]
    pub fn get(&self, id: RequestId) -> Args<'_> {
        Args { store: self, id }
    }

    /// Drops the first `len` bytes, in which no argument lies.
    pub(crate) fn drop_front(&mut self, len: usize) {
        if len > 0 {
            self.bytes.drain(..len);
            self.spans
                .iter_mut()
                .filter(|span| !span.is_blob())
                .for_each(|span| *span = Span { start: span.start - len, end: span.end - len });
        }
    }

    #[inline(always)]
    fn resolve(&self, Span { start, end }: Span) -> &[u8] {
        if end <= self.bytes.len() { &self.bytes[start..end] } else { self.blob_at(start) }
    }

    #[cold]
    fn blob_at(&self, index: usize) -> &[u8] {
        &self.blobs[index]
    }

    /// Forgets every request, keeping at most `keep_bytes` of each vector for reuse.
    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        clear_within(&mut self.bytes, keep_bytes);
        clear_within(&mut self.spans, keep_bytes);
        self.blobs.clear();
    }

    #[inline]
    fn push_word(&mut self, word: &[u8]) {
        if word.len() > MAX_STORED_INLINE_BYTES {
            return self.push_blob(Arc::new(word.to_vec()));
        }
        self.spans.push(Span::inline(self.bytes.len(), word.len()));
        self.bytes.extend_from_slice(word);
    }

    pub(crate) fn push_blob(&mut self, blob: Blob) {
        self.spans.push(Span::blob(self.blobs.len()));
        self.blobs.push(blob);
    }

    #[inline]
    fn since(&self, first_span: usize) -> RequestId {
        RequestId::new(first_span, self.spans.len() - first_span)
    }
}

/// Empties a vector, keeping at most `keep_bytes` of it for reuse.
#[inline(always)]
pub fn clear_within<T>(items: &mut Vec<T>, keep_bytes: usize) {
    items.clear();
    items.shrink_to(keep_bytes / size_of::<T>());
}
