//! Keeping the keys across restarts: RDB snapshots and the append-only file.
//!
//! Jobs that take a [`Snapshot`] or replace the keys go one at a time, each under a [`JobGuard`], in
//! plain blocking code. One standing thread runs saves and rewrites, and the [`scheduler`] starts
//! those that fall due.

pub mod aof;
mod load;
mod restore;
mod save;
pub mod scan;
pub mod scheduler;
mod snapshot;

pub use self::load::{Loading, load};
pub use self::restore::{has_files, remove_dump, restore};
pub use self::save::{save, save_after_flush};
pub use self::scan::{Contents, scan};
pub use self::snapshot::{Purpose, Snapshot};
use crate::server::Server;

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
