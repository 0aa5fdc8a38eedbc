//! Stopping without losing anything: writes are paused, replicas catch up, and the files are finished.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use log::{error, info, warn};
use shard::command::{Error, Result};

use crate::clients::{Deferred, Hold};
use crate::config::ShutdownTerms;
use crate::log::ReplicationStream;
use crate::persistence::{self, aof, preempt_job};
use crate::server::{Control, Job, Server, ShutdownState};

const POLL_PERIOD: Duration = Duration::from_millis(5);

pub fn begin(
    server: &'static Server,
    cause: &str,
    terms: ShutdownTerms,
    reply: Option<Arc<Deferred>>,
) {
    info!("stopping on {cause}");
    let mut state = server.shutdown.state.lock();
    state.replies.extend(reply);
    if state.terms.replace(terms).is_none() {
        server.pause.hold_writes(Hold::Shutdown, true);
        let attempt = Attempt { server, number: state.attempt };
        server.shutdown.executor.run(move || attempt.run());
    }
}

pub fn abort(server: &Server) -> Result {
    let mut state = server.shutdown.state.lock();
    if state.terms.is_none() || state.is_final {
        return Err(Error::fixed("ERR No shutdown in progress."));
    }
    info!("not stopping after all");
    // A later attempt would have to wait for it.
    if state.is_saving {
        server.persistence.cancel_job();
    }
    fail(server, &mut state);
    Ok(())
}

enum Prepared {
    WithSnapshot,
    WithoutSnapshot,
}

struct Attempt {
    server: &'static Server,
    number: u64,
}

impl Attempt {
    fn run(self) {
        let (server, prepared) = (self.server, self.prepare());
        let mut state = server.shutdown.state.lock();
        let Some(terms) = state.terms.filter(|_| state.attempt == self.number) else {
            drop(state);
            if matches!(prepared, Ok(Prepared::WithSnapshot)) {
                self.withdraw_snapshot();
            }
            return;
        };
        match prepared {
            Err(error) if !terms.force => {
                error!("not stopping: {error:#}");
                return fail(server, &mut state);
            }
            Err(error) => warn!("stopping all the same: {error:#}"),
            Ok(_) => {}
        }
        state.is_final = true;
        drop(state);
        // A script that still runs is about to be cut short, and nobody may get half of it.
        server.log.close_aof();
        server.log.change_stream(ReplicationStream::forget);
        server.acceptor.send(Control::Stop);
    }

    /// The attempt's terms, or `None` once it has been called off.
    fn terms(&self) -> Option<ShutdownTerms> {
        let state = self.server.shutdown.state.lock();
        state.terms.filter(|_| state.attempt == self.number)
    }

    fn saves(&self) -> bool {
        let by_default = self.server.config().saves_at_stop();
        self.terms().is_some_and(|terms| terms.saves.unwrap_or(by_default))
    }

    fn prepare(&self) -> anyhow::Result<Prepared> {
        let (server, config) = (self.server, self.server.config());
        let has_replicas = server.log.read_stream(|stream| !stream.replicas().is_empty());
        // What has been loaded so far must not replace the files that it comes from.
        if !(self.saves() || has_replicas || config.appendonly)
            || server.persistence.is_partly_loaded()
        {
            return Ok(Prepared::WithoutSnapshot);
        }
        if !self.await_writes() {
            warn!("a script is still running, so there is no whole state to save");
            return Ok(Prepared::WithoutSnapshot);
        }
        self.await_replicas(Duration::from_secs(config.shutdown_timeout));
        if config.appendonly {
            aof::finish(server)?;
        }
        if self.saves() {
            let guard = preempt_job(server, Job::Save);
            server.shutdown.state.lock().is_saving = true;
            let saved = persistence::save(guard, None);
            server.shutdown.state.lock().is_saving = false;
            return saved.map(|()| Prepared::WithSnapshot);
        }
        Ok(Prepared::WithoutSnapshot)
    }

    /// The server goes on, so a crash must not bring back what was saved only for a restart.
    fn withdraw_snapshot(&self) {
        let config = self.server.config();
        if config.warm_restart && config.save_rules.is_empty() {
            persistence::remove_dump(&config).unwrap_or_else(|error| warn!("{error:#}"));
        }
    }

    /// Waits for the writes that were let through before the pause. Gives up on a script that overruns.
    fn await_writes(&self) -> bool {
        let quiet = self.server.shards.quiesce();
        while quiet.wait_until(Instant::now() + POLL_PERIOD).is_none() {
            if self.server.is_busy() {
                return false;
            }
        }
        true
    }

    fn await_replicas(&self, patience: Duration) {
        let (started, log) = (Instant::now(), &self.server.log);
        self.server.shards.after_all_effects(ReplicationStream::ask_for_acks);
        while self.terms().is_some_and(|terms| !terms.now)
            && log.read_stream(ReplicationStream::is_anyone_behind)
        {
            if started.elapsed() >= patience {
                return warn!("a replica has not caught up within shutdown-timeout");
            }
            thread::sleep(POLL_PERIOD);
        }
    }
}

/// Calls the attempt off, lets writes through again, and tells those who asked for it.
fn fail(server: &Server, state: &mut ShutdownState) {
    state.terms = None;
    state.attempt += 1;
    server.pause.hold_writes(Hold::Shutdown, false);
    for reply in state.replies.drain(..) {
        reply.set(true, |out| out.error("ERR Errors trying to SHUTDOWN. Check logs."));
    }
}
