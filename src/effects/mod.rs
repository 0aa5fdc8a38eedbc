//! The log of effects, which feeds the append-only file and the replicas.
//!
//! ```text
//! journals ─▶ a LogEntry for each round ─▶ Log, by ticket ─┬─▶ Appender: the AOF
//!                                                          └─▶ History: backlog, replicas
//! ```
//!
//! While anything wants the log, each round takes a ticket as it passes the gates, so tickets have
//! the order that the shards see. Rounds finish in any order, and the log holds an entry back until
//! the earlier ones have come. A round that wrote is answered only once its entry is in the file.
//! [`replay`] is the way back, from such bytes to the shards.

mod entry;
mod record;
pub mod replay;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_utils::CachePadded;

pub use self::entry::{LogEntry, Sealed};
use crate::persistence::aof::Appender;
use crate::replication::{History, Wait};
use crate::threads::Locked;

pub type Ticket = u64;
type Callback = Box<dyn FnOnce() + Send>;

/// Where effects go. Between two entries is the only moment at which these can be seen or changed.
pub struct Sinks {
    pub aof: Option<Appender>,
    pub history: History,
    pub waits: Vec<Wait>,
    /// The entries before this one have been appended.
    pub due: Ticket,
}

pub struct Log {
    aof_demands: AtomicUsize,
    replica_demands: AtomicUsize,
    next_ticket: CachePadded<AtomicU64>,
    /// Only the thread that syncs the AOF waits for it to change.
    state: Locked<State>,
}

struct State {
    sinks: Sinks,
    early: BTreeMap<Ticket, Sealed>,
    /// Each is called once the entries before its ticket are as safe as `appendfsync` asks.
    held_replies: Vec<(Ticket, Callback)>,
}

/// Keeps the log on. It must exist before the round that it is first needed for is started.
pub struct Demand(&'static AtomicUsize);

impl Demand {
    fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for Demand {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Log {
    pub fn new(history: History) -> Self {
        let sinks = Sinks { aof: None, history, waits: Vec::new(), due: 0 };
        let state = State { sinks, early: BTreeMap::new(), held_replies: Vec::new() };
        Self {
            aof_demands: AtomicUsize::new(0),
            replica_demands: AtomicUsize::new(0),
            next_ticket: CachePadded::default(),
            state: Locked::new(state),
        }
    }

    pub fn demand_for_aof(&'static self) -> Demand {
        Demand::new(&self.aof_demands)
    }

    pub fn demand_for_replicas(&'static self) -> Demand {
        Demand::new(&self.replica_demands)
    }

    /// For a round that holds its gates. It must be committed, since all later ones wait for it.
    #[inline]
    pub fn take_ticket(&self) -> Option<Ticket> {
        let is_on = self.has_aof() || self.replica_demands.load(SeqCst) > 0;
        is_on.then(|| self.next_ticket.fetch_add(1, SeqCst))
    }

    /// Whether there is an AOF, or is about to be one.
    #[inline]
    pub fn has_aof(&self) -> bool {
        self.aof_demands.load(SeqCst) > 0
    }

    /// Puts a round's entry in the log. Returns whether its replies may go out now; if not,
    /// `release` is called when they may.
    pub fn commit(
        &self,
        ticket: Option<Ticket>,
        entry: Sealed,
        release: impl FnOnce() + Send + 'static,
    ) -> bool {
        let (mut state, has_written) = (self.state.lock(), entry.has_written());
        match ticket {
            None => entry.apply(&mut state.sinks),
            Some(ticket) if ticket == state.sinks.due => state.append(entry),
            Some(ticket) => _ = state.early.insert(ticket, entry),
        }
        self.pass_on(&mut state);
        // Where nothing may be lost, nobody may be shown what a crash could still undo.
        let must_wait = state.sinks.aof.as_ref().is_some_and(|aof| has_written || aof.is_strict());
        let Some(ticket) = ticket.filter(|&ticket| must_wait && ticket >= state.safe()) else {
            return true;
        };
        state.held_replies.push((ticket + 1, Box::new(release)));
        false
    }

    /// Calls `release` once every round that has started is safe.
    pub fn after_started_rounds(&self, release: impl FnOnce() + Send + 'static) {
        let mut state = self.state.lock();
        state.held_replies.push((self.next_ticket.load(SeqCst), Box::new(release)));
        self.pass_on(&mut state);
    }

    /// For what need not take its turn among the rounds. Whatever `work` appends or makes safe is
    /// passed on before this returns.
    pub fn with<R>(&self, work: impl FnOnce(&mut Sinks) -> R) -> R {
        let mut state = self.state.lock();
        let result = work(&mut state.sinks);
        self.pass_on(&mut state);
        result
    }

    /// Sleeps until the AOF must be synced at once, or for `timeout`.
    pub fn await_sync_request(&self, timeout: Duration) {
        let is_urgent = |state: &State| state.sinks.aof.as_ref().is_some_and(Appender::is_urgent);
        drop(self.state.lock_when(timeout, is_urgent));
    }

    /// Gets what was appended on its way, and releases the replies that waited for it.
    fn pass_on(&self, state: &mut State) {
        if let Some(aof) = &mut state.sinks.aof {
            aof.flush(state.sinks.due, state.sinks.history.offset);
            if aof.is_urgent() {
                self.state.notify();
            }
        }
        state.sinks.history.wake_replicas();
        let mut waits = std::mem::take(&mut state.sinks.waits);
        waits.retain_mut(|wait| wait.review(&state.sinks));
        state.sinks.waits = waits;
        let safe = state.safe();
        for (_, release) in state.held_replies.extract_if(.., |(ticket, _)| *ticket <= safe) {
            release();
        }
    }
}

impl State {
    /// Appends the entry that is due, and those that waited for it.
    fn append(&mut self, entry: Sealed) {
        let mut next = Some(entry);
        while let Some(entry) = next {
            entry.apply(&mut self.sinks);
            self.sinks.due += 1;
            next = self.early.remove(&self.sinks.due);
        }
    }

    /// The entries before this one may be acknowledged.
    fn safe(&self) -> Ticket {
        let strict = self.sinks.aof.as_ref().filter(|aof| aof.is_strict());
        strict.map_or(self.sinks.due, |aof| aof.synced().ticket)
    }
}
