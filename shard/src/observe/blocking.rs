//! Clients that wait for keys.
//!
//! A blocking command that finds nothing asks to [`Wait`], and is queued at each of its keys. When
//! one of those changes, whoever holds the shard runs the command again, with the keys that are
//! held, right after the command that made the change. A waiter's lock is its one claim: a push on
//! any shard, the timeout and a disconnect all compete for it, so it is answered once.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use proto::{Account, Args, Protocol, Reply, RequestId, Requests};

use super::queue::Lane;
use super::{Event, Interest, Observers};
use crate::command::{DataHandler, Error, Spec};
use crate::shard::position_of;
use crate::types::Kind;
use crate::{Atomicity, Caller, Keyspace, Layout, Shard, Value};

/// About what a place in a key's queue takes, apart from the key.
const PLACE_BYTES: usize = 1024;

/// What a command that found nothing would wait for.
pub struct Wait {
    /// The type that it can be served from.
    pub kind: Kind,
    /// Where the keys are among its arguments.
    pub keys: Range<usize>,
    /// `None` waits for ever.
    pub timeout_ms: Option<u64>,
    /// Arguments to replace when it runs again, such as `$` by the id that it stood for.
    pub replaced_args: Vec<(usize, Vec<u8>)>,
    /// What it wants of each key, unless that is something to pop.
    pub interests: Vec<Interest>,
    /// The node of a cluster that it waits on, which is its keys' shard whatever the layout says.
    pub node: Option<usize>,
}

impl Wait {
    pub fn new(kind: Kind, keys: Range<usize>, timeout_ms: Option<u64>) -> Self {
        Self {
            kind,
            keys,
            timeout_ms,
            replaced_args: Vec::new(),
            interests: Vec::new(),
            node: None,
        }
    }
}

pub struct Waiter {
    spec: &'static Spec,
    handler: DataHandler,
    requests: Requests,
    request: RequestId,
    caller: Caller,
    protocol: Protocol,
    account: Option<Account>,
    bytes: usize,
    keys: Range<usize>,
    kind: Kind,
    interests: Vec<Interest>,
    node: Option<usize>,
    /// Where the keys that it only writes to are among its arguments.
    destinations: Vec<usize>,
    /// How many queues it is in.
    queued: AtomicUsize,
    needs_loan: AtomicBool,
    /// One of its keys has held something that it was not served from.
    was_passed_over: AtomicBool,
    /// Whether a shard has run every batch that it was given so far.
    is_at_rest: Box<dyn Fn(usize) -> bool + Send + Sync>,
    state: Mutex<State>,
}

enum State {
    /// With the reply that a timeout gives.
    Waiting(Reply),
    Served(Reply),
    Gone,
}

impl Waiter {
    /// Queues a command that has just asked to `wait`, under the same hold on its shards.
    pub fn enqueue(
        keyspace: &mut Keyspace,
        (spec, handler): (&'static Spec, DataHandler),
        args: Args,
        timeout_reply: Reply,
        wait: Wait,
        is_at_rest: impl Fn(usize) -> bool + Send + Sync + 'static,
    ) -> Arc<Self> {
        let mut words: Vec<_> = args.iter_from(0).collect();
        wait.replaced_args.iter().for_each(|(index, word)| words[*index] = word);
        let mut requests = Requests::default();
        let written = spec.key_indexes(args).filter(|index| !wait.keys.contains(index));
        let waiter = Arc::new(Self {
            spec,
            handler,
            request: requests.push_words(words),
            requests,
            caller: keyspace.caller,
            protocol: timeout_reply.protocol(),
            account: timeout_reply.account(),
            bytes: 2 * args.iter_from(0).map(<[u8]>::len).sum::<usize>()
                + wait.keys.len() * PLACE_BYTES,
            queued: wait.keys.len().into(),
            needs_loan: false.into(),
            was_passed_over: false.into(),
            is_at_rest: Box::new(is_at_rest),
            destinations: written.collect(),
            keys: wait.keys,
            kind: wait.kind,
            interests: wait.interests,
            node: wait.node,
            state: Mutex::new(State::Waiting(timeout_reply)),
        });
        for (key, interest) in waiter.places() {
            keyspace.shard(key).observers.enqueue(&waiter, key, interest);
        }
        waiter
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Its keys, and what it wants of each.
    fn places(&self) -> impl Iterator<Item = (&[u8], &Interest)> {
        self.keys().zip(self.interests.iter().chain(std::iter::repeat(&Interest::Elements)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.clone().map(|index| self.args().at(index))
    }

    /// Every shard that running it may need.
    pub fn shards(&self, layout: &Layout) -> impl Iterator<Item = usize> {
        let awaited = self.keys().flat_map(|key| layout.shards_for(self.caller.db, key));
        let by_layout = awaited.chain(self.destination_shards(layout));
        by_layout.map(|shard| self.node.unwrap_or(shard))
    }

    fn destination_shards(&self, layout: &Layout) -> impl Iterator<Item = usize> {
        let keys = self.destinations.iter().map(|&index| self.args().at(index));
        keys.flat_map(|key| layout.shards_for(self.caller.db, key))
    }

    /// Answers with the timeout's reply, or with `error`. Returns false if it was too late.
    pub fn give_up(&self, error: Option<Error>) -> bool {
        let mut state = self.state();
        let State::Waiting(reply) = &mut *state else { return false };
        if let Some(error) = error {
            reply.clear(0);
            reply.error(error);
        }
        *state = State::Served(std::mem::take(reply));
        true
    }

    pub fn take_reply(&self) -> Option<Reply> {
        let State::Served(reply) = &mut *self.state() else { return None };
        Some(std::mem::take(reply))
    }

    /// Whether it is next in line for a key, and needs a loan of all its shards to be served.
    pub fn take_loan_request(&self) -> bool {
        self.needs_loan.swap(false, SeqCst)
    }

    /// Stops waiting. Returns whether its shards must [`revisit`](Self::revisit) it.
    pub fn leave(&self) -> bool {
        *self.state() = State::Gone;
        self.queued.load(SeqCst) > 0
    }

    fn is_waiting(&self) -> bool {
        matches!(*self.state(), State::Waiting(_))
    }

    /// Has `shard` look again at its keys there, and forget it if it no longer waits.
    pub fn revisit(self: &Arc<Self>, shard: &mut Shard) {
        let is_waiting = self.is_waiting();
        // Others may have kept their turn behind it, if it was ever passed over.
        let may_serve_any = is_waiting || self.was_passed_over.load(SeqCst);
        for (key, interest) in self.places() {
            if !is_waiting {
                shard.observers.dequeue(self, key, interest);
            }
            if may_serve_any {
                shard.observers.signal(self.caller.db, key);
            }
        }
    }

    pub fn args(&self) -> Args<'_> {
        self.requests.get(self.request)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic aborts the process")
    }

    /// Whether it can be served from `key` with only these shards.
    ///
    /// A pop takes from the first of its keys that has anything, so those before `key` must be held
    /// or known to be empty. A read of streams returns what all its keys have, so that goes for all of
    /// them. A shard with batches still to run may have an earlier push among them.
    fn can_resume(&self, shards: &[Box<Shard>], layout: &Layout, key: &[u8]) -> bool {
        let is_held = |number| shards.iter().any(|shard| shard.number() == number);
        let is_empty = |number| (self.is_at_rest)(number) && !self.was_passed_over.load(SeqCst);
        let preferred = self.keys().take_while(|&other| other != key || self.kind == Kind::Stream);
        let mut preferred = preferred.map(|key| layout.shard_of(self.caller.db, key));
        self.node.is_some()
            || (self.destination_shards(layout).all(is_held)
                && preferred.all(|it| is_held(it) || is_empty(it)))
    }

    /// Runs the command for `key`. Returns whether it is done waiting.
    fn resume(&self, shards: &mut [Box<Shard>], layout: &Layout, key: &[u8]) -> bool {
        let mut state = self.state();
        if !matches!(*state, State::Waiting(_)) {
            return true;
        }
        let mut reply = Reply::default();
        reply.set_protocol(self.protocol);
        reply.charge_to(self.account);
        let own = self.node.and_then(|node| position_of(shards, node));
        let visible = own.map_or(0..shards.len(), |own| own..own + 1);
        let mut keyspace = Keyspace::new(&mut shards[visible], layout, self.caller);
        if own.is_none() {
            keyspace.resume();
        }
        match keyspace.execute(self.spec, self.handler, self.args(), &mut reply) {
            Ok(()) if keyspace.take_wait().is_some() => return false,
            Ok(()) => {}
            Err(error) => reply.error(error),
        }
        reply.free_if_overflowed();
        *state = State::Served(reply);
        keyspace.shard(key).observers.events.push(Event::Unblocking { client: self.caller.client });
        true
    }
}

impl Observers {
    #[inline(always)]
    pub fn has_ready_keys(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn signal(&mut self, db: usize, key: &[u8]) {
        if !self.wakes_nobody
            && let Some(queue) = self.waiters.get_mut(db, key)
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            self.ready.push_back((db, key.to_vec()));
        }
    }

    /// The whole lane is passed over for now: the key is looked at again under `waiter`'s loan.
    fn ask_for_loan(&mut self, waiter: &Waiter, key: &[u8], interest: &Interest) {
        if let Some(lane) = self.lane(waiter.caller.db, key, interest) {
            for other in lane.waiters.iter().rev().take(std::mem::take(&mut lane.newcomers)) {
                other.was_passed_over.store(true, SeqCst);
            }
        }
        if !waiter.needs_loan.swap(true, SeqCst) {
            self.events.push(Event::Unblocking { client: waiter.caller.client });
        }
    }

    fn lane(&mut self, db: usize, key: &[u8], interest: &Interest) -> Option<&mut Lane> {
        self.waiters.get_mut(db, key)?.lane(interest)
    }

    fn enqueue(&mut self, waiter: &Arc<Waiter>, key: &[u8], interest: &Interest) {
        let queue = self.waiters.get_or_default(waiter.caller.db, key);
        self.awaited_if_lost -= usize::from(queue.minds_loss());
        queue.join(interest, waiter.clone());
        self.awaited_if_lost += usize::from(queue.minds_loss());
        self.active = true;
    }

    fn dequeue(&mut self, waiter: &Arc<Waiter>, key: &[u8], interest: &Interest) {
        self.waiters.retain_at(waiter.caller.db, key, |queue| {
            self.awaited_if_lost -= usize::from(queue.minds_loss());
            if queue.leave(interest, waiter) {
                waiter.queued.fetch_sub(1, SeqCst);
            }
            self.awaited_if_lost += usize::from(queue.minds_loss());
            !queue.is_empty()
        });
        self.review();
    }
}

/// Serves, first come first served, the clients waiting for the keys that have changed.
pub fn serve_waiters(shards: &mut [Box<Shard>], layout: &Layout) {
    while let Some(held) = shards.iter().position(|shard| shard.observers.has_ready_keys()) {
        if let Some((db, key)) = shards[held].observers.ready.pop_front() {
            shards.iter_mut().for_each(|shard| shard.atomicity = Atomicity::Loose);
            serve_key(shards, layout, held, db, &key);
            shards.iter_mut().for_each(|shard| shard.atomicity = Atomicity::Atomic);
        }
    }
}

fn serve_key(shards: &mut [Box<Shard>], layout: &Layout, held: usize, db: usize, key: &[u8]) {
    let shard = &mut shards[held];
    // A key whose time has passed goes as it is looked up.
    shard.peek(db, key);
    let Some(queue) = shard.observers.waiters.get_mut(db, key) else { return };
    queue.is_ready = false;
    let queue = shard.observers.waiters.get(db, key);
    let met = queue.map(|queue| queue.interests_met_by(shard.value(db, key)));
    for interest in met.unwrap_or_default() {
        serve_lane(shards, layout, held, (db, key), &interest);
    }
}

fn serve_lane(
    shards: &mut [Box<Shard>],
    layout: &Layout,
    held: usize,
    (db, key): (usize, &[u8]),
    interest: &Interest,
) {
    let mut passed_over = 0;
    loop {
        let value = shards[held].value(db, key);
        if !interest.is_met_by(value) {
            return;
        }
        let kind = value.and_then(Value::kind);
        let lane = shards[held].observers.lane(db, key, interest);
        let Some(waiter) = lane.and_then(|lane| lane.waiters.get(passed_over).cloned()) else {
            return;
        };
        if *interest == Interest::Elements && kind != Some(waiter.kind) {
            waiter.was_passed_over.store(true, SeqCst);
        } else if waiter.is_waiting() && !waiter.can_resume(shards, layout, key) {
            shards[held].observers.ask_for_loan(&waiter, key, interest);
            // Those behind it keep their turn.
            if interest.is_exclusive() {
                return;
            }
        } else if waiter.resume(shards, layout, key) {
            shards[held].observers.dequeue(&waiter, key, interest);
            continue;
        }
        passed_over += 1;
    }
}
