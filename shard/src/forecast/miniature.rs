//! A cache of sampled keys, with the real policies and no values.
//!
//! The application's writes follow the shard's misses, not the miniature's. So where only the
//! miniature misses it fills the key itself, and where only the shard does it ignores the fill.

use std::collections::HashMap;

use ahash::RandomState;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::Event;
use crate::evict::{Access, Footprint, Tracker, Victim};
use crate::settings::{Settings, Victims};
use crate::store::Usage;

/// Random probes for each eviction. This many come close to a shard's sweep and pool.
const PROBES: usize = 16;

#[derive(Clone, Copy)]
struct Resident {
    key: u64,
    footprint: Footprint,
    usage: Usage,
    awaits_needless_fill: bool,
}

pub struct Miniature {
    limit: usize,
    victims: Victims,
    residents: Vec<Resident>,
    places: HashMap<u64, u32, RandomState>,
    used_bytes: usize,
    tracker: Tracker,
    rng: SmallRng,
}

impl Miniature {
    pub fn new(settings: Settings, now: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(now);
        let mut miniature = Self {
            limit: 0,
            victims: Victims::None,
            residents: Vec::new(),
            places: HashMap::with_hasher(RandomState::with_seeds(1, 2, 3, 4)),
            used_bytes: 0,
            tracker: Tracker::new(settings, SmallRng::from_rng(&mut rng), now),
            rng,
        };
        miniature.configure(settings);
        miniature
    }

    pub fn configure(&mut self, settings: Settings) {
        self.limit = settings.maxmemory.unwrap_or(0) as usize;
        self.victims = settings.policy.victims();
        self.tracker.configure(settings);
    }

    pub fn len(&self) -> usize {
        self.residents.len()
    }

    /// The share of its limit that its keys take.
    pub fn fullness(&self) -> f64 {
        self.used_bytes as f64 / self.limit.max(1) as f64
    }

    pub fn retain(&mut self, is_kept: impl Fn(u64) -> bool) {
        for place in (0..self.len()).rev() {
            if !is_kept(self.residents[place].key) {
                self.remove(place);
            }
        }
    }

    /// Says whether the event is a miss here.
    pub fn apply(&mut self, key: u64, event: Event, now: u64) -> bool {
        self.tracker.advance(now);
        let mut place = self.places.get(&key).map(|&place| place as usize);
        if let Some(gone) =
            place.take_if(|at| matches!(event, Event::Delete) || self.is_expired(*at, now))
        {
            self.remove(gone);
        }
        match (event, place) {
            (Event::Read(Some(footprint)) | Event::Write(footprint, _), None) => {
                self.insert(key, footprint, now);
            }
            (Event::Read(found), Some(place)) => {
                self.residents[place].awaits_needless_fill = found.is_none();
                let own = self.residents[place].footprint;
                let bytes = found.map_or(own.bytes, |found| found.bytes);
                self.update(place, Footprint { bytes, ..own }, Access::Read, now);
            }
            (Event::Write(footprint, access), Some(place)) => {
                if !std::mem::take(&mut self.residents[place].awaits_needless_fill) {
                    self.update(place, footprint, access, now);
                }
            }
            (Event::Read(None), None) | (Event::Delete, _) => {}
        }
        matches!((event, place), (Event::Read(_), None))
    }

    fn insert(&mut self, key: u64, footprint: Footprint, now: u64) {
        if footprint.cost() <= self.limit && self.make_room(footprint.cost(), now) {
            let keys = self.len();
            let usage = self.tracker.created(self.hash(key), keys, || keys);
            self.places.insert(key, keys as u32);
            self.residents.push(Resident { key, footprint, usage, awaits_needless_fill: false });
            self.used_bytes += footprint.cost();
        }
    }

    fn update(&mut self, place: usize, footprint: Footprint, access: Access, now: u64) {
        let keys = self.len();
        let resident = &mut self.residents[place];
        resident.usage =
            self.tracker.accessed(resident.usage, access, keys, footprint.deadline.is_some());
        let old = std::mem::replace(&mut resident.footprint, footprint);
        self.used_bytes = self.used_bytes - old.cost() + footprint.cost();
        if footprint.cost() > self.limit {
            self.remove(place);
        } else if footprint.cost() > old.cost() {
            self.make_room(0, now);
        }
    }

    /// Says whether it could.
    fn make_room(&mut self, bytes: usize, now: u64) -> bool {
        while self.used_bytes + self.tracker.bytes() + bytes > self.limit {
            let Some(place) = self.choose_victim(now) else { return false };
            let (Resident { key, footprint, usage, .. }, eligible) =
                (self.residents[place], self.len());
            if !self.is_expired(place, now) {
                let hash = self.hash(key);
                self.tracker.evicted(usage, || Victim { hash, bytes: footprint.bytes, eligible });
            }
            self.remove(place);
        }
        true
    }

    /// The first expired key that the probes meet, or else the lowest in rank.
    fn choose_victim(&mut self, now: u64) -> Option<usize> {
        let mut lowest = None;
        for _ in 0..PROBES.min(4 * self.len()) {
            let place = self.rng.random_range(0..self.len() as u32) as usize;
            let Resident { footprint, usage, .. } = self.residents[place];
            match self.victims {
                _ if self.is_expired(place, now) => return Some(place),
                Victims::None => continue,
                Victims::Volatile if footprint.deadline.is_none() => continue,
                Victims::Volatile | Victims::All => {}
            }
            let candidate = (self.tracker.rank(usage, || footprint), place);
            lowest = Some(lowest.map_or(candidate, |lowest| candidate.min(lowest)));
        }
        lowest.map(|(_, place)| place)
    }

    fn remove(&mut self, place: usize) {
        let removed = self.residents.swap_remove(place);
        self.places.remove(&removed.key);
        if let Some(moved) = self.residents.get(place) {
            self.places.insert(moved.key, place as u32);
        }
        self.used_bytes -= removed.footprint.cost();
        self.tracker.shrink_to(|| self.residents.len());
    }

    fn is_expired(&self, place: usize, now: u64) -> bool {
        self.residents[place].footprint.deadline.is_some_and(|deadline| deadline < now)
    }

    /// Sampled keys have bits in common, so policies get them mixed afresh.
    fn hash(&self, key: u64) -> u64 {
        self.places.hasher().hash_one(key)
    }
}
