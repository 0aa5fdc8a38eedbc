//! Clients in `WAIT` and `WAITAOF`.

use proto::Reply;

use super::Ticket;
use super::appender::Appender;
use super::stream::ReplicationStream;

/// How many copies of the log up to some point there are, or must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Copies {
    /// In this server's AOF. Present for `WAITAOF`, which counts only replicas that have synced.
    pub local: Option<i64>,
    pub replicas: i64,
}

impl Copies {
    /// Counts the copies of the log before `ticket`, and of the stream up to `offset`.
    pub fn count(
        self,
        aof: Option<&Appender>,
        stream: &ReplicationStream,
        ticket: Ticket,
        offset: u64,
    ) -> Self {
        let is_synced =
            aof.is_some_and(|aof| aof.listed_bytes().is_some() && aof.synced().ticket >= ticket);
        let replicas = stream.online().filter(|replica| match self.local {
            Some(_) => replica.synced.is_some_and(|synced| synced >= offset),
            None => !replica.is_mute && replica.applied >= offset,
        });
        Self { local: self.local.map(|_| is_synced.into()), replicas: replicas.count() as i64 }
    }

    /// The copies of a write that is not in the log yet.
    pub fn none(self) -> Self {
        Self { local: self.local.map(|_| 0), replicas: 0 }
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
    wanted: Copies,
    ticket: Ticket,
    offset: u64,
    report: Box<dyn FnMut(Copies, bool) -> bool + Send>,
}

impl Wait {
    /// Starts waiting for the log before `ticket`. Whenever the log changes, `report` is given the
    /// copies and whether they are enough, and returns whether anyone still listens.
    pub fn begin(
        wanted: Copies,
        aof: Option<&mut Appender>,
        stream: &mut ReplicationStream,
        ticket: Ticket,
        report: impl FnMut(Copies, bool) -> bool + Send + 'static,
    ) -> Self {
        let offset = stream.last_effect();
        if wanted.count(aof.as_deref(), stream, ticket, offset).replicas < wanted.replicas {
            stream.ask_for_acks();
        }
        if let Some(aof) = aof.filter(|_| wanted.local > Some(0)) {
            aof.ask_for_sync(ticket);
        }
        Self { wanted, ticket, offset, report: Box::new(report) }
    }

    /// Reports the copies, and returns whether the wait goes on.
    pub fn review(&mut self, aof: Option<&Appender>, stream: &ReplicationStream) -> bool {
        let counted = self.wanted.count(aof, stream, self.ticket, self.offset);
        let is_done =
            counted.local >= self.wanted.local && counted.replicas >= self.wanted.replicas;
        (self.report)(counted, is_done) && !is_done
    }
}
