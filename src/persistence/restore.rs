//! Start-up: finding the files, and loading them.

use std::fs::File;
use std::io::ErrorKind;
use std::time::Instant;

use anyhow::Context;
use log::{info, warn};

use super::{Loading, aof, load, preempt_job};
use crate::base::files;
use crate::config::{Config, printable_path};
use crate::server::{Job, Server};

/// Whether [`restore`] may take a while.
pub fn has_files(config: &Config) -> bool {
    let names = [&config.dbfilename, &config.appenddirname, &config.appendfilename];
    names.iter().any(|name| config.dir.join(name).exists())
}

/// After an error the server must not serve or save, and so stays loading.
pub fn restore(server: &'static Server) -> anyhow::Result<()> {
    let (config, persistence, started) = (server.config(), &server.persistence, Instant::now());
    if config.saves_at_stop()
        && let Err(error) = tempfile::tempfile_in(&config.dir)
    {
        let (dir, reason) = (printable_path(&config.dir), error.kind());
        warn!(
            "cannot write in the dir {dir} ({reason}), so saving will fail; change dir, or set save \"\" and warm-restart no"
        );
    }
    files::remove_abandoned(&config.dir);
    let loading = Loading::begin(preempt_job(server, Job::Load));
    match load_files(&loading, &config) {
        Ok(false) => {}
        Ok(true) => {
            let keys = server.shards.ask_shards(|shard| shard.report().databases);
            let keys: usize = keys.wait().iter().flatten().map(|part| part.keys).sum();
            info!("loaded {keys} keys in {:.2?}", started.elapsed());
        }
        Err(error) => {
            std::mem::forget(loading);
            return Err(error);
        }
    }
    let changes = server.shards.ask_shards(|shard| shard.changes());
    let changes = persistence.changes(changes.wait().into_iter());
    persistence.status.lock().saved_changes = changes;
    Ok(())
}

/// Loads the AOF or the snapshot, and returns whether there was either.
fn load_files(loading: &Loading, config: &Config) -> anyhow::Result<bool> {
    if config.appendonly && aof::resume(loading, config)? {
        return Ok(true);
    }
    let has_single_file = config.appendonly && aof::load_single_file(loading, config)?;
    let has_dump = !has_single_file && load_dump(loading, config)?;
    if config.appendonly {
        aof::rewrite_in(&loading.guard)?;
    }
    if has_dump && config.warm_restart {
        // A stop that begins after this saves the keys again. An earlier one needs the file.
        let server = loading.guard.server;
        server.persistence.status.lock().has_loaded_all = true;
        if !server.shutdown.is_under_way() {
            remove_dump(config)?;
        }
    }
    Ok(has_single_file || has_dump)
}

/// For `warm-restart`, before a write can make the file stale.
pub fn remove_dump(config: &Config) -> anyhow::Result<()> {
    let path = config.dir.join(&config.dbfilename);
    let name = printable_path(&path);
    files::remove(&path).with_context(|| format!("cannot remove {name}, as warm-restart asks"))?;
    info!("removed {name}, as warm-restart asks");
    Ok(())
}

fn load_dump(loading: &Loading, config: &Config) -> anyhow::Result<bool> {
    let (server, path) = (loading.guard.server, config.dir.join(&config.dbfilename));
    let failure = || format!("cannot load {}", printable_path(&path));
    let file = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        opened => opened.with_context(failure)?,
    };
    loading.expect(file.metadata()?.len());
    let contents = load(loading, file, || {}).with_context(failure)?;
    if config.master.is_some() && !contents.position.id.is_empty() {
        let log_guard = server.log.guard_for_replicas();
        server.log.change_stream(|stream| stream.follow(contents.position, log_guard));
    }
    Ok(true)
}
