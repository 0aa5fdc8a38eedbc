//! A connection's life on a thread: arriving, being served, moving on and closing.

use log::{debug, warn};
use mio::Token;

use super::Worker;
use crate::clients::Client;
use crate::engine::connection::{Connection, Context, Fault, Phase};
use crate::engine::intake::Incoming;
use crate::replication::feed;

/// Pinned values are counted at each sweep, and whenever replies have been left pointing at this much.
const RECOUNT_PINS_AFTER_BYTES: usize = 16 << 20;

impl Worker {
    pub(super) fn adopt(&mut self, incoming: Incoming) {
        self.context.config.refresh();
        let mut connection = match incoming {
            Incoming::Accepted(stream, client) => Connection::new(stream, client, &self.context),
            Incoming::Moved(connection) => *connection,
        };
        let slot = self.connections.vacant_key();
        connection.client.activity().slot = slot;
        let registered = connection.stream.register(self.poll.registry(), Token(slot));
        self.connections.insert(connection);
        self.review(slot, registered.map_err(Fault::from));
    }

    /// An alert that finds its client gone is harmless: a thread reviews what it adopts.
    pub(super) fn alert(&mut self, id: u64) {
        let Some(client) = self.context.server.clients.get(id) else { return };
        let slot = client.activity().slot;
        if self.connections.get(slot).is_some_and(|open| open.client.id == client.id) {
            self.review(slot, Ok(()));
        }
    }

    /// Decides what comes next for a connection after something was done with it. One that is in a
    /// round is left alone until that is back.
    #[inline]
    pub(super) fn review(&mut self, slot: usize, outcome: Result<(), Fault>) {
        let connection = &mut self.connections[slot];
        connection.fault = connection.fault.take().or(outcome.err());
        if connection.phase == Phase::InRound {
            return;
        }
        if connection.fault.is_none() {
            self.connections[slot].fault = self.attend(slot).err();
        }
        let connection = &mut self.connections[slot];
        if connection.fault.is_some() || connection.is_finished() {
            return self.close(slot);
        }
        if connection.blocked.is_none()
            && let Some(thread) = connection.moving_to.take()
        {
            return self.hand_over(slot, thread);
        }
        self.uncounted_pin_bytes += connection.output.take_newly_attached_bytes();
        if connection.update_activity(&self.context) {
            self.enforce_client_budget();
        }
        if self.uncounted_pin_bytes >= RECOUNT_PINS_AFTER_BYTES {
            self.recount_pins();
        }
        self.queue_if_wanted(slot);
    }

    /// Sends whatever has come for a connection between its rounds.
    #[inline]
    fn attend(&mut self, slot: usize) -> Result<(), Fault> {
        let connection = &mut self.connections[slot];
        let is_alerted = connection.client.take_alert();
        if is_alerted && connection.client.is_killed() {
            return Err(Fault::Killed);
        }
        if connection.blocked.is_some() {
            self.attend_to_blocked(slot)?;
        }
        let connection = &mut self.connections[slot];
        if is_alerted {
            connection.is_paused_by_admin = false;
            if connection.client.take_slot_change() {
                connection.follow_slots(&self.context);
            }
            let mut pushes = connection.client.take_pushes();
            connection.send(&mut pushes, &self.context)?;
        }
        connection.settle_output(self.poll.registry(), Token(slot), &self.context)
    }

    #[inline]
    pub(super) fn queue_if_wanted(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        if connection.phase == Phase::Idle && connection.wants_reading() {
            connection.phase = Phase::Queued;
            self.queue.push_back(slot);
        }
    }

    /// A write to a value leaves its old copy with the replies that point at it, and tells nobody.
    pub(super) fn recount_pins(&mut self) {
        self.uncounted_pin_bytes = 0;
        for (_, connection) in &mut self.connections {
            if connection.output.recount_pinned_bytes() && connection.phase != Phase::InRound {
                connection.update_activity(&self.context);
            }
        }
        self.enforce_client_budget();
    }

    pub(super) fn check_connections(&mut self) {
        let idle = self.connections.iter().filter(|(_, it)| it.phase != Phase::InRound);
        for slot in idle.map(|(slot, _)| slot).collect::<Vec<_>>() {
            let checked = self.connections[slot].check_clock(&self.context);
            self.review(slot, checked);
        }
        self.enforce_client_budget();
        self.finish_rounds();
    }

    /// Clients of a shard's own port stay with that shard.
    pub(super) fn shed(&mut self, count: usize, to: usize) {
        let movable = self.connections.iter().filter(|(_, connection)| {
            connection.moving_to.is_none() && connection.client.endpoints.shard.is_none()
        });
        for slot in movable.map(|(slot, _)| slot).take(count).collect::<Vec<_>>() {
            self.connections[slot].moving_to = Some(to);
            self.review(slot, Ok(()));
        }
    }

    fn hand_over(&mut self, slot: usize, thread: usize) {
        let server = self.context.server;
        let mut connection = self.connections.remove(slot);
        connection.phase = Phase::Idle;
        connection.fault =
            connection.stream.deregister(self.poll.registry()).err().map(Fault::from);
        server.clients.move_to(&connection.client, thread);
        self.intake.send(thread, Incoming::Moved(Box::new(connection)));
    }

    fn close(&mut self, slot: usize) {
        self.unblock(slot);
        let Context { server, stats, .. } = self.context;
        let mut connection = self.connections.remove(slot);
        let Client { id, endpoints, .. } = &*connection.client;
        match &connection.fault {
            // Whoever killed it has said why, and its replies were cut short because of that.
            Some(_) if connection.client.is_killed() => {
                debug!("closing client {id}: it was killed")
            }
            Some(fault @ (Fault::QueryLimit | Fault::OutputLimit)) => {
                warn!("closing client {id} at {}: {fault}", endpoints.peer);
                match fault {
                    Fault::QueryLimit => stats.query_limit_disconnections.add(1),
                    _ => stats.output_limit_disconnections.add(1),
                }
            }
            Some(fault) => debug!("closing client {id}: {fault}"),
            None => debug!("client {id} is done"),
        }
        // The session ends first, so whoever sees the socket close finds the client gone.
        let mut session = connection.lend_session().expect("a connection closes between rounds");
        session.close(server);
        let is_replica = session.replica.request.is_some() && connection.fault.is_none();
        if is_replica && connection.stream.deregister(self.poll.registry()).is_ok() {
            feed::start(server, connection.stream, connection.client, session.replica);
        } else {
            server.clients.remove(&connection.client);
        }
    }

    fn enforce_client_budget(&self) {
        self.context.server.clients.enforce_budget(self.context.config.client_budget);
    }
}
