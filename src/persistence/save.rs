//! Writing snapshots to files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Context;
use log::{info, warn};

use super::{JobGuard, Purpose, Snapshot};
use crate::config::printable_path;
use crate::{clock, files};

const BYTES_PER_SYNC: usize = 2 << 20;

/// Replaces `dbfilename` with a snapshot that has `begun`, or else with a new one.
pub fn save(guard: JobGuard, begun: Option<Snapshot>) -> anyhow::Result<()> {
    let (server, persistence, started) = (guard.server, &guard.server.persistence, Instant::now());
    let snapshot = begun
        .unwrap_or_else(|| server.hold_all(|hold| Snapshot::begin(hold, Purpose::Dump)).wait());
    let (config, changes) = (server.config(), snapshot.changes);
    let saved = write_file(snapshot, &config.dir.join(&config.dbfilename));
    let mut status = persistence.status.lock();
    if saved.is_ok() {
        (status.saved_at, status.saved_changes) = (clock::since_epoch(), changes);
    }
    if saved.is_ok() || !status.is_job_cancelled {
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
