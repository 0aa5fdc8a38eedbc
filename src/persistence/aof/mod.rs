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
pub use self::rewriting::{is_rewrite_due, rewrite, rewrite_in};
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
        server
            .log
            .with(|sinks| sinks.aof.take())
            .inspect(|_| info!("stopped appending to the AOF"));
    }
}

/// For a server that is about to end. No later write is appended, or acknowledged.
pub fn close(server: &Server) {
    server.log.with(|sinks| sinks.aof.iter_mut().for_each(|aof| aof.is_closed = true));
    sync(server, |_| true);
}

/// Also tries a failed write again. An appender that cannot recover is dropped, and the keeper
/// then starts afresh with a rewrite.
fn sync(server: &Server, is_wanted: impl Fn(&Appender) -> bool) {
    server.log.with(|sinks| sinks.aof.take_if(|aof| !aof.retry()));
    let unsynced =
        server.log.with(|sinks| sinks.aof.as_mut().filter(|aof| is_wanted(aof))?.unsynced());
    let Some((files, mark)) = unsynced else { return };
    let synced = files.iter().try_for_each(|file| file.sync_data());
    server.log.with(|sinks| sinks.aof.take_if(|aof| !aof.note_sync(&files, mark, synced)));
}
