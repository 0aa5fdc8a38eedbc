//! Whether a connection may run a command at present.
//!
//! The router skips [`when_parsed`] for as long as [`is_unrestricted`] holds, so every condition
//! that the one tests must show in the other.

use proto::Args;
use shard::command::{Error, Flags, Result};

use super::{Call, ECHOED_BYTES, Entry, Session, Transaction, client, echo};
use crate::acl::{Denial, Refusal, User};
use crate::clock;
use crate::config::Config;
use crate::server::Server;

#[inline]
pub fn is_unrestricted(server: &Server, config: &Config, session: &Session) -> bool {
    session.is_authenticated(config)
        && session.user(config).is_some_and(User::is_unrestricted)
        && session.transaction.is_none()
        && !session.only_listens()
        && !server.is_busy()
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
    let context = if session.transaction.is_some() { "multi" } else { "toplevel" };
    check_user(server, config, session, context, (command, args))?;
    let name = command.spec.name;
    if session.only_listens()
        && !(name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset"))
    {
        return Err(Error::new(format!(
            "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context"
        )));
    }
    if server.is_busy() && !runs_while_busy(command, args) {
        return Err(server.scripting.overruns.refusal());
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
    Ok(())
}

/// Stopping the server cuts a script short, so `SHUTDOWN` must say that the keys do not matter.
fn runs_while_busy(command: &Entry, args: Args) -> bool {
    let says_nosave = || args.iter_from(1).any(|arg| arg.eq_ignore_ascii_case(b"nosave"));
    command.spec.flags.contains(Flags::ALLOW_BUSY)
        && (command.spec.name != "shutdown" || says_nosave())
}

/// The part that is checked for each command of a transaction or a script as it runs.
#[inline]
pub fn when_run(call: &Call, command: &Entry, args: Args) -> Result {
    let context = if call.caller.in_script { "lua" } else { "multi" };
    check_user(call.server, call.config, call.session, context, (command, args))
}

#[inline]
fn check_user(
    server: &Server,
    config: &Config,
    session: &Session,
    context: &'static str,
    (command, args): (&Entry, Args),
) -> Result {
    let (name, user) = (session.user_name(), session.user(config));
    let checked = match user {
        Some(user) if user.is_unrestricted() => return Ok(()),
        Some(user) => user.check(command, args),
        None => Err(Denial::Command),
    };
    checked.map_err(|denial| {
        let (reason, object) = denial.object(command);
        log_refusal(server, config, session, (reason, context), object, name.as_bytes());
        Error::new(denial.in_brief(name, command))
    })
}

#[cold]
pub fn log_refusal(
    server: &Server,
    config: &Config,
    session: &Session,
    (reason, context): (&'static str, &'static str),
    object: &[u8],
    user: &[u8],
) {
    let [object, user] = [object, user].map(|text| echo(text, ECHOED_BYTES).into_owned());
    session.describe(&mut session.client.activity());
    let client = client::describe(server, &session.client, clock::unix_ms());
    server.acl_log.add(Refusal { reason, context, object, user }, client, config.acllog_max_len);
}
