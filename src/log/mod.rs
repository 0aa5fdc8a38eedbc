//! The log of effects, which feeds the append-only file and the replicas.
//!
//! ```text
//! journals ─▶ a Changeset for each round ─▶ Log, by ticket ─┬─▶ Appender: the AOF
//!                                                          └─▶ ReplicationStream: backlog, replicas
//! ```
//!
//! While anything wants the log, each round takes a ticket as it passes the gates, so tickets have
//! the order that the shards see. Rounds finish in any order, and the log keeps a changeset back until
//! the earlier ones have come. A client that wrote is answered only once its changeset is in the file.
//! Readers take the log's lock too, so nothing waits for a disk or a socket while that is locked.
//! `src/replay` is the way back, from such bytes to the shards.

mod aof;
mod appender;
mod backlog;
mod changeset;
mod position;
mod record;
mod stream;
#[cfg(test)]
mod tests;
mod wait;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;

pub use self::appender::Appender;
pub use self::changeset::{Changeset, Sealed};
pub use self::position::{MAX_OFFSET, Position, parse_id};
pub use self::stream::{Replica, ReplicationStream, Stage};
pub use self::wait::Copies;
use self::wait::Wait;
use crate::base::{Doorbell, Locked};
use crate::config::{Config, SyncPolicy};

/// Less than this waits for the end of a thread's turn, so that one write serves several rounds.
const ANNOUNCED_BYTES: usize = 16 << 10;

pub type Ticket = u64;
type Callback = Box<dyn FnOnce() + Send>;

pub struct Log {
    aof_guards: AtomicUsize,
    replica_guards: AtomicUsize,
    has_aof_failed: AtomicBool,
    next_ticket: CachePadded<AtomicU64>,
    state: Locked<State>,
    aof_writer: Doorbell,
    aof_syncer: Doorbell,
}

struct State {
    sinks: Sinks,
    early: BTreeMap<Ticket, Sealed>,
    /// Each is called once the changesets before its ticket are as safe as `appendfsync` asks. They
    /// are in the order of their tickets.
    withheld_replies: VecDeque<(Ticket, Callback)>,
    sync_policy: SyncPolicy,
    aof_error: String,
    /// What has been committed since the threads that write it were last woken.
    unannounced_bytes: usize,
}

/// Where effects go. Between two changesets is the only moment at which these can be seen or changed.
struct Sinks {
    aof: Option<Appender>,
    stream: ReplicationStream,
    waits: Vec<Wait>,
    /// The changesets before this one have been appended.
    due: Ticket,
}

/// Keeps the log on. It must exist before the round that it is first needed for is started.
pub struct LogGuard(&'static AtomicUsize);

impl LogGuard {
    pub fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for LogGuard {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Who waits for a round's replies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    Nobody,
    /// The round's effects, if it has any, are the server's own doing, such as expiry.
    Readers,
    /// At least one client that may have written.
    Writers,
}

/// Which of a round's replies must wait for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Withheld {
    Nothing,
    FromWriters,
    FromAll,
}

pub struct LogFigures {
    /// The size of the AOF, if it is complete.
    pub aof_bytes: Option<u64>,
    pub aof_buffer_bytes: usize,
    pub backlog_bytes: usize,
    pub backlog_start: Option<u64>,
    pub id: String,
    pub previous: Option<(String, u64)>,
    pub offset: u64,
    pub replicas: Vec<Replica>,
    pub good_replicas: usize,
}

impl Log {
    pub fn new(config: &Config) -> Self {
        let stream = ReplicationStream::new(config.into(), config.master.is_some());
        Self::over(stream, config.appendfsync)
    }

    fn over(stream: ReplicationStream, sync_policy: SyncPolicy) -> Self {
        Self {
            aof_guards: AtomicUsize::new(0),
            replica_guards: AtomicUsize::new(0),
            has_aof_failed: AtomicBool::new(false),
            next_ticket: CachePadded::default(),
            state: Locked::new(State {
                sinks: Sinks { aof: None, stream, waits: Vec::new(), due: 0 },
                early: BTreeMap::new(),
                withheld_replies: VecDeque::new(),
                sync_policy,
                aof_error: String::new(),
                unannounced_bytes: 0,
            }),
            aof_writer: Doorbell::default(),
            aof_syncer: Doorbell::default(),
        }
    }

    pub fn configure(&self, config: &Config) {
        self.change(|state| {
            state.sinks.stream.configure(config.into());
            state.sync_policy = config.appendfsync;
        });
        if !config.appendonly && self.has_aof() {
            self.aof_syncer.ring();
        }
    }

    pub fn guard_for_aof(&'static self) -> LogGuard {
        LogGuard::new(&self.aof_guards)
    }

    pub fn guard_for_replicas(&'static self) -> LogGuard {
        LogGuard::new(&self.replica_guards)
    }

    /// Numbers a round while its gates are locked. It must be committed: later ones wait for it.
    #[inline]
    pub fn take_ticket(&self) -> Option<Ticket> {
        let is_on = self.has_aof() || self.replica_guards.load(SeqCst) > 0;
        is_on.then(|| self.next_ticket.fetch_add(1, SeqCst))
    }

    /// Whether there is an AOF, or is about to be one.
    #[inline]
    pub fn has_aof(&self) -> bool {
        self.aof_guards.load(SeqCst) > 0
    }

    /// Puts a round's changeset in the log. If any replies are withheld, `release` is called when
    /// they may go out. [`wake_writers`](Self::wake_writers) must follow before the thread sleeps.
    pub fn commit(
        &self,
        ticket: Option<Ticket>,
        changeset: Sealed,
        audience: Audience,
        release: impl FnOnce() + Send + 'static,
    ) -> Withheld {
        let mut state = self.state.lock();
        state.unannounced_bytes += changeset.len();
        match ticket {
            None => changeset.apply(&mut state.sinks),
            Some(ticket) if ticket == state.sinks.due => state.append(changeset),
            Some(ticket) => _ = state.early.insert(ticket, changeset),
        }
        state.release_safe();
        let wants_write =
            state.unannounced_bytes >= ANNOUNCED_BYTES && state.announce(&self.aof_syncer);
        let unsafe_ticket =
            ticket.filter(|&ticket| state.sinks.aof.is_some() && ticket >= state.safe());
        let withheld = match (unsafe_ticket, audience) {
            (None, _) | (_, Audience::Nobody) => Withheld::Nothing,
            // Where nothing may be lost, nobody may be shown what a crash could still undo.
            _ if state.is_strict() => Withheld::FromAll,
            (_, Audience::Readers) => Withheld::Nothing,
            (_, Audience::Writers) => Withheld::FromWriters,
        };
        if let Some(ticket) = unsafe_ticket.filter(|_| withheld != Withheld::Nothing) {
            state.withhold(ticket + 1, Box::new(release));
        }
        drop(state);
        if wants_write {
            self.aof_writer.ring();
        }
        withheld
    }

    /// Has what was committed written to the file and the replicas.
    pub fn wake_writers(&self) {
        self.change(|_| ());
    }

    /// Calls `release` once every round that has started is safe.
    pub fn after_started_rounds(&self, release: impl FnOnce() + Send + 'static) {
        self.change(|state| state.withhold(self.next_ticket.load(SeqCst), Box::new(release)));
    }

    pub fn read_stream<R>(&self, read: impl FnOnce(&ReplicationStream) -> R) -> R {
        read(&self.state.lock().sinks.stream)
    }

    /// Changes the stream at once. [`Changeset::then`] does so at a round's place in the log.
    pub fn change_stream<R>(&self, change: impl FnOnce(&mut ReplicationStream) -> R) -> R {
        self.change(|state| change(&mut state.sinks.stream))
    }

    /// How many copies there are of all that is in the log. `wanted` says which kinds count.
    pub fn copies(&self, wanted: Copies) -> Copies {
        let Sinks { aof, stream, due, .. } = &self.state.lock().sinks;
        wanted.count(aof.as_ref(), stream, *due, stream.last_effect())
    }

    pub fn figures(&self) -> LogFigures {
        let Sinks { aof, stream, .. } = &self.state.lock().sinks;
        LogFigures {
            aof_bytes: aof.as_ref().and_then(Appender::listed_bytes),
            aof_buffer_bytes: aof.as_ref().map_or(0, Appender::buffer_bytes),
            backlog_bytes: stream.backlog().map_or(0, |backlog| backlog.bytes()),
            backlog_start: stream.backlog().map(|backlog| backlog.start()),
            id: stream.id().into(),
            previous: stream.previous().cloned(),
            offset: stream.offset(),
            replicas: stream.replicas().to_vec(),
            good_replicas: stream.good_replicas(),
        }
    }

    /// Whatever `change` appends or makes safe is passed on before this returns.
    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        state.release_safe();
        let wants_write = state.announce(&self.aof_syncer);
        drop(state);
        if wants_write {
            self.aof_writer.ring();
        }
        result
    }
}

impl State {
    /// Appends the changeset that is due, and those that waited for it.
    fn append(&mut self, changeset: Sealed) {
        let mut next = Some(changeset);
        while let Some(changeset) = next {
            changeset.apply(&mut self.sinks);
            self.sinks.due += 1;
            next = self.early.remove(&self.sinks.due);
        }
    }

    /// Releases the replies that need wait no longer.
    fn release_safe(&mut self) {
        let Sinks { aof, stream, waits, due } = &mut self.sinks;
        if let Some(aof) = aof {
            aof.advance(*due, stream.offset());
        }
        waits.retain_mut(|wait| wait.review(aof.as_ref(), stream));
        let safe = self.safe();
        while let Some((_, release)) = self.withheld_replies.pop_front_if(|reply| reply.0 <= safe) {
            release();
        }
    }

    /// Gets what was appended on its way. Returns whether the AOF's writer must be woken.
    fn announce(&mut self, aof_syncer: &Doorbell) -> bool {
        self.unannounced_bytes = 0;
        self.sinks.stream.wake_replicas();
        let Some(aof) = &self.sinks.aof else { return false };
        if aof.wants_sync_now(self.is_strict()) {
            aof_syncer.ring();
        }
        aof.wants_write()
    }

    fn withhold(&mut self, before: Ticket, release: Callback) {
        let place = self.withheld_replies.partition_point(|(ticket, _)| *ticket <= before);
        self.withheld_replies.insert(place, (before, release));
    }

    /// Whether replies wait until the effects before them are synced.
    fn is_strict(&self) -> bool {
        self.sync_policy == SyncPolicy::Always
            || self.sinks.aof.as_ref().is_some_and(Appender::is_closed)
    }

    /// The changesets before this one may be acknowledged. Writes that have met a failing disk are,
    /// as in Redis: they are kept for another try, and later ones are refused.
    fn safe(&self) -> Ticket {
        match &self.sinks.aof {
            Some(aof) if self.is_strict() => aof.synced().ticket,
            Some(aof) if aof.is_healthy() => aof.written().ticket,
            _ => self.sinks.due,
        }
    }
}
