//! Connections on their way to a shard thread. Its mailbox only announces them, so that the layers
//! below need not know what a connection is.

use std::collections::VecDeque;
use std::sync::Arc;

use shard::MAX_SHARDS;

use super::connection::Connection;
use crate::base::Locked;
use crate::clients::Client;
use crate::handoff::{Mailboxes, Message};
use crate::net::Stream;

pub enum Incoming {
    Accepted(Stream, Arc<Client>),
    /// From another shard thread.
    Moved(Box<Connection>),
}

pub struct Intake {
    /// For each shard thread.
    queues: Vec<Locked<VecDeque<Incoming>>>,
    mailboxes: Mailboxes,
}

impl Intake {
    pub fn new(mailboxes: Mailboxes) -> Self {
        Self { queues: (0..MAX_SHARDS).map(|_| Locked::default()).collect(), mailboxes }
    }

    pub fn send(&self, thread: usize, incoming: Incoming) {
        self.queues[thread].lock().push_back(incoming);
        self.mailboxes[thread].send(Message::Incoming);
    }

    /// For a thread that has received [`Message::Incoming`].
    pub(super) fn take(&self, thread: usize) -> Incoming {
        self.queues[thread].lock().pop_front().expect("it is queued before it is announced")
    }
}
