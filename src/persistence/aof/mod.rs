//! The append-only file, in the layout of Redis 7: a directory with a base snapshot, the files of
//! effects that follow it, and a manifest that lists them.
//!
//! Whoever commits a round to the log writes it through the [`Appender`]. Syncing is left to a
//! thread, so that one sync serves every round that waits for it.

mod appender;
mod loading;
mod manifest;
mod rewriting;

use std::time::Duration;

use log::info;

pub use self::appender::Appender;
pub use self::loading::{load_single_file, resume};
pub use self::manifest::Manifest;
pub use self::rewriting::{is_rewrite_due, rewrite, rewrite_in};
use super::Job;
use crate::config::SyncPolicy;
use crate::server::Server;
use crate::threads::spawn;

const SYNC_PERIOD: Duration = Duration::from_secs(1);

pub fn start_syncing(server: &'static Server) {
    spawn("aof", move || {
        loop {
            server.log.await_sync_request(SYNC_PERIOD);
            sync(server, |aof| aof.policy != SyncPolicy::No || aof.is_urgent());
        }
    });
}

/// Whether the files that the manifest lists hold all the data.
pub fn is_complete(server: &Server) -> bool {
    server.log.with(|sinks| sinks.aof.as_ref().is_some_and(|aof| aof.is_listed))
}

/// For `appendonly no`.
pub(super) fn stop(server: &Server) {
    if server.log.has_aof() {
        sync(server, |_| true);
        if drop_if(server, |_| true) {
            info!("stopped appending to the AOF");
        }
    }
}

/// Gets every write so far onto the disk, by a rewrite if it cannot be appended.
pub fn finish(server: &'static Server) -> anyhow::Result<()> {
    server.after_all_effects(|_| ());
    sync(server, |_| true);
    drop_if(server, |aof| !aof.unwritten.is_empty());
    if is_complete(server) {
        return Ok(());
    }
    rewrite(server.persistence.preempt_job(server, Job::Rewrite))
}

/// For a server that is about to end. No later write is appended, or acknowledged.
pub fn close(server: &Server) {
    server.log.with(|sinks| sinks.aof.iter_mut().for_each(Appender::close));
    sync(server, |_| true);
}

/// Also tries a failed write again.
fn sync(server: &Server, is_wanted: impl Fn(&Appender) -> bool) {
    server.log.with(|sinks| sinks.aof.iter_mut().for_each(Appender::retry));
    let unsynced =
        server.log.with(|sinks| sinks.aof.as_mut().filter(|aof| is_wanted(aof))?.unsynced());
    if let Some((files, mark)) = unsynced {
        let outcome = files.iter().try_for_each(|file| file.sync_data());
        server.log.with(|sinks| sinks.aof.as_mut().map(|aof| aof.note_sync(&files, mark, outcome)));
    }
    drop_if(server, Appender::is_beyond_repair);
}

/// Says whether it did. While `appendonly` is on, the scheduler then starts afresh with a rewrite.
fn drop_if(server: &Server, is_doomed: impl Fn(&Appender) -> bool) -> bool {
    server.log.with(|sinks| sinks.aof.take_if(|aof| is_doomed(aof))).is_some()
}
