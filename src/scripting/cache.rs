//! The bodies of scripts, by their digests.
//!
//! Those that came by `EVAL` make way for newer ones. Those that came by `SCRIPT LOAD` stay, as
//! clients expect, so past their limit the next is refused.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ahash::AHashMap;
use lua::Sha;
use shard::command::{Error, Result};

use super::flags::ScriptFlags;
use crate::base::{Counter, Locked};

const MAX_EVALUATED_SCRIPTS: usize = 500;
/// The limit for evaluated scripts, and again for loaded ones.
const MAX_BYTES: usize = 64 << 20;
const OVERHEAD_BYTES: usize = 200;

pub struct Script {
    pub sha: Sha,
    pub body: Arc<[u8]>,
    /// What its shebang declares, if it has one.
    pub flags: Option<ScriptFlags>,
    pub keeps_to_declared_keys: bool,
    /// Threads that have compiled it check this instead of taking the cache's lock.
    is_cached: AtomicBool,
    last_used: AtomicU64,
}

impl Script {
    pub fn new(body: &[u8], flags: Option<ScriptFlags>, keeps_to_declared_keys: bool) -> Self {
        Self {
            sha: Sha::of(body),
            body: body.into(),
            flags,
            keeps_to_declared_keys,
            is_cached: AtomicBool::new(true),
            last_used: AtomicU64::new(0),
        }
    }

    pub fn bytes(&self) -> usize {
        self.body.len() + OVERHEAD_BYTES
    }
}

#[derive(Default)]
struct Shelf {
    scripts: AHashMap<Sha, Arc<Script>>,
    bytes: usize,
}

impl Shelf {
    fn insert(&mut self, script: Arc<Script>) {
        self.bytes += script.bytes();
        self.scripts.insert(script.sha, script);
    }

    fn remove(&mut self, sha: Sha) -> Option<Arc<Script>> {
        self.scripts.remove(&sha).inspect(|script| self.bytes -= script.bytes())
    }
}

#[derive(Default)]
struct Shelves {
    evaluated: Shelf,
    loaded: Shelf,
}

impl Shelves {
    fn get(&self, sha: Sha) -> Option<Arc<Script>> {
        self.loaded.scripts.get(&sha).or_else(|| self.evaluated.scripts.get(&sha)).cloned()
    }
}

#[derive(Default)]
pub struct Cache {
    shelves: Locked<Shelves>,
    /// It ticks only as scripts are added, so running them writes to nothing that threads share.
    clock: AtomicU64,
    flushes: AtomicU64,
    /// Raised under the lock.
    pub evictions: Counter,
}

impl Cache {
    pub fn contains(&self, sha: Sha) -> bool {
        self.get(sha).is_some()
    }

    pub fn flush(&self) {
        let Shelves { evaluated, loaded } = std::mem::take(&mut *self.shelves.lock());
        for script in evaluated.scripts.values().chain(loaded.scripts.values()) {
            script.is_cached.store(false, Relaxed);
        }
        self.flushes.fetch_add(1, Relaxed);
    }

    pub fn get(&self, sha: Sha) -> Option<Arc<Script>> {
        self.shelves.lock().get(sha)
    }

    /// Notes a use of `script`, and says whether it is still in the cache.
    #[inline]
    pub fn touch(&self, script: &Script) -> bool {
        let now = self.clock.load(Relaxed);
        if script.last_used.load(Relaxed) != now {
            script.last_used.store(now, Relaxed);
        }
        script.is_cached.load(Relaxed)
    }

    /// Returns the cache's copy.
    pub fn add_evaluated(&self, script: Script) -> Arc<Script> {
        let mut shelves = self.shelves.lock();
        if let Some(known) = shelves.get(script.sha) {
            return known;
        }
        let shelf = &mut shelves.evaluated;
        while (shelf.scripts.len() >= MAX_EVALUATED_SCRIPTS
            || shelf.bytes + script.bytes() > MAX_BYTES)
            && let Some(oldest) = shelf.scripts.values().min_by_key(|of| of.last_used.load(Relaxed))
        {
            oldest.is_cached.store(false, Relaxed);
            shelf.remove(oldest.sha);
            self.evictions.add(1);
        }
        script.last_used.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        let script = Arc::new(script);
        shelf.insert(script.clone());
        script
    }

    pub fn add_loaded(&self, script: Script) -> Result {
        let mut shelves = self.shelves.lock();
        if shelves.loaded.scripts.contains_key(&script.sha) {
            return Ok(());
        }
        if shelves.loaded.bytes + script.bytes() > MAX_BYTES {
            return Err(Error::fixed("OOM the script cache is full. SCRIPT FLUSH empties it."));
        }
        let script = shelves.evaluated.remove(script.sha).unwrap_or_else(|| Arc::new(script));
        shelves.loaded.insert(script);
        Ok(())
    }

    pub fn flushes(&self) -> u64 {
        self.flushes.load(Relaxed)
    }

    /// The number of scripts, and their bytes.
    pub fn sizes(&self) -> (usize, usize) {
        let Shelves { evaluated, loaded } = &*self.shelves.lock();
        (evaluated.scripts.len() + loaded.scripts.len(), evaluated.bytes + loaded.bytes)
    }
}
