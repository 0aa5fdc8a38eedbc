//! The commands that are not about data, and the registry of all commands.

mod acl;
mod admin;
mod call;
mod certificate;
mod client;
mod cluster;
mod command;
mod connection;
mod diagnostics;
mod functions;
mod info;
pub mod permit;
mod persistence;
mod pubsub;
#[cfg(test)]
mod reference;
mod registry;
mod replication;
mod scripts;
mod session;
mod tracking;
mod transaction;

use std::borrow::Cow;

use proto::{Args, Reply};
use shard::command::{Error, Family, Result};

pub use self::call::{Call, visible_shards};
pub use self::certificate::log_in_by_certificate;
pub use self::cluster::{common_slot, confining_shard};
pub use self::diagnostics::{is_held, may_write};
pub use self::registry::{
    Checks, Entry, Handler, at_a_glance, every_entry, find, looks_like_http, named,
};
pub use self::session::Session;
pub use self::transaction::{Transaction, aborted_by};

/// How much of a client's text an error repeats.
const ECHOED_BYTES: usize = 128;

static FAMILIES: &[&Family<ServerHandler>] = &[
    &connection::FAMILY,
    &client::FAMILY,
    &command::FAMILY,
    &acl::FAMILY,
    &admin::FAMILY,
    &persistence::FAMILY,
    &replication::FAMILY,
    &replication::WAITING,
    &info::FAMILY,
    &diagnostics::FAMILY,
    &diagnostics::PAUSING,
    &cluster::FAMILY,
    &transaction::FAMILY,
    &pubsub::FAMILY,
    &tracking::FAMILY,
    &scripts::FAMILY,
    &functions::FAMILY,
];

/// It returns any error before it writes a reply.
pub type Run = fn(&mut Call, Args, &mut Reply) -> Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// As it is parsed, perhaps before the connection's earlier commands have run. For commands
    /// that concern only the connection.
    AtOnce,
    /// After the connection's earlier commands have run, and before its next is parsed.
    InOrder,
    /// After the connection's earlier commands have run. Its next ones may have been parsed, so
    /// the command takes the session's state from [`Call::caller`].
    Pipelined,
}

#[derive(Clone, Copy)]
pub struct ServerHandler(Run, Timing);

type Command = shard::command::Command<ServerHandler>;

const fn at_once(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, ServerHandler(run, Timing::AtOnce))
}

const fn in_order(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, ServerHandler(run, Timing::InOrder))
}

const fn pipelined(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, ServerHandler(run, Timing::Pipelined))
}

/// An error that repeats the start of what the client sent, where `text` has `{}`.
fn error_about(text: &str, arg: &[u8]) -> Error {
    Error::new(text.replacen("{}", &echo(arg, ECHOED_BYTES), 1))
}

fn echo(text: &[u8], max_bytes: usize) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(max_bytes)])
}
