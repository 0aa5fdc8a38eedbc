//! What a blocked client waits for.

use std::sync::{Arc, Weak};

use proto::{Protocol, Reply};
use shard::command::Error;
use shard::observe::Waiter;

use super::client::Client;
use crate::base::Locked;

#[derive(Clone)]
pub enum Blocker {
    Keys(Arc<Waiter>),
    Server(Arc<Deferred>),
}

impl Blocker {
    /// Whether it waits for other clients, and not for the server to finish its command.
    pub fn may_last_for_ever(&self) -> bool {
        match self {
            Self::Keys(_) => true,
            Self::Server(deferred) => {
                matches!(*deferred.state.lock(), State { reply: Some(_), is_final: false })
            }
        }
    }

    /// What waiting counts against `maxmemory-clients`.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Keys(waiter) => waiter.bytes(),
            Self::Server(_) => 0,
        }
    }

    /// Answers with the timeout's reply, or with `error`. Returns false if it was too late.
    pub fn give_up(&self, error: Option<Error>) -> bool {
        match self {
            Self::Keys(waiter) => waiter.give_up(error),
            Self::Server(deferred) => deferred.give_up(error),
        }
    }
}

/// The reply to a command that another thread finishes.
pub struct Deferred {
    /// Weak, since the client points at what it is blocked in.
    client: Weak<Client>,
    protocol: Protocol,
    state: Locked<State>,
}

#[derive(Default)]
struct State {
    /// The final reply, or until then the one for a timeout. With none, it cannot be cut short.
    reply: Option<Reply>,
    is_final: bool,
}

impl Deferred {
    pub fn new(client: &Arc<Client>, protocol: Protocol) -> Arc<Self> {
        Arc::new(Self { client: Arc::downgrade(client), protocol, state: Locked::default() })
    }

    /// Sets the reply, for good or only for now.
    pub fn set(&self, is_final: bool, write: impl FnOnce(&mut Reply)) {
        let mut state = self.state.lock();
        if state.is_final {
            return;
        }
        let reply = state.reply.insert(Reply::default());
        reply.set_protocol(self.protocol);
        write(reply);
        state.is_final = is_final;
        drop(state);
        if is_final && let Some(client) = self.client.upgrade() {
            client.alert();
        }
    }

    pub fn take_reply(&self) -> Option<Reply> {
        let mut state = self.state.lock();
        if state.is_final { state.reply.take() } else { None }
    }

    fn give_up(&self, error: Option<Error>) -> bool {
        let State { reply: Some(reply), is_final: is_final @ false } = &mut *self.state.lock()
        else {
            return false;
        };
        if let Some(error) = error {
            reply.clear(0);
            reply.error(error);
        }
        *is_final = true;
        true
    }
}
