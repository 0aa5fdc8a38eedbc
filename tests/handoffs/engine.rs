//! Shard threads cut down to their hand-offs. A shard only notes the rounds that reach it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use crate::Fault;
use crate::gate::{self, Arrival, Gate};
use crate::mailbox::Mailbox;
use crate::primitives::{Events, Mutex, Poll};

#[derive(Clone, Copy)]
pub struct Round {
    pub shards: &'static [usize],
    pub borrows: bool,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    /// For each thread, the rounds that it has in flight together. Threads own the shards in turn.
    pub threads: &'static [&'static [Round]],
    /// How many batches a thread runs before it sends a shard to its owner.
    pub batches_per_visit: usize,
    /// Whether shelved shards go to those of their owners that are awake.
    pub shares_out: bool,
}

/// A thread, and a place among its rounds.
type RoundId = (usize, usize);

pub struct Shard {
    number: usize,
    /// The rounds that have run here, and their turns.
    seen: Vec<(RoundId, usize)>,
}

pub struct Batch {
    shard: usize,
    round: RoundId,
    turn: usize,
    borrows: bool,
    loan: Option<Shard>,
}

pub enum Message {
    Finished(Batch),
    Shard(Shard, Option<Batch>),
    Stop,
}

/// Loom does not see the counters, so they order nothing.
struct Server {
    scenario: Scenario,
    gates: Vec<Gate<Shard, Batch>>,
    mailboxes: Vec<Mailbox<Message>>,
    /// A second lock for each gate, for [`Fault::HandOverHand`].
    rungs: Vec<Mutex<()>>,
    turns: AtomicUsize,
    rounds_left: AtomicUsize,
}

impl Scenario {
    fn rounds(&self) -> impl Iterator<Item = &Round> {
        self.threads.iter().copied().flatten()
    }

    /// Runs once, and checks the outcome. A batch or a wake-up that is lost shows as a deadlock.
    pub fn run(self) {
        let shards = 0..=*self.rounds().flat_map(|round| round.shards).max().unwrap();
        let polls: Vec<_> = self.threads.iter().map(|_| Poll::default()).collect();
        let server = Arc::new(Server {
            scenario: self,
            rungs: shards.clone().map(|_| Mutex::new(())).collect(),
            gates: shards.map(|number| Gate::new(Shard { number, seen: Vec::new() })).collect(),
            mailboxes: polls.iter().map(|poll| Mailbox::new(poll).unwrap()).collect(),
            turns: AtomicUsize::new(0),
            rounds_left: self.rounds().count().into(),
        });
        let spawn = |(number, poll)| {
            let server = server.clone();
            thread::spawn(move || Worker { server: &server, number, finished: vec![] }.work(poll))
        };
        let threads: Vec<_> = polls.into_iter().enumerate().map(spawn).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        server.check();
    }
}

impl Server {
    /// Returns the batches that found their shard on the shelf.
    fn enqueue(&self, id: RoundId, Round { shards, borrows }: Round) -> Vec<(Shard, Batch)> {
        let mut arrivals = shards.iter().map(|&shard| Arrival {
            gate: &self.gates[shard],
            batch: Batch { shard, round: id, turn: 0, borrows, loan: None },
        });
        let mut run_now = Vec::new();
        let stamp = |batch: &mut Batch, turn| batch.turn = turn;
        if Fault::HandOverHand.is_present() {
            let mut held = None;
            for arrival in arrivals {
                drop(held.replace(self.rungs[arrival.batch.shard].lock().unwrap()));
                gate::enqueue(&mut [arrival].into_iter(), || 0, &stamp, &mut run_now);
            }
        } else {
            gate::enqueue(&mut arrivals, || self.turns.fetch_add(1, Relaxed), &stamp, &mut run_now);
        }
        run_now
    }

    fn owner_of(&self, shard: usize) -> usize {
        shard % self.mailboxes.len()
    }

    fn check(&self) {
        assert!(self.gates.iter().all(Gate::is_shelved), "a shard is not back on its shelf");
        let mut shelved = Vec::new();
        let mut arrivals = self.gates.iter().enumerate().map(|(shard, gate)| Arrival {
            gate,
            batch: Batch { shard, round: (0, 0), turn: 0, borrows: false, loan: None },
        });
        gate::enqueue(&mut arrivals, || (), &|_, ()| {}, &mut shelved);

        let mut precedences = Vec::new();
        for (Shard { number, seen }, _) in shelved {
            let rounds = self.scenario.rounds().filter(|round| round.shards.contains(&number));
            assert_eq!(seen.len(), rounds.count(), "a batch ran twice, or never");
            assert!(seen.is_sorted_by_key(|&(_, turn)| turn), "a round ran out of turn");
            for (at, &(earlier, _)) in seen.iter().enumerate() {
                precedences.extend(seen[at + 1..].iter().map(|&(later, _)| (earlier, later)));
            }
        }
        let agree = precedences.iter().all(|&(one, other)| !precedences.contains(&(other, one)));
        assert!(agree, "two shards saw two rounds in different orders");
    }
}

struct Worker<'a> {
    server: &'a Server,
    number: usize,
    /// The batches that are back, of rounds that are not yet over.
    finished: Vec<Batch>,
}

impl Worker<'_> {
    fn work(mut self, mut poll: Poll) {
        let Self { server, number, .. } = self;
        for (place, &round) in server.scenario.threads[number].iter().enumerate() {
            self.submit((number, place), round);
        }
        let mailbox = &server.mailboxes[number];
        loop {
            while let Some(id) = self.returned_round() {
                self.finish(id);
                if server.rounds_left.fetch_sub(1, Relaxed) == 1 {
                    let others = (0..server.mailboxes.len()).filter(|&other| other != number);
                    return others.for_each(|other| server.mailboxes[other].send(Message::Stop));
                }
            }
            match mailbox.receive() {
                Some(Message::Finished(batch)) => self.finished.push(batch),
                Some(Message::Shard(shard, first)) => self.serve(shard, first, usize::MAX),
                Some(Message::Stop) => return,
                None => mailbox.wait(&mut poll, &mut Events, || None).unwrap(),
            }
        }
    }

    fn submit(&mut self, id: RoundId, round: Round) {
        let Scenario { shares_out, batches_per_visit, .. } = self.server.scenario;
        for (shard, batch) in self.server.enqueue(id, round) {
            let owner = self.server.owner_of(shard.number);
            let mailbox = &self.server.mailboxes[owner];
            if shares_out && owner != self.number && !mailbox.is_asleep() {
                mailbox.send(Message::Shard(shard, Some(batch)));
            } else {
                self.serve(shard, Some(batch), batches_per_visit);
            }
        }
    }

    fn serve(&mut self, shard: Shard, first: Option<Batch>, most: usize) {
        let (server, number) = (self.server, shard.number);
        let run = |shard, batch| self.run(shard, batch);
        if let Some(shard) = server.gates[number].serve(shard, first, most, run) {
            server.mailboxes[server.owner_of(number)].send(Message::Shard(shard, None));
        }
    }

    fn run(&mut self, mut shard: Shard, mut batch: Batch) -> Option<Shard> {
        shard.seen.push((batch.round, batch.turn));
        let mut kept = Some(shard);
        batch.loan = kept.take_if(|_| batch.borrows);
        match batch.round {
            (origin, _) if origin == self.number => self.finished.push(batch),
            (origin, _) => self.server.mailboxes[origin].send(Message::Finished(batch)),
        }
        kept
    }

    fn returned_round(&self) -> Option<RoundId> {
        let rounds = self.finished.iter().map(|batch| batch.round);
        rounds.clone().find(|&id @ (thread, place)| {
            let sent = self.server.scenario.threads[thread][place].shards.len();
            rounds.clone().filter(|&other| other == id).count() == sent
        })
    }

    fn finish(&mut self, id: RoundId) {
        let batches = self.finished.extract_if(.., |batch| batch.round == id);
        for shard in batches.filter_map(|batch| batch.loan).collect::<Vec<_>>() {
            self.serve(shard, None, self.server.scenario.batches_per_visit);
        }
    }
}
