//! Starts servers and talks to them.

mod client;
pub mod data;
pub mod extremes;
pub mod faults;
mod server;

use std::thread;
use std::time::{Duration, Instant};

pub use self::client::{Client, Fields, request, show};
pub use self::server::{Server, binary, run_to_end};

pub const KB: usize = 1 << 10;
pub const MB: usize = 1 << 20;
pub const OOM: &str = "-OOM command not allowed when used memory > 'maxmemory'.";

/// Long enough for the slowest machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
