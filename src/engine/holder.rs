//! A thread's dealings with shards: passing batches through the gates, running them on the shards
//! that come its way, and putting those shards back.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use shard::observe::serve_waiters;
use shard::{Debtor, Layout, Shard};

use super::execute::run_batch;
use crate::base::{View, clock};
use crate::clients::events;
use crate::handoff::gate::{self, Arrival};
use crate::handoff::{Batch, Message, NEVER};
use crate::log::Ticket;
use crate::server::Server;
use crate::telemetry::CommandTimer;

/// How many waiting batches a thread runs for others before it goes back to its own sockets.
const BATCHES_PER_VISIT: usize = 16;
/// How many shards a thread takes on alone, since each waits while it runs the others.
const SHARDS_PER_VISIT: usize = 2;
/// A smaller batch costs less to run than to send to another CPU and back.
const MIN_SHARED_OPS: usize = 16;

pub struct Holder {
    server: &'static Server,
    thread: usize,
    layout: View<Layout>,
    run_now: Vec<(Box<Shard>, Box<Batch>)>,
    /// This thread's batches that have run and are not yet back in their rounds.
    pub finished: Vec<Box<Batch>>,
}

impl Holder {
    pub fn new(server: &'static Server, thread: usize) -> Self {
        Self {
            server,
            thread,
            layout: View::new(&server.shards.layout),
            run_now: Vec::new(),
            finished: Vec::new(),
        }
    }

    /// Puts a round's batches in line, and runs those whose shard was on the shelf.
    /// `take_ticket` runs while all the gates are locked.
    #[inline]
    pub fn submit(
        &mut self,
        batches: impl Iterator<Item = Box<Batch>>,
        take_ticket: impl FnOnce() -> Option<Ticket>,
    ) -> Option<Ticket> {
        let stations = &self.server.shards.stations;
        let mut arrivals =
            batches.map(|batch| Arrival { gate: &stations[batch.shard].gate, batch });
        let (_, ticket) = gate::enqueue(
            &mut arrivals,
            || (clock::unix_ms(), take_ticket()),
            &|batch, (now, ticket): (u64, Option<Ticket>)| {
                (batch.now, batch.journal.is_on) = (now, ticket.is_some())
            },
            &mut self.run_now,
        );
        if self.run_now.len() > SHARDS_PER_VISIT {
            self.share_out();
        }
        if self.run_now.len() > 1 {
            // A batch of a few commands has too few cache misses of its own to overlap.
            prefetch_all(&mut self.run_now);
        }
        while let Some((shard, batch)) = self.run_now.pop() {
            self.serve(shard, Some(batch));
        }
        ticket
    }

    /// Gives shards to those of their owners that are awake, so that they run in parallel. For a
    /// sleeping owner or a small batch, it is quicker to do the work than to hand it over.
    fn share_out(&mut self) {
        let mailboxes = &self.server.shards.mailboxes;
        let owner_is_awake = |(_, batch): &mut (_, Box<Batch>)| {
            batch.work.ops.len() >= MIN_SHARED_OPS
                && batch.shard != self.thread
                && !mailboxes[batch.shard].is_asleep()
        };
        for (shard, batch) in self.run_now.extract_if(.., owner_is_awake) {
            mailboxes[batch.shard].send(Message::Shard(shard, Some(batch)));
        }
    }

    /// Takes back a shard from a loan.
    pub fn end_loan(&mut self, mut shard: Box<Shard>) {
        self.publish(&mut shard);
        self.serve(shard, None);
    }

    /// Runs `first` and whatever else waits for a shard, then shelves it. If batches keep coming,
    /// the shard goes to its owner.
    #[inline]
    pub fn serve(&mut self, shard: Box<Shard>, first: Option<Box<Batch>>) {
        let (server, number) = (self.server, shard.number());
        let gate = &server.shards.stations[number].gate;
        let most = if self.run_now.len() < SHARDS_PER_VISIT { BATCHES_PER_VISIT } else { 0 };
        if let Some(shard) = gate.serve(shard, first, most, |shard, batch| self.run(shard, batch)) {
            server.shards.mailboxes[number].send(Message::Shard(shard, None));
        }
    }

    /// Runs a batch and sends it home. Returns the shard unless the batch borrowed it.
    #[inline]
    fn run(&mut self, mut shard: Box<Shard>, mut batch: Box<Batch>) -> Option<Box<Shard>> {
        let has_only_commands = batch.errands.is_empty() && !batch.background;
        self.layout.refresh();
        run_batch(
            self.server,
            &mut batch,
            &mut shard,
            &self.layout,
            CommandTimer::new(&self.server.command_stats, self.thread),
        );
        if batch.background {
            let (started, slice) = (Instant::now(), shard.background_slice());
            let unfinished = std::iter::repeat_with(|| shard.background_step())
                .take_while(|&worked| worked)
                .any(|_| started.elapsed() >= slice);
            self.server.command_stats.note_background(started.elapsed());
            let due = if unfinished { batch.now } else { NEVER };
            self.server.shards.stations[batch.shard].background_due.store(due, Relaxed);
        }
        if !batch.borrows && shard.observers.has_ready_keys() {
            serve_waiters(std::slice::from_mut(&mut shard), &self.layout);
        }
        shard.take_effects(&mut batch.journal);
        if shard.take_has_changed() || !has_only_commands {
            self.publish(&mut shard);
        } else {
            events::pass_on(self.server.clients, &mut shard);
        }
        let mut kept = Some(shard);
        if batch.borrows {
            batch.loan = kept.take();
        }
        if batch.origin == self.thread {
            self.finished.push(batch);
        } else {
            self.server.shards.mailboxes[batch.origin].send(Message::Finished(batch));
        }
        kept
    }

    /// Passes on what commands left behind: events, garbage, keys saved for a snapshot, and changes
    /// to the station's hints.
    #[inline(never)]
    fn publish(&self, shard: &mut Shard) {
        shard.balance();
        if let Some((summoned, debtors)) = shard.take_summons() {
            self.summon(summoned, debtors);
        }
        self.server.debtors.release_repaid();
        events::pass_on(self.server.clients, shard);
        for garbage in shard.take_garbage() {
            self.server.reaper.discard(garbage);
        }
        self.server.persistence.snapshot_buffer.drain(shard);
        self.server.command_stats.memory_peaks.follow(shard.number(), shard.used_memory());
        let station = &self.server.shards.stations[shard.number()];
        let admitted = shard.always_admitted_bytes();
        if admitted != station.always_admitted_bytes.load(Relaxed) {
            station.always_admitted_bytes.store(admitted, Relaxed);
        }
        if shard.is_full() != station.is_full() {
            self.publish_fullness(shard);
        }
        if let Some(due) = shard.background_due()
            && due < station.background_due.load(Relaxed)
        {
            station.background_due.store(due, Relaxed);
            self.server.shards.mailboxes[shard.number()].wake();
        }
    }

    #[cold]
    fn summon(&self, shards: Vec<usize>, debtors: Vec<Debtor>) {
        // After any batch, a shard's holder sees whether it has been summoned.
        shards.into_iter().for_each(|shard| self.server.shards.send_errand(shard, |_| {}));
        for debtor in debtors {
            if let Some(client) = self.server.clients.get(debtor.client) {
                self.server.debtors.add(client, debtor);
            }
        }
    }

    /// The shards of a pool are full together, even those that have run nothing since.
    #[cold]
    fn publish_fullness(&self, shard: &Shard) {
        let mut published = None;
        // Another holder may have changed the pool, and published that before this stores.
        while published.replace(shard.is_full()) != published {
            let others = shard.pool().into_iter().flat_map(|pool| pool.shards());
            for number in others.chain([shard.number()]) {
                self.server.shards.stations[number].is_full.store(published == Some(true), SeqCst);
            }
        }
    }
}

fn prefetch_all(batches: &mut [(Box<Shard>, Box<Batch>)]) {
    if let Some(((shard, batch), others)) = batches.split_first_mut() {
        batch.prefetch(shard, || prefetch_all(others));
    }
}
