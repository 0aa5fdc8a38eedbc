//! The commands that one round has for one shard, and their replies.

use std::ops::Range;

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

/// Work that the server does under a loan.
pub enum Exclusive {
    All(Box<dyn FnOnce(&mut AllShards) + Send>),
    /// These shards, for work that has no effects.
    Some(Vec<usize>, Box<dyn FnOnce(&mut [Box<Shard>]) + Send>),
}

/// One command, or one key's part of a command that was split.
#[derive(Clone, Copy)]
pub struct Op {
    pub command: &'static CommandInfo,
    request: RequestId,
    pub origin: Origin,
}

/// The state of a command's connection when the command was parsed.
#[derive(Clone, Copy)]
pub struct Origin {
    pub caller: Caller,
    pub protocol: Protocol,
    /// Which of the round's connections sent it.
    pub participant: u16,
    /// Its place among the round's commands, from 1. The parts of a split command share theirs.
    pub order: u32,
    pub extent: Extent,
}

// Every batched command carries one.
const _: () = assert!(size_of::<Origin>() == 32);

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
    pub fn push(&mut self, protocol: Protocol, write: impl FnOnce(&mut Reply) -> Result) {
        self.buffer.set_protocol(protocol);
        if let Err(error) = write(&mut self.buffer) {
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
    requests: Requests,
    pub ops: Vec<Op>,
    pub replies: Replies,
    /// Where each participant's replies are charged as they grow.
    pub meter: Option<&'static dyn Meter>,
    /// The participants whose charges were refused.
    pub overflowed: Vec<u16>,
}

impl Work {
    #[inline(always)]
    pub fn push(&mut self, command: &'static CommandInfo, args: Args, origin: Origin) {
        self.ops.push(Op { command, request: self.requests.push(args), origin });
    }

    /// Adds a command with only the arguments in `part`.
    #[inline]
    pub fn push_part(
        &mut self,
        command: &'static CommandInfo,
        args: Args,
        part: Range<usize>,
        origin: Origin,
    ) {
        let request = self.requests.push_picked(args, [0].into_iter().chain(part));
        self.ops.push(Op { command, request, origin });
    }

    /// Runs the ops in `range` with `execute`.
    #[inline]
    pub fn run(
        &mut self,
        range: Range<usize>,
        mut execute: impl FnMut(&Op, Args, &mut Reply) -> Result,
    ) {
        let mut participant =
            range.start.checked_sub(1).map(|last| self.ops[last].origin.participant);
        for op in &self.ops[range] {
            if participant.replace(op.origin.participant) != Some(op.origin.participant) {
                let client = op.origin.caller.client;
                self.replies.buffer.charge_to(self.meter.map(|meter| Account { meter, client }));
            }
            self.replies
                .push(op.origin.protocol, |out| execute(op, self.requests.get(op.request), out));
            if self.replies.buffer.overflowed() {
                self.replies.shed_last();
                self.overflowed.push(op.origin.participant);
            }
        }
    }

    /// The database and first key of each op in `range`.
    #[inline(always)]
    pub fn keys(&self, range: Range<usize>) -> impl Iterator<Item = (usize, &[u8])> {
        self.ops[range].iter().filter_map(
            #[inline(always)]
            |op| {
                Some((
                    op.origin.caller.db,
                    self.requests.get(op.request).get(op.command.first_key?)?,
                ))
            },
        )
    }

    /// The database and every key of each op in `range`. It is slower than [`keys`](Self::keys).
    pub fn all_keys(&self, range: Range<usize>) -> impl Iterator<Item = (usize, &[u8])> {
        self.ops[range].iter().flat_map(|op| {
            let args = self.requests.get(op.request);
            op.command
                .spec
                .key_indexes(args)
                .map(move |index| (op.origin.caller.db, args.at(index)))
        })
    }

    /// The ops in groups small enough to prefetch together.
    #[inline]
    pub fn windows(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.ops.len();
        (0..len).step_by(PREFETCH_WINDOW).map(move |start| start..len.min(start + PREFETCH_WINDOW))
    }

    /// The ops from `start` on, as many as can be prefetched together with all their keys.
    pub fn window_of_all_keys(&self, start: usize) -> Range<usize> {
        let mut keys = 0;
        let fitting = self.ops[start..].iter().take_while(|op| {
            keys += op.command.spec.key_indexes(self.requests.get(op.request)).count().max(1);
            keys <= PREFETCH_WINDOW
        });
        start..start + fitting.count().max(1)
    }

    #[inline]
    pub fn clear(&mut self, keep_bytes: usize) {
        self.requests.clear(keep_bytes);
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

    /// Starts loading its first keys. [`Shard::finish_prefetch`] and running it must follow.
    #[inline]
    pub fn begin_prefetch(&mut self, shard: &mut Shard) {
        self.is_prefetched = true;
        shard.begin_prefetch(self.work.keys(0..self.work.ops.len().min(PREFETCH_WINDOW)));
    }
}
