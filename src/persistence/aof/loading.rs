//! Loading the append-only file at start-up.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use log::warn;
use shard::rdb::file::has_magic;

use super::manifest::{Kind, Manifest};
use crate::base::files;
use crate::clients::Client;
use crate::config::{Config, printable_path};
use crate::log::Appender;
use crate::net::{Address, Endpoints};
use crate::persistence::{Loading, load};
use crate::replay::{Damage, Framer, Replayer, Source};

const BLOCK_BYTES: usize = 256 << 10;

/// Loads the parts that the manifest lists, and goes on appending. Returns false if there are none.
pub fn resume(loading: &Loading, config: &Config) -> anyhow::Result<bool> {
    let (server, mut manifest) = (loading.guard.server, Manifest::read(config)?);
    files::remove_abandoned(&manifest.directory);
    let parts: Vec<_> = manifest.parts.iter().filter(|part| part.kind != Kind::History).collect();
    let Some(&last) = parts.last() else { return Ok(false) };
    let paths: Vec<_> = parts.iter().map(|part| manifest.path(part)).collect();
    if let Some(path) = paths.iter().find(|path| !path.exists()) {
        bail!("cannot load {}: the manifest lists it, and it is missing", printable_path(path));
    }
    // Opening it first shows that no other server is halfway through a write.
    let last = (last.kind == Kind::Increment).then(|| manifest.open(last)).transpose()?;
    loading.expect(manifest.bytes());
    loading.keep_everything();
    for (index, path) in paths.iter().enumerate() {
        // A rewrite lists its file a moment before the previous one is finished.
        let is_empty =
            |path: &std::path::PathBuf| path.metadata().is_ok_and(|file| file.len() == 0);
        let is_last = paths[index + 1..].iter().all(is_empty);
        let may_be_torn = is_last && (parts[index].kind == Kind::Increment || paths.len() == 1);
        load_part(loading, config, path, may_be_torn)?;
    }
    let file = match last {
        Some(file) => file,
        None => {
            let part = manifest.name_next(Kind::Increment);
            let file = manifest.open(&part)?;
            manifest.parts.push(part);
            manifest.write().map(|()| file)?
        }
    };
    manifest.remove_unlisted();
    let (mut aof, bytes) = (Appender::new(file, server.log.guard_for_aof()), manifest.bytes());
    aof.set_listed(bytes);
    server.persistence.status.lock().aof_base_bytes = bytes;
    server.log.resume_aof(aof);
    Ok(true)
}

/// Loads the one file that Redis 6 wrote instead, if it is there.
pub fn load_single_file(loading: &Loading, config: &Config) -> anyhow::Result<bool> {
    let path = config.dir.join(&config.appendfilename);
    let Ok(file) = path.metadata() else { return Ok(false) };
    loading.expect(file.len());
    loading.keep_everything();
    load_part(loading, config, &path, true).map(|()| true)
}

fn load_part(
    loading: &Loading,
    config: &Config,
    path: &Path,
    may_be_torn: bool,
) -> anyhow::Result<()> {
    let name = printable_path(path);
    let load = || {
        let mut file = BufReader::with_capacity(BLOCK_BYTES, File::open(path)?);
        let start =
            if has_magic(file.fill_buf()?) { load(loading, &mut file, || {})?.bytes } else { 0 };
        file.seek(SeekFrom::Start(start))?;
        let (framer, garbled) = replay(loading, &mut file, start, path)?;
        let (whole, len) = (framer.whole_bytes(), file.get_ref().metadata()?.len());
        if whole == len {
            return Ok(());
        }
        let offset = framer.parsed_bytes();
        drop(framer);
        let damage = match garbled {
            None if may_be_torn && ends_with_command(&mut file, offset, len)? => {
                Some(Damage { offset, reason: "a length is wrong".into(), is_garbled: true })
            }
            other => other,
        };
        let fault = if let Some(damage) = damage {
            ensure!(may_be_torn && len - whole <= config.max_corrupt_tail_bytes, damage);
            format!("is damaged {damage}")
        } else {
            let torn = format!("at offset {whole}: it ends inside a command");
            ensure!(may_be_torn, "{torn}, and is not the last part");
            ensure!(config.loads_truncated_aof, "{torn}, and aof-load-truncated is no");
            "ends inside a command".into()
        };
        warn!("{name} {fault}; cutting off the {} bytes from offset {whole}", len - whole);
        let file = OpenOptions::new().write(true).open(path)?;
        file.set_len(whole)?;
        Ok(file.sync_all()?)
    };
    load().with_context(|| format!("cannot load {name}"))
}

/// Stops at the end of the file, or at bytes that are not a request.
fn replay(
    loading: &Loading,
    file: &mut impl BufRead,
    start: u64,
    path: &Path,
) -> anyhow::Result<(Framer, Option<Damage>)> {
    let (server, address) = (loading.guard.server, Address::Unix(path.into()));
    let endpoints = Endpoints { peer: address.clone(), local: address, fd: -1, shard: None };
    let mut replayer =
        Replayer::new(server, Client::new(0, 0, endpoints, server.shards.mailboxes), false);
    let mut framer = Framer::new(Source::File, start, 0, server.shards.layout.get().databases());
    let mut garbled = None;
    while garbled.is_none()
        && let mut block @ [_, ..] = file.fill_buf()?
    {
        let len = block.len();
        garbled = loop {
            match framer.next(&mut block) {
                Ok(Some(run)) => replayer.start(run, |_| true)?,
                Ok(None) => break None,
                Err(damage) if damage.is_garbled => break Some(damage),
                Err(damage) => return Err(damage.into()),
            }
        };
        file.consume(len);
        loading.advance(len);
    }
    if let Some(run) = framer.whole_run() {
        replayer.start(run, |_| true)?;
    }
    replayer.finish()?;
    Ok((framer, garbled))
}

/// Whether a whole command ends the file, inside the unfinished one at `offset`. Then that one has
/// not been cut short: a damaged length has swallowed those after it.
fn ends_with_command(
    file: &mut (impl Read + Seek),
    offset: u64,
    len: u64,
) -> std::io::Result<bool> {
    const SEARCHED_BYTES: u64 = 1 << 20;
    const TRIES: usize = 64;
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(offset.max(len.saturating_sub(SEARCHED_BYTES))))?;
    file.read_to_end(&mut tail)?;
    let starts = (2..tail.len()).rev().filter(|&at| &tail[at - 2..=at] == b"\r\n*");
    Ok(starts.take(TRIES).any(|at| Framer::is_one_command(&tail[at..])))
}
