//! `SIGHUP`: reopening the log, and applying the config file again.

use std::ffi::OsString;

use log::{error, info, warn};
use signal_hook::iterator::Signals;

use crate::config::{Error, Reloaded};
use crate::logging;
use crate::server::Server;
use crate::systemd::{self, State};
use crate::threads::spawn;

/// Starts the thread that reloads. `args` are those that the server was started with.
pub fn start(server: &'static Server, args: Vec<OsString>, mut hangups: Signals) {
    spawn("reload", move || hangups.forever().for_each(|_| reload(server, &args)));
}

fn reload(server: &'static Server, args: &[OsString]) {
    let now = State::monotonic_usec_now().ok();
    systemd::notify(&Vec::from_iter([State::Reloading].into_iter().chain(now)));
    if let Err(error) = logging::open_logfile(&server.config()) {
        error!("{error:#}");
    }
    match apply(server, args) {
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

fn apply(server: &'static Server, args: &[OsString]) -> Result<Reloaded, Error> {
    let wanted = server.config().load_again(args)?;
    let applied = server.hold_all(move |hold| {
        let reloaded = server.config().reloaded(wanted);
        reloaded.inspect(|reloaded| server.reconfigure(reloaded.config.clone(), hold.shards))
    });
    applied.wait()
}
