//! Requests, whatever they come from.

use anyhow::Result;

/// The largest value that a server takes by default.
pub const MAX_VALUE_BYTES: u32 = 512 << 20;
const CHUNK_REQUESTS: usize = 16 << 10;
const CHUNK_KEY_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A read. If it misses, the key is written.
    Fetch,
    /// A read that nothing follows.
    Read,
    Write,
    Delete,
    /// Gives the key the request's TTL, or takes its TTL away.
    Expire,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    pub op: Op,
    pub db: u16,
    /// Milliseconds since the first request. It never decreases.
    pub time_ms: u64,
    pub value_bytes: u32,
    /// Zero is no TTL.
    pub ttl_ms: u64,
}

/// What is assumed where a trace is silent.
#[derive(Clone, Copy, Debug)]
pub struct Defaults {
    pub value_bytes: u32,
    pub ttl_ms: u64,
    /// Requests a second.
    pub rate: u64,
    /// What a read is: [`Op::Fetch`] or [`Op::Read`].
    pub read: Op,
}

impl Default for Defaults {
    fn default() -> Self {
        Self { value_bytes: 100, ttl_ms: 0, rate: 100_000, read: Op::Fetch }
    }
}

impl Defaults {
    /// The request at this position of a trace that has only keys.
    #[inline]
    pub fn request(&self, position: u64) -> Request {
        let Self { value_bytes, ttl_ms, rate, read } = *self;
        Request { op: read, db: 0, time_ms: position * 1000 / rate, value_bytes, ttl_ms }
    }
}

/// Consecutive requests with their keys.
#[derive(Default)]
pub struct Chunk {
    keys: Vec<u8>,
    /// Each with where its key starts and ends.
    requests: Vec<(u32, u32, Request)>,
}

impl Chunk {
    #[inline]
    pub fn push(&mut self, key: &[u8], request: Request) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(key);
        self.requests.push((start, self.keys.len() as u32, request));
    }

    #[inline]
    pub fn get(&self, index: usize) -> (&[u8], &Request) {
        let (start, end, request) = &self.requests[index];
        (&self.keys[*start as usize..*end as usize], request)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Request)> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= CHUNK_REQUESTS || self.keys.len() >= CHUNK_KEY_BYTES
    }
}

/// One pass over a trace: chunks, none of them empty.
pub type Stream<'a> = Box<dyn Iterator<Item = Result<Chunk>> + 'a>;

/// A trace that can be read from its start.
pub trait Source {
    /// `progress` is told, now and then, what share of the trace has been read, if that is known.
    fn open<'a>(&'a self, progress: &'a dyn Fn(Option<f64>)) -> Result<Stream<'a>>;

    /// What the user should know about how the last pass read the trace.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}
