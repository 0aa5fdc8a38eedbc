//! Borrowed shards, and the steps before and after each command that runs on them.

use shard::observe::serve_waiters;
use shard::{Layout, Shard};

use crate::clients::events;
use crate::handoff::AllShards;
use crate::log::Changeset;
use crate::server::Server;

pub struct Loan<'a> {
    server: &'static Server,
    pub layout: &'a Layout,
    /// The borrowed shards, in ascending order.
    pub shards: &'a mut [Box<Shard>],
    /// What the round adds to the log.
    pub log: &'a mut Changeset,
}

impl<'a> Loan<'a> {
    #[inline]
    pub fn new(
        server: &'static Server,
        layout: &'a Layout,
        shards: &'a mut [Box<Shard>],
        log: &'a mut Changeset,
    ) -> Self {
        Self { server, layout, shards, log }
    }

    /// Panics unless the loan is of every shard, as it is for a command with that reach.
    pub fn all(&mut self) -> AllShards<'_> {
        AllShards::new(self.layout, self.shards, self.log)
    }

    /// Gives the effects that follow their place in the round.
    #[inline]
    pub fn begin_command(&mut self, order: u32) {
        if self.log.journal.is_on {
            self.log.journal.order = order;
            self.shards.iter_mut().for_each(|shard| shard.set_order(order));
        }
    }

    /// Follows each atomic command. A transaction, a script and a replayed run are one each.
    #[inline]
    pub fn end_command(&mut self) {
        serve_waiters(self.shards, self.layout);
        self.collect_effects();
        self.deliver_events();
    }

    /// Moves what the shards have recorded to the changeset.
    #[inline]
    pub fn collect_effects(&mut self) {
        if self.log.journal.is_on {
            self.shards.iter_mut().for_each(|shard| shard.take_effects(&mut self.log.journal));
        }
    }

    /// Sends the notifications and invalidations so far, so that no later message overtakes them.
    #[inline]
    pub fn deliver_events(&mut self) {
        self.shards.iter_mut().for_each(|shard| events::pass_on(self.server.clients, shard));
    }
}
