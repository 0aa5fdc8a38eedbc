//! Making whole requests of what a trace says.
//!
//! A read seldom says how large its value is or how long it lives, yet a miss has to write one. So
//! the size and TTL last seen for each key are kept in a table of fixed size, where a newer key
//! may take an older one's place.

use ahash::RandomState;

use crate::{Chunk, Defaults, Op, Request};

const REMEMBERED_KEYS: usize = 1 << 22;

/// What one line says about one key.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub key: &'a [u8],
    pub op: Op,
    pub db: u16,
    pub time_ms: Option<u64>,
    pub value_bytes: Option<u32>,
    /// Zero is no TTL.
    pub ttl_ms: Option<u64>,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn read(key: &'a [u8]) -> Self {
        Self { key, op: Op::Read, db: 0, time_ms: None, value_bytes: None, ttl_ms: None }
    }
}

pub struct Recorder {
    pub chunk: Chunk,
    defaults: Defaults,
    requests: u64,
    first_time_ms: Option<u64>,
    elapsed_ms: u64,
    /// A fingerprint, a size and a TTL. It stays empty until a trace gives a size or a TTL.
    remembered: Vec<(u32, u32, u64)>,
    out_of_order: u64,
    /// Lines that use no key.
    pub skipped: u64,
    pub ignored_columns: Vec<String>,
}

impl Recorder {
    pub fn new(defaults: Defaults) -> Self {
        Self {
            chunk: Chunk::default(),
            defaults,
            requests: 0,
            first_time_ms: None,
            elapsed_ms: 0,
            remembered: Vec::new(),
            out_of_order: 0,
            skipped: 0,
            ignored_columns: Vec::new(),
        }
    }

    pub fn requests(&self) -> u64 {
        self.requests
    }

    #[inline]
    pub fn record(&mut self, event: Event) {
        let mut request = Request { db: event.db, ..self.defaults.request(self.requests) };
        self.requests += 1;
        if event.op != Op::Read {
            request.op = event.op;
        }
        if let Some(time_ms) = event.time_ms {
            let first = *self.first_time_ms.get_or_insert(time_ms);
            self.out_of_order += u64::from(time_ms < first + self.elapsed_ms);
            self.elapsed_ms = self.elapsed_ms.max(time_ms.saturating_sub(first));
        }
        if self.first_time_ms.is_some() {
            request.time_ms = self.elapsed_ms;
        }
        if event.value_bytes.is_some() || event.ttl_ms.is_some() || !self.remembered.is_empty() {
            self.complete(&mut request, event);
        }
        self.chunk.push(event.key, request);
    }

    fn complete(&mut self, request: &mut Request, event: Event) {
        if self.remembered.is_empty() {
            self.remembered = vec![(0, 0, 0); REMEMBERED_KEYS];
        }
        let hash = RandomState::with_seeds(1, 2, 3, 4).hash_one((event.db, event.key));
        let fingerprint = (hash >> 32) as u32 | 1;
        let slot = &mut self.remembered[hash as usize % REMEMBERED_KEYS];
        if slot.0 == fingerprint {
            (_, request.value_bytes, request.ttl_ms) = *slot;
        }
        request.value_bytes = event.value_bytes.unwrap_or(request.value_bytes);
        request.ttl_ms = event.ttl_ms.unwrap_or(request.ttl_ms);
        *slot = (fingerprint, request.value_bytes, request.ttl_ms);
    }

    pub fn notes(&self) -> Vec<String> {
        let Self { skipped, out_of_order, .. } = *self;
        let columns = self.ignored_columns.join(", ");
        let notes = [
            (!columns.is_empty(), format!("ignored columns: {columns}")),
            (skipped > 0, format!("commands skipped, as they use no value: {skipped}")),
            (
                out_of_order > 0,
                format!("requests that go back in time, replayed in file order: {out_of_order}"),
            ),
        ];
        notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
    }
}
