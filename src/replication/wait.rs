//! Clients in `WAIT` and `WAITAOF`.

use std::sync::Weak;

use proto::Reply;

use crate::effects::{Sinks, Ticket};
use crate::server::{Deferred, Server};

/// How many copies of the log up to some point there are, or must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Copies {
    /// In this server's AOF. Present for `WAITAOF`, which counts only replicas that have synced.
    pub local: Option<i64>,
    pub replicas: i64,
}

impl Copies {
    /// Of the log before `ticket`, and of the stream up to `offset`.
    fn count(self, sinks: &Sinks, ticket: Ticket, offset: u64) -> Self {
        let is_synced =
            sinks.aof.as_ref().is_some_and(|aof| aof.is_listed && aof.synced().ticket >= ticket);
        let replicas = sinks.history.online().filter(|replica| match self.local {
            Some(_) => replica.synced.is_some_and(|synced| synced >= offset),
            None => !replica.is_mute && replica.applied >= offset,
        });
        Self { local: self.local.map(|_| is_synced.into()), replicas: replicas.count() as i64 }
    }

    /// Of a write that is not in the log yet.
    pub fn none(self) -> Self {
        Self { local: self.local.map(|_| 0), replicas: 0 }
    }

    /// Of all that is in the log.
    pub fn present(self, sinks: &Sinks) -> Self {
        self.count(sinks, sinks.due, sinks.history.last_effect)
    }

    pub fn reply(self, out: &mut Reply) {
        if let Some(local) = self.local {
            out.array(2);
            out.integer(local);
        }
        out.integer(self.replicas);
    }
}

pub struct Wait {
    server: &'static Server,
    /// It goes when its client stops waiting.
    reply: Weak<Deferred>,
    wanted: Copies,
    counted: Option<Copies>,
    ticket: Ticket,
    offset: u64,
}

impl Wait {
    /// Starts waiting for all that is in the log, with the entry that is going in.
    pub fn begin(
        server: &'static Server,
        sinks: &mut Sinks,
        wanted: Copies,
        reply: Weak<Deferred>,
    ) {
        let (ticket, offset) = (sinks.due + 1, sinks.history.last_effect);
        if wanted.count(sinks, ticket, offset).replicas < wanted.replicas {
            sinks.history.ask_for_acks();
        }
        if let Some(aof) = sinks.aof.as_mut().filter(|_| wanted.local > Some(0)) {
            aof.sync_asked = ticket;
        }
        sinks.waits.push(Self { server, reply, wanted, counted: None, ticket, offset });
    }

    /// Returns false once it is over.
    pub fn review(&mut self, sinks: &Sinks) -> bool {
        let Some(reply) = self.reply.upgrade() else { return false };
        let counted = self.wanted.count(sinks, self.ticket, self.offset);
        let is_done =
            counted.local >= self.wanted.local && counted.replicas >= self.wanted.replicas;
        if self.counted.replace(counted) != Some(counted) {
            reply.set(self.server, is_done, |out| counted.reply(out));
        }
        !is_done
    }
}
