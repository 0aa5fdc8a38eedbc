//! Samples of a shard's traffic and keys, for the forecast and for diagnosis.

use rand::RngExt;

use super::Shard;
use crate::evict::{Access, Footprint};
use crate::forecast::Event;
use crate::store::{Found, Hash};
use crate::{Entry, Value};

impl Shard {
    #[inline(always)]
    pub(super) fn sample_read(&mut self, db: usize, hash: Hash, found: Option<Found>) {
        if self.forecaster.samples(hash) {
            self.record_read(db, hash, found);
        }
    }

    #[cold]
    fn record_read(&mut self, db: usize, hash: Hash, found: Option<Found>) {
        let footprint = found.and_then(|found| self.forecast_footprint(db, found));
        self.forecaster.record(db, hash, Event::Read(footprint), &self.stats, self.now);
    }

    /// To be called once a client has changed or deleted a key, whether or not it existed.
    #[inline(always)]
    pub(super) fn sample_change(&mut self, db: usize, key: &[u8], hash: Hash, access: Access) {
        if self.forecaster.samples(hash) {
            self.record_change(db, key, hash, access);
        }
    }

    #[cold]
    fn record_change(&mut self, db: usize, key: &[u8], hash: Hash, access: Access) {
        let located = self.databases.get(db).and_then(|database| database.find(key, hash));
        let footprint = located.and_then(|located| self.forecast_footprint(db, located.found));
        let event = footprint.map_or(Event::Delete, |footprint| Event::Write(footprint, access));
        self.forecaster.record(db, hash, event, &self.stats, self.now);
    }

    /// The forecast compresses nothing, so it is given each key at the shard's average saving.
    fn forecast_footprint(&self, db: usize, found: Found) -> Option<Footprint> {
        let Entry { value, deadline, mut bytes, .. } = self.databases.get(db)?.entry(found);
        if let Value::Compressed(value) = value {
            bytes += value.saved_bytes();
        }
        let (used, saved) = (self.used_memory() as f64, self.census().saved_bytes as f64);
        Some(Footprint { bytes: (bytes as f64 * (used / (used + saved))) as usize, deadline })
    }

    /// A shard with other settings might have taken the write.
    #[cold]
    pub(super) fn sample_refusal(&mut self, db: usize, key: &[u8], bytes: usize) {
        let hash = self.databases.hash(key);
        if self.forecaster.samples(hash) {
            let event = Event::Write(Footprint { bytes, deadline: None }, Access::Replace);
            self.forecaster.record(db, hash, event, &self.stats, self.now);
        }
    }

    /// For each of `count` keys drawn at random, the milliseconds that it has left if it expires.
    pub fn sample_ttls(&mut self, count: usize) -> Vec<u64> {
        let keys = self.databases.key_count();
        let mut draw = || {
            let db = self.databases.holder_of(self.rng.random_range(0..keys), |of| of.keys);
            let database = self.databases.get(db)?;
            let deadline = database.entry(database.random(&mut self.rng)).deadline?;
            Some(deadline.saturating_sub(self.now))
        };
        (0..if keys == 0 { 0 } else { count }).filter_map(|_| draw()).collect()
    }
}
