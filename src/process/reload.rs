//! `SIGHUP`: reopening the log, and applying what has changed in the files.

use std::sync::Arc;

use log::{error, info, warn};
use signal_hook::iterator::Signals;

use crate::base::spawn;
use crate::base::systemd::{self, State};
use crate::config::{Error, Reloaded, logging};
use crate::server::Server;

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
    match apply(server) {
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

/// The files are read while the shards serve, so a change that comes meanwhile means another try.
fn apply(server: &'static Server) -> Result<Reloaded, Error> {
    loop {
        let running = server.config();
        let reloaded = running.reloaded()?;
        let config = reloaded.config.clone();
        let applied = server.shards.borrow_all(move |all| {
            let is_current = Arc::ptr_eq(&running, &server.config());
            if is_current {
                server.reconfigure(config, all);
            }
            is_current
        });
        if applied.wait() {
            return Ok(reloaded);
        }
    }
}
