//! The connected clients, as other threads see them.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, MutexGuard};

use dashmap::DashMap;
use proto::{Account, Protocol, Reply};

use super::client_memory::{Holding, Holdings};
use super::{Blocker, Server};
use crate::acl::DEFAULT_USER;
use crate::clock;
use crate::commands::Entry;
use crate::config::printable_path;
use crate::engine::Message;
use crate::threads::Locked;

#[derive(Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(Arc<Path>),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => f.write_str(&printable_path(path)),
        }
    }
}

/// The two ends of a connection.
#[derive(Clone)]
pub struct Endpoints {
    pub peer: Address,
    pub local: Address,
    pub fd: i32,
    /// The shard whose own port it came to.
    pub shard: Option<usize>,
}

/// A client that is another server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Master,
    Replica,
}

pub struct Client {
    pub id: u64,
    thread: AtomicUsize,
    pub endpoints: Endpoints,
    pub connected_at_ms: u64,
    activity: Locked<Activity>,
    /// What it counts against `maxmemory-clients`.
    pub memory: Holdings,
    is_subscriber: AtomicBool,
    is_watching: AtomicBool,
    /// `CLIENT NO-EVICT`.
    pub no_evict: AtomicBool,
    /// The pools that must be repaid before its next command.
    pub debts: AtomicUsize,
    killed: AtomicBool,
    alerted: AtomicBool,
    /// Messages that it did not ask for, waiting behind its round.
    pushes: Locked<Reply>,
}

/// What `CLIENT LIST` shows. The client's thread updates it once a round.
#[derive(Clone, Default)]
pub struct Activity {
    /// Where the connection is in its thread's table.
    pub slot: usize,
    pub name: String,
    /// Unless it is the default user.
    pub user: Option<Arc<str>>,
    pub lib_name: String,
    pub lib_version: String,
    pub db: usize,
    pub protocol: Protocol,
    pub no_touch: bool,
    pub is_import_source: bool,
    /// What it is blocked in.
    pub blocker: Option<Blocker>,
    pub peer: Option<Peer>,
    /// How many commands its open transaction has queued.
    pub queued: Option<usize>,
    pub watched_keys: usize,
    /// Its channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    pub last_command: Option<&'static Entry>,
    pub last_active_ms: u64,
    pub commands: u64,
    pub net_input_bytes: u64,
    pub net_output_bytes: u64,
    pub query_bytes: usize,
    pub output_bytes: usize,
    pub output_buffers: usize,
}

impl Activity {
    pub fn user_name(&self) -> &str {
        self.user.as_deref().unwrap_or(DEFAULT_USER)
    }

    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}

impl Client {
    pub fn new(id: u64, thread: usize, endpoints: Endpoints) -> Arc<Self> {
        let now = clock::unix_ms();
        Arc::new(Self {
            id,
            thread: thread.into(),
            endpoints,
            connected_at_ms: now,
            activity: Locked::new(Activity { last_active_ms: now, ..Activity::default() }),
            memory: Holdings::default(),
            is_subscriber: AtomicBool::new(false),
            is_watching: AtomicBool::new(false),
            no_evict: AtomicBool::new(false),
            debts: AtomicUsize::new(0),
            killed: AtomicBool::new(false),
            alerted: AtomicBool::new(false),
            pushes: Locked::default(),
        })
    }

    /// The shard thread that serves it at present.
    pub fn thread(&self) -> usize {
        self.thread.load(SeqCst)
    }

    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock()
    }

    pub fn age_seconds(&self, now_ms: u64) -> u64 {
        now_ms.saturating_sub(self.connected_at_ms) / 1000
    }

    pub fn is_subscriber(&self) -> bool {
        self.is_subscriber.load(Relaxed)
    }

    /// A killed client is as good as gone: it runs no further command and is no longer listed.
    pub fn is_debtor(&self) -> bool {
        self.debts.load(SeqCst) > 0
    }

    #[inline]
    pub fn is_killed(&self) -> bool {
        self.killed.load(Relaxed)
    }

    /// For a client that has closed, and whose subscriptions outlive it for a moment.
    pub fn mark_closed(&self) {
        self.killed.store(true, Relaxed);
    }

    /// Has the client's thread close it. Returns false if that was already under way.
    pub fn kill(self: &Arc<Self>, server: &Server) -> bool {
        let first = !self.killed.swap(true, Relaxed);
        if first {
            self.alert(server);
        }
        first
    }

    /// Has the client's thread look at it: it is killed, has pushes, or can stop blocking.
    pub fn alert(self: &Arc<Self>, server: &Server) {
        if !self.alerted.swap(true, SeqCst) {
            server.mailboxes[self.thread()].send(Message::Alert(self.clone()));
        }
    }

    #[inline]
    pub fn take_alert(&self) -> bool {
        self.alerted.load(SeqCst) && self.alerted.swap(false, SeqCst)
    }

    /// Sends it a message, which `write` finds set to its protocol.
    pub fn push(self: &Arc<Self>, server: &Server, write: impl FnOnce(&mut Reply)) {
        let mut pushes = self.pushes.lock();
        let start = pushes.mark();
        write(&mut pushes);
        // Its thread closes it on finding that they overflowed.
        pushes.shed_overflow(start);
        drop(pushes);
        self.alert(server);
    }

    pub fn charge_pushes_to(&self, account: Account) {
        self.pushes.lock().charge_to(Some(account));
    }

    pub fn set_protocol(&self, protocol: Protocol) {
        self.pushes.lock().set_protocol(protocol);
    }

    pub fn take_pushes(&self) -> Reply {
        let mut pushes = self.pushes.lock();
        let mut empty = Reply::default();
        empty.set_protocol(pushes.protocol());
        empty.charge_to(pushes.account());
        std::mem::replace(&mut pushes, empty)
    }
}

pub struct Clients {
    by_id: DashMap<u64, Arc<Client>>,
    last_id: AtomicU64,
    per_thread: Vec<AtomicUsize>,
    /// The sums over all clients.
    pub memory: Holdings,
    /// Held while clients are chosen for eviction.
    pub(super) evicting: Locked<()>,
    blocked: AtomicUsize,
    subscribers: AtomicUsize,
    watchers: AtomicUsize,
}

impl Clients {
    pub fn new(threads: usize) -> Self {
        Self {
            by_id: DashMap::new(),
            last_id: AtomicU64::new(0),
            per_thread: (0..threads).map(|_| AtomicUsize::new(0)).collect(),
            memory: Holdings::default(),
            evicting: Locked::default(),
            blocked: AtomicUsize::new(0),
            subscribers: AtomicUsize::new(0),
            watchers: AtomicUsize::new(0),
        }
    }

    pub fn len(&self) -> usize {
        (0..self.per_thread.len()).map(|thread| self.on_thread(thread)).sum()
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

    /// In the order they connected.
    pub fn list(&self) -> Vec<Arc<Client>> {
        let alive = self.by_id.iter().filter(|client| !client.is_killed());
        let mut clients: Vec<_> = alive.map(|client| client.clone()).collect();
        clients.sort_unstable_by_key(|client| client.id);
        clients
    }

    pub fn add(&self, thread: usize, endpoints: Endpoints) -> Arc<Client> {
        let client = Client::new(self.last_id.fetch_add(1, Relaxed) + 1, thread, endpoints);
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
    pub fn set_memory(&self, client: &Client, holding: Holding, bytes: usize) -> bool {
        client.memory.set(holding, bytes, &self.memory)
    }

    /// The table's entry is held meanwhile, so nothing is added to a client that has been removed.
    pub(super) fn add_in_flight(&self, id: u64, bytes: usize) -> Option<Arc<Client>> {
        let client = self.by_id.get(&id)?;
        client.memory.add(Holding::InFlight, bytes, &self.memory);
        Some(client.clone())
    }
}
