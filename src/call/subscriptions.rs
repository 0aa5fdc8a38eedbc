//! A connection's channels and patterns.

use indexmap::IndexSet;

use super::session::Session;
use crate::clients::Client;
use crate::clients::pubsub::{Name, Space};
use crate::server::Server;

/// What a subscription takes in its session and in the server's table, apart from its name.
const SUBSCRIPTION_OVERHEAD_BYTES: usize = 112;

/// A connection that closes with more leaves them to the reaper.
const MAX_RELEASED_AT_ONCE: usize = 1024;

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
    pub fn total(&self, space: Space) -> usize {
        let [channels, patterns, shard_channels] = self.counts();
        if space == Space::ShardChannels { shard_channels } else { channels + patterns }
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

    fn release(self, server: &Server, client: &Client) {
        for (space, names) in Space::ALL.into_iter().zip(self.names) {
            for name in names {
                server.clients.pubsub.unsubscribe(space, &name, client);
            }
        }
    }
}

pub fn unsubscribe_from_all(server: &Server, session: &mut Session) {
    std::mem::take(&mut session.subscriptions).release(server, &session.client);
}

/// If a connection that closes has many subscriptions, publishers pass them over until they are gone.
pub fn abandon_subscriptions(server: &'static Server, session: &mut Session) {
    if session.subscriptions.counts().iter().sum::<usize>() > MAX_RELEASED_AT_ONCE {
        let (abandoned, client) =
            (std::mem::take(&mut session.subscriptions), session.client.clone());
        client.mark_closed();
        server.reaper.run(abandoned.bytes, move || abandoned.release(server, &client));
    }
}
