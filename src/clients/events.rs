//! Passing what happened in a shard on to the clients that it concerns.

use std::collections::BTreeMap;

use shard::observe::{Class, Event, NO_CLIENT};
use shard::{Shard, Text};

use super::pubsub::Space;
use super::{Clients, tracking};

#[inline]
pub fn pass_on(clients: &Clients, shard: &mut Shard) {
    if shard.observers.has_events() {
        deliver(clients, shard);
    }
}

#[inline(never)]
fn deliver(clients: &Clients, shard: &mut Shard) {
    let (notified, is_broadcasting) =
        (shard.settings().notified, shard.observers.is_broadcasting());
    // Each changed key and the client that changed it, or none if there were several.
    let mut changes = BTreeMap::new();
    for event in shard.observers.take_events() {
        match event {
            Event::Unblocking { client } => {
                clients.get(client).iter().for_each(|client| client.alert())
            }
            Event::Notification { name, db, key } => {
                notify(clients, notified, name.as_bytes(), db, &key)
            }
            Event::Flush => tracking::invalidate_everything(clients),
            Event::Forgetting { key, readers } => {
                tracking::invalidate(clients, &key, &readers, NO_CLIENT)
            }
            Event::Invalidation { key, readers, by } => {
                tracking::invalidate(clients, &key, &readers, by);
                if is_broadcasting {
                    let author = changes.entry(key).or_insert(by);
                    *author = if *author == by { by } else { NO_CLIENT };
                }
            }
        }
    }
    if !changes.is_empty() {
        tracking::broadcast(clients, &changes);
    }
}

fn notify(clients: &Clients, notified: Class, event: &[u8], db: usize, key: &[u8]) {
    let forms =
        [(Class::KEYSPACE, "keyspace", key, event), (Class::KEYEVENT, "keyevent", event, key)];
    for (_, form, subject, message) in forms.into_iter().filter(|form| notified.contains(form.0)) {
        let channel = [format!("__{form}@{db}__:").as_bytes(), subject].concat();
        clients.pubsub.publish(Space::Channels, &channel, Text::Inline(message));
    }
}
