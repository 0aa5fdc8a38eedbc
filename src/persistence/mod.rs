//! Keeping the keys across restarts: RDB snapshots and the append-only file.
//!
//! Each job runs on a thread of its own, in plain blocking code. Jobs that take a [`Snapshot`] or
//! replace the keys go one at a time, by a [`Turn`]. The [`keeper`] starts those that fall due.

pub mod aof;
pub mod keeper;
mod load;
mod outlet;
mod progress;
mod restore;
mod save;
mod scan;
mod snapshot;
mod status;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use shard::command::Error;

pub use self::load::{Loading, load};
use self::outlet::Outlet;
pub use self::progress::Progress;
pub use self::restore::{has_files, restore};
pub use self::save::save;
pub use self::scan::{Contents, scan};
pub use self::snapshot::{Purpose, Snapshot};
pub use self::status::{Job, Status};
use crate::config::Config;
use crate::server::Server;
use crate::threads::Locked;

pub struct Persistence {
    pub outlet: Outlet,
    pub status: Locked<Status>,
    is_loading: AtomicBool,
    has_save_failed: AtomicBool,
    has_aof_failed: AtomicBool,
    /// The changes that are not to keys, which no shard counts.
    other_changes: AtomicU64,
    is_keeper_wanted: Locked<bool>,
}

/// The right to run a job. Its outcome is noted before this is dropped.
pub struct Turn {
    pub server: &'static Server,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let persistence = &self.server.persistence;
        persistence.status.change(|status| (status.job, status.is_job_cancelled) = (None, false));
        persistence.wake_keeper();
    }
}

impl Persistence {
    /// Loading, until [`restore`] is done.
    pub fn new() -> Self {
        Self {
            outlet: Outlet::default(),
            status: Locked::new(Status::new()),
            is_loading: true.into(),
            has_save_failed: false.into(),
            has_aof_failed: false.into(),
            other_changes: 0.into(),
            is_keeper_wanted: Locked::default(),
        }
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.is_loading.load(SeqCst)
    }

    pub fn has_save_failed(&self) -> bool {
        self.has_save_failed.load(Relaxed)
    }

    pub fn has_aof_failed(&self) -> bool {
        self.has_aof_failed.load(Relaxed)
    }

    /// What writes are told while the disk fails.
    #[inline]
    pub fn refusal(&self, config: &Config) -> Option<Error> {
        if self.has_aof_failed() && config.appendonly {
            return Some(self.aof_refusal());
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

    #[cold]
    fn aof_refusal(&self) -> Error {
        Error::new(format!(
            "MISCONF Errors writing to the AOF file: {}",
            self.status.lock().aof_error
        ))
    }

    pub fn count_change(&self) {
        self.other_changes.fetch_add(1, Relaxed);
    }

    /// All changes since the start, given each shard's.
    pub fn changes(&self, of_shards: impl Iterator<Item = u64>) -> u64 {
        self.other_changes.load(Relaxed) + of_shards.sum::<u64>()
    }

    pub fn wake_keeper(&self) {
        self.is_keeper_wanted.change(|is_wanted| *is_wanted = true);
    }

    /// Waits for the turn for at most `patience`. The error is the job that still has it.
    pub fn take_turn(
        &self,
        server: &'static Server,
        job: Job,
        patience: Duration,
    ) -> Result<Turn, Job> {
        let mut status = self.status.lock_when(patience, |status| status.job.is_none());
        if let Some((other, _)) = status.job {
            return Err(other);
        }
        status.job = Some((job, Instant::now()));
        status.is_save_scheduled &= job != Job::Save;
        status.is_rewrite_scheduled &= job != Job::Rewrite;
        Ok(Turn { server })
    }

    /// Takes the turn, calling off any snapshot that is under way.
    pub fn seize_turn(&self, server: &'static Server, job: Job) -> Turn {
        loop {
            if let Ok(turn) = self.take_turn(server, job, Duration::from_millis(10)) {
                return turn;
            }
            self.status.change(|status| status.is_job_cancelled = status.job.is_some());
        }
    }

    pub fn is_job_cancelled(&self) -> bool {
        self.status.lock().is_job_cancelled
    }
}
