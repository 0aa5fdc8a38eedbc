//! The commands that one round has for one shard, and their replies.

use std::ops::Range;
use std::sync::Arc;

use proto::{Account, Args, Mark, Meter, Protocol, Reply, RequestId, Requests, clear_within};
use shard::command::Result;
use shard::{Caller, Journal, PREFETCH_WINDOW, Shard};

use super::shards::AllShards;
use crate::catalog::CommandInfo;

/// In a round's effects, errands and background work follow the commands of its batches, and the
/// commands of its tail follow those.
pub const AFTER_BATCHES: u32 = 1 << 31;

/// Something that the server itself does with a shard.
pub type Errand = Box<dyn FnOnce(&mut Shard) + Send>;

type LoanWork = Box<dyn FnOnce(&mut [Box<Shard>]) + Send>;

/// Work that the server does under a loan.
pub enum Exclusive {
    All(Box<dyn FnOnce(&mut AllShards) + Send>),
    /// These shards, for work that has no effects.
    Some(Vec<usize>, LoanWork),
}

/// One command, or one key's part of a command that was split.
#[derive(Clone, Copy)]
pub struct Op<'a> {
    pub command: &'static CommandInfo,
    pub origin: &'a Origin,
    /// Whether the op before it had another origin.
    pub has_new_origin: bool,
    /// Its place among the round's commands, from 1. The parts of a split command share theirs.
    pub order: u32,
}

/// An [`Op`] that waits in a batch. Its arguments and its origin are in the round's [`Input`].
#[derive(Clone, Copy)]
pub struct QueuedOp {
    pub command: &'static CommandInfo,
    pub request: RequestId,
    pub origin: OriginId,
    pub order: u32,
}

/// All that a round's connections sent. Its batches share it, so nothing is copied for them.
#[derive(Default)]
pub struct Input {
    pub requests: Requests,
    origins: Vec<Origin>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OriginId(u32);

const NO_ORIGIN: OriginId = OriginId(u32::MAX);

impl Input {
    #[inline(always)]
    pub fn add_origin(&mut self, origin: Origin) -> OriginId {
        self.origins.push(origin);
        OriginId(self.origins.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn origin(&self, OriginId(index): OriginId) -> &Origin {
        &self.origins[index as usize]
    }

    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        self.requests.clear(keep_bytes);
        clear_within(&mut self.origins, keep_bytes);
    }
}

/// The state of a command's connection when the command was parsed.
#[derive(Clone, Copy)]
pub struct Origin {
    pub caller: Caller,
    pub protocol: Protocol,
    /// Which of the round's connections sent it.
    pub participant: u16,
    pub extent: Extent,
}

/// How much of a command an [`Op`] is, or how much it sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// One key's part of a command that was split.
    Part,
    /// It is in the tail, but sees only the shard whose own port it came to.
    OwnShard,
}

/// A buffer of replies that are written in order, then read in the same order.
#[derive(Default)]
pub struct Replies {
    pub buffer: Reply,
    ends: Vec<Mark>,
    read: usize,
}

impl Replies {
    /// Adds the reply that `write` writes, or its error.
    #[inline(always)]
    pub fn push(&mut self, write: impl FnOnce(&mut Reply) -> Result) {
        if let Err(error) = &write(&mut self.buffer) {
            std::hint::cold_path();
            self.buffer.error(error);
        }
        self.ends.push(self.buffer.mark());
    }

    /// Empties a reply that has overflowed.
    #[cold]
    fn shed_last(&mut self) {
        self.ends.pop();
        self.buffer.shed_overflow(self.ends.last().copied().unwrap_or_default());
        self.ends.push(self.buffer.mark());
    }

    /// Where the next `count` replies are.
    #[inline]
    pub fn next(&mut self, count: usize) -> Range<Mark> {
        let start = self.read.checked_sub(1).map_or(Mark::default(), |last| self.ends[last]);
        self.read += count;
        start..self.ends[self.read - 1]
    }

    pub fn rewind(&mut self) {
        self.read = 0;
    }

    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        self.buffer.clear(keep_bytes);
        clear_within(&mut self.ends, keep_bytes);
        self.read = 0;
    }
}

/// Commands that run one after another.
#[derive(Default)]
pub struct Work {
    pub ops: Vec<QueuedOp>,
    pub replies: Replies,
    /// Where each participant's replies are charged as they grow.
    pub meter: Option<&'static dyn Meter>,
    /// The participants whose charges were refused.
    pub overflowed: Vec<u16>,
}

impl Work {
    /// Runs the ops in `range` with `execute`.
    #[inline(always)]
    pub fn run(
        &mut self,
        input: &Input,
        range: Range<usize>,
        mut execute: impl FnMut(Op, Args, &mut Reply) -> Result,
    ) {
        let before = range.start.checked_sub(1).map(|last| input.origin(self.ops[last].origin));
        let mut participant = before.map(|origin| origin.participant);
        let ops = &self.ops[range];
        let Some(first) = ops.first() else { return };
        let (mut id, mut origin) = (NO_ORIGIN, input.origin(first.origin));
        for &QueuedOp { command, request, origin: next, order } in ops {
            let has_new_origin = next != id;
            if has_new_origin {
                std::hint::cold_path();
                (id, origin) = (next, input.origin(next));
                self.replies.buffer.set_protocol(origin.protocol);
                if participant.replace(origin.participant) != Some(origin.participant) {
                    let client = origin.caller.client;
                    self.replies
                        .buffer
                        .charge_to(self.meter.map(|meter| Account { meter, client }));
                }
            }
            let op = Op { command, origin, has_new_origin, order };
            self.replies.push(
                #[inline(always)]
                |out| execute(op, input.requests.get(request), out),
            );
            if self.replies.buffer.overflowed() {
                self.replies.shed_last();
                self.overflowed.push(origin.participant);
            }
        }
    }

    /// The database and first key of each op in `range`.
    #[inline(always)]
    pub fn keys<'a>(
        &'a self,
        input: &'a Input,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, &'a [u8])> {
        let (mut origin, mut db) = (NO_ORIGIN, 0);
        self.ops[range].iter().filter_map(
            #[inline(always)]
            move |op| {
                if op.origin != origin {
                    (origin, db) = (op.origin, input.origin(op.origin).caller.db);
                }
                Some((db, input.requests.get(op.request).get(op.command.first_key?)?))
            },
        )
    }

    /// The database and every key of each op in `range`. It is slower than [`keys`](Self::keys).
    pub fn all_keys<'a>(
        &'a self,
        input: &'a Input,
        range: Range<usize>,
    ) -> impl Iterator<Item = (usize, &'a [u8])> {
        self.ops[range].iter().flat_map(|op| {
            let (args, db) = (input.requests.get(op.request), input.origin(op.origin).caller.db);
            op.command.spec.key_indexes(args).map(move |index| (db, args.at(index)))
        })
    }

    /// The ops in groups small enough to prefetch together.
    #[inline]
    pub fn windows(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.ops.len();
        (0..len).step_by(PREFETCH_WINDOW).map(move |start| start..len.min(start + PREFETCH_WINDOW))
    }

    /// The ops from `start` on, as many as can be prefetched together with all their keys.
    pub fn window_of_all_keys(&self, input: &Input, start: usize) -> Range<usize> {
        let mut keys = 0;
        let fitting = self.ops[start..].iter().take_while(|op| {
            keys += op.command.spec.key_indexes(input.requests.get(op.request)).count().max(1);
            keys <= PREFETCH_WINDOW
        });
        start..start + fitting.count().max(1)
    }

    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        clear_within(&mut self.ops, keep_bytes);
        self.replies.clear(keep_bytes);
        self.overflowed.clear();
    }
}

/// Batches are reused from round to round, so a command allocates nothing.
#[derive(Default)]
pub struct Batch {
    pub shard: usize,
    /// Whether its round has anything for the shard.
    pub is_in_use: bool,
    /// Whether its first window of keys has been prefetched.
    pub is_prefetched: bool,
    /// The thread whose round this belongs to, and the round's number there.
    pub origin: usize,
    pub round: usize,
    /// The round's time, in Unix milliseconds.
    pub now: u64,
    pub work: Work,
    /// Present while it is away with commands.
    pub input: Option<Arc<Input>>,
    /// The effects of all that the batch did. It is on if the round has a ticket.
    pub journal: Journal,
    pub errands: Vec<Errand>,
    /// Asks for a slice of the shard's background work.
    pub background: bool,
    /// Asks for the shard itself, which then travels back in `loan`.
    pub borrows: bool,
    pub loan: Option<Box<Shard>>,
}

impl Batch {
    #[cold]
    pub fn new(shard: usize) -> Box<Self> {
        Box::new(Self { shard, ..Self::default() })
    }

    /// Loads its first keys, and calls `meanwhile` while they are on their way. Running it must follow.
    #[inline]
    pub fn prefetch(&mut self, shard: &mut Shard, meanwhile: impl FnOnce()) {
        let Some(input) = &self.input else { return meanwhile() };
        self.is_prefetched = true;
        let window = 0..self.work.ops.len().min(PREFETCH_WINDOW);
        shard.prefetch_during(self.work.keys(input, window), meanwhile);
    }
}
