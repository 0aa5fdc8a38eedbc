//! Stopping without losing anything: writes are held, replicas catch up, and the files are finished.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use log::{error, info, warn};
use shard::command::{Error, Result};

use crate::net::Control;
use crate::persistence::{self, Job, aof};
use crate::server::{Deferred, Held, Pause, Server};
use crate::threads::{Locked, spawn};

const POLL_PERIOD: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Default)]
pub struct Terms {
    /// Whether to save a snapshot. Otherwise that depends on whether `save` has rules.
    pub saves: Option<bool>,
    /// Without waiting for replicas.
    pub now: bool,
    /// Even if the files cannot be finished.
    pub force: bool,
}

#[derive(Default)]
pub struct Shutdown(Locked<Option<Attempt>>);

#[derive(Default)]
struct Attempt {
    /// The latest that were asked for.
    terms: Terms,
    is_aborted: bool,
    /// Those who hear of it if it fails.
    replies: Vec<Arc<Deferred>>,
}

impl Shutdown {
    pub fn is_under_way(&self) -> bool {
        self.0.lock().is_some()
    }

    fn terms(&self) -> anyhow::Result<Terms> {
        let attempt = self.0.lock();
        let wanted = attempt.as_ref().filter(|attempt| !attempt.is_aborted);
        wanted.map(|attempt| attempt.terms).context("it was called off")
    }
}

pub fn begin(server: &'static Server, cause: &str, terms: Terms, reply: Option<Arc<Deferred>>) {
    info!("stopping on {cause}");
    let mut attempt = server.shutdown.0.lock();
    if attempt.is_none() {
        spawn("shutdown", move || conclude(server, prepare(server)));
    }
    let attempt = attempt.get_or_insert_default();
    attempt.terms = terms;
    attempt.replies.extend(reply);
}

pub fn abort(server: &Server) -> Result {
    let mut attempt = server.shutdown.0.lock();
    attempt.as_mut().ok_or(Error::fixed("ERR No shutdown in progress."))?.is_aborted = true;
    Ok(())
}

fn conclude(server: &'static Server, prepared: anyhow::Result<()>) {
    let Err(error) = prepared else { return server.acceptor.send(Control::Stop) };
    error!("not stopping: {error:#}");
    server.pause.end(server);
    let attempt = server.shutdown.0.lock().take();
    for reply in attempt.into_iter().flat_map(|attempt| attempt.replies) {
        reply.set(server, true, |out| out.error("ERR Errors trying to SHUTDOWN. Check logs."));
    }
}

fn prepare(server: &'static Server) -> anyhow::Result<()> {
    let config = server.config();
    let saves = |terms: Terms| terms.saves.unwrap_or(!config.save_rules.is_empty());
    let has_replicas = server.log.with(|sinks| !sinks.history.replicas.is_empty());
    let has_work = saves(server.shutdown.terms()?) || has_replicas || config.appendonly;
    // What has been loaded so far must not replace the files that it comes from.
    if has_work && !server.persistence.is_loading() {
        Pause::begin(server, Held::Writes, Duration::MAX);
        if await_writes(server) {
            await_replicas(server, Duration::from_secs(config.shutdown_timeout))?;
            let terms = server.shutdown.terms()?;
            let finished = finish_files(server, saves(terms));
            if let Err(error) = &finished
                && terms.force
            {
                warn!("stopping all the same: {error:#}");
            } else {
                finished?;
            }
        } else {
            warn!("a script is still running, so there is no whole state to save");
        }
    }
    aof::close(server);
    Ok(())
}

/// Waits for the writes that were let through before the pause. Gives up on a script that overruns.
fn await_writes(server: &Server) -> bool {
    let quiet = server.quiesce();
    while quiet.wait_until(Instant::now() + POLL_PERIOD).is_none() {
        if server.is_busy() {
            return false;
        }
    }
    true
}

fn await_replicas(server: &Server, patience: Duration) -> anyhow::Result<()> {
    let started = Instant::now();
    server.after_all_effects(|sinks| sinks.history.ask_for_acks());
    while !server.shutdown.terms()?.now && server.log.with(|sinks| sinks.history.is_anyone_behind())
    {
        if started.elapsed() >= patience {
            warn!("a replica has not caught up within shutdown-timeout");
            break;
        }
        thread::sleep(POLL_PERIOD);
    }
    Ok(())
}

fn finish_files(server: &'static Server, saves: bool) -> anyhow::Result<()> {
    if server.config().appendonly && !aof::is_complete(server) {
        aof::rewrite(server.persistence.seize_turn(server, Job::Rewrite))?;
    }
    if saves {
        let turn = server.persistence.seize_turn(server, Job::Save);
        persistence::save(turn, None)?;
    }
    Ok(())
}
