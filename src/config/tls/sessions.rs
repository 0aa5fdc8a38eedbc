//! The sessions that clients may resume. Resuming checks no certificate, so they must expire.

use std::sync::Arc;

use rustls::server::{ServerSessionMemoryCache, StoresServerSessions};

use crate::base::clock;

const CAPACITY: usize = 256;

/// Stores each session behind its deadline, in Unix milliseconds.
#[derive(Debug)]
pub struct ExpiringSessions {
    cache: Arc<ServerSessionMemoryCache>,
    lifetime_ms: u64,
}

impl ExpiringSessions {
    pub fn new(lifetime_seconds: u64) -> Self {
        Self {
            cache: ServerSessionMemoryCache::new(CAPACITY),
            lifetime_ms: lifetime_seconds * 1000,
        }
    }
}

impl StoresServerSessions for ExpiringSessions {
    fn put(&self, id: Vec<u8>, session: Vec<u8>) -> bool {
        let deadline = clock::unix_ms() + self.lifetime_ms;
        self.cache.put(id, [&deadline.to_le_bytes()[..], &session].concat())
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        unless_expired(&self.cache.get(id)?)
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        unless_expired(&self.cache.take(id)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

fn unless_expired(stored: &[u8]) -> Option<Vec<u8>> {
    let (deadline, session) = stored.split_first_chunk()?;
    (clock::unix_ms() < u64::from_le_bytes(*deadline)).then(|| session.to_vec())
}
