//! Whether a connection may run a command at present.
//!
//! [`checks`] says which kinds of refusal are possible, and [`when_parsed`] tests for no others. The
//! router's fast path goes by the same set, so it cannot miss a check that the slow path makes.

use proto::Args;
use shard::Nesting;
use shard::command::{Error, Flags, Result, Traits};

use super::context::Call;
use super::describe::describe;
use super::session::Session;
use super::transaction::Transaction;
use crate::acl::{Denial, Refusal, User};
use crate::base::clock;
use crate::catalog::{Checks, CommandInfo, ECHOED_BYTES, echo, find};
use crate::clients::PauseMode;
use crate::config::Config;
use crate::server::Server;

pub const MASTER_DOWN: Error = Error::fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);

/// The checks that a connection's commands need at present.
#[inline]
pub fn checks(server: &Server, config: &Config, session: &Session) -> Checks {
    let is_unrestricted = session.is_authenticated(config)
        && session.user(config).is_some_and(User::is_unrestricted)
        && session.transaction.is_none()
        && !session.only_listens();
    let may_be_stale = config.master.is_some() && !config.serves_stale_data;
    let may_refuse_writes = config.master.is_some()
        || config.min_replicas > 0
        || server.persistence.refusal(&server.log, config).is_some();
    let mut checks = Checks::empty();
    checks.set(Checks::SESSION, !is_unrestricted);
    checks.set(Checks::STATE, server.is_busy() || server.persistence.is_loading() || may_be_stale);
    checks.set(Checks::WAIT, server.pause.mode() != PauseMode::Off || session.client.is_debtor());
    checks.set(Checks::WRITE, may_refuse_writes);
    checks.set(Checks::OWN_PORT, session.own_shard.is_some());
    checks.set(Checks::CLUSTER, session.own_shard.is_some() && config.cluster_enabled);
    checks
}

/// Whether the server is in a state to take writes. A transaction or a script is asked once.
#[inline]
pub fn refuse_write(server: &Server, config: &Config) -> Result {
    if let Some(refusal) = server.persistence.refusal(&server.log, config) {
        return Err(refusal);
    }
    match config.master {
        Some(_) if config.replica_read_only => {
            Err(Error::fixed("READONLY You can't write against a read only replica."))
        }
        None if config.min_replicas > 0 && !has_enough_replicas(server, config) => {
            Err(Error::fixed("NOREPLICAS Not enough good replicas to write."))
        }
        _ => Ok(()),
    }
}

#[cold]
fn has_enough_replicas(server: &Server, config: &Config) -> bool {
    config.min_replicas_max_lag == 0
        || server.log.read_stream(|stream| stream.good_replicas()) >= config.min_replicas
}

/// Whether this is a replica that has lost its master, and must not answer from its keys.
#[inline]
pub fn is_too_stale(server: &Server, config: &Config) -> bool {
    !config.serves_stale_data && config.master.is_some() && !server.replication.is_link_up()
}

/// What the state of the data forbids, for a command or for all those of a transaction.
fn refuse_for_state(
    server: &Server,
    config: &Config,
    checks: Checks,
    command: &CommandInfo,
) -> Result {
    let flags = command.spec.flags;
    if checks.contains(Checks::WRITE) && flags.contains(Flags::WRITE) {
        refuse_write(server, config)?;
    }

    if checks.contains(Checks::WRITE) && command.spec.is(Traits::HEALTH_CHECK) {
        server.persistence.refusal(&server.log, config).map_or(Ok(()), Err)?;
    }
    if !checks.contains(Checks::STATE) {
        return Ok(());
    }
    if !flags.contains(Flags::STALE) && is_too_stale(server, config) {
        return Err(MASTER_DOWN);
    }
    if server.persistence.is_loading() && !flags.contains(Flags::LOADING) {
        return Err(Error::fixed("LOADING Redis is loading the dataset in memory"));
    }
    Ok(())
}

/// Checks a command that a client has just sent, whether it is to run or to be queued.
pub fn when_parsed(
    server: &Server,
    config: &Config,
    session: &Session,
    checks: Checks,
    command: &CommandInfo,
    args: Args,
) -> Result {
    let flags = command.spec.flags;
    let transaction = session.transaction.as_ref().filter(|_| checks.contains(Checks::SESSION));
    if checks.contains(Checks::SESSION) {
        if !session.is_authenticated(config) && !flags.contains(Flags::NO_AUTH) {
            return Err(Error::fixed("NOAUTH Authentication required."));
        }
        let context = if transaction.is_some() { "multi" } else { "toplevel" };
        check_user(server, config, session, context, (command, args))?;
        let name = command.spec.name;
        if session.only_listens() && !command.spec.is(Traits::WHILE_SUBSCRIBED) {
            return Err(Error::new(format!(
                "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context"
            )));
        }
    }
    refuse_for_state(server, config, checks, command)?;
    if let Some(queued) = transaction.filter(|_| command.is_commit()) {
        queued
            .commands()
            .try_for_each(|(command, _)| refuse_for_state(server, config, checks, command))?;
    }
    if checks.contains(Checks::STATE)
        && server.is_busy()
        && !command.spec.has_flag_for(Flags::ALLOW_BUSY, args)
    {
        return Err(server.scripting.overruns.refusal());
    }
    if transaction.is_some() && Transaction::queues(command) {
        if flags.contains(Flags::NO_MULTI) {
            return Err(Error::fixed("ERR Command not allowed inside a transaction"));
        }
        let is_full = |key| server.shards.stations[server.shards.layout.shard_of(key)].is_full();
        if flags.contains(Flags::DENYOOM) && command.spec.written_keys(args).any(is_full) {
            return Err(Error::OOM);
        }
    }
    Ok(())
}

/// Checks the user's rules for a command of a transaction or a script, as it is about to run.
#[inline]
pub fn when_run(call: &Call, command: &CommandInfo, args: Args) -> Result {
    let context = if call.caller.nesting == Nesting::Script { "lua" } else { "multi" };
    check_user(call.server, call.config, call.session, context, (command, args))
}

#[inline]
fn check_user(
    server: &Server,
    config: &Config,
    session: &Session,
    context: &'static str,
    (command, args): (&CommandInfo, Args),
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
    let client = describe(server, &session.client, clock::unix_ms());
    server.acl_log.add(Refusal { reason, context, object, user }, client, config.acllog_max_len);
}

/// Whether a pause keeps a connection from sending this command.
pub fn is_paused(mode: PauseMode, session: &Session, args: Args) -> bool {
    match mode {
        PauseMode::Off => false,
        PauseMode::All => true,
        PauseMode::Writes => find(args).is_ok_and(|command| match &session.transaction {
            Some(queued) if command.is_commit() => {
                queued.commands().any(|(command, _)| command.may_write())
            }
            _ => command.may_write(),
        }),
    }
}
