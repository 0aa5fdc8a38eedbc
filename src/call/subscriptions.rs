//! A connection's channels and patterns.

use indexmap::IndexSet;
use proto::Reply;

use crate::clients::Client;
use crate::clients::pubsub::{Name, Space};
use crate::server::Server;

/// What a subscription takes in its session and in the server's table, apart from its name.
const SUBSCRIPTION_OVERHEAD_BYTES: usize = 112;

/// What one connection subscribes to, in each [`Space`].
#[derive(Default)]
pub struct Subscriptions {
    pub names: [IndexSet<Name, ahash::RandomState>; 3],
    bytes: usize,
}

impl Subscriptions {
    /// What they count against `maxmemory-clients`.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn counts(&self) -> [usize; 3] {
        self.names.each_ref().map(IndexSet::len)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// The number that confirmations give: channels and patterns count together.
    fn total(&self, space: Space) -> usize {
        let [channels, patterns, shard_channels] = self.counts();
        if space == Space::ShardChannels { shard_channels } else { channels + patterns }
    }

    /// Writes the message that tells a client of a change to them.
    pub fn confirm(&self, space: Space, action: &str, name: Option<&[u8]>, out: &mut Reply) {
        out.push(3);
        out.bulk(format!("{}{action}", space.prefix()));
        match name {
            Some(name) => out.bulk(name),
            None => out.null(),
        }
        out.integer(self.total(space));
    }

    /// Adds a subscription, and returns whether it is new.
    pub fn insert(&mut self, space: Space, name: &Name) -> bool {
        let is_new = self.names[space as usize].insert(name.clone());
        if is_new {
            self.bytes += name.len() + SUBSCRIPTION_OVERHEAD_BYTES;
        }
        is_new
    }

    /// Removes a subscription, and returns whether there was one.
    pub fn remove(&mut self, space: Space, name: &[u8]) -> bool {
        let names = &mut self.names[space as usize];
        let was_there = names.swap_remove(name);
        if was_there {
            self.bytes -= name.len() + SUBSCRIPTION_OVERHEAD_BYTES;
            if names.len() < names.capacity() / 8 {
                names.shrink_to_fit();
            }
        }
        was_there
    }

    pub fn release(self, server: &Server, client: &Client) {
        for (space, names) in Space::ALL.into_iter().zip(self.names) {
            for name in names {
                server.clients.pubsub.unsubscribe(space, &name, client);
            }
        }
    }
}
