//! Keeping the keys across restarts: RDB snapshots and the append-only file.
//!
//! Jobs that take a [`Snapshot`] or replace the keys go one at a time, each under a [`JobGuard`], in
//! plain blocking code. One standing thread runs saves and rewrites, and the [`scheduler`] starts
//! those that fall due.

pub mod aof;
mod buffer;
mod load;
mod progress;
mod restore;
mod save;
mod scan;
pub mod scheduler;
mod snapshot;
mod status;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use shard::command::Error;

use self::buffer::SnapshotBuffer;
pub use self::load::{Loading, load};
pub use self::progress::Progress;
pub use self::restore::{has_files, remove_dump, restore};
use self::save::{SaveRequest, SaveWaiter, Stakes};
pub use self::save::{save, save_after_flush};
pub use self::scan::{Contents, scan};
pub use self::snapshot::{Purpose, Snapshot};
pub use self::status::{Job, Status};
use crate::config::Config;
use crate::effects::Log;
use crate::server::Server;
use crate::threads::{Doorbell, Executor, Locked};

pub struct Persistence {
    pub snapshot_buffer: SnapshotBuffer,
    pub status: Locked<Status>,
    is_loading: AtomicBool,
    has_save_failed: AtomicBool,
    /// The changes that are not to keys, which no shard counts.
    other_changes: AtomicU64,
    next_save: Locked<Option<SaveRequest>>,
    scheduler: Doorbell,
    executor: Executor,
}

/// The right to run a job. Its outcome is noted before this is dropped.
pub struct JobGuard {
    pub server: &'static Server,
}

impl JobGuard {
    /// Hands the job to the thread that runs saves and rewrites.
    pub fn run_in_background(self, job: impl FnOnce(Self) + Send + 'static) {
        self.server.persistence.executor.run(move || job(self));
    }
}

impl Drop for JobGuard {
    fn drop(&mut self) {
        let persistence = &self.server.persistence;
        persistence.status.change(|status| {
            status.job = None;
            status.is_job_cancelled = false;
            status.is_job_awaited = false;
        });
        persistence.wake_scheduler();
    }
}

impl Persistence {
    /// Loading, until [`restore`] is done.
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

    fn request_save(&self, stakes: Stakes, waiter: Option<SaveWaiter>) {
        let mut next = self.next_save.lock();
        let request = next.get_or_insert(SaveRequest { stakes, waiters: Vec::new() });
        request.stakes = request.stakes.max(stakes);
        request.waiters.extend(waiter);
        self.wake_scheduler();
    }

    /// Waits at most `patience` for the present job to end. The error is the job that still runs.
    pub fn start_job(
        &self,
        server: &'static Server,
        job: Job,
        patience: Duration,
    ) -> Result<JobGuard, Job> {
        let mut status = self.status.lock_when(patience, |status| status.job.is_none());
        if let Some((other, _)) = status.job {
            return Err(other);
        }
        status.job = Some((job, Instant::now()));
        status.is_save_scheduled &= job != Job::Save;
        status.is_rewrite_scheduled &= job != Job::Rewrite;
        Ok(JobGuard { server })
    }

    /// Starts a job, calling off any snapshot that is under way.
    pub fn preempt_job(&self, server: &'static Server, job: Job) -> JobGuard {
        loop {
            if let Ok(guard) = self.start_job(server, job, Duration::from_millis(10)) {
                return guard;
            }
            self.cancel_job();
        }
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
