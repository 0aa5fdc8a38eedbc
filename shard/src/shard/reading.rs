//! Lookups that count as a hit or a miss.

use super::Shard;
use super::keys::Intent;
use crate::evict::Access;
use crate::explain::Outcome;
use crate::observe::Class;
use crate::store::{Found, Hash, KeyName, Located};
use crate::value::{Entry, Metadata};

impl Shard {
    /// [`read`](Self::read) for what does not depend on the value's contents.
    #[inline(never)]
    pub(crate) fn inspect(&mut self, db: usize, key: &[u8], touch: bool) -> Option<Metadata> {
        self.find((db, key), Intent::Read, |shard, hash, located| match located {
            Some(located) => Some(shard.count_hit(db, hash, located, touch).into()),
            None => {
                shard.count_miss(db, key, hash);
                None
            }
        })
    }

    /// Looks a key up, counting a hit or a miss, and a use if `touch`.
    #[inline(never)]
    pub(crate) fn read(&mut self, db: usize, key: &[u8], touch: bool) -> Option<Entry<'_>> {
        self.find(
            (db, key),
            Intent::Read,
            #[inline(always)]
            |shard, hash, located| match located {
                Some(located) if located.is_compressed() => {
                    Some(shard.read_compressed(db, key, hash, located.found, touch))
                }
                Some(located) => Some(shard.count_hit(db, hash, located, touch)),
                None => {
                    shard.count_miss(db, key, hash);
                    None
                }
            },
        )
    }

    /// Shows `visit` what [`read`](Self::read) returns. A hit that nothing samples needs no call.
    #[inline(always)]
    pub(crate) fn read_with<R>(
        &mut self,
        (db, key): KeyName,
        touch: bool,
        visit: impl FnOnce(Option<Entry>) -> R,
    ) -> R {
        let plain_hit = self.databases.use_sighted(
            (db, key),
            self.horizon,
            #[inline(always)]
            |hash, header, keys| {
                if self.forecaster.samples(hash) || !self.explainer.count_unsampled(Outcome::Hit) {
                    return None;
                }
                self.stats.keyspace_hits += 1;
                let (usage, expires) = (header.usage(), header.deadline.is_some());
                Some(if touch {
                    self.tracker.accessed(usage, Access::Read, keys, expires)
                } else {
                    usage
                })
            },
        );
        match plain_hit {
            Some(entry) => visit(Some(entry)),
            None => {
                std::hint::cold_path();
                visit(self.read(db, key, touch))
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn read_compressed(
        &mut self,
        db: usize,
        key: &[u8],
        hash: Hash,
        found: Found,
        touch: bool,
    ) -> Entry<'_> {
        self.note_hit(db, found);
        self.sample_read(db, hash, Some(found));
        if !touch {
            return self.expand(db, found);
        }
        self.note_access(db, found, Access::Read);
        self.expand_for_use(db, key, hash, found)
    }

    #[inline(always)]
    fn count_hit(&mut self, db: usize, hash: Hash, located: Located, touch: bool) -> Entry<'_> {
        self.note_hit(db, located.found);
        self.sample_read(db, hash, Some(located.found));
        let (database, mut usage) = (self.databases.get_mut(db), located.usage());
        if touch {
            usage = self.tracker.accessed(
                usage,
                Access::Read,
                database.len(),
                located.deadline().is_some(),
            );
        }
        database.use_entry(&located, usage)
    }

    #[inline(never)]
    fn count_miss(&mut self, db: usize, key: &[u8], hash: Hash) {
        self.note_miss(db, key);
        self.sample_read(db, hash, None);
        self.notify(Class::KEY_MISS, "keymiss", db, key);
    }
}
