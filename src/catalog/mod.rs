//! The facts of every command, gathered from the tables that declare them.

mod absent;
mod registry;
mod renames;

use std::borrow::Cow;

use shard::command::Error;

pub use self::absent::{is_absent, is_absent_category};
pub use self::registry::{
    Checks, CommandInfo, Handler, all, at_a_glance, every_command, find, find_recorded, install,
    looks_like_http, named, unknown_command,
};

pub use self::renames::{Renames, is_disabled, offered_as, under_own_name};

/// How much of a client's text an error repeats.
pub const ECHOED_BYTES: usize = 128;

/// When a server command runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// As it is parsed, perhaps before the connection's earlier commands have run. For commands
    /// that concern only the connection.
    AtOnce,
    /// After the connection's earlier commands have run, and before its next is parsed.
    InOrder,
    /// After the connection's earlier commands have run. Its next ones may have been parsed, so
    /// the command takes the session's state from `Call::caller`.
    Pipelined,
    /// Like `Pipelined`, but the router first hands it the queued transaction and borrows for that.
    Commit,
}

/// An error that repeats the start of what the client sent, where `text` has `{}`.
pub fn error_about(text: &str, arg: &[u8]) -> Error {
    Error::new(text.replacen("{}", &echo(arg, ECHOED_BYTES), 1))
}

pub fn echo(text: &[u8], max_bytes: usize) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(max_bytes)])
}

/// The start of what a client sent, quoted so that it stays on its line.
pub fn quoted(text: &[u8]) -> String {
    let (start, rest) = text.split_at(text.len().min(ECHOED_BYTES));
    proto::words::quote(start) + if rest.is_empty() { "" } else { "..." }
}
