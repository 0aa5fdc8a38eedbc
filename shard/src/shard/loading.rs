//! Storing the keys of an RDB file.

use std::borrow::Cow;

use super::{Change, Demand, Role, Shard, Strictness, Write};
use crate::budget::Evicted;
use crate::rdb::file::{Item, read_item};
use crate::rdb::{self, History, Reader};
use crate::{PREFETCH_WINDOW, Stored};

#[derive(Clone, Copy, Debug, Default)]
pub struct Loaded {
    pub keys: u64,
    /// Left out because their time had passed.
    pub expired: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot load the key '{}': {reason}", key[..key.len().min(128)].escape_ascii())]
pub struct LoadError {
    key: Vec<u8>,
    reason: String,
}

struct Key<'a> {
    name: Cow<'a, [u8]>,
    value: Stored<'a>,
    deadline: Option<u64>,
    history: History,
}

impl Shard {
    /// Stores keys that were cut from a file of this version, each with its deadline and value.
    ///
    /// A master leaves out those that have expired, and evicts as its policy says. A key that its
    /// policy may not evict is stored whatever the limit. The log says what was evicted once the
    /// load has ended with [`set_role`](Self::set_role).
    pub fn load(&mut self, db: usize, keys: &[u8], version: u16) -> Result<Loaded, LoadError> {
        let (mut input, mut loaded) = (Reader::new(keys), Loaded::default());
        if let Some(pool) = self.pool() {
            pool.begin_load();
        }
        if self.databases.key_count() == 0 {
            self.tracker.restart();
            self.evictor.forget_candidates();
        }
        let mut window = Vec::with_capacity(PREFETCH_WINDOW);
        while !input.is_empty() {
            while window.len() < PREFETCH_WINDOW && !input.is_empty() {
                window.push(read_key(&mut input, version)?);
            }
            self.prefetch(window.iter().map(|key| (db, &*key.name)));
            for key in window.drain(..) {
                if self.role == Role::Master && key.deadline.is_some_and(|at| at < self.now) {
                    loaded.expired += 1;
                } else {
                    loaded.keys += u64::from(self.load_key(db, key)?);
                }
            }
        }
        Ok(loaded)
    }

    /// Returns whether it was stored.
    fn load_key(
        &mut self,
        db: usize,
        Key { name, value, deadline, history }: Key,
    ) -> Result<bool, LoadError> {
        let bytes = value.as_value().bytes();
        if !self.has_room(db, &name, bytes) && !self.admit_loaded(db, &name, bytes, deadline)? {
            return Ok(false);
        }
        let target = self.target(db, &name);
        self.store(&target, value, deadline.into(), None);
        if history != History::default() {
            self.change_usage(db, &name, |tracker, usage| {
                tracker.with_saved_history(usage, history)
            });
        }
        Ok(true)
    }

    /// Returns false if the key is to count as evicted instead.
    fn admit_loaded(
        &mut self,
        db: usize,
        key: &[u8],
        bytes: usize,
        deadline: Option<u64>,
    ) -> Result<bool, LoadError> {
        let (demand, change, strictness) =
            (Demand::of(key, bytes), Change::Replace, Strictness::Usual);
        let (before, used) = (self.stats, self.used_memory());
        let is_admitted =
            self.admit(&Write { db, demand, keys: &[(db, key)], change, strictness }).is_ok();
        self.stats.oom_rejections = before.oom_rejections;
        if self.is_starved {
            let reason = "there is no memory for it, or its shard is full".into();
            return Err(LoadError { key: key.into(), reason });
        }
        let Some(pool) = self.pool().cloned() else { return Ok(true) };
        let mut freed = used.saturating_sub(self.used_memory());
        let is_kept = is_admitted || !self.settings.policy.victims().includes(deadline);
        if !is_kept {
            self.stats.evicted_keys += 1;
            freed += bytes;
            if bytes > pool.total() / 2 {
                self.warn_of_oversized("not loading", bytes);
            }
        }
        let keys = self.stats.evicted_keys - before.evicted_keys;
        if keys > 0 {
            pool.count_shrinking(Evicted { keys, bytes: freed });
        }
        Ok(is_kept)
    }
}

fn read_key<'a>(input: &mut Reader<'a>, version: u16) -> Result<Key<'a>, LoadError> {
    let Ok(Item::Key { key: name, form, deadline, history }) = read_item(input, version) else {
        unreachable!("only whole keys are cut from a file")
    };
    match rdb::decode(form, input) {
        Ok(value) => Ok(Key { name, value, deadline, history }),
        Err(error) => {
            let reason = format!("{error} (RDB type {})", form as u8);
            Err(LoadError { key: name.into(), reason })
        }
    }
}
