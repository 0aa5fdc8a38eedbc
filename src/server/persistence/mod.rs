//! The state of persistence. The jobs that change it are in `src/persistence`.

mod buffer;
mod progress;
mod status;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use shard::command::Error;

use self::buffer::SnapshotBuffer;
pub use self::progress::Progress;
pub use self::status::{Job, RETRY_PAUSE, Status};
use crate::base::{Doorbell, Executor, Locked};
use crate::config::Config;
use crate::log::Log;

pub struct Persistence {
    pub snapshot_buffer: SnapshotBuffer,
    pub status: Locked<Status>,
    pub is_loading: AtomicBool,
    pub has_save_failed: AtomicBool,
    /// The changes that are not to keys, which no shard counts.
    other_changes: AtomicU64,
    pub next_save: Locked<Option<SaveRequest>>,
    pub scheduler: Doorbell,
    pub executor: Executor,
}

impl Persistence {
    /// The server counts as loading until start-up has restored its keys.
    pub fn new() -> Self {
        Self {
            snapshot_buffer: SnapshotBuffer::new(),
            status: Locked::new(Status::new()),
            is_loading: true.into(),
            has_save_failed: false.into(),
            other_changes: 0.into(),
            next_save: Locked::default(),
            scheduler: Doorbell::default(),
            executor: Executor::start("snapshot"),
        }
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.is_loading.load(SeqCst)
    }

    /// Whether some keys have yet to be loaded. Clients are kept out for a little longer.
    pub fn is_partly_loaded(&self) -> bool {
        self.is_loading() && !self.status.lock().has_loaded_all
    }

    pub fn has_save_failed(&self) -> bool {
        self.has_save_failed.load(Relaxed)
    }

    /// What writes are told while the disk fails.
    #[inline]
    pub fn refusal(&self, log: &Log, config: &Config) -> Option<Error> {
        if log.has_aof_failed() && config.appendonly {
            return Some(aof_refusal(log));
        }
        let stops = self.has_save_failed() && config.stops_on_save_error;
        (stops && !config.save_rules.is_empty()).then_some(Error::fixed(
            "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to \
             persist to disk. Commands that may modify the data set are disabled, because this \
             instance is configured to report errors during writes if RDB snapshotting fails \
             (stop-writes-on-bgsave-error option). Please check the Redis logs for details about \
             the RDB error.",
        ))
    }

    pub fn count_change(&self) {
        self.other_changes.fetch_add(1, Relaxed);
    }

    /// All changes since the start, given each shard's.
    pub fn changes(&self, of_shards: impl Iterator<Item = u64>) -> u64 {
        self.other_changes.load(Relaxed) + of_shards.sum::<u64>()
    }

    pub fn wake_scheduler(&self) {
        self.scheduler.ring();
    }

    pub fn schedule_save(&self) {
        self.status.lock().is_save_scheduled = true;
        self.wake_scheduler();
    }

    /// Schedules a save, and tells `waiter` how it went. The snapshot is cut after this call.
    pub fn after_next_save(&self, waiter: impl FnOnce(bool) + Send + 'static) {
        self.request_save(Stakes::Counted, Some(Box::new(waiter)));
    }

    pub fn request_save(&self, stakes: Stakes, waiter: Option<SaveWaiter>) {
        let mut next = self.next_save.lock();
        let request = next.get_or_insert(SaveRequest { stakes, waiters: Vec::new() });
        request.stakes = request.stakes.max(stakes);
        request.waiters.extend(waiter);
        self.wake_scheduler();
    }

    pub fn cancel_job(&self) {
        let mut status = self.status.lock();
        status.is_job_cancelled = status.job.is_some();
    }

    pub fn is_job_cancelled(&self) -> bool {
        self.status.lock().is_job_cancelled
    }
}

#[cold]
fn aof_refusal(log: &Log) -> Error {
    Error::new(format!("MISCONF Errors writing to the AOF file: {}", log.aof_error()))
}

/// A save that has been asked for and has yet to start.
pub struct SaveRequest {
    pub stakes: Stakes,
    pub waiters: Vec<SaveWaiter>,
}

/// Is told whether the save succeeded.
pub type SaveWaiter = Box<dyn FnOnce(bool) + Send>;

/// What comes of a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stakes {
    Logged,
    /// It shows in `INFO` too, and may stop writes.
    Counted,
}
