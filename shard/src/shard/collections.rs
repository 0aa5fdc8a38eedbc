//! Changing a collection where it lies.

use std::any::Any;
use std::ops::{Deref, DerefMut};

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::keys::Target;
use super::{Deadline, Removal, Shard};
use crate::command::{Error, Result};
use crate::evict::Access;
use crate::observe::Class;
use crate::store::Located;
use crate::types::{Collection, Owned, Shape};
use crate::value::{Object, Stored, Value};

/// A key's collection while a command works on it. That of an absent key starts empty.
pub struct Draft<T> {
    value: Owned<T>,
    existed: bool,
    changed: bool,
    events: [Option<&'static str>; 2],
}

impl<T> Draft<T> {
    pub fn existed(&self) -> bool {
        self.existed
    }

    /// Says that the collection has changed, and what keyspace notifications call that. Without
    /// this a change may be lost.
    pub fn changed(&mut self, event: &'static str) {
        self.changed = true;
        if !self.events.contains(&Some(event)) {
            self.events[usize::from(self.events[0].is_some())] = Some(event);
        }
    }

    /// Says that the collection has changed in a way that no notification tells of.
    pub fn changed_quietly(&mut self) {
        self.changed = true;
    }
}

impl<T> Deref for Draft<T> {
    type Target = Owned<T>;

    fn deref(&self) -> &Owned<T> {
        &self.value
    }
}

impl<T> DerefMut for Draft<T> {
    fn deref_mut(&mut self) -> &mut Owned<T> {
        &mut self.value
    }
}

impl Shard {
    /// The value of a key that has just been looked up. It may be compressed, unless it has been
    /// [kept](Self::keep_expanded).
    pub(crate) fn value(&self, db: usize, key: &[u8]) -> Option<Value<'_>> {
        let database = self.databases.get(db)?;
        let entry = database.entry_at(&database.find(key, self.databases.hash(key))?);
        (!database.is_expired(&entry, self.horizon)).then(|| self.kept_or(key, entry.value))
    }

    #[inline]
    pub(crate) fn fork_rng(&mut self) -> SmallRng {
        SmallRng::seed_from_u64(self.rng.random())
    }

    #[inline]
    pub(crate) fn edit<T: Collection, R>(
        &mut self,
        db: usize,
        key: &[u8],
        edit: impl FnOnce(&mut Draft<T>) -> Result<R>,
    ) -> Result<R> {
        let target = self.target(db, key);
        let value = self.check_out::<T>(&target)?;
        let was_large = matches!(value, Shape::Large(_));
        let mut draft =
            Draft { value, existed: target.existing.is_some(), changed: false, events: [None; 2] };
        let result = edit(&mut draft);
        self.commit(&target, draft, was_large);
        result
    }

    /// Kept out of line, since every command that edits would otherwise carry a copy.
    #[inline(never)]
    fn commit<T: Collection>(&mut self, target: &Target, draft: Draft<T>, was_large: bool) {
        let Target { db, key, .. } = *target;
        let Draft { value, existed, changed, events } = draft;
        let is_deleted = changed && existed && value.is_spent();
        let is_kept = if changed { !value.is_spent() } else { was_large };
        let is_large = matches!(value, Shape::Large(_));
        match value {
            Shape::Packed(mut bytes) => {
                if was_large {
                    self.check_in(target, Object::placeholder());
                }
                if is_kept {
                    bytes.push(T::KIND as u8);
                    self.store(target, Stored::Packed(bytes[..].into()), Deadline::Keep, None);
                } else if let Some(located) = target.existing {
                    self.note_access(db, located.found, Access::Write);
                }
                self.scratch = bytes;
            }
            Shape::Large(large) if was_large => {
                self.check_in(target, Object::Collection(large));
                self.sample_change(db, key, target.hash, Access::Write);
            }
            Shape::Large(large) if is_kept => {
                self.store(target, Stored::Heap(Object::Collection(large)), Deadline::Keep, None);
            }
            Shape::Large(_) => {}
        }
        if is_large {
            self.borrow_for_growth((db, key));
        } else if target.existing.is_some_and(|old| old.is_compressed()) {
            self.compress_after_expansion();
        }
        if changed && was_large {
            self.observers.changed(db, key);
        }
        for event in events.into_iter().flatten() {
            self.notify(Class::of(T::KIND), event, db, key);
        }
        if is_deleted && self.remove(db, key, Removal::Implicit) {
            self.notify(Class::GENERIC, "del", db, key);
        }
    }

    /// A copy of a packed collection, or a large one itself, which leaves a placeholder behind.
    #[inline(never)]
    fn check_out<T: Collection>(&mut self, target: &Target) -> Result<Owned<T>> {
        self.scratch.clear();
        if let Some(located) = target.existing.filter(Located::is_compressed) {
            let Shape::Packed(bytes) =
                self.expand(target.db, located.found).value.collection::<T>()?
            else {
                unreachable!("no large collection is compressed")
            };
            return Ok(Shape::Packed(bytes.to_vec()));
        }
        if let Some(located) = &target.existing {
            match self.databases.get_mut(target.db).entry_at(located).value.collection::<T>()? {
                Shape::Packed(bytes) => self.scratch.extend_from_slice(bytes),
                Shape::Large(_) => {
                    self.note_access(target.db, located.found, Access::Write);
                    let database = self.databases.change_in_place(target.db);
                    let Object::Collection(large) = database.check_out(located.found) else {
                        return Err(Error::WRONG_TYPE);
                    };
                    let large: Box<dyn Any> = large;
                    return large.downcast().map(Shape::Large).map_err(|_| Error::WRONG_TYPE);
                }
            }
        }
        Ok(Shape::Packed(std::mem::take(&mut self.scratch)))
    }

    fn check_in(&mut self, target: &Target, object: Object) {
        let located = target.existing.as_ref().expect("only an existing key has an object");
        self.databases.change(target.db, |database| database.check_in(target.key, located, object));
    }
}
