//! Everything that follows changes to keys: `WATCH`, blocked clients, tracking and notifications.
//!
//! Every change passes [`Observers::changed`], which costs one test while nobody is looking. What
//! has to reach a client is queued as an [`Event`], in execution order, for the shard's holder.

mod blocking;
mod class;
mod key_table;
mod moving;
mod queue;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indexmap::IndexMap;

pub use self::blocking::{Wait, Waiter, serve_waiters};
pub use self::class::Class;
use self::key_table::KeyTable;
pub use self::queue::Interest;
use self::queue::Queue;
use crate::Settings;

/// One connection's watch over any number of keys. It is set when one of them changes.
pub type Watch = Arc<AtomicBool>;

/// The client id of changes that the server makes on its own.
pub const NO_CLIENT: u64 = 0;

const MAX_READERS: usize = 1 << 16;
/// The tracking table may take this much for each key that it may hold, and at least a megabyte.
const TRACKING_BYTES_PER_KEY: usize = 256;
const MIN_TRACKING_BYTES: usize = 1 << 20;

pub enum Event {
    Notification {
        name: &'static str,
        db: usize,
        key: Vec<u8>,
    },
    /// A key has changed. `readers` tracked it, and no longer do.
    Invalidation {
        key: Vec<u8>,
        readers: Vec<u64>,
        by: u64,
    },
    /// A key is no longer tracked, though it has not changed.
    Forgetting {
        key: Vec<u8>,
        readers: Vec<u64>,
    },
    /// Anything may have changed.
    Flush,
    /// A blocked client has its reply, or needs a loan to get it.
    Unblocking {
        client: u64,
    },
}

/// How many keys each kind of observer follows.
#[derive(Clone, Copy, Debug)]
pub struct ObservedKeys {
    pub watched: usize,
    pub awaited: usize,
    /// Awaited by a client that also wakes if the key is deleted.
    pub awaited_if_lost: usize,
    pub tracked: usize,
    pub tracking_bytes: usize,
}

#[derive(Default)]
pub struct Observers {
    /// Whether any of the following wants to hear of changes.
    active: bool,
    watches: KeyTable<Vec<Watch>>,
    waiters: KeyTable<Queue>,
    awaited_if_lost: usize,
    /// The change under way can serve no waiter.
    pub(crate) wakes_nobody: bool,
    /// Keys with waiters that have changed since those were last served.
    ready: VecDeque<(usize, Vec<u8>)>,
    /// The clients that have read each key, in whichever database.
    tracked: IndexMap<Box<[u8]>, Vec<u64>, ahash::RandomState>,
    tracking_bytes: usize,
    tracking_hand: usize,
    /// Report every change, for clients that track by prefix.
    broadcast: bool,
    pub(crate) events: Vec<Event>,
    /// The client whose command is running.
    pub(crate) actor: u64,
    pub(crate) changes: u64,
}

impl Observers {
    #[inline(always)]
    pub(crate) fn is_active(&self) -> bool {
        self.active
    }

    #[inline(always)]
    pub(crate) fn changed(&mut self, db: usize, key: &[u8]) {
        self.changes += 1;
        if self.active {
            self.tell_of_change(db, key, self.actor);
        }
    }

    pub(crate) fn tell_of_change(&mut self, db: usize, key: &[u8], by: u64) {
        self.trip(db, key);
        self.signal(db, key);
        let readers = if self.tracked.is_empty() { None } else { self.tracked.swap_remove(key) };
        if let Some(readers) = &readers {
            self.tracking_bytes -= tracking_bytes(key, readers);
        }
        if readers.is_some() || self.broadcast {
            let readers = readers.unwrap_or_default();
            self.events.push(Event::Invalidation { key: key.to_vec(), readers, by });
        }
        self.review();
    }

    /// A whole database was flushed or swapped. `affects` says whether a key was or is in it.
    pub(crate) fn replaced_database(&mut self, db: usize, affects: impl Fn(&[u8]) -> bool) {
        let keys = self.watches.keys(db).chain(self.waiters.keys(db));
        for key in keys.filter(|key| affects(key)).map(<[u8]>::to_vec).collect::<Vec<_>>() {
            self.trip(db, &key);
            self.signal(db, &key);
        }
        self.review();
    }

    /// Sends a keyspace notification, if its class is turned on.
    #[inline(always)]
    pub(crate) fn notify(
        &mut self,
        settings: &Settings,
        class: Class,
        name: &'static str,
        db: usize,
        key: &[u8],
    ) {
        if settings.notified.intersects(class) {
            self.events.push(Event::Notification { name, db, key: key.to_vec() });
        }
    }

    pub(crate) fn counts(&self) -> ObservedKeys {
        ObservedKeys {
            watched: self.watches.len(),
            awaited: self.waiters.len(),
            awaited_if_lost: self.awaited_if_lost,
            tracked: self.tracked.len(),
            tracking_bytes: self.tracking_bytes,
        }
    }

    fn review(&mut self) {
        self.active = self.broadcast
            || !(self.watches.is_empty() && self.waiters.is_empty() && self.tracked.is_empty());
    }

    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Whether they should be passed on without waiting for the end of a transaction or a script.
    #[inline]
    pub fn has_many_events(&self) -> bool {
        self.events.len() >= 1024
    }

    pub fn take_events(&mut self) -> impl Iterator<Item = Event> {
        std::mem::take(&mut self.events).into_iter()
    }
}

/// `WATCH`.
impl Observers {
    pub fn watch(&mut self, db: usize, key: &[u8], watch: &Watch) {
        self.watches.get_or_default(db, key).push(watch.clone());
        self.active = true;
    }

    pub fn unwatch(&mut self, db: usize, key: &[u8], watch: &Watch) {
        self.watches.retain_at(db, key, |watches| {
            watches.retain(|other| !Arc::ptr_eq(other, watch));
            !watches.is_empty()
        });
        self.review();
    }

    fn trip(&mut self, db: usize, key: &[u8]) {
        self.watches.retain_at(db, key, |watches| {
            watches.iter().for_each(|watch| watch.store(true, Ordering::Relaxed));
            false
        });
    }
}

/// `CLIENT TRACKING`.
impl Observers {
    /// Notes that `client` has read `key`. Past `max_keys`, or the memory that so many may take,
    /// other keys are invalidated instead of being remembered.
    pub(crate) fn track(&mut self, key: &[u8], client: u64, max_keys: usize) {
        let readers = self.tracked.entry(key.into()).or_default();
        if !readers.is_empty() {
            self.tracking_bytes -= tracking_bytes(key, readers);
        }
        // Clients that have left stay listed until the key changes, which it may never do.
        if readers.len() == MAX_READERS {
            self.events
                .push(Event::Forgetting { key: key.into(), readers: std::mem::take(readers) });
        }
        if let Err(at) = readers.binary_search(&client) {
            readers.insert(at, client);
        }
        self.tracking_bytes += tracking_bytes(key, readers);
        self.active = true;
        self.limit_tracking(max_keys);
    }

    pub(crate) fn limit_tracking(&mut self, max_keys: usize) {
        let max_bytes = max_keys.saturating_mul(TRACKING_BYTES_PER_KEY).max(MIN_TRACKING_BYTES);
        while self.tracked.len() > max_keys || self.tracking_bytes > max_bytes {
            // Going round the table spreads the loss over old and new keys alike.
            self.tracking_hand = (self.tracking_hand + 1) % self.tracked.len();
            let Some((key, readers)) = self.tracked.swap_remove_index(self.tracking_hand) else {
                break;
            };
            self.tracking_bytes -= tracking_bytes(&key, &readers);
            self.events.push(Event::Forgetting { key: key.into(), readers });
        }
    }

    /// One shard announces a flush for all. Clients then drop everything, whichever shard it is from.
    pub fn announce_flush(&mut self) {
        self.events.push(Event::Flush);
    }

    pub(crate) fn forget_tracked(&mut self) {
        self.tracked = IndexMap::default();
        self.tracking_bytes = 0;
        self.review();
    }

    pub fn is_broadcasting(&self) -> bool {
        self.broadcast
    }

    pub fn set_broadcast(&mut self, broadcast: bool) {
        self.broadcast = broadcast;
        self.review();
    }
}

/// About what one key takes in the tracking table.
fn tracking_bytes(key: &[u8], readers: &[u64]) -> usize {
    const OVERHEAD_BYTES: usize = 96;
    OVERHEAD_BYTES + key.len() + size_of_val(readers)
}
