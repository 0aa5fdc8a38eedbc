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
//! The modules are layers: state lies below `server`, which is what all threads share, and work
//! lies above it. A module imports only those below it, in the order that `tests/layers.rs` gives.
//! `docs/architecture.md` has a picture of them, and a glossary.

mod acl;
mod base;
mod call;
mod catalog;
pub mod cli;
mod clients;
mod commands;
pub mod config;
mod engine;
mod handoff;
mod import;
mod log;
mod net;
mod overview;
mod persistence;
mod process;
mod reconfigure;
mod replay;
mod replication;
mod scripting;
mod server;
mod shutdown;
mod telemetry;

pub use base::{address_space, allocator};
pub use commands::install as install_commands;

/// What the fuzz targets cannot reach through a socket.
#[doc(hidden)]
pub mod parsers {
    pub use crate::persistence::aof::Manifest;
    pub use crate::persistence::scan;
    pub use crate::replay::{Framer, Source};
}
