//! What a thread parsed from its ready connections in one go, from routing to replies.
//!
//! A round has a batch for each shard that it touches, and a tail. The tail has the commands that
//! need several shards at once or must run on the connection's own thread, and whatever their
//! connections sent after them. It runs here once every batch is back, with the shards that it
//! borrowed, so all such commands of a round share one loan.
//!
//! A connection is in at most one round at a time, which keeps its replies in order.

use std::ops::Range;
use std::sync::Arc;

use proto::Reply;
use shard::Shard;

use super::merge::{MergePlan, MergeStep, Source, StepRun};
use crate::handoff::{Batch, Exclusive, Input, Replies, Work};
use crate::log::{Changeset, Sealed, Ticket};

/// What a round's buffers may keep for reuse, in all.
const KEPT_BYTES: usize = 1 << 20;

/// One connection's part of a round.
pub struct Participant {
    pub connection: usize,
    /// It had its replies while others of the round still waited for the tail or for the disk.
    pub is_answered: bool,
    steps: Range<usize>,
}

#[derive(Default)]
pub struct Batches {
    /// A batch is absent while it is away, and until it is first needed.
    by_shard: Vec<Option<Box<Batch>>>,
    /// The shards that have a batch in this round.
    touched: Vec<usize>,
}

impl Batches {
    /// Allows for at least so many shards.
    #[inline]
    pub fn make_room_for(&mut self, shards: usize) {
        if self.by_shard.len() < shards {
            self.by_shard.resize_with(shards, || None);
        }
    }

    #[inline(always)]
    pub fn of(&mut self, shard: usize) -> &mut Batch {
        let batch = self.by_shard[shard].get_or_insert_with(|| Batch::new(shard));
        if !batch.is_in_use {
            batch.is_in_use = true;
            self.touched.push(shard);
        }
        batch
    }
}

#[derive(Default)]
pub struct Round {
    pub batches: Batches,
    /// Where the input is gathered. It changes places with `shared_input` when the round departs.
    pub input: Input,
    pub shared_input: Arc<Input>,
    away: usize,
    /// Whether any batch that is back has borrowed its shard.
    has_loans: bool,
    /// The participants whose replies overflowed in the batches that are back.
    overflowed: Vec<u16>,
    pub tail: Work,
    /// The borrowed shards, in ascending order, while the tail runs.
    pub loans: Vec<Box<Shard>>,
    /// It borrows every shard for this, and does nothing else.
    pub exclusive: Option<Exclusive>,
    /// How many commands it has been given.
    pub commands: u32,
    /// Its place in the log, if the log is on.
    pub ticket: Option<Ticket>,
    pub changeset: Changeset,
    pub immediate: Replies,
    pub participants: Vec<Participant>,
    pub plan: MergePlan,
}

/// Building.
impl Round {
    #[inline(always)]
    pub fn batch(&mut self, shard: usize) -> &mut Batch {
        self.batches.of(shard)
    }

    /// Gives the replies expected since the last call to `connection`. Says whether there are any.
    #[inline]
    pub fn close_participant(&mut self, connection: usize) -> bool {
        let steps = self.plan.close();
        let any = !steps.is_empty();
        if any {
            self.participants.push(Participant { connection, is_answered: false, steps });
        }
        any
    }
}

/// Running.
impl Round {
    #[inline]
    pub fn may_have_effects(&self) -> bool {
        !self.batches.touched.is_empty() || !self.tail.ops.is_empty()
    }

    /// Takes the batches out, in ascending order of shard.
    #[inline]
    pub fn depart(&mut self) -> impl Iterator<Item = Box<Batch>> {
        self.batches.touched.sort_unstable();
        self.away = self.batches.touched.len();
        if self.commands > 0 {
            self.swap_input();
        }
        let Batches { by_shard, touched } = &mut self.batches;
        touched.iter().filter_map(|&shard| by_shard[shard].take()).map(|mut batch| {
            batch.input = (!batch.work.ops.is_empty()).then(|| self.shared_input.clone());
            batch
        })
    }

    #[inline]
    fn swap_input(&mut self) {
        let shared = Arc::get_mut(&mut self.shared_input).expect("no batch is away");
        std::mem::swap(shared, &mut self.input);
    }

    #[inline]
    pub fn take_back(&mut self, mut batch: Box<Batch>) {
        self.changeset.journal.has_flushed |= std::mem::take(&mut batch.journal.has_flushed);
        if !batch.work.overflowed.is_empty() {
            self.overflowed.append(&mut batch.work.overflowed);
        }
        batch.input = None;
        self.has_loans |= batch.borrows;
        let shard = batch.shard;
        self.batches.by_shard[shard] = Some(batch);
        self.away -= 1;
    }

    #[inline]
    pub fn is_back(&self) -> bool {
        self.away == 0
    }

    #[inline]
    pub fn has_loans(&self) -> bool {
        self.has_loans
    }

    pub fn gather_loans(&mut self) {
        let loans = self
            .batches
            .touched
            .iter()
            .filter_map(|&shard| self.batches.by_shard[shard].as_mut()?.loan.take());
        self.loans.extend(loans);
    }

    /// The participants who may have changed something, each as often as it had such a command.
    pub fn writers(&self) -> impl Iterator<Item = usize> {
        let batches = self.batches.touched.iter().flat_map(|&shard| &self.batches.by_shard[shard]);
        let ops = batches.map(|batch| &batch.work).chain([&self.tail]).flat_map(|work| &work.ops);
        ops.filter(|op| op.command.may_write() || op.command.is_commit())
            .map(|op| self.shared_input.origin(op.origin).participant.into())
    }

    /// Takes out all its effects.
    pub fn seal(&mut self) -> Sealed {
        let batches = self.batches.touched.iter().flat_map(|&shard| &self.batches.by_shard[shard]);
        let sealed = self.changeset.seal(batches.map(|batch| &batch.journal));
        for &shard in &self.batches.touched {
            self.batches.by_shard[shard].iter_mut().for_each(|batch| batch.journal.clear());
        }
        sealed
    }
}

/// Replying.
impl Round {
    /// Whether a participant's replies were too large to be written whole.
    #[inline]
    pub fn overflowed(&self, participant: usize) -> bool {
        self.overflowed
            .iter()
            .chain(&self.tail.overflowed)
            .any(|&of| usize::from(of) == participant)
    }

    /// Appends a participant's replies to `out`. Participants must be collected in order, each once.
    #[inline]
    pub fn collect(&mut self, participant: usize, out: &mut Reply) {
        let mut sum = 0;
        for index in self.participants[participant].steps.clone() {
            let StepRun { source, action, count } = self.plan.steps[index];
            let replies = self.replies(source);
            if matches!(action, MergeStep::Send | MergeStep::Drop) {
                let range = replies.next(count as usize);
                if action == MergeStep::Send {
                    out.append(&replies.buffer, range);
                }
                continue;
            }
            for _ in 0..count {
                let range = replies.next(1);
                match action {
                    MergeStep::Unwrap => out.append_element(&replies.buffer, range),
                    _ => sum += replies.buffer.integer_in(range).unwrap_or(0),
                }
                if action == MergeStep::AddAndSend {
                    out.integer(std::mem::take(&mut sum));
                }
            }
        }
    }

    /// Where a participant's replies come from.
    pub fn sources(&self, participant: usize) -> impl Iterator<Item = Source> {
        self.plan.steps[self.participants[participant].steps.clone()].iter().map(|step| step.source)
    }

    /// Drops a participant's replies, in place of collecting them.
    #[cold]
    pub fn discard(&mut self, participant: usize) {
        for index in self.participants[participant].steps.clone() {
            let StepRun { source, count, .. } = self.plan.steps[index];
            self.replies(source).next(count as usize);
        }
    }

    /// Skips a participant's replies, in place of collecting them. The tail may be away, being run.
    pub fn pass_over(&mut self, participant: usize) {
        for index in self.participants[participant].steps.clone() {
            let StepRun { source, count, .. } = self.plan.steps[index];
            if source != Source::Tail || !self.tail.ops.is_empty() {
                self.replies(source).next(count as usize);
            }
        }
    }

    /// Lets collecting start again from the first participant.
    pub fn rewind(&mut self) {
        self.batches.by_shard.iter_mut().flatten().for_each(|batch| batch.work.replies.rewind());
        self.tail.replies.rewind();
        self.immediate.rewind();
    }

    #[inline(always)]
    fn replies(&mut self, source: Source) -> &mut Replies {
        match source {
            Source::Shard(shard) => {
                let batch = self.batches.by_shard[usize::from(shard)].as_mut();
                &mut batch.expect("every batch is back").work.replies
            }
            Source::Tail => &mut self.tail.replies,
            Source::Immediate => &mut self.immediate,
        }
    }

    pub fn clear(&mut self) {
        let keep_bytes = (KEPT_BYTES / self.batches.by_shard.len()).max(16 << 10);
        for shard in self.batches.touched.drain(..) {
            if let Some(batch) = &mut self.batches.by_shard[shard] {
                batch.work.clear(keep_bytes);
                (batch.is_in_use, batch.background, batch.borrows) = (false, false, false);
            }
        }
        self.tail.clear(keep_bytes);
        self.immediate.clear(keep_bytes);
        self.participants.clear();
        self.plan.clear(keep_bytes);
        if self.commands > 0 {
            self.swap_input();
        }
        self.input.clear(KEPT_BYTES);
        self.overflowed.clear();
        (self.commands, self.has_loans) = (0, false);
    }
}
