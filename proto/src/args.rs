//! A request's arguments, borrowed ([`Args`]) and stored ([`Requests`]).

use std::ops::Index;
use std::sync::Arc;

/// A large value. It passes from request to keyspace to reply without being copied.
pub type Blob = Arc<Vec<u8>>;

/// A longer argument is stored as a blob. The keyspace gives it an allocation of its own anyway,
/// so that saves copying it again.
const MAX_STORED_INLINE_BYTES: usize = 16 << 10;

/// Where one argument is: a range of bytes, or a blob. A request's ranges are in ascending order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: usize,
    len: usize,
}

impl Span {
    /// No slice is this long, so the length is free to say that `start` is a blob's index.
    const IN_BLOB: usize = usize::MAX;

    pub(crate) fn inline(start: usize, len: usize) -> Self {
        Self { start, len }
    }

    pub(crate) fn blob(index: usize) -> Self {
        Self { start: index, len: Self::IN_BLOB }
    }
}

/// The arguments of one request. Index 0 is the command's name.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) spans: &'a [Span],
    pub(crate) blobs: &'a [Blob],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans.get(index).map(|span| self.resolve(*span))
    }

    /// Like indexing, but the result outlives this copy of `Args`.
    #[inline]
    pub fn at(&self, index: usize) -> &'a [u8] {
        self.resolve(self.spans[index])
    }

    /// An argument of at most `N` bytes and its length, for loading it at once. What follows it in the
    /// chunk is unspecified. Near the end of the input there may be no such chunk.
    #[inline(always)]
    pub fn chunk<const N: usize>(&self, index: usize) -> Option<(&'a [u8; N], usize)> {
        let span = self.spans.get(index).filter(|span| span.len <= N)?;
        Some((self.bytes.get(span.start..)?.first_chunk()?, span.len))
    }

    /// The argument's own allocation, if it was large enough to be given one.
    #[inline]
    pub fn blob(&self, index: usize) -> Option<&'a Blob> {
        let span = self.spans[index];
        (span.len == Span::IN_BLOB).then(|| &self.blobs[span.start])
    }

    /// The arguments from `first` on.
    #[inline]
    pub fn iter_from(self, first: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.spans[first.min(self.len())..].iter().map(move |span| self.resolve(*span))
    }

    #[inline(always)]
    fn resolve(&self, span: Span) -> &'a [u8] {
        match span.len {
            Span::IN_BLOB => &self.blobs[span.start],
            len => &self.bytes[span.start..span.start + len],
        }
    }
}

impl Index<usize> for Args<'_> {
    type Output = [u8];

    #[inline]
    fn index(&self, index: usize) -> &[u8] {
        self.at(index)
    }
}

/// Many requests in three reusable vectors, so that storing one allocates nothing.
#[derive(Default)]
pub struct Requests {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    blobs: Vec<Blob>,
}

/// Names one request within the [`Requests`] that returned it.
#[derive(Clone, Copy, Debug)]
pub struct RequestId {
    first_span: u32,
    end_span: u32,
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
        let (Some(first), Some(last)) = (args.spans.first(), args.spans.last()) else {
            return self.push_long(args);
        };
        let bytes = args.bytes.get(first.start..last.start.wrapping_add(last.len));
        let Some(bytes) =
            bytes.filter(|bytes| bytes.len() <= MAX_STORED_INLINE_BYTES && args.blobs.is_empty())
        else {
            return self.push_long(args);
        };
        let (first_span, shift) = (self.spans.len(), self.bytes.len().wrapping_sub(first.start));
        let moved = |span: Span| Span::inline(span.start.wrapping_add(shift), span.len);
        // Fixed lengths are copied without a loop.
        match *args.spans {
            [a, b] => self.spans.extend([a, b].map(moved)),
            [a, b, c] => self.spans.extend([a, b, c].map(moved)),
            _ => self.spans.extend(args.spans.iter().copied().map(moved)),
        }
        self.bytes.extend_from_slice(bytes);
        RequestId { first_span: first_span as u32, end_span: (first_span + args.len()) as u32 }
    }

    #[cold]
    fn push_long(&mut self, args: Args) -> RequestId {
        self.push_picked(args, 0..args.len())
    }

    /// Stores a request made of the arguments at `indexes`.
    #[inline]
    pub fn push_picked(
        &mut self,
        args: Args,
        indexes: impl IntoIterator<Item = usize>,
    ) -> RequestId {
        let first_span = self.spans.len();
        for index in indexes {
            match args.blob(index) {
                Some(blob) => self.push_blob(blob.clone()),
                None => self.push_word(&args[index]),
            }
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
        let spans = &self.spans[id.first_span as usize..id.end_span as usize];
        Args { bytes: &self.bytes, spans, blobs: &self.blobs }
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

    fn push_blob(&mut self, blob: Blob) {
        self.spans.push(Span::blob(self.blobs.len()));
        self.blobs.push(blob);
    }

    #[inline]
    fn since(&self, first_span: usize) -> RequestId {
        RequestId { first_span: first_span as u32, end_span: self.spans.len() as u32 }
    }
}

/// Empties a vector, keeping at most `keep_bytes` of it for reuse.
#[inline(always)]
pub fn clear_within<T>(items: &mut Vec<T>, keep_bytes: usize) {
    items.clear();
    items.shrink_to(keep_bytes / size_of::<T>());
}
