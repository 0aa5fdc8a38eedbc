//! `SIGHUP`: reopening the log, and applying what has changed in the files.

use log::{error, info, warn};
use signal_hook::iterator::Signals;

use crate::base::spawn;
use crate::base::systemd::{self, State};
use crate::config::{Config, Reloaded, logging};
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
    let read = |running: &Config| running.reloaded().map(|it| (it.config.clone(), it));
    match server.reconfigure_with_files(read) {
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
