//! The append-only file, in the layout of Redis 7: a directory with a base snapshot, the files of
//! effects that follow it, and a manifest that lists them.
//!
//! Rounds append to a buffer in the [`Appender`]. One thread writes that and another syncs it, so a
//! disk that stalls delays no shard, and one system call serves every round that waits for it.

mod loading;
mod manifest;
mod rewriting;

use std::time::{Duration, Instant};

use log::info;

pub use self::loading::{load_single_file, resume};
pub use self::manifest::Manifest;
pub use self::rewriting::{is_rewrite_due, rewrite, rewrite_in};
use super::preempt_job;
use crate::base::spawn;
use crate::server::{Job, Server};

const SYNC_PERIOD: Duration = Duration::from_secs(1);

pub fn start_syncing(server: &'static Server) {
    let log = &server.log;
    spawn("aof-write", move || {
        loop {
            log.await_write_request();
            while log.write_aof() {}
        }
    });
    spawn("aof-sync", move || {
        let mut due_at = Instant::now();
        loop {
            log.await_sync_request(due_at.saturating_duration_since(Instant::now()));
            let is_due = Instant::now() >= due_at;
            if is_due {
                due_at = Instant::now() + SYNC_PERIOD;
            }
            log.tend_aof(is_due);
            if log.has_aof() && !server.config().appendonly {
                stop(server);
            }
        }
    });
}

fn stop(server: &Server) {
    server.log.flush_aof();
    if server.log.drop_aof_if(|_| true) {
        info!("stopped appending to the AOF");
    }
}

/// Gets every write so far onto the disk, by a rewrite if it cannot be appended.
pub fn finish(server: &'static Server) -> anyhow::Result<()> {
    server.shards.after_all_effects(|_| ());
    server.log.flush_aof();
    server.log.drop_aof_if(|aof| !aof.is_healthy());
    if server.log.is_aof_complete() {
        return Ok(());
    }
    rewrite(preempt_job(server, Job::Rewrite))
}
