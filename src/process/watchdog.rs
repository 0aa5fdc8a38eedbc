//! The thread that keeps the service manager's status line fresh and its watchdog fed.

use std::thread;
use std::time::Duration;

use crate::base::systemd::{State, is_listening, notify};
use crate::base::{human_bytes, spawn};
use crate::overview::Overview;
use crate::server::Server;

const STATUS_PERIOD: Duration = Duration::from_secs(2);

/// Says that the server is ready, then keeps the status line fresh and the watchdog fed.
///
/// An overview passes through every thread and every shard, so one that is stuck ends the feeding.
pub fn report_ready(server: &'static Server, overview: &Overview) {
    if !is_listening() {
        return;
    }
    notify(&[State::Ready, State::Status(&status(overview))]);
    let watchdog = sd_notify::watchdog_enabled();
    let period = watchdog.map_or(STATUS_PERIOD, |limit| STATUS_PERIOD.min(limit / 4));
    spawn("systemd", move || {
        loop {
            thread::sleep(period);
            let status = status(&Overview::gather(server));
            let states = [Some(State::Status(&status)), watchdog.map(|_| State::Watchdog)];
            notify(&Vec::from_iter(states.into_iter().flatten()));
        }
    });
}

fn status(overview: &Overview) -> String {
    let all = overview.scope(None);
    let (keys, used) = (all.sum_databases(|of| of.keys), human_bytes(all.used_memory()));
    let limit = match all.maxmemory() {
        0 => "with no limit".into(),
        bytes => format!("of {}", human_bytes(bytes)),
    };
    format!("{keys} keys, {used} {limit}, {} clients", overview.clients)
}
