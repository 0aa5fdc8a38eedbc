//! Writing snapshots to files.

use std::fs::File;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Context;
use log::{info, warn};
use rustix::fs::{Advice, fadvise};

use super::{Purpose, Snapshot, Turn};
use crate::config::printable_path;
use crate::{clock, files};

const WRITE_BACK_BYTES: u64 = 4 << 20;

/// Replaces `dbfilename` with a snapshot that has `begun`, or else with a new one.
pub fn save(turn: Turn, begun: Option<Snapshot>) -> anyhow::Result<()> {
    let (server, persistence, started) = (turn.server, &turn.server.persistence, Instant::now());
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
    files::replace(path, |file| snapshot.write(WriteBack { file, written: 0, advised: 0 }))
        .with_context(|| format!("cannot save {}", printable_path(path)))
}

/// Has the disk start on what is written, so that the final sync finds little left to do.
struct WriteBack<'a> {
    file: &'a File,
    written: u64,
    advised: u64,
}

impl Write for WriteBack<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.file.write(bytes)?;
        self.written += len as u64;
        if self.written - self.advised >= WRITE_BACK_BYTES {
            let range = NonZero::new(self.written - self.advised);
            // It is only advice.
            let _ = fadvise(self.file, self.advised, range, Advice::DontNeed);
            self.advised = self.written;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
