//! Replacing the parts of the append-only file by a new base.
//!
//! At every step the manifest lists files that hold all the data: the new file of effects is
//! listed before anything goes into it, and the old parts stay until the new base has replaced them.

use std::fs;
use std::time::Instant;

use anyhow::{Context, ensure};
use log::{info, warn};

use super::manifest::{Kind, Manifest, Part};
use crate::base::files;
use crate::config::{Config, printable_path};
use crate::log::Appender;
use crate::persistence::save::write_file;
use crate::persistence::{JobGuard, Purpose, Snapshot};
use crate::server::{RETRY_PAUSE, Server, Status};

/// Either there is no file to append to yet, or it has grown enough.
pub fn is_rewrite_due(server: &Server, config: &Config, status: &Status) -> bool {
    let has_grown = |bytes: u64| {
        let growth = bytes.saturating_sub(status.aof_base_bytes);
        config.rewrite_percentage > 0
            && bytes > config.rewrite_min_bytes
            && growth * 100 / status.aof_base_bytes.max(1) >= config.rewrite_percentage
    };
    // Each failure leaves one more part behind, and may fill the disk for a moment.
    let pause = RETRY_PAUSE * (1 << status.rewrites.failures.saturating_sub(1).min(10));
    config.appendonly
        && match server.log.read_aof(Appender::listed_bytes) {
            Some(bytes) => bytes.is_some_and(has_grown) && status.rewrites.may_retry(pause),
            None => status.rewrites.may_retry(RETRY_PAUSE),
        }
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
    files::create_directory(&manifest.directory)
        .with_context(|| format!("cannot create {}", printable_path(&manifest.directory)))?;
    files::remove_abandoned(&manifest.directory);
    manifest.remove_unlisted();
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
    server.log.note_aof_listed(bytes);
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
    let continues = server.log.is_aof_complete();
    if let Some(part) = increment.filter(|_| continues && !manifest.parts.is_empty()) {
        manifest.parts.push(part.clone());
        manifest.write()?;
    }
    let log_guard = server.log.guard_for_aof();
    let cut = server.shards.borrow_all(move |all| {
        let switched = file.map(|file| all.log.switch_aof(file, continues, log_guard));
        if switched.is_none() {
            all.log.stop_aof();
        }
        (Snapshot::begin(server, all, Purpose::AofBase), switched)
    });
    let (snapshot, switched) = cut.wait();
    ensure!(switched.is_none_or(|switched| switched.wait()), "the present file cannot be written");
    write_file(snapshot, &manifest.path(base))
}

fn drop_unlisted(server: &Server) {
    server.log.drop_aof_if(|aof| aof.listed_bytes().is_none());
}

fn remove<'a>(manifest: &Manifest, parts: impl Iterator<Item = &'a Part>) {
    // One that stays behind takes room, but is never read.
    parts.for_each(|part| _ = fs::remove_file(manifest.path(part)));
}
