//! Clients that wait for keys.
//!
//! A blocking command that finds nothing asks to [`Wait`], and is queued at each of its keys. When
//! one of those changes, whoever holds the shard runs the command again, with the keys that are
//! held, right after the command that made the change. A waiter's lock is its one claim: a push on
//! any shard, the timeout and a disconnect all compete for it, so it is answered once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use proto::{Args, Protocol, Reply, RequestId, Requests};

use super::{Event, Observers};
use crate::command::{DataHandler, Error, Spec};
use crate::types::Kind;
use crate::{Bond, Caller, Keyspace, Layout, Shard};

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
    /// It also runs again, and may fail, when its key is deleted or changes type.
    pub minds_loss: bool,
}

impl Wait {
    pub fn new(kind: Kind, keys: Range<usize>, timeout_ms: Option<u64>) -> Self {
        Self { kind, keys, timeout_ms, replaced_args: Vec::new(), minds_loss: false }
    }
}

pub struct Waiter {
    spec: &'static Spec,
    handler: DataHandler,
    requests: Requests,
    request: RequestId,
    caller: Caller,
    protocol: Protocol,
    keys: Range<usize>,
    kind: Kind,
    minds_loss: bool,
    /// The shards of the keys that it only writes to.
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

#[derive(Default)]
pub(super) struct Queue {
    waiters: VecDeque<Arc<Waiter>>,
    pub minding_loss: usize,
    is_ready: bool,
    /// How many have joined since the whole queue was last passed over.
    newcomers: usize,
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
            queued: wait.keys.len().into(),
            needs_loan: false.into(),
            was_passed_over: false.into(),
            is_at_rest: Box::new(is_at_rest),
            destinations: written.map(|index| keyspace.layout().shard_of(&args[index])).collect(),
            keys: wait.keys,
            kind: wait.kind,
            minds_loss: wait.minds_loss,
            state: Mutex::new(State::Waiting(timeout_reply)),
        });
        for key in waiter.keys() {
            let observers = &mut keyspace.shard(key).observers;
            let queue = observers.waiters.get_or_default(waiter.caller.db, key);
            queue.waiters.push_back(waiter.clone());
            queue.newcomers += 1;
            queue.minding_loss += usize::from(waiter.minds_loss);
            observers.active = true;
        }
        waiter
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.clone().map(|index| self.args().at(index))
    }

    /// Every shard that running it may need.
    pub fn shards(&self, layout: &Layout) -> impl Iterator<Item = usize> {
        self.keys().map(|key| layout.shard_of(key)).chain(self.destinations.iter().copied())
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
        for key in self.keys() {
            if !is_waiting {
                shard.observers.dequeue(self, key);
            }
            shard.observers.signal(self.caller.db, key);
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
    /// or known to be empty. A shard with batches still to run may have an earlier push among them.
    fn can_resume(&self, shards: &[Box<Shard>], layout: &Layout, key: &[u8]) -> bool {
        let is_held = |number| shards.iter().any(|shard| shard.number() == number);
        let is_empty = |number| (self.is_at_rest)(number) && !self.was_passed_over.load(SeqCst);
        let preferred = self.keys().take_while(|&other| other != key && self.kind != Kind::Stream);
        self.destinations.iter().copied().all(is_held)
            && preferred.map(|key| layout.shard_of(key)).all(|it| is_held(it) || is_empty(it))
    }

    /// Runs the command for `key`. Returns whether it is done waiting.
    fn resume(&self, shards: &mut [Box<Shard>], layout: &Layout, key: &[u8]) -> bool {
        let mut state = self.state();
        if !matches!(*state, State::Waiting(_)) {
            return true;
        }
        let mut reply = Reply::default();
        reply.set_protocol(self.protocol);
        let mut keyspace = Keyspace::new(shards, layout, self.caller);
        keyspace.resume();
        match keyspace.execute(self.spec, self.handler, self.args(), &mut reply) {
            Ok(()) if keyspace.take_wait().is_some() => return false,
            Ok(()) => {}
            Err(error) => reply.error(error),
        }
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
        if let Some(queue) = self.waiters.get_mut(db, key)
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            self.ready.push_back((db, key.to_vec()));
        }
    }

    /// Those behind `waiter` keep their turn: the key is looked at again under its loan.
    fn ask_for_loan(&mut self, waiter: &Waiter, key: &[u8]) {
        if let Some(queue) = self.waiters.get_mut(waiter.caller.db, key) {
            for other in queue.waiters.iter().rev().take(std::mem::take(&mut queue.newcomers)) {
                other.was_passed_over.store(true, SeqCst);
            }
        }
        waiter.needs_loan.store(true, SeqCst);
        self.events.push(Event::Unblocking { client: waiter.caller.client });
    }

    fn dequeue(&mut self, waiter: &Arc<Waiter>, key: &[u8]) {
        self.waiters.retain_at(waiter.caller.db, key, |queue| {
            if let Some(at) = queue.waiters.iter().position(|other| Arc::ptr_eq(other, waiter)) {
                queue.waiters.remove(at);
                waiter.queued.fetch_sub(1, SeqCst);
                queue.minding_loss -= usize::from(waiter.minds_loss);
            }
            !queue.waiters.is_empty()
        });
        self.review();
    }
}

/// Serves, first come first served, the clients waiting for the keys that have changed.
pub fn serve_waiters(shards: &mut [Box<Shard>], layout: &Layout) {
    while let Some(held) = shards.iter().position(|shard| shard.observers.has_ready_keys()) {
        if let Some((db, key)) = shards[held].observers.ready.pop_front() {
            shards.iter_mut().for_each(|shard| shard.bond = Bond::Loose);
            serve_key(shards, layout, held, db, &key);
            shards.iter_mut().for_each(|shard| shard.bond = Bond::Atomic);
        }
    }
}

fn serve_key(shards: &mut [Box<Shard>], layout: &Layout, held: usize, db: usize, key: &[u8]) {
    let mut passed_over = 0;
    loop {
        let kind = shards[held].peek(db, key).and_then(|entry| entry.value.kind());
        let Some(queue) = shards[held].observers.waiters.get_mut(db, key) else { return };
        if passed_over == 0 {
            queue.is_ready = false;
        }
        let next =
            queue.waiters.get(passed_over).filter(|_| kind.is_some() || queue.minding_loss > 0);
        let Some(waiter) = next.cloned() else { return };
        if kind != Some(waiter.kind) && !waiter.minds_loss {
            waiter.was_passed_over.store(true, SeqCst);
            passed_over += 1;
            continue;
        }
        if waiter.is_waiting() && !waiter.can_resume(shards, layout, key) {
            return shards[held].observers.ask_for_loan(&waiter, key);
        }
        if waiter.resume(shards, layout, key) {
            shards[held].observers.dequeue(&waiter, key);
        } else {
            passed_over += 1;
        }
    }
}
