//! A result that another thread will give.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};

/// What another thread will return. It never comes if the server stops first.
pub struct Answer<T> {
    receiver: Receiver<T>,
    /// Keeps the channel open, so that a stopping server is not told apart from a slow one.
    _sender: Sender<T>,
}

impl<T: Send> Answer<T> {
    /// Returns an answer that has yet to come, and the function that gives it.
    pub fn new() -> (Self, impl FnOnce(T) + Send) {
        let (sender, receiver) = bounded(1);
        (Self { receiver, _sender: sender.clone() }, move |value| drop(sender.send(value)))
    }

    pub fn wait(&self) -> T {
        self.receiver.recv().expect("the channel stays open")
    }

    pub fn wait_until(&self, deadline: Instant) -> Option<T> {
        self.receiver.recv_deadline(deadline).ok()
    }
}

/// Several answers that are awaited together. A wait that runs out keeps those that have come.
pub struct Answers<T> {
    pending: Vec<Answer<T>>,
    given: Vec<T>,
}

impl<T: Send> Answers<T> {
    pub fn new(pending: Vec<Answer<T>>) -> Self {
        Self { pending, given: Vec::new() }
    }

    pub fn wait(mut self) -> Vec<T> {
        self.given.extend(self.pending[self.given.len()..].iter().map(Answer::wait));
        self.given
    }

    pub fn wait_for(&mut self, patience: Duration) -> Option<&[T]> {
        let deadline = Instant::now() + patience;
        for answer in &self.pending[self.given.len()..] {
            self.given.push(answer.wait_until(deadline)?);
        }
        Some(&self.given)
    }
}
