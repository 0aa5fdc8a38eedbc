//! `SIGHUP`: reopening the log, and applying what has changed in the files.

use std::thread;
use std::time::Duration;

use log::{error, info, warn};
use signal_hook::iterator::Signals;

use crate::base::spawn;
use crate::base::systemd::{self, State};
use crate::config::{Config, Reloaded, logging};
use crate::reconfigure::{self, Failure};
use crate::server::Server;

/// A reload that changes the layout waits for the last such change to end.
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// Starts the thread that reloads.
pub fn start(server: &'static Server, mut hangups: Signals) {
    spawn("reload", move || hangups.forever().for_each(|_| reload(server)));
}

fn reload(server: &'static Server) {
    let now = State::monotonic_usec_now().ok();
    systemd::notify(&Vec::from_iter([State::Reloading].into_iter().chain(now)));
    if let Err(error) = logging::open_logfile(&server.config()) {
        error!("{error:#}");
    }
    let read = |running: &Config| running.reloaded().map(|it| (it.config.clone(), it));
    let outcome = loop {
        match reconfigure::apply(server, read) {
            Err(Failure::Layout(refusal)) if refusal.is_passing() => thread::sleep(RETRY_AFTER),
            Err(Failure::Layout(refusal)) => break Err(refusal.to_string()),
            Err(Failure::Config(error)) => break Err(error.to_string()),
            Ok(reloaded) => break Ok(reloaded),
        }
    };
    match outcome {
        Ok(Reloaded { config, changed, need_restart }) => {
            if !need_restart.is_empty() {
                warn!("these changes need a restart: {}", need_restart.join(", "));
            }
            config.log_warnings();
            let changed = if changed.is_empty() { "nothing".into() } else { changed.join(", ") };
            info!("reloaded the config; changed: {changed}");
        }
        Err(error) => error!("cannot reload, so keeping the old settings: {error}"),
    }
    systemd::notify(&[State::Ready]);
}
