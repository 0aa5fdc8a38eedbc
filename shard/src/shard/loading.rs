//! Storing the keys of an RDB file.

use std::borrow::Cow;

use super::{Demand, Role, Shard};
use crate::rdb::file::{Item, read_item};
use crate::rdb::{self, Reader};
use crate::{PREFETCH_WINDOW, Stored, Victims};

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
}

impl Shard {
    /// Stores keys that were cut from a file of this version, each with its deadline and value.
    ///
    /// A master leaves out those that have expired, and evicts as its policy says. A key that its
    /// policy may not evict is stored whatever the limit.
    pub fn load(&mut self, db: usize, keys: &[u8], version: u16) -> Result<Loaded, LoadError> {
        let (mut input, mut loaded) = (Reader::new(keys), Loaded::default());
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

    /// Says whether it was stored.
    fn load_key(
        &mut self,
        db: usize,
        Key { name, value, deadline }: Key,
    ) -> Result<bool, LoadError> {
        let demand = Demand::of(&name, value.as_value().bytes());
        let rejections = self.stats.oom_rejections;
        if self.admit(db, demand, None).is_err() {
            self.stats.oom_rejections = rejections;
            if self.is_exhausted(db) {
                let reason = "its shard is full; use more shards".into();
                return Err(LoadError { key: name.into(), reason });
            }
            let victims = self.settings.policy.victims();
            if victims == Victims::All || (victims == Victims::Volatile && deadline.is_some()) {
                self.stats.evicted_keys += 1;
                return Ok(false);
            }
        }
        let target = self.target(db, &name);
        self.store(&target, value, deadline.into(), None);
        Ok(true)
    }
}

fn read_key<'a>(input: &mut Reader<'a>, version: u16) -> Result<Key<'a>, LoadError> {
    let Ok(Item::Key { key: name, form, deadline }) = read_item(input, version) else {
        unreachable!("only whole keys are cut from a file")
    };
    match rdb::decode(form, input) {
        Ok(value) => Ok(Key { name, value, deadline }),
        Err(error) => {
            let reason = format!("{error} (RDB type {})", form as u8);
            Err(LoadError { key: name.into(), reason })
        }
    }
}
