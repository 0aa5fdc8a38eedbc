//! The values that a size cannot stand for, as the application knows them. A cache that has lost a
//! collection gets it back from here.

use std::sync::Arc;

use ahash::HashMap;
use shard::{Caller, Keyspace, Layout, Settings, Shard, Stored, Value};

use crate::request::value_bytes;
use crate::{Payload, Request};

/// No number is longer.
const MAX_NUMBER_BYTES: usize = 24;
const HYPERLOGLOG_MAGIC: &[u8] = b"HYLL";
/// A value up to this size is copied for each read.
const CHEAP_BYTES: usize = 512;
/// The copy of a larger one serves until the sizes differ by one part in so many.
const DRIFT_SHARE: usize = 16;

/// Whether only the size of a value matters, unless it is compressed.
pub fn is_opaque(value: &Stored) -> bool {
    let text = value.as_value().string();
    text.is_ok_and(|text| text.len() > MAX_NUMBER_BYTES && !text.starts_with(HYPERLOGLOG_MAGIC))
}

pub struct Contents {
    /// It has no limit.
    shard: [Box<Shard>; 1],
    layout: Layout,
    /// By fingerprint.
    copies: HashMap<u64, Arc<Stored<'static>>>,
}

impl Contents {
    pub fn new(now_ms: u64) -> Self {
        let shard =
            [Box::new(Shard::new(0, crate::offline::quiet(Settings::default()), 0, now_ms))];
        Self { shard, layout: Layout::even(1, 1 << u16::BITS), copies: HashMap::default() }
    }

    pub fn used_memory(&self) -> u64 {
        self.shard[0].used_memory() as u64
    }

    pub fn keys(&mut self, db: u16, now_ms: u64) -> Keyspace<'_> {
        self.shard[0].set_time(now_ms);
        Keyspace::new(&mut self.shard, &self.layout, Caller { db: db.into(), ..Caller::default() })
    }

    pub fn change(&mut self, key: &[u8], request: &Request, now_ms: u64) {
        request.change(&mut self.keys(request.db, now_ms), key, request.value_bytes as usize);
        drop(self.shard[0].take_garbage());
    }

    pub fn forget_copy(&mut self, fingerprint: u64) {
        if !self.copies.is_empty() {
            self.copies.remove(&fingerprint);
        }
    }

    /// The key's value, or one that it had lately and that is about as large.
    pub fn copy(&mut self, db: u16, key: &[u8], fingerprint: u64, now_ms: u64) -> Payload {
        self.shard[0].set_time(now_ms);
        let caller = Caller { db: db.into(), ..Caller::default() };
        let mut keys = Keyspace::new(&mut self.shard, &self.layout, caller);
        let Some(value) = keys.peek(key).map(|entry| entry.value) else { return Payload::None };
        if value.bytes() <= CHEAP_BYTES {
            return Payload::Value(Arc::new(value.to_stored()));
        }
        let is_alike = |copy: Value| {
            copy.kind() == value.kind()
                && value_bytes(copy).abs_diff(value_bytes(value)) as usize
                    <= value.bytes() / DRIFT_SHARE
        };
        let copy = self.copies.entry(fingerprint).or_insert_with(|| Arc::new(value.to_stored()));
        if !is_alike(copy.as_value()) {
            *copy = Arc::new(value.to_stored());
        }
        Payload::Value(copy.clone())
    }

    /// Frees what has expired, and the copies once most of them are of keys that have gone.
    pub fn tidy(&mut self, now_ms: u64) {
        self.shard[0].set_time(now_ms);
        while self.shard[0].background_step() {}
        drop(self.shard[0].take_garbage());
        if self.copies.len() > 2 * self.shard[0].key_count() {
            self.copies.clear();
        }
    }
}

#[test]
fn the_copy_of_a_value_does_not_outlast_its_key() {
    let mut contents = Contents::new(0);
    let write = Request { value_bytes: 4096, ttl_ms: 10, ..Request::new(crate::Op::Write, 0, 0) };
    contents.change(b"key", &write, 0);
    let Payload::Value(copy) = contents.copy(0, b"key", 1, 0) else { panic!("it has a value") };
    contents.tidy(5);
    assert_eq!(Arc::strong_count(&copy), 2);
    contents.tidy(1000);
    assert_eq!(Arc::strong_count(&copy), 1);
}
