//! Routing commands that have one key and need no checks, as most do.

use proto::RequestReader;
use shard::{Layout, MAX_SHARDS};

use super::Router;
use crate::catalog::{self, Checks, CommandInfo};
use crate::engine::merge::{MergeStep, Source};
use crate::engine::round::Round;
use crate::handoff::{Origin, QueuedOp};

/// What holds for all of a connection's next commands.
#[derive(Clone, Copy)]
struct Terms {
    origin: Origin,
    checks: Checks,
    node: Option<usize>,
    most: u32,
}

impl Router<'_> {
    /// Routes such commands up to a weight of `quota`, and returns how many. Any other is then for
    /// [`must_wait`](Self::must_wait) and [`route`](Self::route).
    #[inline(always)]
    pub fn route_directly(&mut self, reader: &mut RequestReader, quota: usize) -> usize {
        if self.checks.contains(Checks::SESSION) || reader.is_empty() {
            return 0;
        }
        let most = quota.saturating_sub(self.weight) as u32;
        let terms = Terms { origin: self.origin(), checks: self.checks, node: self.node, most };
        let before = self.round.commands;
        if let Some(last) = route_run(reader, self.round, self.layout, &terms) {
            self.session.last_command = Some(last);
        }
        let count = (self.round.commands - before) as usize;
        self.weight += count;
        count
    }
}

/// Returns the last command that it routed. On its own, it keeps its state in registers.
#[inline(never)]
fn route_run(
    reader: &mut RequestReader,
    round: &mut Round,
    layout: &Layout,
    terms: &Terms,
) -> Option<&'static CommandInfo> {
    let Round { batches, input, plan, commands, .. } = round;
    let origin = input.add_origin(terms.origin);
    let mut requests = reader.short_requests(&mut input.requests)?;
    let (mut order, end) = (*commands, *commands + terms.most);
    let allowed = terms.node.map_or(0..MAX_SHARDS, |node| node..node + 1);
    // The commands since `run_start` have all gone to `run_shard`.
    let (mut run_shard, mut run_start, mut ops) = (usize::MAX, order, &mut Vec::new());
    while order < end
        && let Some(opening) = requests.peek()
        && let Some(command) = opening.name().and_then(catalog::at_a_glance)
        && !command.checks.intersects(terms.checks)
        && command.has_only_one_key(opening.arg_count)
        && let Some((request, shard)) = requests.take(opening, |args| {
            let key = || args.get(command.first_key.unwrap_or_default());
            let shard = layout.only_shard_of(terms.origin.caller.db, key)?;
            (shard.wrapping_sub(allowed.start) < allowed.len()).then_some(shard)
        })
    {
        if shard != run_shard {
            if order > run_start {
                plan.expect(Source::Shard(run_shard as u8), MergeStep::Send, order - run_start);
            }
            (run_shard, run_start, ops) = (shard, order, &mut batches.of(shard).work.ops);
        }
        order += 1;
        ops.push(QueuedOp { command, request, origin, order });
    }
    *commands = order;
    let last = ops.last()?.command;
    plan.expect(Source::Shard(run_shard as u8), MergeStep::Send, order - run_start);
    Some(last)
}
