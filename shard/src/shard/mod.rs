//! A shard: its databases, budget and evictor, as one value that one thread holds at a time.

mod background;
mod budget;
mod collections;
mod databases;
mod fields;
mod history;
mod keys;
mod loading;
mod report;
mod sampling;
mod saving;

use ahash::RandomState;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub(crate) use self::budget::Demand;
pub use self::collections::Draft;
pub use self::keys::{Deadline, Removal, Taken};
pub use self::loading::{LoadError, Loaded};
pub use self::report::{DatabaseReport, Report, Stats};
use self::saving::Saving;
use crate::evict::{Evictor, Tracker};
use crate::forecast::Forecaster;
use crate::journal::{Bond, Journal};
use crate::observe::{Class, Observers};
use crate::settings::Settings;
use crate::store::Databases;
use crate::value::Object;

/// Something large that has left the shard and only waits to be dropped.
pub type Garbage = Box<dyn Send>;

/// Who decides which keys expire and which are evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The shard does.
    Master,
    /// Its master does. Meanwhile it hides the keys that have expired, and has no limit.
    Replica,
    /// It is applying another server's effects, or its own earlier ones. Nothing expires, is hidden,
    /// is evicted or is refused, since a later effect may need it.
    Replaying,
}

pub struct Shard {
    number: usize,
    settings: Settings,
    role: Role,
    now: u64,
    /// Deadlines before this have passed. It is `now`, except that none has while replaying.
    horizon: u64,
    /// `maxmemory`, if the role lets it apply.
    limit: Option<usize>,
    /// Whether reads pass over what has expired instead of removing it.
    pub(crate) hides_expired: bool,
    /// That of the effects of the work under way.
    pub(crate) bond: Bond,
    databases: Databases,
    tracker: Tracker,
    evictor: Evictor,
    forecaster: Forecaster,
    rng: SmallRng,
    garbage: Vec<Garbage>,
    /// Where a packed collection is changed.
    scratch: Vec<u8>,
    saving: Option<Saving>,
    pub observers: Observers,
    pub journal: Journal,
    pub stats: Stats,
}

impl Shard {
    /// `seed` keys the hash and all sampling. Times, here and everywhere, are Unix milliseconds.
    pub fn new(number: usize, settings: Settings, seed: u64, now: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let [a, b, c, d] = rng.random();
        Self {
            number,
            settings,
            role: Role::Master,
            now,
            horizon: now,
            limit: limit_of(&settings, Role::Master),
            hides_expired: false,
            bond: Bond::Atomic,
            databases: Databases::new(RandomState::with_seeds(a, b, c, d)),
            tracker: Tracker::new(settings, SmallRng::from_rng(&mut rng), now),
            evictor: Evictor::new(SmallRng::from_rng(&mut rng)),
            forecaster: Forecaster::new(settings, now),
            rng,
            garbage: Vec::new(),
            scratch: Vec::new(),
            saving: None,
            observers: Observers::default(),
            journal: Journal::default(),
            stats: Stats::default(),
        }
    }

    pub fn number(&self) -> usize {
        self.number
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes effect at once. Shrinking to a lower limit is background work.
    pub fn configure(&mut self, settings: Settings) {
        if settings.policy != self.settings.policy {
            self.evictor.forget_candidates();
        }
        self.settings = settings;
        self.limit = limit_of(&settings, self.role);
        self.tracker.configure(settings);
        self.forecaster.configure(settings, self.now);
        self.observers.limit_tracking(settings.max_tracked_keys);
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn set_role(&mut self, role: Role) {
        self.role = role;
        self.limit = limit_of(&self.settings, role);
        self.hides_expired = role == Role::Replica;
        self.update_horizon();
    }

    /// Counts the changes that commands have made to keys. Expiry and eviction are not among them.
    #[inline]
    pub fn changes(&self) -> u64 {
        self.observers.changes
    }

    pub fn now(&self) -> u64 {
        self.now
    }

    /// Sets the time for everything until the next call.
    #[inline]
    pub fn set_time(&mut self, now: u64) {
        self.now = now;
        self.update_horizon();
        self.tracker.advance(now);
    }

    #[inline]
    pub(crate) fn horizon(&self) -> u64 {
        self.horizon
    }

    #[inline]
    fn update_horizon(&mut self) {
        self.horizon = if self.role == Role::Replaying { 0 } else { self.now };
    }

    /// Exact, and O(1).
    #[inline]
    pub fn used_memory(&self) -> usize {
        self.databases.used_bytes() + self.tracker.bytes()
    }

    /// Starts loading the buckets, then the records, of up to [`PREFETCH_WINDOW`](crate::PREFETCH_WINDOW) keys, each given
    /// with its database. Their cache misses then overlap instead of following one another.
    #[inline]
    pub fn prefetch<'k>(&mut self, keys: impl Iterator<Item = (usize, &'k [u8])>) {
        self.databases.prefetch(keys);
    }

    #[inline(always)]
    pub(crate) fn notify(&mut self, class: Class, name: &'static str, db: usize, key: &[u8]) {
        self.observers.notify(&self.settings, class, name, db, key);
    }

    /// Hands over what was deleted lazily. Its bytes no longer count against the budget.
    #[inline]
    pub fn take_garbage(&mut self) -> Vec<Garbage> {
        std::mem::take(&mut self.garbage)
    }

    /// Checks every running total against a recount, and panics if one is off.
    pub fn audit(&self) {
        self.databases.iter().for_each(|(_, database)| database.audit());
        let recount: usize = self.databases.iter().map(|(_, database)| database.used_bytes()).sum();
        assert_eq!(recount + self.tracker.bytes(), self.used_memory());
    }
}

fn limit_of(settings: &Settings, role: Role) -> Option<usize> {
    settings.maxmemory.filter(|_| role == Role::Master).map(|bytes| bytes as usize)
}

#[inline]
fn dispose(garbage: &mut Vec<Garbage>, object: Option<Object>, lazily: bool) {
    if let Some(object) = object
        && lazily
        && object.is_slow_to_free()
    {
        garbage.push(Box::new(object));
    }
}
