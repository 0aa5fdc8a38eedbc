//! The log's dealings with the append-only file. Every system call is made outside its lock.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

use log::{error, info};

use super::appender::Appender;
use super::{Log, State};
use crate::config::SyncPolicy;

const POLL_PERIOD: Duration = Duration::from_millis(1);

/// Opening and closing.
impl Log {
    /// Appends to a file that already has all the data. Nothing may change the data meanwhile.
    pub fn resume_aof(&self, aof: Appender) {
        self.change(|state| state.sinks.aof = Some(aof));
    }

    /// The manifest now has the open file, and a base that the file continues.
    pub fn note_aof_listed(&self, bytes_of_all_parts: u64) {
        self.change(|state| {
            if let Some(aof) = &mut state.sinks.aof {
                aof.set_listed(bytes_of_all_parts);
                self.has_aof_failed.store(!aof.is_healthy(), Relaxed);
            }
        });
    }

    /// Finishes the AOF as the server ends. No later write is appended, or acknowledged.
    pub fn close_aof(&self) {
        self.change(|state| state.sinks.aof.as_mut().map(Appender::close));
        self.flush_aof();
    }

    /// Stops appending if `is_doomed` is true of the AOF, and returns whether it did. While
    /// `appendonly` is on, the scheduler then starts afresh with a rewrite.
    pub fn drop_aof_if(&self, is_doomed: impl Fn(&Appender) -> bool) -> bool {
        self.change(|state| state.sinks.aof.take_if(|aof| is_doomed(aof))).is_some()
    }
}

/// Writing and syncing.
impl Log {
    pub fn await_write_request(&self) {
        self.aof_writer.wait(Duration::MAX);
    }

    /// Sleeps until the AOF must be synced at once, or for `timeout`.
    pub fn await_sync_request(&self, timeout: Duration) {
        self.aof_syncer.wait(timeout);
    }

    /// Writes what has been appended. Returns false if there was nothing to try.
    pub fn write_aof(&self) -> bool {
        let write = self.state.lock().sinks.aof.as_mut().and_then(Appender::start_write);
        let Some(mut write) = write else { return false };
        let outcome = write.run();
        self.change(|state| {
            let Some(aof) = state.sinks.aof.as_mut().filter(|aof| aof.owns_write(&write)) else {
                return;
            };
            let was_healthy = aof.is_healthy();
            aof.end_write(write);
            if let Err(error) = outcome {
                self.note_aof_failure(state, &error);
            } else if aof.is_healthy() && !was_healthy {
                info!("the AOF can be written again");
                self.has_aof_failed.store(false, Relaxed);
            }
        });
        true
    }

    /// Syncs the AOF if the policy or a waiting client asks for that, and lets a failed write be
    /// tried again. `is_due` says that a second has passed.
    pub fn tend_aof(&self, is_due: bool) {
        if is_due {
            self.retry_aof();
        }
        self.sync_aof_if(|state, aof| {
            (is_due && state.sync_policy != SyncPolicy::No) || aof.wants_sync_now(state.is_strict())
        });
    }

    /// Gets all that has been appended onto the disk, unless the disk fails.
    pub fn flush_aof(&self) {
        self.retry_aof();
        let appended = self.state.lock().sinks.due;
        let is_behind = |aof: &Appender| aof.is_writing() && aof.written().ticket < appended;
        while self.read_aof(is_behind) == Some(true) {
            if !self.write_aof() {
                thread::sleep(POLL_PERIOD);
            }
        }
        self.sync_aof_if(|_, _| true);
    }

    fn retry_aof(&self) {
        self.change(|state| state.sinks.aof.as_mut().map(Appender::retry));
    }

    fn sync_aof_if(&self, is_wanted: impl Fn(&State, &Appender) -> bool) {
        let state = self.state.lock();
        let aof = state.sinks.aof.as_ref().filter(|aof| is_wanted(&state, aof));
        let sync = aof.and_then(Appender::start_sync);
        drop(state);
        if let Some(sync) = sync {
            let outcome = sync.run();
            self.change(|state| {
                if let Some(aof) = state.sinks.aof.as_mut().filter(|aof| aof.owns_sync(&sync)) {
                    aof.end_sync(&sync, outcome.is_ok());
                    outcome.unwrap_or_else(|error| self.note_aof_failure(state, &error));
                }
            });
        }
        self.drop_aof_if(Appender::is_beyond_repair);
    }

    #[cold]
    fn note_aof_failure(&self, state: &mut State, error: &io::Error) {
        if state.sync_policy == SyncPolicy::Always {
            // Others can already see these writes, and they can be neither promised nor undone.
            error!("cannot write to the AOF, and appendfsync is always, so stopping: {error}");
            std::process::exit(1);
        }
        state.aof_error = error.to_string();
        if !self.has_aof_failed.swap(true, Relaxed) {
            error!("cannot write to the AOF, so refusing writes: {error}");
        }
    }
}

/// How it stands.
impl Log {
    /// Shows `read` the AOF, or returns `None` if no file is being appended to.
    pub fn read_aof<R>(&self, read: impl FnOnce(&Appender) -> R) -> Option<R> {
        self.state.lock().sinks.aof.as_ref().map(read)
    }

    /// Whether the files that the manifest lists hold all the data.
    pub fn is_aof_complete(&self) -> bool {
        self.read_aof(Appender::listed_bytes).flatten().is_some()
    }

    #[inline]
    pub fn has_aof_failed(&self) -> bool {
        self.has_aof_failed.load(Relaxed)
    }

    pub fn aof_error(&self) -> String {
        self.state.lock().aof_error.clone()
    }
}
