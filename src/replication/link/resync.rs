//! Replacing a replica's keys by its master's snapshot.
//!
//! The snapshot is received into a file and read through once before anything is flushed, so a
//! master that dies meanwhile, or that has a type which is unknown here, costs the replica nothing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use log::info;

use super::Link;
use super::handshake::read_line;
use super::wire::Wire;
use crate::persistence::{self, Job, Loading};
use crate::replication::{Position, ReplicationStream};
use crate::scripting::Functions;
use crate::server::{Hold, Server};

const NO_LONGER_MASTER: &str = "it is no longer the master";

#[derive(Debug, thiserror::Error)]
#[error("cannot load its snapshot")]
pub struct Unusable;

/// Returns where the stream goes on.
pub fn replace_keys(
    server: &'static Server,
    link: &Arc<Link>,
    wire: &mut BufReader<Wire>,
    offered: Position,
) -> anyhow::Result<Position> {
    let started = Instant::now();
    let file = tempfile::tempfile_in(&server.config().dir);
    let mut file = file.context("cannot create a file in dir for its snapshot")?;
    receive(wire, &mut file).context("cannot receive its snapshot")?;
    let (len, wire) = (file.stream_position()?, wire.get_mut());
    file.rewind()?;
    let keep_alive = |_| {
        wire.keep_alive();
        ensure!(!link.is_cancelled(), NO_LONGER_MASTER);
        Ok(())
    };
    persistence::scan(&file, server.layout.databases(), |_| Ok(()), keep_alive)
        .context(Unusable)?;
    file.rewind()?;

    ensure!(!link.is_cancelled(), NO_LONGER_MASTER);
    // From here on REPLICAOF is refused, but one may be under way.
    let loading = Loading::begin(server.persistence.preempt_job(server, Job::Load));
    link.hold_all(server, empty).wait().context(NO_LONGER_MASTER)?;
    loading.expect(len);
    loading.keep_everything();
    let loaded = persistence::load(&loading, &file, || wire.keep_alive());
    let contents = loaded.inspect_err(|_| server.hold_all(empty).wait());
    let position = Position { db: contents.context(Unusable)?.position.db, ..offered };
    let (start, log_guard) = (position.clone(), server.log.guard_for_replicas());
    server.after_all_effects(|stream| stream.follow(start, log_guard));
    let keys = server.persistence.status.lock().loaded.keys;
    info!("loaded {keys} keys from the master {} in {:.2?}", link.master, started.elapsed());
    Ok(position)
}

fn receive(wire: &mut BufReader<Wire>, file: &mut File) -> anyhow::Result<()> {
    let line = read_line(wire)?;
    let Some(mark) = line.strip_prefix("$EOF:").map(str::as_bytes) else {
        let len = line.strip_prefix('$').and_then(|len| len.parse().ok());
        let len = len.with_context(|| format!("it sent '{line}'"))?;
        return Ok(io::copy(&mut wire.by_ref().take(len), file).map(drop)?);
    };
    // Nothing follows the mark until it has been acknowledged.
    let mut last = Vec::new();
    while last != mark {
        let block = wire.fill_buf()?;
        file.write_all(block)?;
        let len = block.len();
        last.extend_from_slice(&block[len.saturating_sub(mark.len())..]);
        last.drain(..last.len().saturating_sub(mark.len()));
        wire.consume(len);
    }
    Ok(())
}

/// The AOF stops first, so that its files keep the old keys until a rewrite has the new ones.
fn empty(hold: &mut Hold) {
    for shard in hold.shards.iter_mut() {
        let is_logged = std::mem::take(&mut shard.journal.is_on);
        shard.flush(None, Some(true));
        shard.journal.is_on = is_logged;
    }
    hold.shards[0].observers.announce_flush();
    hold.server.scripting.with_functions(|functions| *functions = Functions::default());
    hold.entry.stop_aof();
    hold.entry.then(ReplicationStream::forget);
}
