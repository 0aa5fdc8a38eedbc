//! What knows nothing of Redis: threads, clocks, files and counters.

pub mod address_space;
pub mod allocator;
mod answer;
pub mod clock;
pub mod descriptors;
pub mod files;
mod mailbox;
#[cfg(test)]
pub mod manual;
mod per_thread;
pub mod primitives;
mod published;
mod stats;
pub mod systemd;
mod threads;
mod units;

pub use self::answer::{Answer, Answers};
pub use self::mailbox::Mailbox;
pub use self::per_thread::PerThread;
pub use self::published::{Published, View};
pub use self::stats::{Counter, ServerStats, ThreadStats};
pub use self::threads::{Doorbell, Executor, Locked, spawn, try_spawn};
pub use self::units::{human_bytes, percent, rounded};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What clients that check versions are told.
pub const REDIS_VERSION: &str = "7.4.0";

/// Forty hexadecimal digits.
pub fn random_id() -> String {
    format!("{:032x}{:08x}", rand::random::<u128>(), rand::random::<u32>())
}
