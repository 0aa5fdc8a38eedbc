//! The connected clients, as every thread sees them.

mod blocker;
mod client;
mod debtors;
pub mod events;
mod memory;
mod pause;
pub mod pubsub;
pub mod revocation;
pub mod tracking;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use dashmap::DashMap;
use shard::MAX_SHARDS;

pub use self::blocker::{Blocker, Deferred};
pub use self::client::{Activity, Client, Peer};
pub use self::debtors::Debtors;
use self::memory::MemoryCounts;
pub use self::memory::MemoryUse;
pub use self::pause::{Hold, Pause, PauseMode};
use self::pubsub::PubSub;
use self::tracking::Tracking;
use crate::base::{Counter, Locked};
use crate::config::SharedConfig;
use crate::handoff::Mailboxes;
use crate::net::Endpoints;

pub struct Clients {
    pub pubsub: PubSub,
    pub tracking: Tracking,
    mailboxes: Mailboxes,
    config: &'static SharedConfig,
    by_id: DashMap<u64, Arc<Client>>,
    last_id: AtomicU64,
    per_thread: [AtomicUsize; MAX_SHARDS],
    /// The sums over all clients.
    pub memory: MemoryCounts,
    /// Locked while clients are chosen for eviction.
    evicting: Locked<()>,
    /// What they held when that last grew, in steps between which the system is not asked for more.
    memory_step: AtomicUsize,
    /// Clients dropped to keep within `maxmemory-clients`.
    pub evictions: Counter,
    blocked: AtomicUsize,
    subscribers: AtomicUsize,
    watchers: AtomicUsize,
}

impl Clients {
    pub fn new(mailboxes: Mailboxes, config: &'static SharedConfig) -> Self {
        Self {
            pubsub: PubSub::default(),
            tracking: Tracking::default(),
            mailboxes,
            config,
            by_id: DashMap::new(),
            last_id: AtomicU64::new(0),
            per_thread: [const { AtomicUsize::new(0) }; _],
            memory: MemoryCounts::default(),
            evicting: Locked::default(),
            memory_step: AtomicUsize::new(0),
            evictions: Counter::default(),
            blocked: AtomicUsize::new(0),
            subscribers: AtomicUsize::new(0),
            watchers: AtomicUsize::new(0),
        }
    }

    pub fn len(&self) -> usize {
        (0..self.mailboxes.len()).map(|thread| self.on_thread(thread)).sum()
    }

    pub fn on_thread(&self, thread: usize) -> usize {
        self.per_thread[thread].load(Relaxed)
    }

    pub fn subscribers(&self) -> usize {
        self.subscribers.load(Relaxed)
    }

    pub fn watchers(&self) -> usize {
        self.watchers.load(Relaxed)
    }

    /// Only the client's own thread calls this.
    #[inline]
    pub fn set_roles(&self, client: &Client, is_subscriber: bool, is_watching: bool) {
        for (flag, count, is_set) in [
            (&client.is_subscriber, &self.subscribers, is_subscriber),
            (&client.is_watching, &self.watchers, is_watching),
        ] {
            if flag.load(Relaxed) != is_set {
                flag.store(is_set, Relaxed);
                if is_set {
                    count.fetch_add(1, Relaxed)
                } else {
                    count.fetch_sub(1, Relaxed)
                };
            }
        }
    }

    pub fn blocked(&self) -> usize {
        self.blocked.load(Relaxed)
    }

    pub fn set_blocker(&self, client: &Client, blocker: Option<Blocker>) {
        let mut activity = client.activity();
        match blocker {
            Some(_) => self.blocked.fetch_add(1, Relaxed),
            None => self.blocked.fetch_sub(1, Relaxed),
        };
        activity.blocker = blocker;
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.by_id.get(&id).map(|client| client.clone())
    }

    /// The clients that have not been killed, in the order they connected.
    pub fn list(&self) -> Vec<Arc<Client>> {
        let alive = self.by_id.iter().filter(|client| !client.is_killed());
        let mut clients: Vec<_> = alive.map(|client| client.clone()).collect();
        clients.sort_unstable_by_key(|client| client.id);
        clients
    }

    pub fn add(&self, thread: usize, endpoints: Endpoints) -> Arc<Client> {
        let client =
            Client::new(self.last_id.fetch_add(1, Relaxed) + 1, thread, endpoints, self.mailboxes);
        self.per_thread[thread].fetch_add(1, Relaxed);
        self.by_id.insert(client.id, client.clone());
        client
    }

    /// Only the client's present thread calls this.
    pub fn move_to(&self, client: &Client, thread: usize) {
        self.per_thread[thread].fetch_add(1, Relaxed);
        self.per_thread[client.thread.swap(thread, SeqCst)].fetch_sub(1, Relaxed);
    }

    pub fn remove(&self, client: &Client) {
        self.by_id.remove(&client.id);
        client.memory.clear(&self.memory);
        self.set_roles(client, false, false);
        self.per_thread[client.thread()].fetch_sub(1, Relaxed);
    }

    /// Only the client's own thread calls this. Returns whether its memory grew.
    #[inline]
    pub fn set_memory(&self, client: &Client, purpose: MemoryUse, bytes: usize) -> bool {
        client.memory.set(purpose, bytes, &self.memory)
    }

    /// Charges a client for a reply. The table is locked meanwhile, so no removed client is charged.
    pub(super) fn add_in_flight(&self, id: u64, bytes: usize) -> Option<Arc<Client>> {
        let client = self.by_id.get(&id)?;
        client.memory.add(MemoryUse::InFlight, bytes, &self.memory);
        Some(client.clone())
    }
}
