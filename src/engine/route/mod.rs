//! Deciding where in a round each command goes.

mod direct;
mod split;

use proto::{Args, Reply, key_slot};
use shard::Layout;
use shard::command::{Error, Flags, Reach, Result, Traits};

use super::merge::{MergeStep, Source};
use super::round::Round;
use crate::call::{self, Call, Loan, Session, Transaction, permit};
use crate::catalog::{self, Checks, CommandInfo, Handler, Timing};
use crate::config::Config;
use crate::handoff::{Extent, Origin, OriginId, QueuedOp};
use crate::server::Server;
use crate::telemetry::CommandTimer;

/// Routes one connection's commands into a round.
pub struct Router<'a> {
    server: &'static Server,
    config: &'a Config,
    layout: &'a Layout,
    session: &'a mut Session,
    round: &'a mut Round,
    /// What the connection, its port and the state of the server call for. Usually it is empty.
    needed: Checks,
    /// A command that is subject to none of these goes straight to its shard.
    checks: Checks,
    /// The only shard whose keys the connection may use, as on a cluster node.
    node: Option<usize>,
    /// Once one command is in the tail, those after it must follow it there.
    in_tail: bool,
    /// The last command changes how the next is understood, or is too heavy to pipeline.
    halted: bool,
    /// Ops added so far.
    pub weight: usize,
}

impl<'a> Router<'a> {
    #[inline]
    pub fn new(
        server: &'static Server,
        config: &'a Config,
        layout: &'a Layout,
        session: &'a mut Session,
        round: &'a mut Round,
    ) -> Self {
        let mut router = Self {
            server,
            config,
            layout,
            node: session.own_shard.filter(|_| config.cluster_enabled),
            session,
            round,
            needed: Checks::all(),
            checks: Checks::all(),
            // A monitor must see a connection's commands in their order, whatever their shards.
            in_tail: server.command_stats.monitors.any(),
            halted: false,
            weight: 0,
        };
        router.review_checks();
        router
    }

    /// Whether the connection's next command may join this round.
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.halted && !self.session.closing
    }

    #[inline]
    pub fn is_authenticated(&self) -> bool {
        !self.needed.contains(Checks::SESSION) || self.session.is_authenticated(self.config)
    }

    /// Whether `CLIENT PAUSE` or a debt makes this command wait. If so, the client is alerted when
    /// that ends.
    #[inline]
    pub fn must_wait(&self, args: Args) -> bool {
        let pause = &self.server.pause;
        self.needed.contains(Checks::WAIT)
            && (self.session.client.is_debtor()
                || (permit::is_paused(pause.mode(), self.session, args)
                    && pause.enlist(&self.session.client)))
    }

    #[inline(never)]
    pub fn route(&mut self, args: Args) {
        self.weight += 1;
        self.round.commands += 1;
        let was_steady = self.session.is_steady();
        self.session.begin_command();
        if !was_steady {
            self.review_checks();
        }
        let command = match self.look_up(args) {
            Ok(command) => command,
            Err((command, error)) => return self.refuse(command, error),
        };
        let scratch = &mut None;
        let args = catalog::under_own_name(command, args, scratch);
        if !self.needed.is_empty() && self.route_specially(command, args) {
            return;
        }
        match (command.handler, command.only_key(args)) {
            (Handler::Data(_), Some(key))
                if !self.in_tail
                    && let Some(shard) = self.layout.only_shard_of(self.session.db, || key) =>
            {
                self.send_to(shard, command, args);
            }
            (Handler::Data(_), _) => self.route_by_reach(command, args),
            (Handler::Server(Timing::AtOnce), _) => {
                let (timer, caller) = (self.timer(), self.session.caller());
                self.answer(|call, out| {
                    timer.run(command, &caller, args, || call.run_handler(command, args, out))
                });
                self.review_checks();
            }
            (Handler::Server(Timing::Commit), _) => {
                let (timer, caller) = (self.timer(), self.session.caller());
                let fail = || Err(Error::fixed("ERR EXEC without MULTI"));
                self.answer(|_, _| timer.run(command, &caller, args, fail));
            }
            (Handler::Server(timing), _) => {
                self.halted = timing == Timing::InOrder;
                self.defer(command, args);
            }
        }
    }

    /// Replies with an error and closes the connection.
    pub fn fail(&mut self, error: Error) {
        self.timer().reject(None, &error);
        self.answer(|_, _| Err(error));
        self.session.closing = true;
    }

    #[inline]
    fn review_checks(&mut self) {
        self.needed = permit::checks(self.server, self.config, self.session);
        let is_steady = !self.in_tail && self.session.is_steady();
        self.checks = if is_steady { self.needed } else { Checks::all() };
    }

    #[inline]
    fn look_up(
        &mut self,
        args: Args,
    ) -> Result<&'static CommandInfo, (Option<&'static CommandInfo>, Error)> {
        let command = catalog::find(args).map_err(|error| {
            // A web page can make a browser send commands in the body of a request.
            self.session.closing |= catalog::looks_like_http(&args[0]);
            (None, error)
        })?;
        self.session.last_command = Some(command);
        if !command.spec.accepts_arg_count(args.len()) {
            return Err((Some(command), Error::arity(command.spec.name)));
        }
        Ok(command)
    }

    /// Answers a command that does not get to run. That dooms an open transaction.
    #[cold]
    fn refuse(&mut self, command: Option<&CommandInfo>, mut error: Error) {
        if command.is_some_and(CommandInfo::is_commit) {
            self.session.transaction = None;
            self.session.watches.release(self.server);
            error = call::aborted_by(&error);
        } else if let Some(transaction) = &mut self.session.transaction {
            transaction.failed = true;
        }
        self.timer().reject(command, &error);
        self.answer(|_, _| Err(error));
    }

    /// Routes for a connection that is restricted, in a transaction or on a shard's own port. Returns
    /// false if none of that makes a difference to this command.
    #[inline(never)]
    fn route_specially(&mut self, command: &'static CommandInfo, args: Args) -> bool {
        let Self { server, config, layout, .. } = *self;
        let applicant = permit::Applicant { server, config, session: self.session };
        let permitted = applicant.when_parsed(self.needed, layout, command, args);
        let only_shard =
            permitted.and_then(|()| call::confining_shard(applicant, layout, command, args));
        let is_imported = server.cluster.is_guarded() && self.is_imported(command, args);
        match (only_shard, &mut self.session.transaction) {
            (Err(error), _) => self.refuse(Some(command), error),
            (Ok(_), Some(transaction)) if Transaction::queues(command) => {
                transaction.queue(command, args);
                self.round.immediate.push(|out| {
                    out.queued();
                    Ok(())
                });
                self.expect(Source::Immediate, MergeStep::Send);
            }
            (Ok(_), Some(_)) if command.is_commit() => self.commit(command, args),
            (Ok(Some(shard)), _) if !(self.in_tail || is_imported || may_block(command, args)) => {
                self.halted = command.spec.reach == Reach::AllShards;
                self.send_to(shard, command, args);
            }
            (Ok(Some(shard)), _) => {
                self.halted = command.spec.reach == Reach::AllShards || may_block(command, args);
                self.round.batch(shard).borrows = true;
                if is_imported {
                    self.borrow_holders(command, args);
                }
                self.push_to_tail(command, args, Extent::OwnShard);
            }
            (Ok(None), _) => return false,
        }
        true
    }

    fn commit(&mut self, exec: &'static CommandInfo, args: Args) {
        let Some(mut transaction) = self.session.transaction.take() else { return };
        self.review_checks();
        if let Some(node) = self.node {
            let Self { server, config, layout, .. } = *self;
            let applicant = permit::Applicant { server, config, session: self.session };
            if let Err(error) = call::check_transaction(applicant, layout, &transaction) {
                self.session.watches.release(server);
                return self.refuse(None, error);
            }
            self.round.batch(node).borrows = true;
        }
        if self.can_split_transaction(&transaction) && self.timer().allows_split(exec, args) {
            return self.split_transaction(&transaction);
        }
        transaction.watches = std::mem::take(&mut self.session.watches);
        for (db, key) in transaction.watches.keys() {
            self.layout
                .shards_for(db, key)
                .for_each(|shard| self.round.batch(shard).borrows = true);
        }
        self.halted = transaction.touches_session();
        // One of its commands may then select another database.
        let in_any_database = self.halted;
        transaction
            .commands()
            .for_each(|(command, args)| self.borrow_for(command, args, in_any_database));
        self.session.committed.push_back(transaction);
        self.push_to_tail(exec, args, Extent::Whole);
    }

    fn route_by_reach(&mut self, command: &'static CommandInfo, args: Args) {
        match command.spec.reach_for(args) {
            // A listing can be as large as the data, so a client has one under way at a time.
            // Without arguments it is a count or a single key.
            Reach::AllShards => {
                self.halted = command.spec.flags.contains(Flags::READONLY) && args.len() > 1
            }
            _ if may_block(command, args) => self.halted = true,
            _ if self.in_tail => {}
            Reach::EachKey(merge)
                if self.can_split(command, args, merge)
                    && self.timer().allows_split(command, args) =>
            {
                return self.split(command, args, merge);
            }
            _ => {
                let mut only = None;
                let is_on_one_shard = self.each_shard(command, args, false, |_, shard| {
                    *only.get_or_insert(shard) == shard
                });
                if is_on_one_shard {
                    // With no keys the arguments are malformed, and any shard can say so.
                    let first = only.unwrap_or_else(|| self.any_shard());
                    return self.send_to(first, command, args);
                }
            }
        }
        self.defer(command, args);
    }

    #[inline(always)]
    fn send_to(&mut self, shard: usize, command: &'static CommandInfo, args: Args) {
        let origin = self.round.input.add_origin(self.origin());
        let op = self.op(command, args, origin);
        self.round.batch(shard).work.ops.push(op);
        self.expect(Source::Shard(shard as u8), MergeStep::Send);
    }

    /// Puts a command in the tail, and borrows the shards that it needs.
    fn defer(&mut self, command: &'static CommandInfo, args: Args) {
        self.borrow_for(command, args, false);
        self.push_to_tail(command, args, Extent::Whole);
    }

    fn borrow_for(&mut self, command: &CommandInfo, args: Args, in_any_database: bool) {
        if let Some(node) = self.node {
            if command.spec.is(Traits::ABOUT_NODE) {
                return self.round.batch(node).borrows = true;
            }
            if self.server.cluster.is_guarded() {
                self.borrow_holders(command, args);
            }
        }
        if command.spec.reach_for(args) == Reach::AllShards {
            return (0..self.layout.reach())
                .for_each(|shard| self.round.batch(shard).borrows = true);
        }
        let mut has_keys = false;
        self.each_shard(command, args, in_any_database, |round, shard| {
            round.batch(shard).borrows = true;
            has_keys = true;
            true
        });
        if !has_keys && matches!(command.handler, Handler::Data(_)) {
            self.round.batch(self.any_shard()).borrows = true;
        }
    }

    /// Whether a node takes a command for a slot that is not yet its own.
    #[cold]
    fn is_imported(&self, command: &CommandInfo, args: Args) -> bool {
        let owner = call::keys_of(command, args).next().map(|key| self.layout.shard_of(0, key));
        self.node.zip(owner).is_some_and(|(node, owner)| node != owner)
    }

    /// Borrows the connection's node, and any other that may have keys of a command's slot.
    #[cold]
    fn borrow_holders(&mut self, command: &CommandInfo, args: Args) {
        let Some(key) = call::keys_of(command, args).next() else { return };
        let holders = self.server.cluster.map().holders_of(key_slot(key));
        let nodes = holders.chain(self.node).filter(|&node| node < self.layout.reach());
        nodes.for_each(|node| self.round.batch(node).borrows = true);
    }

    /// Shows `visit` every shard that a command needs for its keys, for as long as it returns true.
    #[inline]
    fn each_shard(
        &mut self,
        command: &CommandInfo,
        args: Args,
        in_any_database: bool,
        mut visit: impl FnMut(&mut Round, usize) -> bool,
    ) -> bool {
        let (layout, selected) = (self.layout, [self.session.db]);
        let may_leave = command.spec.names_database() || command.spec.is(Traits::RUNS_SCRIPT);
        let databases =
            if in_any_database || may_leave { layout.distinct_databases() } else { &selected };
        command.spec.key_indexes(args).all(|index| {
            let mut shards = databases.iter().flat_map(|&db| layout.shards_for(db, &args[index]));
            shards.all(|shard| visit(self.round, shard))
        })
    }

    fn any_shard(&self) -> usize {
        self.session.client.thread().min(self.layout.shards() - 1)
    }

    fn push_to_tail(&mut self, command: &'static CommandInfo, args: Args, extent: Extent) {
        let origin = self.round.input.add_origin(Origin { extent, ..self.origin() });
        let op = self.op(command, args, origin);
        self.round.tail.ops.push(op);
        self.expect(Source::Tail, MergeStep::Send);
        self.in_tail = true;
        self.checks = Checks::all();
    }

    #[inline]
    fn answer(&mut self, write: impl FnOnce(&mut Call, &mut Reply) -> Result) {
        let protocol = self.session.protocol;
        let mut call = Call {
            server: self.server,
            config: self.config,
            caller: self.session.caller(),
            session: self.session,
            loan: Loan::new(self.server, self.layout, &mut [], &mut self.round.changeset),
            serve_others: &mut || {},
        };
        self.round.immediate.buffer.set_protocol(protocol);
        self.round.immediate.push(|out| write(&mut call, out));
        self.expect(Source::Immediate, MergeStep::Send);
    }

    #[inline(always)]
    fn expect(&mut self, source: Source, action: MergeStep) {
        let action = if self.session.is_silent() { MergeStep::Drop } else { action };
        self.round.plan.expect(source, action, 1);
    }

    #[inline]
    fn timer(&self) -> CommandTimer {
        CommandTimer::new(&self.server.command_stats, self.session.client.thread())
    }

    #[inline(always)]
    fn origin(&self) -> Origin {
        Origin {
            caller: self.session.caller(),
            protocol: self.session.protocol,
            participant: self.round.participants.len() as u16,
            extent: Extent::Whole,
        }
    }

    /// Stores the arguments of the present command, or of one in its transaction.
    #[inline(always)]
    fn op(&mut self, command: &'static CommandInfo, args: Args, origin: OriginId) -> QueuedOp {
        let request = self.round.input.requests.push(args);
        QueuedOp { command, request, origin, order: self.round.commands }
    }
}

#[inline]
fn may_block(command: &CommandInfo, args: Args) -> bool {
    command.spec.has_flag_for(Flags::BLOCKING, args)
}
