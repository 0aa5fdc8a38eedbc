//! Replacing a replica's keys by its master's snapshot.
//!
//! By default the snapshot is received into a file and read through once before anything is flushed,
//! so a master that dies meanwhile, or that has a type which is unknown here, costs the replica
//! nothing. `repl-diskless-load` has it kept in memory instead, or loaded as it arrives.

use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use log::info;

use super::socket::MasterSocket;
use super::{BUFFER_BYTES, borrow_all};
use crate::config::DisklessLoad;
use crate::handoff::AllShards;
use crate::log::{Position, ReplicationStream};
use crate::persistence::{self, Loading, preempt_job};
use crate::replication::wire::Transfer;
use crate::scripting::Functions;
use crate::server::{Job, Link, Server};

const NOT_RECEIVED: &str = "cannot receive its snapshot";
const NO_LONGER_MASTER: &str = "it is no longer the master";

#[derive(Debug, thiserror::Error)]
#[error("cannot load its snapshot")]
pub struct Unusable;

/// Returns where the stream goes on.
pub fn replace_keys(
    server: &'static Server,
    link: &Arc<Link>,
    socket: &mut BufReader<MasterSocket>,
    offered: Position,
) -> anyhow::Result<Position> {
    let (config, started) = (server.config(), Instant::now());
    let resync = Resync { server, link, offered };
    let position = match config.diskless_load {
        DisklessLoad::Flushdb | DisklessLoad::FlushBeforeLoad => resync.load_directly(socket),
        DisklessLoad::OnEmptyDb if has_no_keys(server) => resync.load_directly(socket),
        DisklessLoad::Swapdb => resync.load_through(Cursor::new(Vec::new()), socket),
        DisklessLoad::Disabled | DisklessLoad::OnEmptyDb => {
            let file = tempfile::tempfile_in(&config.dir);
            resync
                .load_through(file.context("cannot create a file in dir for its snapshot")?, socket)
        }
    }?;
    let keys = server.persistence.status.lock().loaded.keys;
    info!("loaded {keys} keys from the master {} in {:.2?}", link.master, started.elapsed());
    Ok(position)
}

struct Resync<'a> {
    server: &'static Server,
    link: &'a Arc<Link>,
    offered: Position,
}

impl Resync<'_> {
    fn load_directly(self, socket: &mut BufReader<MasterSocket>) -> anyhow::Result<Position> {
        let mut transfer = Transfer::begin(socket).context(NOT_RECEIVED)?;
        let position = self.load(transfer.bytes_left(), &mut transfer, || {})?;
        io::copy(&mut transfer, &mut io::sink()).context(NOT_RECEIVED)?;
        Ok(position)
    }

    fn load_through(
        self,
        mut spool: impl Read + Write + Seek,
        socket: &mut BufReader<MasterSocket>,
    ) -> anyhow::Result<Position> {
        let transfer = Transfer::begin(socket).context(NOT_RECEIVED)?;
        let mut transfer = BufReader::with_capacity(BUFFER_BYTES, transfer);
        let len = io::copy(&mut transfer, &mut spool).context(NOT_RECEIVED)?;
        let socket = socket.get_mut();
        let keep_alive = |_| {
            socket.keep_alive();
            ensure!(!self.link.is_cancelled(), NO_LONGER_MASTER);
            Ok(())
        };
        spool.rewind()?;
        persistence::scan(
            &mut spool,
            self.server.shards.layout.get().databases(),
            |_| Ok(()),
            keep_alive,
        )
        .map_err(blame)?;
        spool.rewind()?;
        self.load(len, spool, || socket.keep_alive())
    }

    /// After a failure the replica is empty.
    fn load(
        self,
        len: u64,
        source: impl Read,
        heartbeat: impl FnMut(),
    ) -> anyhow::Result<Position> {
        let Self { server, link, offered } = self;
        ensure!(!link.is_cancelled(), NO_LONGER_MASTER);
        // From here on REPLICAOF is refused, but one may be under way.
        let loading = Loading::begin(preempt_job(server, Job::Load));
        borrow_all(link, server, |all| empty(server, all)).wait().context(NO_LONGER_MASTER)?;
        loading.expect(len);
        loading.keep_everything();
        let loaded = persistence::load(&loading, source, heartbeat);
        let contents = loaded
            .inspect_err(|_| server.shards.borrow_all(|all| empty(server, all)).wait())
            .map_err(blame)?;
        let position = Position { db: contents.position.db, ..offered };
        let (start, log_guard) = (position.clone(), server.log.guard_for_replicas());
        server.shards.after_all_effects(|stream| stream.follow(start, log_guard));
        Ok(position)
    }
}

/// Tells a snapshot that could not be read from one that is of no use.
fn blame(error: anyhow::Error) -> anyhow::Error {
    if error.is::<io::Error>() { error.context(NOT_RECEIVED) } else { error.context(Unusable) }
}

fn has_no_keys(server: &Server) -> bool {
    let reports = server.shards.ask_shards(|shard| shard.report().databases);
    reports.wait().iter().flatten().all(|part| part.keys == 0)
}

/// The AOF stops first, so that its files keep the old keys until a rewrite has the new ones.
fn empty(server: &Server, all: &mut AllShards) {
    for shard in all.shards.iter_mut() {
        shard.set_logged(false);
        shard.flush(None, Some(true));
        shard.set_logged(all.log.journal.is_on);
    }
    all.shards[0].observers.announce_flush();
    *server.scripting.functions(all) = Functions::default();
    all.log.stop_aof();
    all.log.then(ReplicationStream::forget);
}
