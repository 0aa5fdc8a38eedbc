//! A shard: its databases, budget and evictor, as one value that one thread holds at a time.

mod admission;
mod background;
mod collections;
mod compression;
mod databases;
mod dictionaries;
mod eviction;
mod expansion;
mod explaining;
mod fields;
mod history;
mod keys;
mod limits;
mod loading;
mod moving;
mod reading;
mod report;
mod sampling;
mod saving;
mod slots;
mod system;
mod walk;

use ahash::RandomState;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub(crate) use self::admission::{Change, Demand, Strictness, Write};
pub use self::collections::Draft;
use self::compression::Worklist;
pub use self::dictionaries::CompressionEstimate;
use self::expansion::Buffers;
pub use self::keys::{Deadline, Removal, Taken};
pub use self::limits::configure_all;
pub use self::loading::{LoadError, Loaded};
use self::moving::Departure;
pub use self::moving::{begin_move, end_move, move_step};
pub(crate) use self::moving::{fetch, position_of, sort_out};
pub use self::report::{CompressionReport, DatabaseReport, Report};
use self::saving::Saving;
pub use self::slots::{Node, SlotTraffic};
pub use self::walk::Walk;
use crate::budget::{Budget, Cause};
use crate::compress::Compressor;
use crate::evict::{Evictor, Tracker};
use crate::explain::Explainer;
use crate::forecast::Forecaster;
use crate::garbage::{Bin, Garbage};
use crate::journal::{Atomicity, Journal};
use crate::observe::{Class, Observers};
use crate::settings::Settings;
use crate::stats::Stats;
use crate::store::{Databases, ScanCursor};

/// Who decides which keys expire and which are evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The shard does.
    Master,
    /// What a master is while [`Settings::is_importing`]. It hides the keys that have expired, since
    /// the server that it is filled from may yet extend them.
    Importing,
    /// Its master does. Meanwhile it hides the keys that have expired, and by default has
    /// no limit.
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
    /// Present if there is a limit, even in a role in which it does not apply.
    budget: Option<Budget>,
    /// Whether the role lets the budget apply.
    is_limited: bool,
    /// The limit that the policy and the forecast go by. It moves with what the shard borrows.
    expected_limit: Option<u64>,
    /// The keys that the policy could evict when it last found all of them spared.
    has_only_spared_keys: Option<usize>,
    /// The databases that have a key larger than the limit, and how far they have been searched.
    oversized: Vec<(usize, ScanCursor)>,
    /// On a replica, the memory in use at which to look for such a key again.
    next_search_bytes: usize,
    /// What may be written before the system is asked for memory again.
    system_allowance: usize,
    /// The system had none when it was last asked, or a database is running out of handles.
    is_starved: bool,
    /// Whether reads pass over what has expired instead of removing it.
    pub(crate) hides_expired: bool,
    /// The atomicity that effects are recorded with during the work under way.
    pub(crate) atomicity: Atomicity,
    databases: Databases,
    tracker: Tracker,
    evictor: Evictor,
    compressor: Compressor,
    worklist: Worklist,
    buffers: Buffers,
    forecaster: Forecaster,
    explainer: Explainer,
    rng: SmallRng,
    garbage: Bin,
    /// Where a packed collection is changed.
    scratch: Vec<u8>,
    saving: Option<Saving>,
    /// Present while it has keys to give to other shards.
    departure: Option<Departure>,
    pub observers: Observers,
    pub(crate) journal: Journal,
    pub stats: Stats,
    pub node: Node,
}

impl Shard {
    /// `seed` keys the hash and all sampling. Times, here and everywhere, are Unix milliseconds.
    pub fn new(number: usize, settings: Settings, seed: u64, now: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let [a, b, c, d] = rng.random();
        let mut shard = Self {
            number,
            settings,
            role: Role::Master,
            now,
            horizon: now,
            budget: None,
            is_limited: true,
            expected_limit: settings.maxmemory,
            has_only_spared_keys: None,
            oversized: Vec::new(),
            next_search_bytes: 0,
            system_allowance: 0,
            is_starved: false,
            hides_expired: false,
            atomicity: Atomicity::Atomic,
            databases: Databases::new(RandomState::with_seeds(a, b, c, d)),
            tracker: Tracker::new(settings, SmallRng::from_rng(&mut rng), now),
            evictor: Evictor::new(SmallRng::from_rng(&mut rng)),
            compressor: Compressor::default(),
            worklist: Worklist::default(),
            buffers: Buffers::default(),
            forecaster: Forecaster::new(settings, now),
            explainer: Explainer::new(settings.explains, seed, now),
            rng,
            garbage: Bin::default(),
            scratch: Vec::new(),
            saving: None,
            departure: None,
            observers: Observers::default(),
            journal: Journal::default(),
            stats: Stats::default(),
            node: Node::default(),
        };
        shard.follow_role();
        shard.take_own_limit();
        shard.fit_explainer();
        shard
    }

    pub fn number(&self) -> usize {
        self.number
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Starts a round's work at the time `now`. Its effects are recorded only if `is_logged`.
    #[inline(always)]
    pub fn begin(&mut self, now: u64, is_logged: bool) {
        self.set_time(now);
        self.set_logged(is_logged);
    }

    #[inline(always)]
    pub fn set_logged(&mut self, is_logged: bool) {
        self.journal.is_on = is_logged;
    }

    /// Sets the [`Effect::order`](crate::Effect::order) of what is recorded next.
    #[inline(always)]
    pub fn set_order(&mut self, order: u32) {
        self.journal.order = order;
    }

    /// Moves the effects that it has recorded to the end of `journal`.
    #[inline(always)]
    pub fn take_effects(&mut self, journal: &mut Journal) {
        journal.absorb(&mut self.journal);
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn set_role(&mut self, role: Role) {
        if let Some(pool) = self.pool() {
            pool.end_load();
        }
        let old = std::mem::replace(&mut self.role, role);
        self.follow_role();
        self.update_horizon();
        match (old, role) {
            (Role::Replica, Role::Master) => self.shrink(Cause::Promotion),
            (Role::Replaying, Role::Master) => self.shrink(Cause::Load),
            _ => {}
        }
    }

    fn follow_role(&mut self) {
        if let Role::Master | Role::Importing = self.role {
            self.role = if self.settings.is_importing { Role::Importing } else { Role::Master };
        }
        self.hides_expired = matches!(self.role, Role::Replica | Role::Importing);
        self.is_limited = match self.role {
            Role::Master | Role::Importing => true,
            Role::Replica => !self.settings.replica_ignores_limit,
            Role::Replaying => false,
        };
    }

    /// While `is_shown`, no deadline counts as passed.
    pub(crate) fn show_expired(&mut self, is_shown: bool) {
        if is_shown {
            self.horizon = 0;
        } else {
            self.update_horizon();
        }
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
        if let Some(budget) = &mut self.budget {
            budget.update_ceiling();
        }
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
        self.databases.used_bytes() + self.tracker.bytes() + self.compressor.bytes()
    }

    /// Starts loading the buckets, then the records, of up to [`PREFETCH_WINDOW`](crate::PREFETCH_WINDOW) keys, each given
    /// with its database. Their cache misses then overlap instead of following one another.
    #[inline]
    pub fn prefetch<'k>(&mut self, keys: impl Iterator<Item = (usize, &'k [u8])>) {
        self.prefetch_during(keys, || {});
    }

    /// [`prefetch`](Self::prefetch) that calls `meanwhile` halfway, so that several shards' misses
    /// can overlap.
    #[inline]
    pub fn prefetch_during<'k>(
        &mut self,
        keys: impl Iterator<Item = (usize, &'k [u8])>,
        meanwhile: impl FnOnce(),
    ) {
        self.databases.prefetch(keys, meanwhile);
    }

    /// Whether its keys have changed, or a write has asked for room, since the last call.
    #[inline]
    pub fn take_has_changed(&mut self) -> bool {
        std::mem::take(&mut self.databases.has_changed)
    }

    #[inline(always)]
    pub(crate) fn notify(&mut self, class: Class, name: &'static str, db: usize, key: &[u8]) {
        self.observers.notify(&self.settings, class, name, db, key);
    }

    /// Hands over what was deleted lazily. Its bytes no longer count against the budget.
    #[inline]
    pub fn take_garbage(&mut self) -> Vec<Garbage> {
        self.settle_garbage();
        self.garbage.take()
    }

    #[inline]
    fn settle_garbage(&mut self) {
        if !self.garbage.is_settled() {
            self.garbage.settle(self.used_memory());
        }
    }

    /// Checks every running total against a recount, and panics if one is off.
    pub fn audit(&self) {
        self.databases.audit();
        self.compressor
            .audit(self.databases.iter().flat_map(|(_, database)| database.dictionaries()));
    }
}
