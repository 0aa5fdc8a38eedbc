//! Starting rounds, and answering those that are back.

use std::mem::take;

use super::Worker;
use crate::engine::connection::{Fault, Phase};
use crate::engine::merge::Source;
use crate::engine::round::Round;
use crate::handoff::{Exclusive, Message};
use crate::log::{Audience, Withheld};
use crate::persistence;

/// A round closes at about this many ops or connections, so that replies keep flowing. Both grow
/// with the number of shards, so that batches stay worth their trip.
const OPS_PER_ROUND: usize = 256;
const PARTICIPANTS_PER_ROUND: usize = 16;
const MAX_ROUND_SCALE: usize = 4;
const KEPT_OUTPUT_BYTES: usize = 1 << 20;

impl Worker {
    /// Makes a round of the next few of the `waiting` connections.
    pub(super) fn start_round(&mut self, waiting: &mut usize) {
        let mut round = self.new_round();
        let scale = self.context.layout.shards().isqrt().min(MAX_ROUND_SCALE);
        let (quota, mut weight) = (OPS_PER_ROUND * scale, 0);
        while *waiting > 0
            && weight < quota
            && round.participants.len() < PARTICIPANTS_PER_ROUND * scale
        {
            *waiting -= 1;
            let Some(slot) = self.queue.pop_front() else { break };
            let Some(connection) = self.connections.get_mut(slot) else { continue };
            if connection.phase != Phase::Queued {
                continue;
            }
            connection.phase = Phase::Idle;
            if !connection.wants_reading() {
                continue;
            }
            let taken = connection.read_commands(&mut round, quota, &mut self.context);
            if round.close_participant(slot) {
                connection.phase = Phase::InRound;
            }
            weight += taken.as_ref().unwrap_or(&0);
            if taken.is_err() || connection.phase == Phase::Idle {
                self.review(slot, taken.map(drop));
            }
        }
        self.submit(round);
    }

    /// Background work and errands pass through the gate, like any round.
    pub(super) fn start_own_work(&mut self) {
        let due = self.context.server.background_due(self.number);
        let background =
            due.is_some_and(|due| due <= self.context.now) && !self.background_in_flight;
        if background || !self.errands.is_empty() {
            self.background_in_flight |= background;
            let mut round = self.new_round();
            let batch = round.batch(self.number);
            batch.background = background;
            batch.errands.append(&mut self.errands);
            self.submit(round);
        }
    }

    pub(super) fn start_exclusive(&mut self, work: Exclusive) {
        let mut round = self.new_round();
        let borrow = |shard| round.batch(shard).borrows = true;
        match &work {
            Exclusive::All(_) => (0..self.context.layout.reach()).for_each(borrow),
            Exclusive::Some(shards, _) => shards.iter().copied().for_each(borrow),
        }
        round.exclusive = Some(work);
        self.submit(round);
    }

    /// The round must be submitted before the thread takes another message.
    pub(super) fn new_round(&mut self) -> Box<Round> {
        self.context.layout.refresh();
        let mut round = self.spare_rounds.pop().unwrap_or_default();
        // A thread's shard may be out of use.
        round.batches.make_room_for(self.context.layout.reach().max(self.number + 1));
        round
    }

    /// [`finish_rounds`](Self::finish_rounds) must follow before the thread sleeps.
    pub(super) fn submit(&mut self, mut round: Box<Round>) {
        let (origin, number) = (self.number, self.rounds.vacant_key());
        let meter = Some(self.context.server.clients as _);
        round.tail.meter = meter;
        let log = Some(&self.context.server.log).filter(|_| round.may_have_effects());
        let batches = round.depart().map(|mut batch| {
            (batch.origin, batch.round, batch.work.meter) = (origin, number, meter);
            batch
        });
        round.ticket = self.holder.submit(batches, || log?.take_ticket());
        if round.is_back() {
            self.returned.push_back(round);
        } else {
            self.rounds.insert(round);
        }
    }

    pub(super) fn finish_rounds(&mut self) {
        loop {
            while let Some(batch) = self.holder.finished.pop() {
                let number = batch.round;
                self.background_in_flight &= !batch.background;
                self.rounds[number].take_back(batch);
                if self.rounds[number].is_back() {
                    self.returned.push_back(self.rounds.remove(number));
                }
            }
            let next =
                self.returned.iter().position(|round| !(self.is_nested && round.has_loans()));
            let Some(round) = next.and_then(|index| self.returned.remove(index)) else { return };
            self.finish(round);
        }
    }

    fn finish(&mut self, mut round: Box<Round>) {
        if !round.tail.ops.is_empty() || round.has_loans() {
            self.run_tail(&mut round);
        }
        let is_logged = round.ticket.is_some() || round.changeset.has_actions();
        if is_logged || round.changeset.journal.has_flushed {
            self.commit(round);
        } else {
            self.answer_all(round);
        }
    }

    /// Hands a round's effects on, and parks the round while any reply must wait for the disk.
    #[inline(never)]
    fn commit(&mut self, mut round: Box<Round>) {
        let (server, thread, number) = (self.context.server, self.number, self.parked.vacant_key());
        let release = move || server.shards.mailboxes[thread].send(Message::Logged(number));
        let (has_flushed, changeset) =
            (take(&mut round.changeset.journal.has_flushed), round.seal());
        let audience = if round.participants.is_empty() {
            Audience::Nobody
        } else if changeset.has_written() && round.writers().next().is_some() {
            Audience::Writers
        } else {
            Audience::Readers
        };
        self.has_committed = true;
        let mut withheld = server.log.commit(round.ticket, changeset, audience, release);
        if has_flushed {
            let may_wait = withheld == Withheld::Nothing && audience != Audience::Nobody;
            if persistence::save_after_flush(server, may_wait.then_some(release)) {
                withheld = Withheld::FromWriters;
            }
        }
        match withheld {
            Withheld::Nothing => return self.answer_all(round),
            Withheld::FromWriters if round.participants.len() > 1 => {
                self.answer_readers(&mut round)
            }
            Withheld::FromWriters | Withheld::FromAll => {}
        }
        self.parked.insert(round);
    }

    fn answer_readers(&mut self, round: &mut Round) {
        let mut has_written = [false; PARTICIPANTS_PER_ROUND * MAX_ROUND_SCALE];
        round.writers().for_each(|participant| has_written[participant] = true);
        self.answer_early(round, |_, participant| has_written[participant]);
    }

    #[inline]
    pub(super) fn answer_all(&mut self, mut round: Box<Round>) {
        for participant in 0..round.participants.len() {
            match round.participants[participant].is_answered {
                true => round.pass_over(participant),
                false => self.answer(&mut round, participant),
            }
        }
        round.clear();
        self.spare_rounds.push(round);
    }

    /// Answers those who have nothing in a tail that runs for long. One of them may want to stop it.
    pub(super) fn answer_bystanders(&mut self, round: &mut Round) {
        let has_aof = self.context.server.log.has_aof();
        let must_wait = |source| source == Source::Tail || (has_aof && source != Source::Immediate);
        self.answer_early(round, |round, participant| round.sources(participant).any(must_wait));
    }

    fn answer_early(&mut self, round: &mut Round, must_wait: impl Fn(&Round, usize) -> bool) {
        for participant in 0..round.participants.len() {
            if round.participants[participant].is_answered || must_wait(round, participant) {
                round.pass_over(participant);
            } else {
                round.participants[participant].is_answered = true;
                self.answer(round, participant);
            }
        }
        round.rewind();
    }

    #[inline]
    fn answer(&mut self, round: &mut Round, participant: usize) {
        let slot = round.participants[participant].connection;
        let connection = &mut self.connections[slot];
        connection.phase = Phase::Idle;
        let sent = if round.overflowed(participant) {
            round.discard(participant);
            Err(Fault::OutputLimit)
        } else {
            round.collect(participant, &mut self.output);
            connection.pace.note_replies(self.output.len());
            connection.send(&mut self.output, &self.context)
        };
        self.output.clear(KEPT_OUTPUT_BYTES);
        self.review(slot, sent);
    }
}
