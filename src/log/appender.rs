//! The open end of the append-only file: what is appended, written and synced.
//!
//! An [`Appender`] lives under the log's lock, and so never touches the disk. It hands out a
//! [`PendingWrite`] or a [`PendingSync`], which a thread runs without the lock and then reports on.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use super::record::Record;
use super::{LogGuard, Ticket};

/// While the disk fails, expiry and a master go on adding effects. No more than this are kept.
const MAX_UNWRITTEN_BYTES: u64 = 64 << 20;
const KEPT_BUFFER_BYTES: usize = 256 << 10;

/// A point in the log, in each of the ways that it is counted.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub ticket: Ticket,
    /// The offset in the replication stream.
    pub offset: u64,
    /// The bytes appended since this appender was made.
    bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Healthy,
    /// A write has failed, and waits to be tried again.
    Stuck {
        is_retry_due: bool,
    },
    /// A sync has failed. The system may then have dropped what was written, so another try would
    /// prove nothing.
    Broken,
}

pub struct Appender {
    file: Arc<File>,
    /// The database that the file has selected.
    db: Option<usize>,
    buffer: Vec<u8>,
    spare_buffer: Vec<u8>,
    /// What goes out before `buffer`: the rest of a failed write, and the ends of earlier files.
    queue: VecDeque<PendingWrite>,
    /// The file of the write that has been handed out.
    being_written: Option<Arc<File>>,
    /// Each file that needs a sync, and the [`Mark::bytes`] of its last write.
    dirty: Vec<(Arc<File>, u64)>,
    appended: Mark,
    written: Mark,
    synced: Mark,
    /// Someone waits for the log before this ticket to be synced, whatever the policy.
    sync_asked: Ticket,
    condition: Condition,
    is_closed: bool,
    /// The size of all parts, once the manifest has this file and a base that the file continues.
    listed_bytes: Option<u64>,
    _log_guard: LogGuard,
}

pub struct PendingWrite {
    file: Arc<File>,
    bytes: Vec<u8>,
    end: Mark,
}

impl PendingWrite {
    /// Writes the bytes. After an error it keeps those that are left.
    pub fn run(&mut self) -> io::Result<()> {
        while !self.bytes.is_empty() {
            match (&*self.file).write(&self.bytes) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => drop(self.bytes.drain(..len)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub struct PendingSync {
    files: Vec<Arc<File>>,
    end: Mark,
}

impl PendingSync {
    pub fn run(&self) -> io::Result<()> {
        self.files.iter().try_for_each(|file| file.sync_data())
    }
}

/// Appending.
impl Appender {
    pub fn new(file: File, log_guard: LogGuard) -> Self {
        Self {
            file: Arc::new(file),
            db: None,
            buffer: Vec::new(),
            spare_buffer: Vec::new(),
            queue: VecDeque::new(),
            being_written: None,
            dirty: Vec::new(),
            appended: Mark::default(),
            written: Mark::default(),
            synced: Mark::default(),
            sync_asked: 0,
            condition: Condition::Healthy,
            is_closed: false,
            listed_bytes: None,
            _log_guard: log_guard,
        }
    }

    pub fn append(&mut self, record: &Record) {
        record.write(&mut self.db, |bytes| {
            self.buffer.extend_from_slice(bytes);
            self.appended.bytes += bytes.len() as u64;
        });
    }

    /// Notes that what has been appended is the log up to this ticket and offset.
    pub fn advance(&mut self, ticket: Ticket, offset: u64) {
        self.appended = Mark { ticket, offset, ..self.appended };
        if self.written.bytes == self.appended.bytes {
            self.written = self.appended;
        }
        if self.synced.bytes == self.written.bytes {
            self.synced = self.written;
        }
    }

    /// Goes on in another file. Returns false if the present one cannot be finished.
    pub fn switch(&mut self, file: File) -> bool {
        let can_finish = self.is_healthy() && !self.is_closed;
        if can_finish {
            self.queue_buffer();
            (self.file, self.db) = (Arc::new(file), None);
        }
        can_finish
    }

    /// What has been appended is still written. Nothing later is, and so it is never acknowledged.
    pub fn close(&mut self) {
        self.queue_buffer();
        self.is_closed = true;
    }

    pub fn set_listed(&mut self, bytes_of_all_parts: u64) {
        self.listed_bytes = Some(bytes_of_all_parts);
    }

    fn queue_buffer(&mut self) {
        if !self.buffer.is_empty() && !self.is_closed {
            let bytes = std::mem::replace(&mut self.buffer, std::mem::take(&mut self.spare_buffer));
            self.queue.push_back(PendingWrite {
                file: self.file.clone(),
                bytes,
                end: self.appended,
            });
        }
    }
}

/// Writing and syncing. What was started by an earlier appender must not be ended by this one.
impl Appender {
    pub fn wants_write(&self) -> bool {
        let may_try =
            self.is_healthy() || self.condition == Condition::Stuck { is_retry_due: true };
        let has_bytes = !self.queue.is_empty() || (!self.buffer.is_empty() && !self.is_closed);
        may_try && has_bytes && self.being_written.is_none()
    }

    /// Whether a write is under way or about to start.
    pub fn is_writing(&self) -> bool {
        self.being_written.is_some() || self.wants_write()
    }

    pub fn start_write(&mut self) -> Option<PendingWrite> {
        if !self.wants_write() {
            return None;
        }
        if self.queue.is_empty() {
            self.queue_buffer();
        }
        let write = self.queue.pop_front()?;
        self.being_written = Some(write.file.clone());
        Some(write)
    }

    pub fn owns_write(&self, write: &PendingWrite) -> bool {
        self.being_written.as_ref().is_some_and(|file| Arc::ptr_eq(file, &write.file))
    }

    pub fn end_write(&mut self, write: PendingWrite) {
        self.being_written = None;
        if self.condition == Condition::Broken {
            return;
        }
        if !write.bytes.is_empty() {
            self.condition = Condition::Stuck { is_retry_due: false };
            return self.queue.push_front(write);
        }
        let PendingWrite { file, bytes, end } = write;
        if let Some(total) = &mut self.listed_bytes {
            *total += end.bytes - self.written.bytes;
        }
        self.dirty.retain(|(dirty, _)| !Arc::ptr_eq(dirty, &file));
        self.dirty.push((file, end.bytes));
        (self.written, self.condition) = (end, Condition::Healthy);
        if bytes.capacity() <= KEPT_BUFFER_BYTES {
            self.spare_buffer = bytes;
        }
    }

    /// Lets a failed write be tried again.
    pub fn retry(&mut self) {
        if let Condition::Stuck { is_retry_due } = &mut self.condition {
            *is_retry_due = true;
        }
    }

    pub fn ask_for_sync(&mut self, before: Ticket) {
        self.sync_asked = before;
    }

    /// Whether a sync is awaited, or would let go of an earlier file.
    pub fn wants_sync_now(&self, is_always_awaited: bool) -> bool {
        let is_awaited = is_always_awaited || self.synced.ticket < self.sync_asked;
        self.condition != Condition::Broken
            && self.dirty.iter().any(|(file, _)| is_awaited || !Arc::ptr_eq(file, &self.file))
    }

    /// Several threads may sync at once.
    pub fn start_sync(&self) -> Option<PendingSync> {
        let files: Vec<_> = self.dirty.iter().map(|(file, _)| file.clone()).collect();
        let is_due = !files.is_empty() && self.condition != Condition::Broken;
        is_due.then_some(PendingSync { files, end: self.written })
    }

    pub fn owns_sync(&self, sync: &PendingSync) -> bool {
        let mut own = self.dirty.iter().map(|(file, _)| file).chain([&self.file]);
        own.any(|own| sync.files.iter().any(|file| Arc::ptr_eq(file, own)))
    }

    pub fn end_sync(&mut self, sync: &PendingSync, has_succeeded: bool) {
        if !has_succeeded {
            self.condition = Condition::Broken;
        } else if sync.end.bytes > self.synced.bytes && self.condition != Condition::Broken {
            self.synced = sync.end;
            self.dirty.retain(|&(_, last_write)| last_write > sync.end.bytes);
        }
    }
}

/// How far it has got.
impl Appender {
    pub fn written(&self) -> Mark {
        self.written
    }

    pub fn synced(&self) -> Mark {
        self.synced
    }

    pub fn is_healthy(&self) -> bool {
        self.condition == Condition::Healthy
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether those who can wait for the disk should, before they append more.
    pub fn is_congested(&self) -> bool {
        self.unwritten_bytes() > MAX_UNWRITTEN_BYTES
    }

    pub fn is_beyond_repair(&self) -> bool {
        self.condition == Condition::Broken || (!self.is_healthy() && self.is_congested())
    }

    pub fn listed_bytes(&self) -> Option<u64> {
        self.listed_bytes
    }

    pub fn buffer_bytes(&self) -> usize {
        let kept = self.buffer.capacity() + self.spare_buffer.capacity();
        kept + self.unwritten_bytes() as usize - self.buffer.len()
    }

    fn unwritten_bytes(&self) -> u64 {
        self.appended.bytes - self.written.bytes
    }
}
