//! The connected clients, as other threads see them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, MutexGuard};

use proto::{Account, Protocol, Reply};

use super::blocker::Blocker;
use super::memory::MemoryCounts;
use crate::acl::DEFAULT_USER;
use crate::base::{Locked, clock};
use crate::catalog::CommandInfo;
use crate::handoff::{Mailboxes, Message};
use crate::net::Endpoints;

/// A client that is another server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    Master,
    Replica,
}

pub struct Client {
    pub id: u64,
    pub thread: AtomicUsize,
    mailboxes: Mailboxes,
    pub endpoints: Endpoints,
    connected_at_ms: u64,
    activity: Locked<Activity>,
    /// What it counts against `maxmemory-clients`.
    pub memory: MemoryCounts,
    pub is_subscriber: AtomicBool,
    pub is_watching: AtomicBool,
    /// `CLIENT NO-EVICT`.
    pub no_evict: AtomicBool,
    /// The pools that must be repaid before its next command.
    pub debts: AtomicUsize,
    killed: AtomicBool,
    alerted: AtomicBool,
    /// Its node may have lost slots, or gone down.
    slots_changed: AtomicBool,
    /// Messages that it did not ask for, waiting behind its round.
    pushes: Locked<Reply>,
}

/// What `CLIENT LIST` shows. The client's thread updates it once a round.
#[derive(Clone, Default)]
pub struct Activity {
    /// Where the connection is in its thread's table.
    pub slot: usize,
    pub name: String,
    /// Who it logged in as, unless that is the default user.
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
    /// How many channels, patterns and shard channels it subscribes to.
    pub subscriptions: [usize; 3],
    pub last_command: Option<&'static CommandInfo>,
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
    pub fn new(id: u64, thread: usize, endpoints: Endpoints, mailboxes: Mailboxes) -> Arc<Self> {
        let now = clock::unix_ms();
        Arc::new(Self {
            id,
            thread: thread.into(),
            mailboxes,
            endpoints,
            connected_at_ms: now,
            activity: Locked::new(Activity { last_active_ms: now, ..Activity::default() }),
            memory: MemoryCounts::default(),
            is_subscriber: AtomicBool::new(false),
            is_watching: AtomicBool::new(false),
            no_evict: AtomicBool::new(false),
            debts: AtomicUsize::new(0),
            killed: AtomicBool::new(false),
            alerted: AtomicBool::new(false),
            slots_changed: AtomicBool::new(false),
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

    pub fn is_debtor(&self) -> bool {
        self.debts.load(SeqCst) > 0
    }

    /// A killed client is as good as gone: it runs no further command and is no longer listed.
    #[inline]
    pub fn is_killed(&self) -> bool {
        self.killed.load(Relaxed)
    }

    /// Has publishers pass over a client that has closed, until its subscriptions are gone.
    pub fn mark_closed(&self) {
        self.killed.store(true, Relaxed);
    }

    /// Has the client's thread close it. Returns false if that was already under way.
    pub fn kill(&self) -> bool {
        let first = !self.killed.swap(true, Relaxed);
        if first {
            self.alert();
        }
        first
    }

    /// Has the client's thread look at it: it is killed, has pushes, or can stop blocking.
    pub fn alert(&self) {
        if !self.alerted.swap(true, SeqCst) {
            self.mailboxes[self.thread()].send(Message::Alert(self.id));
        }
    }

    #[inline]
    pub fn take_alert(&self) -> bool {
        self.alerted.load(SeqCst) && self.alerted.swap(false, SeqCst)
    }

    /// Has its thread look at the slot map on its next alert.
    pub fn note_slot_change(&self) {
        self.slots_changed.store(true, SeqCst);
    }

    pub fn take_slot_change(&self) -> bool {
        self.slots_changed.load(SeqCst) && self.slots_changed.swap(false, SeqCst)
    }

    /// Sends it a message, which `write` finds set to its protocol.
    pub fn push(&self, write: impl FnOnce(&mut Reply)) {
        let mut pushes = self.pushes.lock();
        let start = pushes.mark();
        write(&mut pushes);
        // If the pushes have overflowed, the client's thread closes it when it takes them.
        pushes.shed_overflow(start);
        drop(pushes);
        self.alert();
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
