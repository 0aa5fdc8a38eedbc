//! Expiring the fields of hashes.
//!
//! While a database has a field that is due, looking a hash up first removes its expired fields,
//! and background work looks up the hash that is most overdue. A hash with no other fields goes
//! as a whole, in O(1). A large one that lives on loses only a few at a time, so commands have the
//! fields that they name expired too, and skip expired ones when they list them. A replica
//! removes none for a read, so commands that read must always skip them.

use std::any::Any;

use super::Shard;
use crate::explain::Reason;
use crate::journal::{Atomicity, joined};
use crate::observe::{Class, NO_CLIENT};
use crate::store::Found;
use crate::types::hash::{self, Hash};
use crate::types::{Owned, Shape};
use crate::value::Object;

const FIELDS_PER_LOOKUP: usize = 32;

/// Is shown the name of each field that is removed.
type Witness<'a> = &'a mut dyn FnMut(&[u8]);

impl Shard {
    /// Whether a key is anything but a hash whose fields have all expired.
    #[cold]
    pub(super) fn has_live_fields(&mut self, db: usize, found: Found) -> bool {
        let hash = self.databases.get_mut(db).entry(found).value.as_hash();
        !hash.is_some_and(|hash| hash.is_expired(self.horizon))
    }

    /// Finds `key` again after removing some of its expired fields, if it has any.
    #[cold]
    pub(super) fn expire_some_fields(
        &mut self,
        db: usize,
        key: &[u8],
        found: Found,
    ) -> Option<Found> {
        let now = self.now;
        self.remove_fields(db, key, found, |hash, witness| {
            hash.remove_expired(now, FIELDS_PER_LOOKUP, witness)
        })
    }

    /// Removes whichever of these fields have expired.
    #[inline]
    pub(crate) fn expire_fields<'n>(
        &mut self,
        db: usize,
        key: &[u8],
        names: impl Iterator<Item = &'n [u8]>,
    ) {
        let now = self.now;
        self.expire_backlog(db, key, |hash, witness| {
            for name in names {
                if hash.get(name).is_some_and(|field| field.is_expired(now)) {
                    witness(name);
                    hash.remove(name);
                }
            }
        });
    }

    pub(crate) fn expire_all_fields(&mut self, db: usize, key: &[u8]) {
        let now = self.now;
        self.expire_backlog(db, key, |hash, witness| hash.remove_expired(now, usize::MAX, witness));
    }

    /// Removes expired fields of one hash. Returns false if no field is due.
    #[inline]
    pub(super) fn reclaim_fields(&mut self) -> bool {
        let earliest = self.databases.summary().earliest_field_deadline;
        let overdue = || {
            let db = self.databases.find(|summary| summary.earliest_field_deadline <= earliest)?;
            Some((db, self.databases.get(db)?.fields().earliest()?.0.to_vec()))
        };
        let Some((db, key)) = (earliest < self.now).then(overdue).flatten() else { return false };
        let atomicity = std::mem::replace(&mut self.atomicity, Atomicity::Loose);
        self.peek(db, &key);
        self.atomicity = atomicity;
        true
    }

    #[inline]
    fn expire_backlog(&mut self, db: usize, key: &[u8], remove: impl FnOnce(&mut Hash, Witness)) {
        if self.databases.get(db).is_some_and(|database| database.fields().is_due(self.horizon))
            && !self.hides_expired
            && let Some(located) = self.target(db, key).existing
        {
            self.remove_fields(db, key, located.found, remove);
        }
    }

    /// `remove` chooses among the expired fields of a large hash. None of this is a use of the key.
    fn remove_fields(
        &mut self,
        db: usize,
        key: &[u8],
        found: Found,
        remove: impl FnOnce(&mut Hash, Witness),
    ) -> Option<Found> {
        let (now, key_hash) = (self.now, self.databases.hash(key));
        let entry = self.databases.get_mut(db).entry(found);
        let Some(view) = entry.value.as_hash().filter(|view| view.has_expired_fields(now)) else {
            return Some(found);
        };
        let (len, deadline, usage) = (view.len(), entry.deadline, entry.usage);
        let (mut left, mut names) = (0, Vec::new());
        let is_recorded = self.journal.is_on;
        let mut witness = |name: &[u8]| names.extend(is_recorded.then(|| name.to_vec()));
        if is_recorded && view.is_packed() {
            let expired = view.iter().filter(|field| field.is_expired(now));
            expired.for_each(|field| witness(field.name.text(&mut itoa::Buffer::new())));
        }
        let displaced = match view {
            _ if view.is_expired(now) => {
                self.databases.change(db, |database| database.remove(found))
            }
            Shape::Packed(bytes) => {
                let rest = Owned::<Hash>::Packed(hash::without_expired(bytes, now));
                left = rest.view().len();
                self.databases.change(db, |database| {
                    database.put((key, key_hash), Some(found), rest.into(), deadline, usage)
                })
            }
            Shape::Large(_) => self.databases.change(db, |database| {
                database.change_object(found, |object| {
                    if let Object::Collection(large) = object
                        && let Some(hash) = (&mut **large as &mut dyn Any).downcast_mut::<Hash>()
                    {
                        remove(hash, &mut witness);
                        left = hash.len();
                    }
                    None
                })
            }),
        };
        self.dispose(displaced, self.settings.lazyfree.expire);
        if !names.is_empty() {
            let names = names.iter().map(Vec::as_slice);
            self.journal.record(self.atomicity, db, joined(&[b"HDEL", key], names));
        } else if left == 0 {
            self.journal.record(self.atomicity, db, [b"DEL", key]);
        }
        self.announce_fields(db, key, len - left, left == 0);
        Some(self.databases.get(db)?.find(key, key_hash)?.found)
    }

    fn announce_fields(&mut self, db: usize, key: &[u8], expired: usize, is_deleted: bool) {
        if expired == 0 {
            return;
        }
        self.stats.expired_subkeys += expired as u64;
        if self.observers.is_active() {
            self.observers.tell_of_change(db, key, NO_CLIENT);
        }
        self.notify(Class::HASH, "hexpired", db, key);
        if is_deleted {
            self.note_departure(db, key, Reason::Expired);
            self.notify(Class::GENERIC, "del", db, key);
        }
    }
}
