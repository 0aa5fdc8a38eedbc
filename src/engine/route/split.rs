//! Spreading one command or transaction over the batches of its keys, where it needs no loan.
//!
//! The parts are atomic together, since all shards see their round at the same place in one order.
//! They share their place in that round, so their effects are logged as one, and no blocked client
//! is served between them. A write is split only while no shard could refuse its part.

use proto::Args;
use shard::Nesting;
use shard::command::{Flags, KeyRun, Merge};

use super::Router;
use crate::call::Transaction;
use crate::catalog::CommandInfo;
use crate::engine::merge::{MergeStep, Source};
use crate::handoff::{Extent, Origin, QueuedOp};

/// More than a key can cost beyond its own bytes and its value's.
const KEY_OVERHEAD_BYTES: usize = 1024;

impl Router<'_> {
    pub(super) fn can_split(&self, command: &CommandInfo, args: Args, merge: Merge) -> bool {
        let step = key_step(command);
        let keys = (args.len() - 1) / step;
        if keys < 2 || self.layout.is_changing() || !(args.len() - 1).is_multiple_of(step) {
            return false;
        }
        merge != Merge::Ok
            || self.is_always_admitted(
                args.iter_from(1).map(<[u8]>::len).sum::<usize>() + keys * KEY_OVERHEAD_BYTES,
            )
    }

    pub(super) fn split(&mut self, command: &'static CommandInfo, args: Args, merge: Merge) {
        let step = key_step(command);
        let keys = (args.len() - 1) / step;
        if merge == Merge::Array {
            self.begin_array(keys);
        }
        let mut origin = Origin { extent: Extent::Part, ..self.origin() };
        origin.caller.admitted = true;
        let origin = self.round.input.add_origin(origin);
        let (whole, order) = (self.round.input.requests.push(args), self.round.commands);
        for key in (1..args.len()).step_by(step) {
            let shard = self.layout.shard_of(self.session.db, &args[key]);
            let request = self.round.input.requests.push_part(whole, key..key + step);
            self.round.batch(shard).work.ops.push(QueuedOp { command, request, origin, order });
            let action = match (merge, key + step == args.len()) {
                (Merge::Array, _) => MergeStep::Unwrap,
                (Merge::Sum, false) => MergeStep::Add,
                (Merge::Sum, true) => MergeStep::AddAndSend,
                (Merge::Ok, false) => MergeStep::Drop,
                (Merge::Ok, true) => MergeStep::Send,
            };
            self.expect(Source::Shard(shard as u8), action);
        }
        self.weight += keys - 1;
    }

    /// Whether it has only commands on one key each, and nothing could abort it any more.
    pub(super) fn can_split_transaction(&self, transaction: &Transaction) -> bool {
        let commands = || transaction.commands.iter().map(|&(command, _)| command);
        let may_grow = || commands().any(|command| command.spec.flags.contains(Flags::DENYOOM));
        let most_bytes = transaction.bytes + commands().len() * KEY_OVERHEAD_BYTES;
        !(self.in_tail || transaction.failed || self.layout.is_changing())
            && self.needed.is_empty()
            && self.session.watches.tripped.is_none()
            && transaction.commands().all(|(command, args)| command.has_only_one_key(args.len()))
            && (!may_grow() || self.is_always_admitted(most_bytes))
    }

    pub(super) fn split_transaction(&mut self, transaction: &Transaction) {
        self.begin_array(transaction.commands.len());
        let mut origin = self.origin();
        (origin.caller.admitted, origin.caller.nesting) = (true, Nesting::Transaction);
        let origin = self.round.input.add_origin(origin);
        for (command, args) in transaction.commands() {
            let key = command.only_key(args).expect("only commands on one key are split off");
            let shard = self.layout.shard_of(self.session.db, key);
            let op = self.op(command, args, origin);
            self.round.batch(shard).work.ops.push(op);
            self.expect(Source::Shard(shard as u8), MergeStep::Send);
        }
    }

    fn is_always_admitted(&self, bytes: usize) -> bool {
        self.server.shards.stations.iter().all(|station| station.always_admits(bytes))
    }

    fn begin_array(&mut self, len: usize) {
        self.answer(|_, out| {
            out.array(len);
            Ok(())
        });
    }
}

fn key_step(command: &CommandInfo) -> usize {
    match command.spec.keys[0].run {
        KeyRun::ToEnd { step, .. } | KeyRun::Counted { step } => step,
        _ => 1,
    }
}
