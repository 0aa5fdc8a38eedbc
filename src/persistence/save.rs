//! Writing snapshots to files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Context;
use log::{info, warn};

use super::{JobGuard, Purpose, Snapshot};
use crate::base::{clock, files};
use crate::config::printable_path;
use crate::server::{Job, SaveWaiter, Server, Stakes};

const BYTES_PER_SYNC: usize = 2 << 20;

/// Replaces the snapshot on the disk after `FLUSHALL`, so that no crash brings the keys back.
/// Returns whether the client must wait, in which case `release` is called once that is over.
pub fn save_after_flush(server: &Server, release: Option<impl FnOnce() + Send + 'static>) -> bool {
    let (config, persistence) = (server.config(), &server.persistence);
    if config.save_rules.is_empty() || persistence.is_loading() {
        return false;
    }
    // A start would not read the snapshot while there is an AOF.
    let release = release.filter(|_| !config.appendonly);
    let must_wait = release.is_some();
    if must_wait && !server.shutdown.is_under_way() {
        let mut status = persistence.status.lock();
        let is_obsolete = matches!(status.job, Some((Job::Save | Job::Sync, _)));
        status.is_job_cancelled |= is_obsolete && !status.is_job_awaited;
    }
    let waiter = release.map(|release| Box::new(|_| release()) as SaveWaiter);
    persistence.request_save(Stakes::Logged, waiter);
    must_wait
}

/// Saves for the rules, and for all who have asked since the last such save.
pub(super) fn save_as_requested(guard: JobGuard) {
    let persistence = &guard.server.persistence;
    let mut status = persistence.status.lock();
    let request = persistence.next_save.lock().take();
    // No flush so far is later than its snapshot. A job that preempts it will ask again.
    status.is_job_cancelled = false;
    status.is_job_awaited = request.as_ref().is_some_and(|request| !request.waiters.is_empty());
    drop(status);
    let stakes = request.as_ref().map_or(Stakes::Counted, |request| request.stakes);
    let is_saved = save_at(stakes, guard, None).is_ok();
    request.into_iter().flat_map(|request| request.waiters).for_each(|waiter| waiter(is_saved));
}

/// Replaces `dbfilename` with a snapshot that has `begun`, or else with a new one.
pub fn save(guard: JobGuard, begun: Option<Snapshot>) -> anyhow::Result<()> {
    save_at(Stakes::Counted, guard, begun)
}

fn save_at(stakes: Stakes, guard: JobGuard, begun: Option<Snapshot>) -> anyhow::Result<()> {
    let (server, persistence, started) = (guard.server, &guard.server.persistence, Instant::now());
    let snapshot = begun.unwrap_or_else(|| {
        server.shards.borrow_all(move |all| Snapshot::begin(server, all, Purpose::Dump)).wait()
    });
    let (config, changes) = (server.config(), snapshot.changes);
    let saved = write_file(snapshot, &config.dir.join(&config.dbfilename));
    let mut status = persistence.status.lock();
    if saved.is_ok() {
        (status.saved_at, status.saved_changes) = (clock::since_epoch(), changes);
    }
    if saved.is_ok() || (stakes == Stakes::Counted && !status.is_job_cancelled) {
        status.saves.note(started, saved.is_err());
        persistence.has_save_failed.store(saved.is_err(), Relaxed);
    }
    drop(status);
    match &saved {
        Ok(()) => info!("saved {} in {:.2?}", config.dbfilename, started.elapsed()),
        Err(error) => warn!("{error:#}"),
    }
    saved
}

pub(super) fn write_file(snapshot: Snapshot, path: &Path) -> anyhow::Result<()> {
    files::replace(path, |file| snapshot.write(Paced { file, unsynced: 0 }))
        .with_context(|| format!("cannot save {}", printable_path(path)))
}

/// Syncs as it goes. One large sync at the end can stall a virtual machine for 10 ms and more.
struct Paced<'a> {
    file: &'a File,
    unsynced: usize,
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsynced >= BYTES_PER_SYNC {
            self.file.sync_data()?;
            self.unsynced = 0;
        }
        self.file.write(bytes).inspect(|len| self.unsynced += len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
