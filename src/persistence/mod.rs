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

use std::time::{Duration, Instant};

pub use self::load::{Loading, load};
pub use self::restore::{has_files, remove_dump, restore};
pub use self::save::{save, save_after_flush};
pub use self::scan::{Contents, scan};
pub use self::snapshot::{Purpose, Snapshot};
use crate::server::{Job, Server, Status};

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
            status.has_job_preempted = false;
        });
        persistence.wake_scheduler();
    }
}

/// Waits at most `patience` for the present job to end. The error is the job that still runs.
pub fn start_job(server: &'static Server, job: Job, patience: Duration) -> Result<JobGuard, Job> {
    let mut status = server.persistence.status.lock_when(patience, |status| status.job.is_none());
    claim(server, &mut status, job)
}

/// Starts a job, calling off any snapshot that is under way. It waits for one that was itself
/// started this way, such as the last save of a server that is stopping.
pub fn preempt_job(server: &'static Server, job: Job) -> JobGuard {
    const ASK_EVERY: Duration = Duration::from_millis(10);
    loop {
        let mut status = server.persistence.status.lock_when(ASK_EVERY, |it| it.job.is_none());
        if let Ok(guard) = claim(server, &mut status, job) {
            status.has_job_preempted = true;
            return guard;
        }
        status.is_job_cancelled |= !status.has_job_preempted;
    }
}

fn claim(server: &'static Server, status: &mut Status, job: Job) -> Result<JobGuard, Job> {
    if let Some((other, _)) = status.job {
        return Err(other);
    }
    status.job = Some((job, Instant::now()));
    status.is_save_scheduled &= job != Job::Save;
    status.is_rewrite_scheduled &= job != Job::Rewrite;
    Ok(JobGuard { server })
}
