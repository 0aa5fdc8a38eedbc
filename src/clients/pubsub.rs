//! Who subscribes to what, and delivery to them.
//!
//! A publisher has the channel locked while it delivers, so a channel's subscribers all see its
//! messages in one order, and none arrives after an unsubscribe has taken effect.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use dashmap::DashMap;
use proto::{Mark, Reply, glob};
use shard::Text;

use super::client::Client;

/// How often a table is checked for room that it no longer needs.
const REMOVALS_PER_SHRINK: usize = 4096;

/// The three kinds of subscription, each with names of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Channels,
    Patterns,
    ShardChannels,
}

impl Space {
    pub const ALL: [Self; 3] = [Self::Channels, Self::Patterns, Self::ShardChannels];

    /// What the names of its commands and messages start with.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

/// A channel or a pattern. The table shares it with the session that subscribed first.
pub type Name = Arc<[u8]>;

/// Most names have one subscriber, which takes no allocation.
enum Subscribers {
    One(Arc<Client>),
    #[expect(clippy::box_collection, reason = "it halves the size of every name's entry")]
    Many(Box<BTreeMap<u64, Arc<Client>>>),
}

impl Subscribers {
    fn insert(&mut self, client: &Arc<Client>) {
        match self {
            Self::One(first) => {
                let both = [&*first, client].map(|client| (client.id, client.clone()));
                *self = Self::Many(Box::new(both.into()));
            }
            Self::Many(clients) => drop(clients.insert(client.id, client.clone())),
        }
    }

    /// Removes a subscriber, and returns whether it was the last.
    fn remove(&mut self, client: &Client) -> bool {
        match self {
            Self::One(only) => only.id == client.id,
            Self::Many(clients) => clients.remove(&client.id).is_some() && clients.is_empty(),
        }
    }

    /// The subscribers that have not been closed.
    fn iter(&self) -> impl Iterator<Item = &Arc<Client>> {
        let (one, many) = match self {
            Self::One(only) => (Some(only), None),
            Self::Many(clients) => (None, Some(clients.values())),
        };
        one.into_iter().chain(many.into_iter().flatten()).filter(|client| !client.is_killed())
    }
}

#[derive(Default)]
pub struct PubSub {
    spaces: [DashMap<Name, Subscribers, ahash::RandomState>; 3],
    /// Spares publishers a walk over an empty map.
    pattern_subscriptions: AtomicUsize,
    removals: AtomicUsize,
}

impl PubSub {
    pub fn subscribe(&self, space: Space, name: Name, client: &Arc<Client>) {
        self.pattern_subscriptions.fetch_add((space == Space::Patterns).into(), SeqCst);
        self.spaces[space as usize]
            .entry(name)
            .and_modify(|subscribers| subscribers.insert(client))
            .or_insert_with(|| Subscribers::One(client.clone()));
    }

    pub fn unsubscribe(&self, space: Space, name: &[u8], client: &Client) {
        let names = &self.spaces[space as usize];
        let is_removed =
            names.remove_if_mut(name, |_, subscribers| subscribers.remove(client)).is_some();
        if is_removed
            && self.removals.fetch_add(1, Relaxed).is_multiple_of(REMOVALS_PER_SHRINK)
            && names.len() < names.capacity() / 8
        {
            names.shrink_to_fit();
        }
        self.pattern_subscriptions.fetch_sub((space == Space::Patterns).into(), SeqCst);
    }

    /// How many names have subscribers.
    pub fn len(&self, space: Space) -> usize {
        self.spaces[space as usize].len()
    }

    pub fn names(&self, space: Space) -> Vec<Name> {
        self.spaces[space as usize].iter().map(|entry| entry.key().clone()).collect()
    }

    pub fn subscriptions(&self) -> Vec<(Space, Name, Arc<Client>)> {
        let mut all = Vec::new();
        for space in Space::ALL {
            for entry in &self.spaces[space as usize] {
                all.extend(entry.iter().map(|client| (space, entry.key().clone(), client.clone())));
            }
        }
        all
    }

    pub fn subscriber_count(&self, space: Space, name: &[u8]) -> usize {
        self.spaces[space as usize].get(name).map_or(0, |subscribers| subscribers.iter().count())
    }

    /// Sends a message to a channel or a shard channel, and returns how many copies went out.
    pub fn publish(&self, space: Space, channel: &[u8], message: Text) -> usize {
        let PubSub { spaces, pattern_subscriptions, .. } = self;
        let deliver = |subscribers: &Subscribers, heading: &[&[u8]]| {
            // Only the header differs between the protocols.
            let mut body = Reply::default();
            heading.iter().for_each(|word| body.bulk(word));
            message.reply(&mut body);
            let write = |out: &mut Reply| {
                out.push(heading.len() + 1);
                out.append(&body, Mark::default()..body.mark());
            };
            let mut copies = 0;
            for client in subscribers.iter() {
                client.push(write);
                copies += 1;
            }
            copies
        };
        let kind: &[u8] = if space == Space::ShardChannels { b"smessage" } else { b"message" };
        let direct = spaces[space as usize].get_mut(channel);
        let mut copies = direct.map_or(0, |subscribers| deliver(&subscribers, &[kind, channel]));
        if space == Space::Channels && pattern_subscriptions.load(SeqCst) > 0 {
            for entry in spaces[Space::Patterns as usize].iter_mut() {
                if glob::matches(entry.key(), channel) {
                    copies += deliver(entry.value(), &[b"pmessage", entry.key(), channel]);
                }
            }
        }
        copies
    }
}
