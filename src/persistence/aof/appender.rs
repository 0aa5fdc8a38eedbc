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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Open,
    /// A write has failed, and waits to be tried again.
    Stuck,
    /// A sync has failed. The system may then have dropped what was written, so another try would
    /// prove nothing.
    Broken,
    Closed,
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
    /// Someone waits for the log before this ticket to be synced, whatever the policy.
    pub sync_asked: Ticket,
    condition: Condition,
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
            sync_asked: 0,
            condition: Condition::Open,
            written: Mark::default(),
            synced: Mark::default(),
            _demand: demand,
        }
    }

    /// Whether replies wait until their effects are synced.
    pub fn is_strict(&self) -> bool {
        self.policy == SyncPolicy::Always || self.condition == Condition::Closed
    }

    pub fn is_urgent(&self) -> bool {
        let is_awaited = self.is_strict() || self.synced.ticket < self.sync_asked;
        self.condition != Condition::Broken
            && (self.files.len() > 1 || (is_awaited && self.written.bytes > self.synced.bytes))
    }

    pub(super) fn is_beyond_repair(&self) -> bool {
        self.condition == Condition::Broken || self.unwritten.len() > MAX_UNWRITTEN_BYTES
    }

    pub(super) fn close(&mut self) {
        self.condition = Condition::Closed;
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
                self.synced = self.written;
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

    /// Tries a failed write again.
    pub(super) fn retry(&mut self) {
        if self.condition == Condition::Stuck {
            self.condition = Condition::Open;
            self.write();
            if self.condition == Condition::Open {
                info!("the AOF can be written again");
                self.server.persistence.has_aof_failed.store(false, Relaxed);
            }
        }
    }

    /// What there is to sync, and how far that would get.
    pub(super) fn unsynced(&self) -> Option<(Vec<Arc<File>>, Mark)> {
        let is_due = self.written.bytes > self.synced.bytes || self.files.len() > 1;
        is_due.then(|| (self.files.clone(), self.written))
    }

    /// `files` may belong to an earlier appender, or have been synced by someone else meanwhile.
    pub(super) fn note_sync(&mut self, files: &[Arc<File>], mark: Mark, outcome: io::Result<()>) {
        let is_last = |file: &Arc<File>| files.last().is_some_and(|last| Arc::ptr_eq(last, file));
        let Some(last) = self.files.iter().position(is_last) else { return };
        if let Err(error) = outcome {
            return self.fail(Condition::Broken, &error);
        }
        self.files.drain(..last);
        if mark.bytes > self.synced.bytes {
            self.synced = mark;
        }
    }

    fn write(&mut self) {
        while !self.unwritten.is_empty() && self.condition == Condition::Open {
            match (&*self.files[self.files.len() - 1]).write(&self.unwritten) {
                Ok(0) => self.fail(Condition::Stuck, &ErrorKind::WriteZero.into()),
                Ok(len) => {
                    self.unwritten.drain(..len);
                    self.unwritten.shrink_to(KEPT_BUFFER_BYTES);
                    self.written.bytes += len as u64;
                    self.total_bytes += len as u64;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => self.fail(Condition::Stuck, &error),
            }
        }
    }

    #[cold]
    fn fail(&mut self, condition: Condition, error: &io::Error) {
        let persistence = &self.server.persistence;
        if self.policy == SyncPolicy::Always {
            // Others can already see these writes, and they can be neither promised nor undone.
            error!("cannot write to the AOF, and appendfsync is always, so stopping: {error}");
            std::process::exit(1);
        }
        self.condition = condition;
        persistence.status.lock().aof_error = error.to_string();
        if !persistence.has_aof_failed.swap(true, Relaxed) {
            error!("cannot write to the AOF, so refusing writes: {error}");
        }
    }
}
