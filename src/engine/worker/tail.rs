//! Running a round's tail with the shards that it borrowed.

use std::mem::take;

use proto::{Args, Reply};
use shard::command::{DataHandler, Result};
use shard::observe::Waiter;
use shard::{Keyspace, prefetch_across};

use super::Worker;
use crate::call::{Call, Guard, Loan, Meter, visible_shards};
use crate::catalog::Handler;
use crate::clients::Blocker;
use crate::engine::round::Round;
use crate::handoff::{AFTER_BATCHES, Exclusive, Extent, Op};
use crate::telemetry::CommandTimer;

impl Worker {
    pub(super) fn run_tail(&mut self, round: &mut Round) {
        let server = self.context.server;
        self.context.layout.refresh();
        let layout = &*self.context.layout.shared();
        round.gather_loans();
        // These leave the round, so that a long command can answer the rest of it.
        let (mut tail, mut loans) = (take(&mut round.tail), take(&mut round.loans));
        let mut changeset = take(&mut round.changeset);
        changeset.journal.is_on = round.ticket.is_some();
        let mut loan = Loan::new(server, layout, &mut loans, &mut changeset);
        if let Some(work) = round.exclusive.take() {
            match work {
                Exclusive::All(work) => work(&mut loan.all()),
                Exclusive::Some(_, work) => work(loan.shards),
            }
            loan.begin_command(AFTER_BATCHES);
        }
        loan.end_command();
        let mut window = 0..0;
        let input = &*round.shared_input.clone();
        while window.end < tail.ops.len() {
            window = tail.window_of_all_keys(input, window.end);
            prefetch_across(loan.shards, layout, tail.all_keys(input, window.clone()));
            tail.run(input, window.clone(), |op, args, out| {
                // A command may have left the buffer in another protocol.
                out.set_protocol(op.origin.protocol);
                let slot = round.participants[usize::from(op.origin.participant)].connection;
                let timer = CommandTimer::new(&self.context.server.command_stats, self.number);
                loan.begin_command(AFTER_BATCHES + op.order);
                let admitted = match server.cluster.is_guarded() {
                    true => self.admit_to_node(slot, &mut loan, op, args, out),
                    false => Ok(None),
                };
                let meter = admitted.inspect_err(|error| timer.reject(Some(op.command), error))?;
                let result =
                    timer.run(op.command, &op.origin.caller, args, || match op.command.handler {
                        Handler::Data(handler) => {
                            self.run_data(slot, &mut loan, (op, handler), args, out)
                        }
                        Handler::Server(_) => {
                            self.run_server(slot, round, &mut loan, op, args, out)
                        }
                    });
                if let Some(meter) = meter {
                    meter.stop(loan.shards, out);
                }
                loan.end_command();
                result
            });
        }
        for mut shard in loans.drain(..) {
            shard.take_effects(&mut changeset.journal);
            self.holder.end_loan(shard);
        }
        (round.tail, round.loans, round.changeset) = (tail, loans, changeset);
    }

    /// Checks a command against the slot map, or for `EXEC` its transaction, which a refusal ends.
    #[cold]
    fn admit_to_node(
        &mut self,
        slot: usize,
        loan: &mut Loan,
        op: Op,
        args: Args,
        out: &Reply,
    ) -> Result<Option<Meter>> {
        let server = self.context.server;
        let session = self.connections[slot].session_mut();
        let session = session.expect("a connection runs one command at a time");
        let Some(node) = session.own_shard else { return Ok(None) };
        let transaction =
            session.committed.front().filter(|it| op.command.is_commit() && !it.failed);
        let queued = transaction.into_iter().flat_map(|transaction| transaction.commands());
        let commands = queued.chain([(op.command, args)]);
        let guard = Guard::new(server, node);
        let admitted =
            guard.check(loan.shards, commands.clone()).map(|()| guard.meter(commands, out));
        // A key that has expired on the other node must be gone before this one creates it.
        loan.collect_effects();
        admitted.map_err(|redirect| {
            if let Some(mut ended) = session.committed.pop_front_if(|_| op.command.is_commit()) {
                ended.watches.release(server);
            }
            loan.end_command();
            redirect.error(server, &session.client)
        })
    }

    fn run_data(
        &mut self,
        slot: usize,
        loan: &mut Loan,
        (op, handler): (Op, DataHandler),
        args: Args,
        out: &mut Reply,
    ) -> Result {
        let (spec, start) = (&op.command.spec, out.mark());
        let own_shard = self.connections[slot].client.endpoints.shard;
        let own_shard = own_shard.filter(|_| op.origin.extent == Extent::OwnShard);
        let shards = visible_shards(loan.shards, own_shard);
        let mut keyspace = Keyspace::new(shards, loan.layout, op.origin.caller);
        keyspace.enter_command(spec, args);
        keyspace.execute(spec, handler, args, out)?;
        if let Some(mut wait) = keyspace.take_wait() {
            wait.node = own_shard;
            let timeout_ms = wait.timeout_ms;
            let (reply, stations) = (out.split_off(start), &self.context.server.shards.stations);
            let is_at_rest = |shard: usize| stations[shard].is_at_rest();
            let waiter =
                Waiter::enqueue(&mut keyspace, (spec, handler), args, reply, wait, is_at_rest);
            self.block(slot, Blocker::Keys(waiter), timeout_ms);
        }
        Ok(())
    }

    fn run_server(
        &mut self,
        slot: usize,
        round: &mut Round,
        loan: &mut Loan,
        op: Op,
        args: Args,
        out: &mut Reply,
    ) -> Result {
        let server = self.context.server;
        self.context.config.refresh();
        let config = self.context.config.shared();
        // The session leaves its connection meanwhile, so that the loop can run inside the command.
        let lent = self.connections[slot].lend_session();
        let mut session = lent.expect("a connection runs one command at a time");
        let mut call = Call {
            server,
            config: &config,
            session: &mut session,
            caller: op.origin.caller,
            loan: Loan::new(server, loan.layout, loan.shards, loan.log),
            serve_others: &mut || self.nested_turn(round),
        };
        let result = call.run_handler(op.command, args, out);
        let deferred = session.deferred.take();
        self.connections[slot].restore_session(session, &self.context);
        if let Some((deferred, timeout_ms)) = deferred {
            self.block(slot, Blocker::Server(deferred), timeout_ms);
        }
        result
    }
}
