//! Whether a connection may run a command at present.
//!
//! [`checks`] says which kinds of refusal are possible, and [`Applicant::when_parsed`] tests for no
//! others. The router's fast path goes by the same set, so it cannot miss a check.

use proto::Args;
use shard::command::{Error, Flags, Result, Spec, Traits};
use shard::{Layout, Shard};

use super::describe::describe;
use super::session::Session;
use super::transaction::Transaction;
use crate::acl::{Denial, Refusal, User};
use crate::base::clock;
use crate::catalog::{Checks, CommandInfo, ECHOED_BYTES, echo, find};
use crate::clients::PauseMode;
use crate::config::Config;
use crate::server::Server;

pub const READ_ONLY: Error = Error::fixed("READONLY You can't write against a read only replica.");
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
        Some(_) if config.replica_read_only => Err(READ_ONLY),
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

/// A connection that asks to run a command.
#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub server: &'a Server,
    pub config: &'a Config,
    pub session: &'a Session,
}

impl Applicant<'_> {
    /// Checks a command that a client has just sent, whether it is to run or to be queued.
    pub fn when_parsed(
        self,
        checks: Checks,
        layout: &Layout,
        command: &CommandInfo,
        args: Args,
    ) -> Result {
        let Self { server, session, .. } = self;
        let transaction = session.transaction.as_ref().filter(|_| checks.contains(Checks::SESSION));
        if checks.contains(Checks::SESSION) {
            self.check_session(command, args)?;
        }
        self.check_state(checks, command)?;
        if let Some(queued) = transaction.filter(|_| command.is_commit()) {
            queued.commands().try_for_each(|(command, _)| self.check_state(checks, command))?;
        }
        let is_busy = checks.contains(Checks::STATE) && server.is_busy();
        if is_busy && !command.spec.has_flag_for(Flags::ALLOW_BUSY, args) {
            return Err(server.scripting.overruns.refusal());
        }
        if transaction.is_some() && Transaction::queues(command) {
            let (spec, shards) = (&command.spec, &server.shards);
            if spec.flags.contains(Flags::NO_MULTI) {
                return Err(Error::fixed("ERR Command not allowed inside a transaction"));
            }
            let is_full = |key| shards.stations[layout.shard_of(session.db, key)].is_full();
            if spec.flags.contains(Flags::DENYOOM) && spec.written_keys(args).any(is_full) {
                for key in spec.written_keys(args) {
                    let (db, name) = (session.db, key.to_vec());
                    let note = move |shard: &mut Shard| shard.note_refusal(db, &name);
                    shards.send_errand(layout.shard_of(db, key), note);
                }
                return Err(Error::OOM);
            }
        }
        Ok(())
    }

    /// Checks the user's rules. `context` is how `ACL LOG` names the place of the command.
    #[inline]
    pub fn check_user(
        self,
        context: &'static str,
        command: &CommandInfo,
        args: Args,
        db: usize,
    ) -> Result {
        let checked = match self.session.user(self.config) {
            Some(user) if user.is_unrestricted() => return Ok(()),
            Some(user) => user.check(command, args, db),
            None => Err(Denial::Command),
        };
        checked.map_err(|denial| {
            let (name, (reason, object)) = (self.session.user_name(), denial.object(command));
            self.log_refusal((reason, context), object, name.as_bytes());
            Error::new(denial.in_brief(name, command))
        })
    }

    #[cold]
    pub fn log_refusal(
        self,
        (reason, context): (&'static str, &'static str),
        object: &[u8],
        user: &[u8],
    ) {
        let Self { server, config, session } = self;
        let [object, user] = [object, user].map(|text| echo(text, ECHOED_BYTES).into_owned());
        session.describe(&mut session.client.activity());
        let client = describe(server, &session.client, clock::unix_ms());
        let refusal = Refusal { reason, context, object, user };
        server.acl_log.add(refusal, client, config.acllog_max_len);
    }

    fn check_session(self, command: &CommandInfo, args: Args) -> Result {
        let (session, Spec { name, flags, .. }) = (self.session, command.spec);
        if !session.is_authenticated(self.config) && !flags.contains(Flags::NO_AUTH) {
            return Err(Error::fixed("NOAUTH Authentication required."));
        }
        let context = if session.transaction.is_some() { "multi" } else { "toplevel" };
        let db = session.transaction.as_ref().and_then(|queued| queued.selected_db);
        self.check_user(context, command, args, db.unwrap_or(session.db))?;
        if session.only_listens() && !command.spec.is(Traits::WHILE_SUBSCRIBED) {
            return Err(Error::new(format!(
                "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / \
                 QUIT / RESET are allowed in this context"
            )));
        }
        Ok(())
    }

    /// What the state of the data forbids, for a command or for each one of a transaction.
    fn check_state(self, checks: Checks, command: &CommandInfo) -> Result {
        let (Self { server, config, .. }, flags) = (self, command.spec.flags);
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
