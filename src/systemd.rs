//! The service manager's protocols: notifications, the watchdog and socket activation.
//!
//! Each is turned on by the variables that the manager sets, and does nothing without them.

use std::ffi::OsStr;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io, thread};

use log::warn;
pub use sd_notify::NotifyState as State;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::server::Server;
use crate::telemetry::Overview;
use crate::threads::spawn;
use crate::units::human_bytes;

const SOCKET_VARIABLE: &str = "NOTIFY_SOCKET";
const STATUS_PERIOD: Duration = Duration::from_secs(2);
const SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether a service manager waits to hear from this process.
pub fn is_listening() -> bool {
    env::var_os(SOCKET_VARIABLE).is_some()
}

pub fn notify(states: &[State]) {
    if let Err(error) = send(states) {
        warn!("cannot notify the service manager: {error}");
    }
}

/// For a start or a stop that takes long. It gets more time for as long as this is repeated.
pub fn report_progress(status: &str) {
    const EXTENSION_USEC: u32 = 60_000_000;
    notify(&[State::Status(status), State::ExtendTimeoutUsec(EXTENSION_USEC)]);
}

/// `sd_notify::notify` would take `@name`, an abstract socket, for a file.
fn send(states: &[State]) -> io::Result<()> {
    let Some(name) = env::var_os(SOCKET_VARIABLE) else { return Ok(()) };
    let path = match name.as_bytes() {
        [b'@', name @ ..] => [b"\0", name].concat(),
        path => path.to_vec(),
    };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    let socket = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
    socket.set_write_timeout(Some(SEND_TIMEOUT))?;
    let address = SockAddr::unix(OsStr::from_bytes(&path))?;
    socket.send_to(message.as_bytes(), &address).map(drop)
}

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

/// The sockets that the manager opened for this process. Only the first call finds them.
#[allow(unsafe_code)]
pub fn take_sockets() -> io::Result<Vec<Socket>> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if TAKEN.swap(true, Ordering::Relaxed) {
        return Ok(Vec::new());
    }
    // SAFETY: the manager passed these descriptors to this very process, `listen_fds` has checked
    // that they are open, and `TAKEN` keeps them from getting a second owner.
    Ok(sd_notify::listen_fds()?.map(|fd| unsafe { Socket::from_raw_fd(fd) }).collect())
}
