//! Asking a shard something from a thread that holds none.

use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, bounded};
use shard::Shard;

use super::Server;

/// What an errand will return. It never comes if the server stops first.
pub struct Answer<T> {
    receiver: Receiver<T>,
    /// Keeps the channel open, so that a stopping server is not told apart from a slow one.
    _sender: Sender<T>,
}

impl Server {
    /// The question passes through the shard's own thread, and then through its gate.
    pub fn ask_shard<T: Send + 'static>(
        &self,
        shard: usize,
        question: impl FnOnce(&mut Shard) -> T + Send + 'static,
    ) -> Answer<T> {
        let (sender, receiver) = bounded(1);
        let answer = Answer { receiver, _sender: sender.clone() };
        self.send_errand(shard, move |shard| drop(sender.send(question(shard))));
        answer
    }
}

impl<T> Answer<T> {
    pub fn wait(&self) -> T {
        self.receiver.recv().expect("the channel stays open")
    }

    pub fn wait_until(&self, deadline: Instant) -> Option<T> {
        self.receiver.recv_deadline(deadline).ok()
    }
}
