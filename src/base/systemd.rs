//! The service manager's protocols: notifications, the watchdog and socket activation.
//!
//! Each is turned on by the variables that the manager sets, and does nothing without them.

use std::ffi::OsStr;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io};

use log::warn;
pub use sd_notify::NotifyState as State;
use socket2::{Domain, SockAddr, Socket, Type};

const SOCKET_VARIABLE: &str = "NOTIFY_SOCKET";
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

/// Asks for more time for a start or a stop. It must be repeated until that is over.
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
