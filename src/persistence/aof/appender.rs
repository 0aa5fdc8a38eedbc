//! The open end of the append-only file.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use log::{error, info};

use crate::config::SyncPolicy;
use crate::effects::{Demand, Ticket};
use crate::server::Server;

/// While the disk fails, expiry and a master go on adding effects. No more than this are kept.
const MAX_UNWRITTEN_BYTES: usize = 64 << 20;
const KEPT_BUFFER_BYTES: usize = 256 << 10;

/// A point in the log, in each of the ways that it is counted.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub ticket: Ticket,
    /// In the replication stream.
    pub offset: u64,
    /// Since this appender was made.
    bytes: u64,
}

pub struct Appender {
    server: &'static Server,
    /// The last one is written to. The others have yet to be synced.
    files: Vec<Arc<File>>,
    pub policy: SyncPolicy,
    /// The database that the file has selected.
    pub db: Option<usize>,
    pub unwritten: Vec<u8>,
    /// The size of all parts.
    pub total_bytes: u64,
    /// The manifest has its file, and a base that the file continues.
    pub is_listed: bool,
    pub is_closed: bool,
    /// Someone waits for a sync that the policy would put off.
    pub is_sync_asked: bool,
    has_failed: bool,
    written: Mark,
    synced: Mark,
    _demand: Demand,
}

impl Appender {
    pub(super) fn new(server: &'static Server, file: File, demand: Demand) -> Self {
        Self {
            server,
            files: vec![Arc::new(file)],
            policy: server.config().appendfsync,
            db: None,
            unwritten: Vec::new(),
            total_bytes: 0,
            is_listed: false,
            is_closed: false,
            is_sync_asked: false,
            has_failed: false,
            written: Mark::default(),
            synced: Mark::default(),
            _demand: demand,
        }
    }

    /// Whether replies wait until their effects are synced.
    pub fn is_strict(&self) -> bool {
        self.policy == SyncPolicy::Always || self.is_closed
    }

    pub fn is_urgent(&self) -> bool {
        (self.is_strict() || self.is_sync_asked) && self.written.bytes > self.synced.bytes
    }

    pub fn synced(&self) -> Mark {
        self.synced
    }

    /// Writes what has been appended, which is the log up to this ticket and offset.
    pub fn flush(&mut self, ticket: Ticket, offset: u64) {
        self.write();
        if self.unwritten.is_empty() {
            self.written = Mark { ticket, offset, ..self.written };
            if self.written.bytes == self.synced.bytes {
                (self.synced, self.is_sync_asked) = (self.written, false);
            }
        }
    }

    /// Goes on in another file. Returns false if the present one could not be finished.
    pub(super) fn switch(&mut self, file: File) -> bool {
        self.write();
        if self.unwritten.is_empty() {
            self.files.push(Arc::new(file));
            self.db = None;
        }
        self.unwritten.is_empty()
    }

    /// Tries a failed write again. Returns false if too much has piled up behind it.
    pub(super) fn retry(&mut self) -> bool {
        if std::mem::take(&mut self.has_failed) {
            self.write();
            if !self.has_failed {
                info!("the AOF can be written again");
                self.server.persistence.has_aof_failed.store(false, Relaxed);
            }
        }
        self.unwritten.len() <= MAX_UNWRITTEN_BYTES
    }

    /// What there is to sync, and how far that would get.
    pub(super) fn unsynced(&self) -> Option<(Vec<Arc<File>>, Mark)> {
        let is_due = self.written.bytes > self.synced.bytes || self.files.len() > 1;
        is_due.then(|| (self.files.clone(), self.written))
    }

    /// Returns false if the sync failed. The system may then have dropped what was written, so
    /// another try would prove nothing.
    pub(super) fn note_sync(
        &mut self,
        files: &[Arc<File>],
        mark: Mark,
        outcome: io::Result<()>,
    ) -> bool {
        let is_last = |file: &Arc<File>| files.last().is_some_and(|last| Arc::ptr_eq(last, file));
        let Some(last) = self.files.iter().position(is_last) else { return true };
        if let Err(error) = outcome {
            self.fail(&error);
            return false;
        }
        self.files.drain(..last);
        if mark.bytes > self.synced.bytes {
            self.synced = mark;
        }
        true
    }

    fn write(&mut self) {
        while !(self.unwritten.is_empty() || self.has_failed || self.is_closed) {
            match (&*self.files[self.files.len() - 1]).write(&self.unwritten) {
                Ok(0) => self.fail(&ErrorKind::WriteZero.into()),
                Ok(len) => {
                    self.unwritten.drain(..len);
                    self.unwritten.shrink_to(KEPT_BUFFER_BYTES);
                    self.written.bytes += len as u64;
                    self.total_bytes += len as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.fail(&error),
            }
        }
    }

    #[cold]
    fn fail(&mut self, error: &io::Error) {
        let persistence = &self.server.persistence;
        if self.policy == SyncPolicy::Always {
            // Others can already see these writes, and they can be neither promised nor undone.
            error!("cannot write to the AOF, and appendfsync is always, so stopping: {error}");
            std::process::exit(1);
        }
        self.has_failed = true;
        persistence.status.lock().aof_error = error.to_string();
        if !persistence.has_aof_failed.swap(true, Relaxed) {
            error!("cannot write to the AOF, so refusing writes: {error}");
        }
    }
}
