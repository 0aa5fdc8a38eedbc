//! A shard thread's event loop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use core_affinity::CoreId;
use log::{debug, warn};
use mio::{Events, Poll, Token};
use proto::Reply;
use shard::{Keyspace, Shard};
use slab::Slab;

use super::batch::Batch;
use super::connection::{Connection, Context, Fault};
use super::holder::Holder;
use super::round::Round;
use crate::clock;
use crate::commands::{Call, Handler};
use crate::net::{ReaderPool, Stream};
use crate::server::{Client, ConfigView, Server};

/// A round closes at about this many ops or connections, so that replies keep flowing. Both grow
/// with the number of shards, so that batches stay worth their trip.
const OPS_PER_ROUND: usize = 256;
const SENDERS_PER_ROUND: usize = 16;
const MAX_ROUNDS_IN_FLIGHT: usize = 64;
const SWEEP_EVERY_MS: u64 = 1000;
const KEPT_OUTPUT_BYTES: usize = 1 << 20;

pub enum Message {
    Connected(Stream, Arc<Client>),
    /// A connection from another thread.
    Moved(Box<Connection>),
    /// Hand this many connections to that thread.
    Shed {
        count: usize,
        to: usize,
    },
    Kill(Arc<Client>),
    /// One of this thread's batches, which another thread ran.
    Finished(Box<Batch>),
    /// This thread's shard, with batches waiting for it, and perhaps the one that is first.
    Shard(Box<Shard>, Option<Box<Batch>>),
    Stop,
}

pub struct Worker {
    number: usize,
    context: Context,
    poll: Poll,
    holder: Holder,
    connections: Slab<Connection>,
    /// Connections that want a turn.
    queue: VecDeque<usize>,
    rounds: Slab<Box<Round>>,
    spare_rounds: Vec<Box<Round>>,
    round_scale: usize,
    /// Where one connection's replies are gathered to be sent.
    output: Reply,
    borrowed: Vec<Box<Shard>>,
    background_in_flight: bool,
    next_sweep_ms: u64,
    stopping: bool,
}

impl Worker {
    pub fn new(server: &'static Server, number: usize, poll: Poll) -> Self {
        if let Some(id) = server.cpus[number]
            && !core_affinity::set_for_current(CoreId { id })
        {
            warn!("cannot pin shard {number} to CPU {id}");
        }
        server.placement.register_current_thread(number);
        let context = Context {
            server,
            stats: &server.thread_stats[number],
            config: ConfigView::new(server),
            readers: ReaderPool::default(),
            now: clock::unix_ms(),
        };
        Self {
            number,
            context,
            poll,
            holder: Holder::new(server, number),
            connections: Slab::new(),
            queue: VecDeque::new(),
            rounds: Slab::new(),
            spare_rounds: Vec::new(),
            round_scale: server.layout.shards().isqrt().min(4),
            output: Reply::default(),
            borrowed: Vec::new(),
            background_in_flight: false,
            next_sweep_ms: SWEEP_EVERY_MS,
            stopping: false,
        }
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        while !self.stopping {
            self.wait(&mut events);
            self.context.now = clock::unix_ms();
            for event in &events {
                let Token(slot) = event.token();
                let Some(connection) = self.connections.get_mut(slot) else { continue };
                connection.stream.note(event);
                if event.is_writable() {
                    let flushed = connection.flush(&self.context);
                    self.review(slot, flushed);
                } else {
                    self.queue_if_wanted(slot);
                }
            }
            self.take_messages();
            let mut waiting = self.queue.len();
            while waiting > 0 && self.rounds.len() < MAX_ROUNDS_IN_FLIGHT {
                self.start_round(&mut waiting);
                self.take_messages();
            }
            self.start_background_if_due();
            if self.context.now.abs_diff(self.next_sweep_ms - SWEEP_EVERY_MS) >= SWEEP_EVERY_MS {
                self.sweep();
            }
        }
    }

    fn wait(&mut self, events: &mut Events) {
        let Context { server, now, .. } = self.context;
        let timeout = || {
            if !self.queue.is_empty() && self.rounds.len() < MAX_ROUNDS_IN_FLIGHT {
                return Some(Duration::ZERO);
            }
            let background = server.stations[self.number]
                .background_due()
                .filter(|_| !self.background_in_flight);
            let has_upkeep = !self.connections.is_empty() || !self.spare_rounds.is_empty();
            let due =
                background.into_iter().chain(has_upkeep.then_some(self.next_sweep_ms)).min()?;
            // Capped, in case the wall clock is set forward meanwhile.
            Some(Duration::from_millis(due.saturating_sub(now).min(SWEEP_EVERY_MS)))
        };
        server.mailboxes[self.number]
            .wait(&mut self.poll, events, timeout)
            .expect("polling cannot fail");
    }

    fn take_messages(&mut self) {
        // A shard that keeps coming back waits for the next call, so that sockets get their turn.
        while let Some(message) = self.context.server.mailboxes[self.number].receive() {
            match message {
                Message::Connected(stream, client) => {
                    self.context.config.refresh(self.context.server);
                    self.adopt(Connection::new(stream, client, &self.context));
                }
                Message::Moved(connection) => self.adopt(*connection),
                Message::Shed { count, to } => self.shed(count, to),
                Message::Kill(client) => {
                    let slot = client.activity().slot;
                    if self
                        .connections
                        .get(slot)
                        .is_some_and(|open| open.session.client.id == client.id)
                    {
                        self.review(slot, Err(Fault::Killed));
                    }
                }
                Message::Finished(batch) => self.holder.finished.push(batch),
                Message::Shard(shard, first) => {
                    self.holder.serve(shard, first);
                    break;
                }
                Message::Stop => self.stopping = true,
            }
        }
        self.take_finished();
    }
}

/// Rounds.
impl Worker {
    /// Makes a round of the next few of the `waiting` connections.
    fn start_round(&mut self, waiting: &mut usize) {
        let mut round = self.new_round();
        let (quota, mut weight) = (OPS_PER_ROUND * self.round_scale, 0);
        while *waiting > 0
            && weight < quota
            && round.senders.len() < SENDERS_PER_ROUND * self.round_scale
        {
            *waiting -= 1;
            let Some(slot) = self.queue.pop_front() else { break };
            let Some(connection) = self.connections.get_mut(slot) else { continue };
            if !std::mem::take(&mut connection.queued) || !connection.wants_turn() {
                continue;
            }
            let taken = connection.take_turn(&mut round, quota, &mut self.context);
            connection.in_round = round.close_sender(slot);
            weight += taken.as_ref().unwrap_or(&0);
            if taken.is_err() || !connection.in_round {
                self.review(slot, taken.map(drop));
            }
        }
        self.submit(round);
    }

    fn start_background_if_due(&mut self) {
        let due = self.context.server.stations[self.number].background_due();
        if due.is_some_and(|due| due <= self.context.now) && !self.background_in_flight {
            self.background_in_flight = true;
            let mut round = self.new_round();
            round.batch(self.number).background = true;
            self.submit(round);
        }
    }

    fn new_round(&mut self) -> Box<Round> {
        let shards = self.context.server.layout.shards();
        self.spare_rounds.pop().unwrap_or_else(|| Box::new(Round::new(shards)))
    }

    fn submit(&mut self, mut round: Box<Round>) {
        let (origin, number, allowance) =
            (self.number, self.rounds.vacant_key(), self.context.config.client_budget);
        round.tail.reply_allowance = allowance;
        self.holder.submit(round.depart().map(|mut batch| {
            (batch.origin, batch.round, batch.work.reply_allowance) = (origin, number, allowance);
            batch
        }));
        if round.is_back() {
            self.finish(round);
        } else {
            self.rounds.insert(round);
        }
        self.take_finished();
    }

    fn take_finished(&mut self) {
        while let Some(batch) = self.holder.finished.pop() {
            let number = batch.round;
            self.background_in_flight &= !batch.background;
            self.rounds[number].take_back(batch);
            if self.rounds[number].is_back() {
                let round = self.rounds.remove(number);
                self.finish(round);
            }
        }
    }

    fn finish(&mut self, mut round: Box<Round>) {
        if !round.tail.ops.is_empty() {
            self.run_tail(&mut round);
        }
        for sender in 0..round.senders.len() {
            round.collect(sender, &mut self.output);
            let slot = round.senders[sender].connection;
            let connection = &mut self.connections[slot];
            connection.in_round = false;
            let sent = match round.overflowed(sender) {
                true => Err(Fault::OutputLimit),
                false => connection.send(&mut self.output, &self.context),
            };
            self.output.clear(KEPT_OUTPUT_BYTES);
            self.review(slot, sent);
        }
        round.clear();
        self.spare_rounds.push(round);
    }

    fn run_tail(&mut self, round: &mut Round) {
        let Context { server, config, .. } = &mut self.context;
        self.borrowed.extend(round.take_loans());
        let shards = &mut self.borrowed[..];
        round.tail.run(0..round.tail.ops.len(), |op, args, out| match op.command.handler {
            Handler::Data(handler) => {
                let mut keyspace = Keyspace::new(shards, &server.layout, op.origin.caller);
                if let Some(key) = op.command.first_key.and_then(|index| args.get(index)) {
                    keyspace.shard(key).stats.commands += 1;
                }
                handler(&mut keyspace, args, out)
            }
            Handler::Server(handler, _) => {
                config.refresh(server);
                let slot = round.senders[usize::from(op.origin.sender)].connection;
                let session = &mut self.connections[slot].session;
                handler(&mut Call { server, config, session, shards }, args, out)
            }
        });
        self.borrowed.drain(..).for_each(|shard| self.holder.end_loan(shard));
    }
}

/// Connections.
impl Worker {
    fn adopt(&mut self, mut connection: Connection) {
        let slot = self.connections.vacant_key();
        connection.session.client.activity().slot = slot;
        let registered = connection.stream.register(self.poll.registry(), Token(slot));
        // The message may have gone to its last thread.
        let outcome =
            if connection.session.client.is_killed() { Err(Fault::Killed) } else { Ok(()) };
        self.connections.insert(connection);
        self.review(slot, outcome.and(registered.map_err(Fault::from)));
    }

    fn shed(&mut self, count: usize, to: usize) {
        let movable = self.connections.iter().filter(|(_, open)| open.moving_to.is_none());
        for slot in movable.map(|(slot, _)| slot).take(count).collect::<Vec<_>>() {
            self.connections[slot].moving_to = Some(to);
            self.review(slot, Ok(()));
        }
    }

    fn hand_over(&mut self, slot: usize, thread: usize) {
        let server = self.context.server;
        let mut connection = self.connections.remove(slot);
        connection.queued = false;
        connection.fault =
            connection.stream.deregister(self.poll.registry()).err().map(Fault::from);
        server.clients.move_to(&connection.session.client, thread);
        server.mailboxes[thread].send(Message::Moved(Box::new(connection)));
    }

    /// Decides what comes next for a connection after something was done with it.
    #[inline]
    fn review(&mut self, slot: usize, outcome: Result<(), Fault>) {
        let connection = &mut self.connections[slot];
        let has_output = connection.has_output();
        let outcome = outcome.and_then(|()| {
            Ok(connection.stream.await_writable(self.poll.registry(), Token(slot), has_output)?)
        });
        if let Err(fault) = outcome {
            connection.fault.get_or_insert(fault);
        }
        if !connection.in_round && (connection.fault.is_some() || connection.is_finished()) {
            return self.close(slot);
        }
        if !connection.in_round
            && let Some(thread) = connection.moving_to.take()
        {
            return self.hand_over(slot, thread);
        }
        if connection.publish(&self.context) {
            self.enforce_client_budget();
        }
        self.queue_if_wanted(slot);
    }

    #[inline]
    fn queue_if_wanted(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        if connection.wants_turn() && !std::mem::replace(&mut connection.queued, true) {
            self.queue.push_back(slot);
        }
    }

    fn close(&mut self, slot: usize) {
        let Connection { session, fault, .. } = &self.connections[slot];
        let (Client { id, endpoints, .. }, stats) = (&*session.client, self.context.stats);
        match fault {
            Some(fault @ (Fault::QueryLimit | Fault::OutputLimit)) => {
                warn!("closing client {id} at {}: {fault}", endpoints.peer);
                match fault {
                    Fault::QueryLimit => stats.query_limit_disconnections.add(1),
                    _ => stats.output_limit_disconnections.add(1),
                }
            }
            Some(fault) => debug!("closing client {id}: {fault}"),
            None => debug!("client {id} is done"),
        }
        // Before the socket closes, so that whoever sees that sees the client gone.
        self.context.server.clients.remove(&session.client);
        self.connections.remove(slot);
    }

    fn enforce_client_budget(&self) {
        let Context { server, config, stats, .. } = &self.context;
        for client in server.clients.over_budget(config.client_budget) {
            if client.kill(server) {
                stats.evicted_clients.add(1);
                let (id, peer, bytes) = (client.id, &client.endpoints.peer, client.memory());
                warn!(
                    "closing client {id} at {peer}: its {bytes} bytes put clients over maxmemory-clients"
                );
            }
        }
    }

    /// Once a second: time limits, and giving back buffers that are not in use.
    fn sweep(&mut self) {
        self.next_sweep_ms = self.context.now + SWEEP_EVERY_MS;
        self.context.config.refresh(self.context.server);
        let slots: Vec<_> = self.connections.iter().map(|(slot, _)| slot).collect();
        for slot in slots {
            let checked = self.connections[slot].check_clock(&self.context);
            self.review(slot, checked);
        }
        self.enforce_client_budget();
        self.spare_rounds.clear();
        self.output.clear(0);
    }
}
