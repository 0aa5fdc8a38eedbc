//! Keys that hold collections.

use rand::rngs::SmallRng;

use super::Keyspace;
use crate::command::Result;
use crate::observe::Class;
use crate::types::hash::{Hash, Live};
use crate::types::{Collection, Owned, View};
use crate::{Deadline, Draft, Removal, Stored, Value};

impl Keyspace<'_> {
    /// [`read`](Self::read) for a collection.
    #[inline]
    pub fn read_as<T: Collection>(&mut self, key: &[u8]) -> Result<Option<View<'_, T>>> {
        self.read(key).map(|entry| entry.value.collection()).transpose()
    }

    /// [`peek`](Self::peek) for a collection.
    #[inline]
    pub fn peek_as<T: Collection>(&mut self, key: &[u8]) -> Result<Option<View<'_, T>>> {
        self.peek(key).map(|entry| entry.value.collection()).transpose()
    }

    /// [`read`](Self::read) for several keys of any type, whose values are then lent together.
    pub fn views<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Vec<Option<Value<'_>>> {
        for key in keys.clone() {
            self.read(key);
        }
        self.shards.iter_mut().for_each(|shard| shard.forget_expanded());
        let db = self.caller.db;
        keys.clone().for_each(|key| self.shard(key).keep_expanded(db, key));
        keys.map(|key| self.shards[self.position_of(db, key)].value(db, key)).collect()
    }

    /// Random numbers for one command, seeded from the shard's.
    #[inline]
    pub fn rng(&mut self) -> SmallRng {
        self.shards[0].fork_rng()
    }

    /// Lets `edit` change the collection at `key`, which starts empty if the key is absent. The
    /// key is created or deleted as the result requires, and its deadline stays.
    #[inline]
    pub fn edit<T: Collection, R>(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut Draft<T>) -> Result<R>,
    ) -> Result<R> {
        let db = self.caller.db;
        self.shard(key).edit(db, key, edit)
    }

    /// Replaces whatever is at `key`, as the `*STORE` commands do. It borrows what it takes, and
    /// background eviction follows. One that the shard could never hold is refused.
    pub fn store<T: Collection>(
        &mut self,
        key: &[u8],
        collection: Owned<T>,
        event: &'static str,
    ) -> Result {
        if collection.is_spent() {
            self.remove(key, Removal::Implicit);
            self.record(&[b"DEL", key]);
        } else {
            let value = Stored::from(collection);
            self.refuse_if_too_large(key, value.as_value().bytes())?;
            self.set(key, value, Deadline::Clear);
            let db = self.caller.db;
            self.shard(key).borrow_for_growth((db, key));
            self.notify(Class::of(T::KIND), event, key);
        }
        Ok(())
    }
}

/// Hashes. Looking a large one up leaves expired fields in it if there are many.
impl Keyspace<'_> {
    /// [`read_as`](Self::read_as) for a hash. An absent key is the empty one.
    #[inline]
    pub fn read_hash(&mut self, key: &[u8]) -> Result<Live<'_>> {
        let horizon = self.horizon();
        Ok(Live { all: self.read_as(key)?.unwrap_or(View::EMPTY), horizon })
    }

    /// [`read_hash`](Self::read_hash), after expiring whichever of `names` are due.
    #[inline]
    pub fn read_fields<'n>(
        &mut self,
        key: &[u8],
        names: impl Iterator<Item = &'n [u8]>,
    ) -> Result<Live<'_>> {
        let db = self.caller.db;
        self.shard(key).expire_fields(db, key, names);
        self.read_hash(key)
    }

    /// [`edit`](Self::edit), with none of `names` expired.
    #[inline]
    pub fn edit_fields<'n, R>(
        &mut self,
        key: &[u8],
        names: impl Iterator<Item = &'n [u8]>,
        edit: impl FnOnce(&mut Draft<Hash>) -> Result<R>,
    ) -> Result<R> {
        let (db, shard) = (self.caller.db, self.shard(key));
        shard.expire_fields(db, key, names);
        shard.edit(db, key, edit)
    }

    pub fn expire_all_fields(&mut self, key: &[u8]) {
        let db = self.caller.db;
        self.shard(key).expire_all_fields(db, key);
    }
}
