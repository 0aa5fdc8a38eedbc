//! A sharded, multi-threaded cache server that drops in for Redis.
//!
//! ```text
//!                     ┌─ shard thread 0 ────────────────────────────┐
//!            ┌──────▶ │ connections ─▶ round ─┬─▶ gate 0 ─▶ shard 0 │
//!  acceptor ─┤        └───────────────────────│──────▲──────────────┘
//!            │        ┌─ shard thread 1 ──────▼──────│──────────────┐
//!            └──────▶ │ shard 1 ◀─ gate 1 ◀───┴── round ◀─ connections
//!                     └─────────────────────────────────────────────┘
//! ```
//!
//! `net` owns the sockets, `engine` turns requests into rounds and runs them on the shards,
//! `commands` holds the commands that are not about data, and `server` is what all threads share.
//! `effects` puts what they change in one order, for `persistence` and `replication`.
//! `docs/architecture.md` tells the whole story.

mod acl;
pub mod allocator;
pub mod cli;
mod clock;
mod commands;
pub mod config;
mod daemon;
mod descriptors;
mod effects;
mod engine;
mod files;
mod logging;
#[cfg(test)]
mod manual;
mod metrics;
mod net;
mod oom_score;
mod persistence;
mod reload;
mod replication;
mod scripting;
mod server;
mod shutdown;
mod startup;
mod systemd;
mod telemetry;
mod threads;
mod top;
mod units;

/// What the fuzz targets cannot reach through a socket.
#[doc(hidden)]
pub mod parsers {
    pub use crate::effects::replay::{Framer, Source};
    pub use crate::persistence::aof::Manifest;
    pub use crate::persistence::scan;
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// What clients that check versions are told.
const REDIS_VERSION: &str = "7.4.0";
