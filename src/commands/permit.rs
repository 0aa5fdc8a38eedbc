//! Whether a connection may run a command at present.
//!
//! The router skips [`when_parsed`] for as long as [`is_unrestricted`] holds, so every condition
//! that the one tests must show in the other.

use proto::Args;
use shard::command::{Error, Flags, Result};

use super::{Entry, Session, Transaction};
use crate::config::Config;
use crate::server::Server;

#[inline]
pub fn is_unrestricted(_server: &Server, config: &Config, session: &Session) -> bool {
    session.is_authenticated(config) && session.transaction.is_none() && !session.only_listens()
}

/// For a command that a client has just sent, whether it is to run or to be queued.
pub fn when_parsed(
    server: &Server,
    config: &Config,
    session: &Session,
    command: &Entry,
    args: Args,
) -> Result {
    let flags = command.spec.flags;
    if !session.is_authenticated(config) && !flags.contains(Flags::NO_AUTH) {
        return Err(Error::fixed("NOAUTH Authentication required."));
    }
    let name = command.spec.name;
    if session.only_listens()
        && !(name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset"))
    {
        return Err(Error::new(format!(
            "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context"
        )));
    }
    if session.transaction.is_some() && Transaction::queues(command) {
        if flags.contains(Flags::NO_MULTI) {
            return Err(Error::fixed("ERR Command not allowed inside a transaction"));
        }
        let is_full = |key| server.stations[server.layout.shard_of(key)].is_full();
        if flags.contains(Flags::DENYOOM) && command.spec.written_keys(args).any(is_full) {
            return Err(Error::OOM);
        }
    }
    when_run(server, config, session, command, args)
}

/// The part that is checked again for each command of a transaction or a script as it runs.
#[inline]
pub fn when_run(
    _server: &Server,
    _config: &Config,
    _session: &Session,
    _command: &Entry,
    _args: Args,
) -> Result {
    Ok(())
}
