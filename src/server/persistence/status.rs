//! What persistence is doing and has done.

use std::time::{Duration, Instant};

use shard::Loaded;

use super::progress::Progress;
use crate::base::clock;

/// A disk that fails is not tried again at once.
pub const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    Save,
    Rewrite,
    /// A snapshot for a replica.
    Sync,
    Load,
}

#[derive(Clone, Default)]
pub struct Status {
    /// The job that runs, and since when.
    pub job: Option<(Job, Instant)>,
    pub is_job_cancelled: bool,
    /// A client waits for its outcome, so a flush must not call it off.
    pub is_job_awaited: bool,
    /// It began by preempting, so no other job may preempt it.
    pub has_job_preempted: bool,
    pub is_save_scheduled: bool,
    pub is_rewrite_scheduled: bool,
    pub saves: Runs,
    pub rewrites: Runs,
    /// The Unix time and the count of changes at the last good snapshot, or else at the start.
    pub saved_at: Duration,
    pub saved_changes: u64,
    pub loading: Option<Progress>,
    pub loaded: Loaded,
    pub has_loaded_all: bool,
    /// The size of the AOF after its last rewrite.
    pub aof_base_bytes: u64,
}

/// The runs of one kind of job.
#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub count: u64,
    pub last_duration: Option<Duration>,
    /// How many of the latest have failed, and when the last of those ended.
    pub failures: u32,
    pub failed_at: Option<Instant>,
}

impl Status {
    pub fn new() -> Self {
        Self { saved_at: clock::since_epoch(), ..Self::default() }
    }

    /// For how long this job has run.
    pub fn running(&self, wanted: Job) -> Option<Duration> {
        self.job.filter(|(job, _)| *job == wanted).map(|(_, since)| since.elapsed())
    }
}

impl Runs {
    pub fn note(&mut self, started: Instant, has_failed: bool) {
        self.count += 1;
        self.last_duration = Some(started.elapsed());
        self.failures = if has_failed { self.failures + 1 } else { 0 };
        self.failed_at = has_failed.then(Instant::now);
    }

    pub fn may_retry(&self, pause: Duration) -> bool {
        self.failed_at.is_none_or(|at| at.elapsed() >= pause)
    }
}
