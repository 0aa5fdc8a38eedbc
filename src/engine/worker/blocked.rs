//! Connections that wait in a blocking command. Their round has ended; only they are halted.

use std::sync::Arc;

use proto::Reply;
use shard::observe::Waiter;

use super::Worker;
use crate::base::clock;
use crate::clients::{Blocker, Deferred};
use crate::engine::connection::{Blocked, Fault};

impl Worker {
    pub(super) fn block(&mut self, slot: usize, blocker: Blocker, timeout_ms: Option<u64>) {
        let until_ms =
            timeout_ms.map(|timeout| clock::unix_ms().saturating_add(timeout).saturating_add(1));
        self.timeouts.extend(until_ms.map(|at| (at, slot)));
        let connection = &mut self.connections[slot];
        self.context.server.clients.set_blocker(&connection.client, Some(blocker.clone()));
        connection.blocked = Some(Blocked { blocker, until_ms });
    }

    pub(super) fn time_out_blocked(&mut self) {
        while let Some(&(at, slot)) = self.timeouts.first()
            && at <= self.context.now
        {
            self.timeouts.pop_first();
            self.connections[slot]
                .blocked
                .iter()
                .for_each(|blocked| _ = blocked.blocker.give_up(None));
            self.review(slot, Ok(()));
        }
    }

    /// Sends the reply of a blocked connection if it has one, or takes the loan that it needs.
    pub(super) fn attend_to_blocked(&mut self, slot: usize) -> Result<(), Fault> {
        let blocker = self.connections[slot].blocked.as_ref().map(|it| it.blocker.clone());
        let reply = match &blocker {
            Some(Blocker::Keys(waiter)) => waiter.take_reply(),
            Some(Blocker::Server(deferred)) => deferred.take_reply(),
            None => None,
        };
        match (reply, blocker) {
            (Some(reply), Some(Blocker::Keys(_))) if self.context.server.log.has_aof() => {
                self.unblock(slot);
                self.defer_until_logged(slot, reply);
            }
            (Some(mut reply), _) => {
                self.unblock(slot);
                let connection = &mut self.connections[slot];
                if connection.session().is_some_and(|session| !session.is_silent()) {
                    return connection.send(&mut reply, &self.context);
                }
            }
            (None, Some(Blocker::Keys(waiter))) if waiter.take_loan_request() => {
                self.revisit(&waiter, true);
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Keeps a served client waiting until the write that served it, in another round, is in the AOF.
    fn defer_until_logged(&mut self, slot: usize, reply: Reply) {
        let server = self.context.server;
        let deferred = Deferred::new(&self.connections[slot].client, reply.protocol());
        self.block(slot, Blocker::Server(deferred.clone()), None);
        server.log.after_started_rounds(move || deferred.set(true, |out| *out = reply));
    }

    pub(super) fn unblock(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        let Some(Blocked { blocker, until_ms }) = connection.blocked.take() else { return };
        connection.note_activity(&self.context);
        self.context.server.clients.set_blocker(&connection.client, None);
        until_ms.map(|at| self.timeouts.remove(&(at, slot)));
        if let Blocker::Keys(waiter) = blocker
            && waiter.leave()
        {
            self.revisit(&waiter, false);
        }
    }

    /// Has the waiter's shards look at its keys again, on their own or all under one loan.
    fn revisit(&mut self, waiter: &Arc<Waiter>, borrows: bool) {
        let mut round = self.new_round();
        for shard in waiter.shards(&self.context.layout) {
            let (batch, waiter) = (round.batch(shard), waiter.clone());
            if batch.errands.is_empty() {
                batch.borrows = borrows;
                batch.errands.push(Box::new(move |shard| waiter.revisit(shard)));
            }
        }
        self.submit(round);
    }
}
