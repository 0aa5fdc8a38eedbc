//! Lookups that count as a hit or a miss.

use super::Shard;
use super::keys::Intent;
use crate::evict::Access;
use crate::explain::Outcome;
use crate::observe::Class;
use crate::store::{Found, Hash, Located};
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
        self.read_inlined(db, key, touch)
    }

    /// Most hits need no call, and so keep everything in registers.
    #[inline(always)]
    pub(crate) fn read_inlined(&mut self, db: usize, key: &[u8], touch: bool) -> Option<Entry<'_>> {
        if let Some((hash, located)) = self.databases.locate_sighted(db, key, self.horizon)
            && !located.is_compressed()
            && !self.forecaster.samples(hash)
            && self.explainer.count_unsampled(Outcome::Hit)
        {
            self.stats.keyspace_hits += 1;
            return Some(self.use_key(db, &located, touch));
        }
        std::hint::cold_path();
        self.read_any(db, key, touch)
    }

    #[inline(never)]
    fn read_any(&mut self, db: usize, key: &[u8], touch: bool) -> Option<Entry<'_>> {
        match self.search(db, key, Intent::Read) {
            (hash, Some(located)) if located.is_compressed() => {
                Some(self.read_compressed(db, key, hash, located.found, touch))
            }
            (hash, Some(located)) => Some(self.count_hit(db, hash, located, touch)),
            (hash, None) => {
                self.count_miss(db, key, hash);
                None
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
        self.use_key(db, &located, touch)
    }

    #[inline(always)]
    fn use_key(&mut self, db: usize, located: &Located, touch: bool) -> Entry<'_> {
        let database = self.databases.get_mut(db);
        let (usage, keys, expires) =
            (located.usage(), database.len(), located.deadline().is_some());
        database.use_entry(
            located,
            #[inline(always)]
            || {
                if touch {
                    self.tracker.accessed(usage, Access::Read, keys, expires)
                } else {
                    usage
                }
            },
        )
    }

    #[inline(never)]
    fn count_miss(&mut self, db: usize, key: &[u8], hash: Hash) {
        self.note_miss(db, key);
        self.sample_read(db, hash, None);
        self.notify(Class::KEY_MISS, "keymiss", db, key);
    }
}
