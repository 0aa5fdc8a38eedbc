//! A request's arguments, borrowed ([`Args`]) and stored ([`Requests`]).

use std::ops::Index;
use std::sync::Arc;

/// A large value. It passes from request to keyspace to reply without being copied.
pub type Blob = Arc<Vec<u8>>;

/// A longer argument is stored as a blob. The keyspace gives it an allocation of its own anyway,
/// so that saves copying it again.
const MAX_STORED_INLINE_BYTES: usize = 16 << 10;

/// Where one argument is: a range of the request's bytes, or one of its blobs.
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

    #[inline]
    fn resolve(&self, span: Span) -> &'a [u8] {
        if span.len == Span::IN_BLOB {
            &self.blobs[span.start]
        } else {
            &self.bytes[span.start..span.start + span.len]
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
    first_byte: usize,
    first_span: u32,
    first_blob: u32,
    arg_count: u32,
    blob_count: u32,
    byte_count: usize,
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
        if args.bytes.len() > MAX_STORED_INLINE_BYTES {
            return self.push_long(args);
        }
        let id = self.open();
        self.bytes.extend_from_slice(args.bytes);
        // Fixed lengths are copied without a call.
        match *args.spans {
            [a, b] => self.spans.extend([a, b]),
            [a, b, c] => self.spans.extend([a, b, c]),
            _ => self.spans.extend_from_slice(args.spans),
        }
        if !args.blobs.is_empty() {
            self.blobs.extend_from_slice(args.blobs);
        }
        self.close(id)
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
        let id = self.open();
        for index in indexes {
            match args.blob(index) {
                Some(blob) => self.push_blob(id, blob.clone()),
                None => self.push_word(id, &args[index]),
            }
        }
        self.close(id)
    }

    /// Stores a request given as separate words.
    pub fn push_words(&mut self, words: impl IntoIterator<Item: AsRef<[u8]>>) -> RequestId {
        let id = self.open();
        for word in words {
            self.push_word(id, word.as_ref());
        }
        self.close(id)
    }

    #[inline(always)]
    pub fn get(&self, id: RequestId) -> Args<'_> {
        Args {
            bytes: &self.bytes[id.first_byte..][..id.byte_count],
            spans: &self.spans[id.first_span as usize..][..id.arg_count as usize],
            blobs: &self.blobs[id.first_blob as usize..][..id.blob_count as usize],
        }
    }

    /// Forgets every request, keeping at most `keep_bytes` of each vector for reuse.
    pub fn clear(&mut self, keep_bytes: usize) {
        self.bytes.clear();
        self.bytes.shrink_to(keep_bytes);
        self.spans.clear();
        self.spans.shrink_to(keep_bytes / size_of::<Span>());
        self.blobs.clear();
    }

    #[inline]
    fn push_word(&mut self, id: RequestId, word: &[u8]) {
        if word.len() > MAX_STORED_INLINE_BYTES {
            return self.push_blob(id, Arc::new(word.to_vec()));
        }
        self.spans.push(Span::inline(self.bytes.len() - id.first_byte, word.len()));
        self.bytes.extend_from_slice(word);
    }

    fn push_blob(&mut self, id: RequestId, blob: Blob) {
        self.spans.push(Span::blob(self.blobs.len() - id.first_blob as usize));
        self.blobs.push(blob);
    }

    #[inline]
    fn open(&self) -> RequestId {
        RequestId {
            first_byte: self.bytes.len(),
            first_span: self.spans.len() as u32,
            first_blob: self.blobs.len() as u32,
            arg_count: 0,
            blob_count: 0,
            byte_count: 0,
        }
    }

    #[inline]
    fn close(&self, id: RequestId) -> RequestId {
        RequestId {
            arg_count: self.spans.len() as u32 - id.first_span,
            blob_count: self.blobs.len() as u32 - id.first_blob,
            byte_count: self.bytes.len() - id.first_byte,
            ..id
        }
    }
}
