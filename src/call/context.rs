//! What a server command works on, and how one command runs others.

use std::sync::{Arc, OnceLock};

use proto::{Args, Reply, parse_i64};
use shard::command::{Error, Result, Traits};
use shard::{Atomicity, Caller, Keyspace, Nesting, Shard};

use super::guard::Guard;
use super::loan::Loan;
use super::permit::Applicant;
use super::routing::{confining_shard, refuse_unfit, slot_of};
use super::session::Session;
use crate::catalog::{self, CommandInfo, Handler, Timing};
use crate::clients::Deferred;
use crate::config::Config;
use crate::scripting::FunctionsGuard;
use crate::server::Server;
use crate::telemetry::CommandTimer;

pub struct Call<'a> {
    pub server: &'static Server,
    pub config: &'a Config,
    pub session: &'a mut Session,
    /// The session as it was when the command was parsed.
    pub caller: Caller,
    pub loan: Loan<'a>,
    /// Runs one turn of the thread's event loop. A command that runs for long calls it.
    pub serve_others: &'a mut dyn FnMut(),
}

impl Call<'_> {
    /// The held shards, or on a node of a cluster that node's alone.
    pub fn keyspace(&mut self) -> Keyspace<'_> {
        let node = self.node();
        Keyspace::new(visible_shards(self.loan.shards, node), self.loan.layout, self.caller)
    }

    /// The node that the caller is connected to, in cluster mode.
    #[inline]
    pub fn node(&self) -> Option<usize> {
        self.session.own_shard.filter(|_| self.config.cluster_enabled)
    }

    /// The shard that an argument gives by its number or its name.
    pub fn shard_named(&self, word: &[u8]) -> Result<usize> {
        self.config.find_shard(word).ok_or_else(|| match parse_i64(word) {
            Some(_) => {
                Error::new(format!("ERR shards are numbered 0 to {}", self.config.shards - 1))
            }
            None => catalog::error_about("ERR no shard is named '{}'", word),
        })
    }

    /// Whether the command is part of a transaction, a script or a replayed run.
    pub fn is_nested(&self) -> bool {
        self.caller.nesting != Nesting::None
    }

    #[inline]
    pub fn applicant(&self) -> Applicant<'_> {
        Applicant { server: self.server, config: self.config, session: self.session }
    }

    /// The libraries of functions. The command's reach must be all shards.
    pub fn functions(&mut self) -> FunctionsGuard<'static> {
        self.server.scripting.functions(&self.loan.all())
    }

    /// Blocks the client until the returned reply is final. The command must be `InOrder`, not
    /// nested, and write no reply of its own.
    pub fn defer(&mut self, timeout_ms: Option<u64>) -> Arc<Deferred> {
        let deferred = Deferred::new(&self.session.client, self.session.protocol);
        self.session.deferred = Some((deferred.clone(), timeout_ms));
        deferred
    }

    /// For a command that has registered `count` names so far. Counts them now and then, and returns
    /// whether the client has been closed, so that the command should stop.
    pub fn is_closed_after_registering(&self, count: usize) -> bool {
        if !count.is_multiple_of(1024) {
            return false;
        }
        let budget = self.config.client_memory_budget().map_or(usize::MAX, |bytes| bytes as usize);
        self.session.report_registrations(self.server, budget);
        self.session.client.is_killed()
    }

    /// Puts a command that is not about keys in the log.
    #[inline]
    pub fn record(&mut self, atomicity: Atomicity, args: Args) {
        self.loan.collect_effects();
        self.loan.log.journal.record(atomicity, self.caller.db, args.iter_from(0));
        if atomicity != Atomicity::Transient {
            self.server.persistence.count_change();
        }
    }

    /// Runs a command of a transaction or a script. Its shards must be held. It never blocks.
    pub fn execute_nested(
        &mut self,
        command: &'static CommandInfo,
        args: Args,
        out: &mut Reply,
    ) -> Result {
        let (timer, caller) = (
            CommandTimer::new(&self.server.command_stats, self.session.client.thread()),
            self.caller,
        );
        let context = if caller.nesting == Nesting::Script { "lua" } else { "multi" };
        self.applicant()
            .check_user(context, command, args, caller.db)
            .inspect_err(|error| timer.reject(Some(command), error))?;
        timer.run(command, &caller, args, || self.dispatch(command, args, out))
    }

    /// Calls the function of a server command, and does nothing else.
    #[inline]
    pub fn run_handler(&mut self, command: &CommandInfo, args: Args, out: &mut Reply) -> Result {
        HANDLERS.get().expect("the handlers are installed at start-up")[command.id](self, args, out)
    }

    /// Runs a command without asking whether it may.
    pub fn dispatch(
        &mut self,
        command: &'static CommandInfo,
        args: Args,
        out: &mut Reply,
    ) -> Result {
        match command.handler {
            Handler::Data(handler) => {
                let layout = self.loan.layout;
                let only = match self.session.own_shard {
                    None => None,
                    Some(node) if self.server.cluster.is_guarded() => {
                        self.check_on_node(node, command, args).map(|()| Some(node))?
                    }
                    Some(_) => confining_shard(self.applicant(), layout, command, args)?,
                };
                let mut keyspace =
                    Keyspace::new(visible_shards(self.loan.shards, only), layout, self.caller);
                keyspace.enter_command(&command.spec, args);
                let result = keyspace.execute(&command.spec, handler, args, out);
                if self.loan.shards.iter().any(|shard| shard.observers.has_many_events()) {
                    self.loan.deliver_events();
                }
                result
            }
            Handler::Server(Timing::Pipelined) => {
                // What it publishes must not overtake the notifications of earlier commands.
                self.loan.deliver_events();
                self.run_handler(command, args, out)
            }
            Handler::Server(_) => {
                if let Some(node) = self.node().filter(|_| command.spec.is(Traits::MIGRATES)) {
                    self.check_on_node(node, command, args)?;
                }
                let db = self.session.db;
                let result = self.run_handler(command, args, out);
                if self.session.db != db {
                    self.caller.db = self.session.db;
                }
                result
            }
        }
    }

    #[cold]
    fn check_on_node(&mut self, node: usize, command: &'static CommandInfo, args: Args) -> Result {
        let slot = slot_of(command, args)?;
        let verdict = Guard::new(self.server, node).check_nested(self.loan.shards, command, args);
        // A key that has expired on the other node must be gone before this one creates it.
        self.loan.collect_effects();
        verdict.map_err(|redirect| redirect.error(self.server, &self.session.client))?;
        refuse_unfit(&command.spec, slot, args)
    }
}

/// The shards that a command sees: all that are held, or just the one numbered `only`.
pub fn visible_shards(held: &mut [Box<Shard>], only: Option<usize>) -> &mut [Box<Shard>] {
    match only.and_then(|only| held.iter().position(|shard| shard.number() == only)) {
        Some(index) => &mut held[index..=index],
        None => held,
    }
}

/// Runs a server command. It returns any error before it writes a reply.
pub type Run = fn(&mut Call, Args, &mut Reply) -> Result;

/// The function of each server command, by [`CommandInfo::id`].
static HANDLERS: OnceLock<Vec<Run>> = OnceLock::new();

/// Handlers live above this layer, so they are handed down once, after the catalog is filled.
pub fn install_handlers(handler_of: impl Fn(&CommandInfo) -> Run) {
    HANDLERS.get_or_init(|| catalog::every_command().map(handler_of).collect());
}
