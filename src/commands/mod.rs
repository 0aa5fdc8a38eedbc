//! The commands that are not about data, and the registry of all commands.

mod connection;
mod registry;
mod session;

use proto::{Args, Reply};
use shard::Shard;
use shard::command::{Family, Result};

pub use self::registry::{Entry, Handler, find, looks_like_http};
pub use self::session::Session;
use crate::config::Config;
use crate::server::Server;

static FAMILIES: &[&Family<ServerHandler>] = &[&connection::FAMILY];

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
