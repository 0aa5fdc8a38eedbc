//! The commands that are not about data, and the registry of all commands.

mod admin;
mod client;
mod cluster;
mod command;
mod connection;
mod info;
#[cfg(test)]
mod reference;
mod registry;
mod session;

use std::borrow::Cow;

use proto::{Args, Reply};
use shard::Shard;
use shard::command::{Error, Family, Result};

pub use self::cluster::stays_on_shard;
pub use self::registry::{Entry, Handler, find, looks_like_http};
pub use self::session::Session;
use crate::config::Config;
use crate::server::Server;

/// How much of a client's text an error repeats.
const ECHOED_BYTES: usize = 128;

static FAMILIES: &[&Family<ServerHandler>] = &[
    &connection::FAMILY,
    &client::FAMILY,
    &command::FAMILY,
    &admin::FAMILY,
    &info::FAMILY,
    &cluster::FAMILY,
];

/// What a server command works on.
pub struct Call<'a> {
    pub server: &'static Server,
    pub config: &'a Config,
    pub session: &'a mut Session,
    /// Every shard, in order, for a command whose reach is all shards.
    pub shards: &'a mut [Box<Shard>],
}

/// It returns any error before it writes a reply.
pub type Run = fn(&mut Call, Args, &mut Reply) -> Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// As it is parsed, perhaps before the connection's earlier commands have run. For commands
    /// that concern only the connection.
    AtOnce,
    /// After the connection's earlier commands have run, and before its next is parsed.
    InOrder,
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

/// An error that repeats the start of what the client sent, where `text` has `{}`.
fn error_about(text: &str, arg: &[u8]) -> Error {
    Error::new(text.replacen("{}", &echo(arg, ECHOED_BYTES), 1))
}

fn echo(text: &[u8], max_bytes: usize) -> Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(max_bytes)])
}
