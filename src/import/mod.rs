//! Merging RDB files and live servers into a running slotcache.
//!
//! ```text
//!   surveyor ── which masters there are, and their offsets ──┐
//!   master ══▶ receiver, a thread for each ─▶ spool ─────────┼─▶ session ─▶ merger ══▶ server
//!   file ────────────────────────────────────────────────────┘               └ ledger
//! ```
//!
//! To a live source the import is a replica. To the server it is one client, which sends `RESTORE` for
//! each key of a snapshot and then the source's own writes. The sources' streams have no order among
//! them, so the [`ledger`] keeps each source's copy of a key apart from the others'.

mod endpoint;
mod findings;
mod ledger;
mod libraries;
mod merge;
mod progress;
mod receiver;
mod roster;
mod session;
mod source;
mod spool;
mod survey;
mod target;

pub use self::endpoint::{Endpoint, Location, Login};
pub use self::findings::Skips;
pub use self::session::run;

/// What to import, and how.
pub struct Plan {
    /// Of two that have the same key, the earlier keeps it.
    pub sources: Vec<Location>,
    pub server: Endpoint,
    pub follows: bool,
    pub is_dry_run: bool,
    pub skips: Skips,
}

/// A file, a master, or a master and those that take over from it.
type SourceId = u16;

/// What the other threads tell the session.
enum Event {
    Received(SourceId, receiver::Received),
    Surveyed(survey::Survey),
}

/// A key or a name as it may be printed.
fn quoted(name: &[u8]) -> String {
    format!("'{}'", name[..name.len().min(1024)].escape_ascii())
}
