//! A shard thread's event loop.

mod blocked;
mod connections;
mod rounds;
mod tail;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use core_affinity::CoreId;
use log::warn;
use mio::{Events, Poll, Token};
use proto::Reply;
use slab::Slab;

use super::connection::{Connection, Context};
use super::holder::Holder;
use super::intake::Intake;
use super::round::Round;
use crate::base::allocator::{self, GrowthWatch};
use crate::base::{View, clock};
use crate::config::ConfigView;
use crate::handoff::{Errand, Message};
use crate::net::SpareReader;
use crate::server::Server;

const MAX_ROUNDS_IN_FLIGHT: usize = 64;
const SWEEP_EVERY_MS: u64 = 1000;
/// A thread with no connections only has to return memory that others have freed.
const IDLE_SWEEP_EVERY_MS: u64 = 5000;

pub struct Worker {
    number: usize,
    context: Context,
    poll: Poll,
    intake: &'static Intake,
    holder: Holder,
    connections: Slab<Connection>,
    /// The slots of the connections that have commands to read.
    queue: VecDeque<usize>,
    /// When blocked connections give up, and their slots.
    timeouts: BTreeSet<(u64, usize)>,
    rounds: Slab<Box<Round>>,
    /// Rounds whose batches are all back.
    returned: VecDeque<Box<Round>>,
    /// Rounds that have run, and whose replies wait for the log.
    parked: Slab<Box<Round>>,
    spare_rounds: Vec<Box<Round>>,
    /// Where one connection's replies are gathered to be sent.
    output: Reply,
    errands: Vec<Errand>,
    background_in_flight: bool,
    /// A round has gone to the log in this turn.
    has_committed: bool,
    /// A long command is letting the loop run. No other loan starts meanwhile.
    is_nested: bool,
    /// How much of large values the unsent replies have come to point at since they were counted.
    uncounted_pin_bytes: usize,
    swept_at_ms: u64,
    growth: GrowthWatch,
    stopping: bool,
}

impl Worker {
    pub fn new(
        server: &'static Server,
        intake: &'static Intake,
        number: usize,
        poll: Poll,
    ) -> Self {
        if let Some(id) = server.cpus[number]
            && !core_affinity::set_for_current(CoreId { id })
        {
            warn!("cannot pin shard {number} to CPU {id}");
        }
        server.placement.register_current_thread(number);
        let context = Context {
            server,
            stats: &server.thread_stats[number],
            config: ConfigView::new(server.config),
            layout: View::new(&server.shards.layout),
            spare_reader: SpareReader::default(),
            now: clock::unix_ms(),
        };
        Self {
            number,
            swept_at_ms: context.now,
            growth: GrowthWatch::default(),
            context,
            poll,
            intake,
            holder: Holder::new(server, number),
            connections: Slab::new(),
            queue: VecDeque::new(),
            timeouts: BTreeSet::new(),
            rounds: Slab::new(),
            returned: VecDeque::new(),
            parked: Slab::new(),
            spare_rounds: Vec::new(),
            output: Reply::default(),
            errands: Vec::new(),
            background_in_flight: false,
            has_committed: false,
            is_nested: false,
            uncounted_pin_bytes: 0,
            stopping: false,
        }
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        while !self.stopping {
            self.turn(&mut events);
        }
    }

    /// One turn that never sleeps, from inside a command of `unfinished` that runs for long.
    fn nested_turn(&mut self, unfinished: &mut Round) {
        self.is_nested = true;
        self.answer_bystanders(unfinished);
        self.turn(&mut Events::with_capacity(64));
        self.is_nested = false;
    }

    fn turn(&mut self, events: &mut Events) {
        self.wait(events);
        self.context.now = clock::unix_ms();
        for event in events.iter() {
            let Token(slot) = event.token();
            let Some(connection) = self.connections.get_mut(slot) else { continue };
            connection.stream.note(event);
            if event.is_writable() || event.is_write_closed() {
                let flushed = connection.flush(&self.context);
                self.review(slot, flushed);
            } else {
                self.queue_if_wanted(slot);
            }
        }
        self.take_messages();
        let mut waiting = self.queue.len();
        while waiting > 0 && self.may_start_round() {
            self.start_round(&mut waiting);
            self.take_messages();
        }
        self.time_out_blocked();
        self.start_own_work();
        self.finish_rounds();
        // Long background work would keep the CPU for a whole scheduler tick from a client on it.
        let due = self.context.server.background_due(self.number);
        if events.is_empty() && due.is_some_and(|due| due <= self.context.now) {
            std::thread::yield_now();
        }
        self.growth.check(self.context.now);
        // The clock may have been set back.
        if self.context.now.abs_diff(self.swept_at_ms) >= self.sweep_period_ms() {
            self.sweep();
        }
        if std::mem::take(&mut self.has_committed) {
            self.context.server.log.wake_writers();
        }
    }

    fn wait(&mut self, events: &mut Events) {
        let Context { server, now, .. } = self.context;
        let has_work = self.is_nested || (!self.queue.is_empty() && self.may_start_round());
        let sweep = self.swept_at_ms + self.sweep_period_ms();
        let timer = self.timeouts.first().map_or(sweep, |&(at, _)| at.min(sweep));
        let timeout = || {
            let background = server.background_due(self.number);
            let due =
                background.filter(|_| !self.background_in_flight).map_or(timer, |at| at.min(timer));
            let sleep_ms =
                if has_work { 0 } else { due.saturating_sub(now).min(IDLE_SWEEP_EVERY_MS) };
            Some(Duration::from_millis(sleep_ms))
        };
        let mailbox = &server.shards.mailboxes[self.number];
        mailbox.wait(&mut self.poll, events, timeout).expect("polling cannot fail");
    }

    fn take_messages(&mut self) {
        while let Some(message) = self.context.server.shards.mailboxes[self.number].receive() {
            match message {
                Message::Incoming => self.adopt(self.intake.take(self.number)),
                Message::Shed { count, to } => self.shed(count, to),
                Message::Alert(client) => self.alert(client),
                Message::Finished(batch) => self.holder.finished.push(batch),
                Message::Shard(shard, first) => {
                    self.holder.serve(shard, first);
                    // The shard may be back at once, and the sockets must not starve.
                    break;
                }
                Message::Errand(errand) => self.errands.push(errand),
                Message::Exclusive(work) => self.start_exclusive(work),
                Message::Logged(number) => {
                    let round = self.parked.remove(number);
                    self.answer_all(round);
                }
                Message::Stop => self.stopping = true,
            }
        }
        self.finish_rounds();
    }

    fn may_start_round(&self) -> bool {
        // Rounds that wait for a long command must not keep out the client that would stop it.
        self.rounds.len() < MAX_ROUNDS_IN_FLIGHT || self.context.server.is_busy()
    }

    fn sweep_period_ms(&self) -> u64 {
        if self.connections.is_empty() { IDLE_SWEEP_EVERY_MS } else { SWEEP_EVERY_MS }
    }

    /// Enforces time limits, and gives back memory that is not in use.
    fn sweep(&mut self) {
        self.swept_at_ms = self.context.now;
        self.context.config.refresh();
        self.recount_pins();
        self.check_connections();
        self.spare_rounds.clear();
        self.output.clear(0);
        allocator::collect();
    }
}
