//! Who subscribes to what, and delivery to them.
//!
//! A publisher holds the channel's entry while it delivers, so a channel's subscribers all see its
//! messages in one order, and none arrives after an unsubscribe has taken effect.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use dashmap::DashMap;
use proto::{Mark, Reply, glob};
use shard::Text;

use super::{Client, Server};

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

type Subscribers = BTreeMap<u64, Arc<Client>>;

#[derive(Default)]
pub struct PubSub {
    spaces: [DashMap<Vec<u8>, Subscribers, ahash::RandomState>; 3],
    /// Spares publishers a walk over an empty map.
    pattern_subscriptions: AtomicUsize,
}

impl PubSub {
    pub fn subscribe(&self, space: Space, name: &[u8], client: &Arc<Client>) {
        self.pattern_subscriptions.fetch_add((space == Space::Patterns).into(), SeqCst);
        self.spaces[space as usize]
            .entry(name.to_vec())
            .or_default()
            .insert(client.id, client.clone());
    }

    pub fn unsubscribe(&self, space: Space, name: &[u8], client: &Client) {
        self.spaces[space as usize].remove_if_mut(name, |_, subscribers| {
            subscribers.remove(&client.id);
            subscribers.is_empty()
        });
        self.pattern_subscriptions.fetch_sub((space == Space::Patterns).into(), SeqCst);
    }

    /// How many names have subscribers.
    pub fn len(&self, space: Space) -> usize {
        self.spaces[space as usize].len()
    }

    pub fn names(&self, space: Space) -> Vec<Vec<u8>> {
        self.spaces[space as usize].iter().map(|entry| entry.key().clone()).collect()
    }

    pub fn subscriptions(&self) -> Vec<(Space, Vec<u8>, Arc<Client>)> {
        let mut all = Vec::new();
        for space in Space::ALL {
            for entry in &self.spaces[space as usize] {
                all.extend(
                    entry.values().map(|client| (space, entry.key().clone(), client.clone())),
                );
            }
        }
        all
    }

    pub fn subscriber_count(&self, space: Space, name: &[u8]) -> usize {
        self.spaces[space as usize].get(name).map_or(0, |subscribers| subscribers.len())
    }
}

/// Sends a message to a channel or a shard channel, and returns how many copies went out.
pub fn publish(server: &Server, space: Space, channel: &[u8], message: Text) -> usize {
    let PubSub { spaces, pattern_subscriptions } = &server.pubsub;
    let deliver = |subscribers: &Subscribers, heading: &[&[u8]]| {
        // Only the header differs between the protocols.
        let mut body = Reply::default();
        heading.iter().for_each(|word| body.bulk(word));
        message.reply(&mut body);
        let write = |out: &mut Reply| {
            out.push(heading.len() + 1);
            out.append(&body, Mark::default()..body.mark());
        };
        subscribers.values().for_each(|client| client.push(server, write));
        subscribers.len()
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
