//! Looking keys up and changing them. No expired key gets past here: it is removed, or on a
//! replica hidden from all but writes.

use std::sync::Arc;

use super::Shard;
use crate::command::{Error, Result};
use crate::evict::Access;
use crate::explain::Reason;
use crate::journal::Atomicity;
use crate::observe::{Class, NO_CLIENT, Observers};
use crate::settings::Settings;
use crate::store::{Found, Hash, KeyName, Located, Usage};
use crate::value::{Entry, Metadata, Object, Stored, Text, Value};

/// What a write does to the key's deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deadline {
    Clear,
    Keep,
    /// Unix milliseconds.
    At(u64),
}

impl From<Option<u64>> for Deadline {
    #[inline]
    fn from(deadline: Option<u64>) -> Self {
        deadline.map_or(Self::Clear, Self::At)
    }
}

/// Why a key is removed, which decides where a large value is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Del,
    Unlink,
    /// As a side effect of another command.
    Implicit,
    Expired,
    Evicted,
}

/// A key's contents, between one name, database or shard and another.
pub struct Taken {
    value: Stored<'static>,
    deadline: Option<u64>,
    usage: Usage,
}

/// A key that has been looked up in order to be written.
pub(super) struct Target<'k> {
    pub db: usize,
    pub key: &'k [u8],
    pub hash: Hash,
    pub existing: Option<Located>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    Read,
    Write,
}

impl Shard {
    /// Gives `then` the key's hash, and the key itself unless it is absent or has expired.
    ///
    /// `then` is compiled twice, so that a key which was just prefetched is decoded once and stays
    /// in registers.
    #[inline(always)]
    pub(super) fn find<'s, R>(
        &'s mut self,
        (db, key): KeyName,
        intent: Intent,
        then: impl FnOnce(&'s mut Self, Hash, Option<Located>) -> R,
    ) -> R {
        if let Some((hash, located)) = self.databases.locate_sighted(db, key, self.horizon) {
            return then(self, hash, Some(located));
        }
        let (hash, located) = self.search(db, key, intent);
        then(self, hash, located)
    }

    #[inline(never)]
    fn search(&mut self, db: usize, key: &[u8], intent: Intent) -> (Hash, Option<Located>) {
        match self.databases.locate(db, key) {
            (hash, Some(located))
                if self.databases.get_mut(db).may_have_expired(&located, self.horizon) =>
            {
                (hash, self.find_if_live(db, key, located.found, intent))
            }
            as_it_is => as_it_is,
        }
    }

    /// For a key that has expired, or that may have fields which have.
    #[inline(never)]
    fn find_if_live(
        &mut self,
        db: usize,
        key: &[u8],
        found: Found,
        intent: Intent,
    ) -> Option<Located> {
        let hides = intent == Intent::Read && self.hides_expired;
        let deadline = self.databases.get_mut(db).entry(found).deadline;
        let found = match deadline.is_some_and(|deadline| deadline < self.horizon) {
            true if hides => return None,
            true => {
                self.delete(db, found, Removal::Expired);
                return None;
            }
            false if hides => self.has_live_fields(db, found).then_some(found)?,
            false => self.expire_some_fields(db, key, found)?,
        };
        self.databases.get_mut(db).confirm(found, key)
    }

    #[inline(never)]
    pub(super) fn find_key(&mut self, db: usize, key: &[u8]) -> Option<Located> {
        self.find((db, key), Intent::Read, |_, _, located| located)
    }

    /// Looks a key up without leaving a trace.
    #[inline]
    pub(crate) fn peek(&mut self, db: usize, key: &[u8]) -> Option<Entry<'_>> {
        let located = self.find_key(db, key)?;
        if located.is_compressed()
            && let Some(found) = self.promote_if_long(db, located.found)
        {
            return Some(self.databases.get_mut(db).entry(found));
        }
        Some(self.open(db, &located))
    }

    /// [`peek`](Self::peek) for what does not depend on the value's contents.
    #[inline]
    pub(crate) fn metadata(&mut self, db: usize, key: &[u8]) -> Option<Metadata> {
        let located = self.find_key(db, key)?;
        Some(self.databases.get_mut(db).entry_at(&located).into())
    }

    #[inline(never)]
    pub(crate) fn set(&mut self, db: usize, key: &[u8], value: Stored, deadline: Deadline) {
        if matches!(deadline, Deadline::At(at) if at < self.horizon) {
            match self.remove(db, key, Removal::Expired) {
                true => self.observers.changes += 1,
                false => self.note_departure(db, key, Reason::Expired),
            }
            return;
        }
        self.find(
            (db, key),
            Intent::Write,
            #[inline(always)]
            |shard, hash, existing| {
                shard.store_inlined(&Target { db, key, hash, existing }, value, deadline, None);
            },
        );
    }

    #[inline]
    pub(crate) fn replace_string<'v>(
        &mut self,
        db: usize,
        key: &[u8],
        make: impl FnOnce(Option<Text>) -> Result<Stored<'v>>,
    ) -> Result {
        let target = self.target(db, key);
        let old = target.existing.as_ref().map(|old| self.open(db, old).value);
        let value = make(old.map(Value::string).transpose()?)?;
        self.store(&target, value, Deadline::Keep, None);
        Ok(())
    }

    pub(crate) fn note_use(&mut self, db: usize, key: &[u8]) {
        if let Some(Located { found, .. }) = self.find_key(db, key) {
            self.note_access(db, found, Access::Read);
        }
    }

    pub(crate) fn set_deadline(&mut self, db: usize, key: &[u8], deadline: Option<u64>) {
        if let Target { hash, existing: Some(Located { found, .. }), .. } = self.target(db, key) {
            self.note_access(db, found, Access::Write);
            self.databases.change(db, |database| database.set_deadline(found, deadline));
            self.sample_change(db, key, hash, Access::Write);
            self.observers.changed(db, key);
        }
    }

    /// Pads the string with zeros to `min_len` if it is shorter or absent, then lets `edit` change
    /// it in place.
    pub(crate) fn edit_string<R>(
        &mut self,
        db: usize,
        key: &[u8],
        min_len: usize,
        edit: impl FnOnce(&mut [u8]) -> R,
    ) -> Result<R> {
        let target = self.target(db, key);
        let mut bytes = Vec::new();
        if let Some(located @ Located { found, .. }) = target.existing {
            let text = self.open(db, &located).value.string()?;
            let capacity = text.padded_capacity(min_len);
            if let Text::Shared(blob) = text {
                let (len, sharers) = (blob.len(), Arc::strong_count(blob) - 1);
                let found =
                    if sharers > 0 { self.stop_compressing_key(db, key, found) } else { found };
                // A string that a reply or a snapshot shares is copied first.
                self.role.take_from_system(if sharers > 0 { len } else { 0 })?;
                self.note_access(db, found, Access::Write);
                self.observers.changed(db, key);
                return self.databases.change(db, |database| {
                    database.change_object(found, |object| {
                        let Object::String(blob) = object else { return Err(Error::WRONG_TYPE) };
                        padded(Arc::make_mut(blob), min_len, capacity).map(edit)
                    })
                });
            }
            if text.len() >= min_len && !located.is_compressed() {
                self.note_access(db, found, Access::Write);
                self.observers.changed(db, key);
                return Ok(edit(self.databases.change_in_place(db).inline_mut(found)));
            }
            bytes.extend_from_slice(&text);
        }
        let result = edit(padded(&mut bytes, min_len, min_len)?);
        self.store(&target, bytes.into(), Deadline::Keep, None);
        Ok(result)
    }

    #[inline]
    pub(crate) fn remove(&mut self, db: usize, key: &[u8], removal: Removal) -> bool {
        let Target { hash, existing, .. } = self.target(db, key);
        let existed = existing.map(|old| self.delete(db, old.found, removal)).is_some();
        self.sample_change(db, key, hash, Access::Replace);
        existed
    }

    pub(crate) fn take(&mut self, db: usize, key: &[u8]) -> Option<Taken> {
        let located @ Located { found, .. } = self.find_key(db, key)?;
        let Entry { value, deadline, usage, .. } = self.open(db, &located);
        let inline = (!matches!(value, Value::Heap(_))).then(|| value.to_stored());
        self.observers.changed(db, key);
        let object = self.databases.change(db, |database| database.remove(found));
        self.sample_change(db, key, self.databases.hash(key), Access::Replace);
        Some(Taken { value: inline.or(object.map(Stored::Heap))?, deadline, usage })
    }

    pub(crate) fn put(&mut self, db: usize, key: &[u8], taken: Taken) {
        let deadline = taken.deadline.into();
        let target = self.target(db, key);
        self.store(&target, taken.value, deadline, Some(taken.usage));
    }

    #[inline(never)]
    pub(super) fn target<'k>(&mut self, db: usize, key: &'k [u8]) -> Target<'k> {
        self.find((db, key), Intent::Write, |_, hash, existing| Target { db, key, hash, existing })
    }

    #[inline(never)]
    pub(super) fn store(
        &mut self,
        target: &Target,
        value: Stored,
        deadline: Deadline,
        inherited: Option<Usage>,
    ) {
        self.store_inlined(target, value, deadline, inherited);
    }

    #[inline(always)]
    fn store_inlined(
        &mut self,
        target: &Target,
        value: Stored,
        deadline: Deadline,
        inherited: Option<Usage>,
    ) {
        let Target { db, key, hash, ref existing } = *target;
        let access = if deadline == Deadline::Keep { Access::Write } else { Access::Replace };
        let deadline = match deadline {
            Deadline::Clear => None,
            Deadline::Keep => existing.as_ref().and_then(Located::deadline),
            Deadline::At(at) => Some(at),
        };
        match existing.as_ref().filter(|_| inherited.is_none()) {
            Some(old) => {
                let database = self.databases.change_in_place(db);
                let (keys, expires) = (database.len(), old.deadline().is_some());
                let usage = self.tracker.accessed(old.usage(), access, keys, expires);
                if !matches!(&value, Stored::Inline(text) if database.overwrite(old, text, deadline, usage))
                {
                    self.put_record(db, (key, hash), Some(old.found), value, deadline, usage);
                }
            }
            None => {
                self.databases.create_if_absent(db, self.now);
                let new = self.tracker.created(hash.0, self.len(db), || self.databases.key_count());
                let usage = inherited.map_or(new, |usage| self.tracker.adopted(usage, new));
                self.put_record(
                    db,
                    (key, hash),
                    existing.map(|old| old.found),
                    value,
                    deadline,
                    usage,
                );
            }
        }
        self.sample_change(db, key, hash, access);
        self.observers.changed(db, key);
        if existing.is_none() {
            self.notify(Class::NEW, "new", db, key);
        }
    }

    #[inline(never)]
    pub(super) fn put_record(
        &mut self,
        db: usize,
        (key, hash): (&[u8], Hash),
        existing: Option<Found>,
        value: Stored,
        deadline: Option<u64>,
        usage: Usage,
    ) {
        let before = self.databases.used_bytes();
        let displaced = (self.databases)
            .change(db, |database| database.put((key, hash), existing, value, deadline, usage));
        // When background compaction falls behind, writers keep up with their own growth.
        let growth = self.databases.used_bytes().saturating_sub(before);
        if growth > 0 && self.databases.is_fragmented(2) {
            self.databases.compact(2 * growth);
        }
        self.dispose(displaced, self.settings.lazyfree.server_del);
    }

    pub(super) fn delete(&mut self, db: usize, found: Found, removal: Removal) {
        let lazyfree = self.settings.lazyfree;
        let lazily = match removal {
            Removal::Del => lazyfree.user_del,
            Removal::Unlink => true,
            Removal::Implicit => lazyfree.server_del,
            Removal::Expired => lazyfree.expire,
            Removal::Evicted => lazyfree.eviction,
        };
        self.note_removal(db, found, removal);
        if !matches!(removal, Removal::Expired | Removal::Evicted) {
            self.observers.changes += 1;
        } else if self.journal.is_on {
            let atomicity =
                if removal == Removal::Evicted { Atomicity::Loose } else { self.atomicity };
            self.journal.record(
                atomicity,
                db,
                [b"DEL", self.databases.get_mut(db).entry(found).key],
            );
        }
        if self.observers.is_active() || !self.settings.notified.is_empty() {
            let key = self.databases.get_mut(db).entry(found).key;
            announce_removal(&mut self.observers, &self.settings, db, key, removal);
        }
        let object = self.databases.change(db, |database| database.remove(found));
        self.dispose(object, lazily);
    }

    #[inline(always)]
    pub(super) fn dispose(&mut self, object: Option<Object>, lazily: bool) {
        if let Some(object) = object {
            self.garbage.dispose(object, lazily);
            self.settle_garbage();
        }
    }

    #[inline(always)]
    pub(super) fn note_access(&mut self, db: usize, found: Found, access: Access) {
        let database = self.databases.get_mut(db);
        let header = database.header(found);
        let old = header.usage();
        let new = self.tracker.accessed(old, access, database.len(), header.deadline.is_some());
        if new != old {
            database.set_usage(found, new);
        }
    }
}

pub(super) fn announce_removal(
    observers: &mut Observers,
    settings: &Settings,
    db: usize,
    key: &[u8],
    removal: Removal,
) {
    let (class, name) = match removal {
        Removal::Expired => (Class::EXPIRED, "expired"),
        Removal::Evicted => (Class::EVICTED, "evicted"),
        _ if observers.is_active() => return observers.tell_of_change(db, key, observers.actor),
        _ => return,
    };
    if observers.is_active() {
        observers.tell_of_change(db, key, NO_CLIENT);
    }
    observers.notify(settings, class, name, db, key);
}

fn padded(bytes: &mut Vec<u8>, min_len: usize, capacity: usize) -> Result<&mut [u8]> {
    if min_len > bytes.len() {
        bytes.try_reserve_exact(capacity - bytes.len()).map_err(|_| Error::OOM)?;
        bytes.resize(min_len, 0);
    }
    Ok(bytes)
}
