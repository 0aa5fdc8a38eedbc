//! The limit on open files.
//!
//! The system gives out the lowest free descriptor. Whatever a peer can make the server open is
//! closed at once if it got one of the highest, so those are always there for the server's own work.

use std::os::fd::AsRawFd;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// For saves, rewrites, the link to a master, reloads, and reading `/proc`, all at once.
pub const RESERVED: u64 = 32;

/// Takes up all that the hard limit allows, and returns the resulting limit.
pub fn raise_limit() -> u64 {
    let old = getrlimit(Resource::Nofile);
    // On failure the old limit stands, and is the one returned.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: old.maximum, ..old });
    limit()
}

/// Whether `file` has taken one of the descriptors that are kept for the server's own work.
pub fn is_reserved(file: &impl AsRawFd) -> bool {
    let limit = limit();
    file.as_raw_fd() as u64 >= limit - RESERVED.min(limit / 4)
}

/// Asked for each time, since `prlimit` can change it from outside.
fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
