//! Replacing the parts of the append-only file by a new base.
//!
//! At every step the manifest lists files that hold all the data: the new file of effects is
//! listed before anything goes into it, and the old parts stay until the new base has replaced them.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, ensure};
use log::{info, warn};

use super::manifest::{Kind, Manifest, Part};
use super::{Appender, drop_if, is_complete};
use crate::config::{Config, printable_path};
use crate::persistence::save::write_file;
use crate::persistence::status::RETRY_PAUSE;
use crate::persistence::{JobGuard, Purpose, Snapshot, Status};
use crate::server::Server;

/// Either there is no file to append to yet, or it has grown enough.
pub fn is_rewrite_due(server: &Server, config: &Config, status: &Status) -> bool {
    let has_grown = |aof: &Appender| {
        let growth = aof.total_bytes.saturating_sub(status.aof_base_bytes);
        config.rewrite_percentage > 0
            && aof.total_bytes > config.rewrite_min_bytes
            && growth * 100 / status.aof_base_bytes.max(1) >= config.rewrite_percentage
    };
    // Each failure leaves one more part behind, and may fill the disk for a moment.
    let pause = RETRY_PAUSE * (1 << status.rewrites.failures.saturating_sub(1).min(10));
    config.appendonly
        && server.log.with(|sinks| match &sinks.aof {
            Some(aof) => has_grown(aof) && status.rewrites.may_retry(pause),
            None => status.rewrites.may_retry(RETRY_PAUSE),
        })
}

pub fn rewrite(guard: JobGuard) -> anyhow::Result<()> {
    let started = Instant::now();
    let rewritten = rewrite_in(&guard);
    guard.server.persistence.status.lock().rewrites.note(started, rewritten.is_err());
    match &rewritten {
        Ok(()) => info!("rewrote the AOF in {:.2?}", started.elapsed()),
        Err(error) => warn!("cannot rewrite the AOF: {error:#}"),
    }
    rewritten
}

/// With `appendonly no` it leaves only a base.
pub fn rewrite_in(guard: &JobGuard) -> anyhow::Result<()> {
    let (server, config) = (guard.server, guard.server.config());
    let mut manifest = Manifest::read(&config)?;
    fs::create_dir_all(&manifest.directory)
        .with_context(|| format!("cannot create {}", printable_path(&manifest.directory)))?;
    let base = manifest.name_next(Kind::Base);
    let increment = config.appendonly.then(|| manifest.name_next(Kind::Increment));
    let written = write_base(server, &mut manifest, &base, increment.as_ref());

    let new: Vec<_> = [base].into_iter().chain(increment).collect();
    let old = std::mem::replace(&mut manifest.parts, new.clone());
    if let Err(error) = written {
        drop_unlisted(server);
        remove(&manifest, new.iter().filter(|part| !old.contains(part)));
        return Err(error);
    }
    // If this fails, it is not known which of the two lists is on the disk, so all files stay.
    manifest.write().inspect_err(|_| drop_unlisted(server))?;
    remove(&manifest, old.iter().filter(|part| !new.contains(part)));

    let bytes = manifest.bytes();
    server.persistence.status.lock().aof_base_bytes = bytes;
    server.log.with(|sinks| {
        if let Some(aof) = &mut sinks.aof {
            (aof.is_listed, aof.total_bytes) = (true, bytes);
            server.persistence.has_aof_failed.store(!aof.unwritten.is_empty(), Relaxed);
        }
    });
    Ok(())
}

/// Takes a snapshot, and from that very point on appends to `increment`. If that continues the
/// present files, it is added to `manifest`, and stays whatever happens.
fn write_base(
    server: &'static Server,
    manifest: &mut Manifest,
    base: &Part,
    increment: Option<&Part>,
) -> anyhow::Result<()> {
    let file = increment.map(|part| manifest.open(part)).transpose()?;
    let continues = is_complete(server);
    if let Some(part) = increment.filter(|_| continues && !manifest.parts.is_empty()) {
        manifest.parts.push(part.clone());
        manifest.write()?;
    }
    let demand = server.log.demand_for_aof();
    let cut = server.hold_all(move |hold| {
        let switched = hold.entry.then(move |sinks| match (file, &mut sinks.aof) {
            (Some(file), Some(aof)) => aof.switch(file),
            (Some(_), None) if continues => false,
            (file, aof) => {
                *aof = file.map(|file| Appender::new(server, file, demand));
                true
            }
        });
        (Snapshot::begin(hold, Purpose::AofBase), switched)
    });
    let (snapshot, switched) = cut.wait();
    // The snapshot cannot wait for the switch, since writes may be waiting for the snapshot.
    write_file(snapshot, &manifest.path(base))?;
    ensure!(switched.wait(), "the present file cannot be written");
    Ok(())
}

fn drop_unlisted(server: &Server) {
    drop_if(server, |aof| !aof.is_listed);
}

fn remove<'a>(manifest: &Manifest, parts: impl Iterator<Item = &'a Part>) {
    // One that stays behind takes room, but is never read.
    parts.for_each(|part| _ = fs::remove_file(manifest.path(part)));
}
