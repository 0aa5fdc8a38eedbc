//! Working with shards from a thread that holds none.

use std::sync::Arc;

use shard::{Layout, Shard};

use super::station::Station;
use super::{Exclusive, Mailboxes, Message};
use crate::base::{Answer, Answers, Locked, PerThread, Published};
use crate::log::{Changeset, ReplicationStream};

/// Every shard at one point in the order of rounds, and that point in the log. A function that
/// must hold every shard takes one of these.
pub struct AllShards<'a> {
    /// By number. Around a change of layout, empty shards that are not in use may follow.
    pub shards: &'a mut [Box<Shard>],
    pub layout: &'a Layout,
    pub log: &'a mut Changeset,
    /// Keeps other modules from making one without the check in [`new`](Self::new).
    _is_checked: (),
}

impl<'a> AllShards<'a> {
    pub fn new(layout: &'a Layout, shards: &'a mut [Box<Shard>], log: &'a mut Changeset) -> Self {
        assert!(layout.is_all_in(shards), "a command's reach must be all shards for this");
        Self { shards, layout, log, _is_checked: () }
    }
}

/// What every thread can reach of the shards and their threads.
pub struct Shards {
    /// Keys change their shards in it only while every shard is held.
    pub layout: Published<Layout>,
    pub stations: PerThread<Station>,
    pub mailboxes: Mailboxes,
}

impl Shards {
    /// The thread that runs the work of [`borrow_all`](Self::borrow_all).
    pub const EXCLUSIVE_THREAD: usize = 0;

    /// Has `errand` run on a shard soon, in order with the commands there.
    pub fn send_errand(&self, shard: usize, errand: impl FnOnce(&mut Shard) + Send + 'static) {
        self.mailboxes[shard].send(Message::Errand(Box::new(errand)));
    }

    /// The question passes through the shard's own thread, and then through its gate.
    pub fn ask_shard<T: Send + 'static>(
        &self,
        shard: usize,
        question: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Answer<T> {
        let (answer, give) = Answer::new();
        self.send_errand(shard, move |shard| give(question(shard)));
        answer
    }

    /// Asks each shard on its own.
    pub fn ask_shards<T: Send + 'static>(&self, question: fn(&mut Shard) -> T) -> Answers<T> {
        Answers::new(
            (0..self.layout.get().shards()).map(|shard| self.ask_shard(shard, question)).collect(),
        )
    }

    /// Calls `then` once the commands that were let through before something was forbidden have
    /// passed the gates. A thread submits a round as soon as it has routed it, so it is enough that
    /// each has run an errand.
    pub fn after_quiescing(&self, then: impl FnOnce() + Send + 'static) {
        let then = Arc::new(Locked::new(then));
        for (shard, then) in vec![then; self.mailboxes.len()].into_iter().enumerate() {
            self.send_errand(shard, |_| {
                if let Some(last) = Arc::into_inner(then) {
                    last.into_inner()();
                }
            });
        }
    }

    /// [`after_quiescing`](Self::after_quiescing), for a thread that may wait.
    pub fn quiesce(&self) -> Answer<()> {
        let (answer, give) = Answer::new();
        self.after_quiescing(|| give(()));
        answer
    }

    /// Has `work` run under a loan of every shard. Such work runs in the order of asking.
    pub fn borrow_all<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut AllShards) -> T + Send + 'static,
    ) -> Answer<T> {
        let (answer, give) = Answer::new();
        self.mailboxes[Self::EXCLUSIVE_THREAD]
            .send(Message::Exclusive(Exclusive::All(Box::new(move |all| give(work(all))))));
        answer
    }

    /// Has `thread` run `work` under a loan of some `shards`, which it gets in ascending order.
    pub fn borrow<T: Send + 'static>(
        &self,
        thread: usize,
        shards: Vec<usize>,
        work: impl FnOnce(&mut [Box<Shard>]) -> T + Send + 'static,
    ) -> Answer<T> {
        let (answer, give) = Answer::new();
        let work = Exclusive::Some(shards, Box::new(move |held| give(work(held))));
        self.mailboxes[thread].send(Message::Exclusive(work));
        answer
    }

    /// Runs `work` once the effects of all earlier rounds are in the log.
    pub fn after_all_effects<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut ReplicationStream) -> T + Send + 'static,
    ) -> T {
        self.borrow_all(move |all| all.log.then(work)).wait().wait()
    }
}
