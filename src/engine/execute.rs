//! Running a batch's commands on its shard.

use std::ops::Range;

use shard::command::DataHandler;
use shard::{Caller, Keyspace, Layout, Shard};

use crate::call::Guard;
use crate::catalog::Handler;
use crate::handoff::{AFTER_BATCHES, Batch, Extent, Input, Op, Work};
use crate::server::Server;
use crate::telemetry::CommandTimer;

#[inline]
pub fn run_batch(
    server: &Server,
    batch: &mut Batch,
    shard: &mut Box<Shard>,
    layout: &Layout,
    timer: CommandTimer,
) {
    shard.begin(batch.now, batch.journal.is_on);
    shard.stats.commands += batch.work.ops.len() as u64;
    if batch.origin != batch.shard {
        shard.stats.forwarded_commands += batch.work.ops.len() as u64;
    }
    if let Batch { input: Some(input), work, is_prefetched, .. } = batch {
        let is_guarded = server.cluster.is_guarded();
        for window in work.windows() {
            if !std::mem::take(is_prefetched) && window.len() > 1 {
                shard.prefetch(work.keys(input, window.clone()));
            }
            match is_guarded {
                false => run_window(work, input, window, shard, layout, &timer),
                true => run_guarded(server, work, input, window, shard, layout, &timer),
            }
        }
    }
    Keyspace::new(std::slice::from_mut(shard), layout, Caller::default())
        .begin_command(AFTER_BATCHES);
    if !batch.errands.is_empty() {
        batch.errands.drain(..).for_each(|errand| errand(shard));
    }
}

#[inline(never)]
fn run_window(
    work: &mut Work,
    input: &Input,
    window: Range<usize>,
    shard: &mut Box<Shard>,
    layout: &Layout,
    timer: &CommandTimer,
) {
    let mut keyspace = Keyspace::new(std::slice::from_mut(shard), layout, Caller::default());
    work.run(
        input,
        window,
        #[inline(always)]
        |op, args, out| {
            if op.has_new_origin {
                keyspace.caller = op.origin.caller;
            }
            keyspace.begin_command(op.order);
            timer.run_maybe_part(
                op.origin.extent == Extent::Part,
                op.command,
                &op.origin.caller,
                args,
                #[inline(always)]
                || keyspace.execute(&op.command.spec, handler_of(op), args, out),
            )
        },
    );
}

/// Runs some of a batch's commands on a node of a cluster, each only if the slot map lets it.
#[cold]
#[inline(never)]
fn run_guarded(
    server: &Server,
    work: &mut Work,
    input: &Input,
    window: Range<usize>,
    shard: &mut Box<Shard>,
    layout: &Layout,
    timer: &CommandTimer,
) {
    let (guard, held) = (Guard::new(server, shard.number()), std::slice::from_mut(shard));
    work.run(input, window, |op, args, out| {
        let (caller, whole) = (op.origin.caller, [(op.command, args)].into_iter());
        Keyspace::new(held, layout, caller).begin_command(op.order);
        let is_part = op.origin.extent == Extent::Part;
        if !is_part && let Err(redirect) = guard.check(held, whole.clone()) {
            let client = server.clients.get(caller.client).expect("a client outlives its round");
            let error = redirect.error(server, &client);
            timer.reject(Some(op.command), &error);
            return Err(error);
        }
        let meter = guard.meter(whole, out);
        let mut keyspace = Keyspace::new(held, layout, caller);
        let execute = || keyspace.execute(&op.command.spec, handler_of(op), args, out);
        let result = timer.run_maybe_part(is_part, op.command, &caller, args, execute);
        if let Some(meter) = meter {
            meter.stop(held, out);
        }
        result
    });
}

#[inline(always)]
fn handler_of(op: Op) -> DataHandler {
    let Handler::Data(handler) = op.command.handler else {
        unreachable!("only data commands are batched")
    };
    handler
}
