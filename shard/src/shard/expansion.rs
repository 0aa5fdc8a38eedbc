//! Reading compressed values, and storing them as they were again.
//!
//! Lookups expand a value into a buffer, so no command sees a compressed one.

use std::sync::Arc;
use std::time::Instant;

use ahash::HashMap;
use rand::RngExt;

use super::Shard;
use super::compression::{EFFORT_PER_BUCKET, EFFORT_PER_STEP, FREE_SHARE, Room};
use crate::compress::{BLOCK_BYTES, LongString, MAX_SHORT_BYTES};
use crate::store::{Found, Hash, Located};
use crate::value::{Entry, Value};

/// One hit in so many stores its value raw again. A hot value soon is, and one that is read once
/// is seldom compressed twice.
const HITS_PER_PROMOTION: u32 = 8;
/// One lookup in so many stores a long string raw again, since each would hold up the shard.
const LOOKUPS_PER_LONG_PROMOTION: u32 = 2;
/// Expanding is about this many times as quick as compressing.
const EXPANDED_BLOCKS_PER_STEP: usize = 4;
/// Reading the clock costs a tenth of expanding a small value, so only one in so many is timed.
const EXPANSIONS_PER_TIMING: u32 = 16;

/// Where expanded values are while a command reads them.
#[derive(Default)]
pub(super) struct Buffers {
    one: Vec<u8>,
    /// By key, for a command that reads several values at once.
    several: HashMap<Box<[u8]>, Vec<u8>>,
    /// Whether they hold more than is kept between commands.
    are_swollen: bool,
}

/// A long string that background work is storing raw again.
pub(super) struct Expansion {
    db: usize,
    key: Vec<u8>,
    source: LongString,
    offset: usize,
    text: Vec<u8>,
}

impl Buffers {
    #[inline(always)]
    pub fn trim(&mut self) {
        if self.are_swollen {
            *self = Self::default();
        }
    }
}

impl Shard {
    /// The entry with its real value.
    #[inline(always)]
    pub(super) fn open(&mut self, db: usize, located: &Located) -> Entry<'_> {
        if located.is_compressed() {
            return self.expand(db, located.found);
        }
        self.databases.get_mut(db).entry_at(located)
    }

    #[inline(never)]
    pub(super) fn expand(&mut self, db: usize, found: Found) -> Entry<'_> {
        let len = self.databases.get_mut(db).entry(found).value.bytes();
        self.buffers.are_swollen |= len > BLOCK_BYTES;
        self.databases.has_changed |= len > BLOCK_BYTES;
        self.stats.decompressions += 1;
        let is_timed = self.stats.decompressions.is_multiple_of(EXPANSIONS_PER_TIMING.into());
        let started = is_timed.then(Instant::now);
        let entry = self.databases.get_mut(db).expanded_entry(found, &mut self.buffers.one);
        if let Some(started) = started {
            self.stats.decompression_time += started.elapsed() * EXPANSIONS_PER_TIMING;
        }
        entry
    }

    /// [`expand`](Self::expand) for a hit, which may store the value raw again.
    #[inline(never)]
    pub(super) fn expand_for_use(
        &mut self,
        db: usize,
        key: &[u8],
        hash: Hash,
        mut found: Found,
    ) -> Entry<'_> {
        if let Some(found) = self.promote_if_long(db, found) {
            return self.databases.get_mut(db).entry(found);
        }
        // A snapshot would have to save the value first.
        let len = self.databases.get_mut(db).entry(found).value.bytes();
        if len <= MAX_SHORT_BYTES
            && !self.is_saving()
            && self.rng.random_ratio(1, HITS_PER_PROMOTION)
        {
            let headroom = self.budget.as_ref().map_or(0, |budget| budget.headroom);
            // It changes places with colder values, so the floor must not keep those as they are.
            let room = self.compress_for(len + headroom, self.raw_floor() / 2);
            found =
                self.databases.get_mut(db).find(key, hash).expect("compressing keeps keys").found;
            if room == Room::Made {
                found = self.decompress(db, found);
                return self.databases.get_mut(db).entry(found);
            }
        }
        self.expand(db, found)
    }

    /// May store a long string raw again, and then returns where it is. No command could make room
    /// for one by itself, so the shard borrows that.
    pub(super) fn promote_if_long(&mut self, db: usize, found: Found) -> Option<Found> {
        let len = self.databases.get_mut(db).entry(found).value.bytes();
        if len <= MAX_SHORT_BYTES || !self.rng.random_ratio(1, LOOKUPS_PER_LONG_PROMOTION) {
            return None;
        }
        // However hot, one that the raw share cannot hold would be the next to be compressed.
        let (mut must_stay_raw, is_outsize) = (false, len > self.raw_floor() / 2);
        if let Some(pool) = self.budget.as_ref().map(|budget| &budget.pool)
            && pool.unclaimed() < (len + pool.total() / FREE_SHARE) as isize
        {
            let fits = pool.pinned() + len + pool.reserve <= pool.total();
            if !fits || pool.unclaimed() < 0 || (is_outsize && pool.has_pinned) {
                return None;
            }
            must_stay_raw = is_outsize;
        }
        let found = self.decompress(db, found);
        let found = if must_stay_raw { self.keep_raw(db, found) } else { found };
        self.balance();
        Some(found)
    }

    /// Lets [`value`](Self::value) give the real value of `key`, beside those of other keys, until
    /// [`forget_expanded`](Self::forget_expanded). Meanwhile no key may change.
    pub(crate) fn keep_expanded(&mut self, db: usize, key: &[u8]) {
        if self.compressor.bytes() > 0
            && let Some(Value::Compressed(_)) = self.value(db, key)
            && let Some(located) = self.databases.locate(db, key).1
        {
            self.expand(db, located.found);
            self.buffers.several.insert(key.into(), std::mem::take(&mut self.buffers.one));
            (self.buffers.are_swollen, self.databases.has_changed) = (true, true);
        }
    }

    pub(crate) fn forget_expanded(&mut self) {
        self.buffers.trim();
    }

    /// `value` as it was stored, if it has been [kept](Self::keep_expanded).
    pub(super) fn kept_or<'a>(&'a self, key: &[u8], value: Value<'a>) -> Value<'a> {
        let Value::Compressed(compressed) = value else { return value };
        self.buffers.several.get(key).map_or(value, |bytes| compressed.as_value(bytes))
    }

    fn decompress(&mut self, db: usize, found: Found) -> Found {
        let started = Instant::now();
        let buffer = &mut self.buffers.one;
        let found = self.databases.change(db, |database| database.decompress(found, buffer));
        self.buffers.are_swollen |= buffer.len() > BLOCK_BYTES;
        self.stats.decompressions += 1;
        self.stats.decompression_time += started.elapsed();
        found
    }
}

/// Taking values away from their dictionary, in the background.
impl Shard {
    /// Whether values should leave their dictionary: all, when compression is off and they fit, and
    /// otherwise those of the oldest, when there is no slot for another.
    pub(super) fn should_vacate(&self) -> bool {
        let has_room = match self.settings.compresses {
            true => self.compressor.dictionary_in_the_way().is_some() && !self.is_full(),
            false => self.can_keep_raw(self.worklist.awaited_bytes),
        };
        has_room && self.compressor.bytes() > 0 && !self.is_starved
    }

    /// Whether a value of `len` bytes leaves a share of the limit free when it is stored raw.
    fn can_keep_raw(&self, len: usize) -> bool {
        self.budget.as_ref().is_none_or(|budget| {
            let free_bytes = (budget.pool.total() / FREE_SHARE).max(MAX_SHORT_BYTES);
            budget.pool.unclaimed() > (len + free_bytes) as isize
        })
    }

    /// Whether a value of `len` bytes may leave its dictionary now. If not, vacating waits for that.
    fn may_expand(&mut self, len: usize) -> bool {
        let may_expand = self.settings.compresses || self.can_keep_raw(len);
        self.worklist.awaited_bytes = if may_expand { 0 } else { len };
        may_expand
    }

    /// Expands a few such values, and compresses them anew if it can.
    pub(super) fn vacate(&mut self) -> bool {
        if !self.should_vacate() {
            return false;
        }
        let oldest =
            self.compressor.dictionary_in_the_way().filter(|_| self.settings.compresses).cloned();
        let holder = match &oldest {
            Some(oldest) => self.databases.iter().find(|(_, it)| it.uses(oldest)).map(|(db, _)| db),
            None => self.databases.find(|summary| summary.census.compressed_keys > 0),
        };
        let Some(db) = holder else {
            self.prune_dictionaries();
            return true;
        };
        let (mut effort, mut leaving) = (0, Vec::new());
        while effort < EFFORT_PER_STEP && leaving.is_empty() {
            effort += EFFORT_PER_BUCKET;
            self.databases.get_mut(db).sweep_for_compression(|found, database| {
                let is_leaving = |own| oldest.as_ref().is_none_or(|it| Arc::ptr_eq(it, own));
                leaving.extend(
                    database.dictionary_of(found).filter(|own| is_leaving(own)).map(|_| found),
                );
            });
        }
        // Those that are passed over, or that have moved meanwhile, are met on a later lap.
        for found in leaving {
            if effort >= 2 * EFFORT_PER_STEP || self.is_compressing_large() {
                break;
            }
            if !self.databases.get_mut(db).is_current(found) {
                continue;
            }
            let len = self.databases.get_mut(db).entry(found).value.bytes();
            if !self.may_expand(len) {
                break;
            }
            let database = self.databases.get_mut(db);
            if let Some(source) = database.long_string(found) {
                let (key, text) = (database.entry(found).key.to_vec(), Vec::new());
                self.worklist.expansion = Some(Expansion { db, key, source, offset: 0, text });
                break;
            }
            effort += len;
            let found = self.decompress(db, found);
            if self.settings.compresses {
                self.try_compressing(db, found);
            }
        }
        // The other shards of its pool must not count on the room that it has taken.
        self.balance();
        true
    }

    /// Expands a few more blocks of the long string that is under way, if there is one.
    pub(super) fn continue_expansion(&mut self) -> Option<()> {
        let Expansion { source, offset, text, .. } = self.worklist.expansion.as_mut()?;
        if (0..EXPANDED_BLOCKS_PER_STEP).all(|_| source.expand_block(offset, text)) {
            return Some(());
        }
        let Expansion { db, key, source, text, .. } = self.worklist.expansion.take()?;
        if let Some(Located { found, .. }) = self.databases.locate(db, &key).1
            && let Some(stored) = self.databases.get_mut(db).long_string(found)
            && stored.is(&source)
            && self.may_expand(text.len())
        {
            self.databases.change(db, |database| database.store_expanded(found, text.into()));
            self.stats.decompressions += 1;
            self.balance();
        }
        Some(())
    }
}
