//! Publishing and subscribing.

use std::sync::Arc;

use indexmap::IndexSet;
use proto::{Args, Reply, glob};
use shard::command::{Categories, Error, Family, KeySpec, Result};
use shard::{Bond, Text};

use super::{Call, ServerHandler, Session, in_order, pipelined};
use crate::server::pubsub::{self, Name, Space};
use crate::server::{Client, Server};

const SUBSCRIBING: &str = "pubsub noscript loading stale";
const ASKING: &str = "pubsub loading stale";
const PUBLISHING: &str = "pubsub loading stale fast";
const SHARD_CHANNELS: &[KeySpec] = &[KeySpec::rest(1, "not_key")];
/// A longer message is shared by its copies.
const SHARED_MESSAGE_BYTES: usize = 4096;
/// A subscription's entries in its session and in the server's table, apart from its name.
const SUBSCRIPTION_OVERHEAD_BYTES: usize = 112;
/// A connection that closes with more leaves them to the reaper.
const MAX_RELEASED_AT_ONCE: usize = 1024;

pub static FAMILY: Family<ServerHandler> = Family {
    group: "pubsub",
    categories: Categories::empty(),
    commands: &[
        in_order("subscribe", -2, |call, args, out| subscribe(call, args, out, Space::Channels))
            .flags(SUBSCRIBING)
            .doc("channel [channel ...]", "Listens for messages on channels."),
        in_order("psubscribe", -2, |call, args, out| subscribe(call, args, out, Space::Patterns))
            .flags(SUBSCRIBING)
            .doc("pattern [pattern ...]", "Listens on every channel that matches a pattern."),
        in_order("ssubscribe", -2, |call, args, out| {
            subscribe(call, args, out, Space::ShardChannels)
        })
        .flags(SUBSCRIBING)
        .keys(SHARD_CHANNELS)
        .doc("shardchannel [shardchannel ...]", "Listens for messages on shard channels."),
        in_order("unsubscribe", -1, |call, args, out| {
            unsubscribe(call, args, out, Space::Channels)
        })
        .flags(SUBSCRIBING)
        .doc("[channel [channel ...]]", "Stops listening on some channels, or all."),
        in_order("punsubscribe", -1, |call, args, out| {
            unsubscribe(call, args, out, Space::Patterns)
        })
        .flags(SUBSCRIBING)
        .doc("[pattern [pattern ...]]", "Stops listening for some patterns, or all."),
        in_order("sunsubscribe", -1, |call, args, out| {
            unsubscribe(call, args, out, Space::ShardChannels)
        })
        .flags(SUBSCRIBING)
        .keys(SHARD_CHANNELS)
        .doc(
            "[shardchannel [shardchannel ...]]",
            "Stops listening on some shard channels, or all.",
        ),
        pipelined("publish", 3, |call, args, out| publish(call, args, out, Space::Channels))
            .flags(PUBLISHING)
            .doc("channel message", "Sends a message to a channel's listeners."),
        pipelined("spublish", 3, |call, args, out| publish(call, args, out, Space::ShardChannels))
            .flags(PUBLISHING)
            .keys(&[KeySpec::one(1, "not_key")])
            .doc("shardchannel message", "Sends a message to a shard channel's listeners."),
        pipelined("pubsub|channels", -2, |call, args, out| {
            channels(call, args, out, Space::Channels)
        })
        .flags(ASKING)
        .doc("[pattern]", "Lists the channels that have listeners."),
        pipelined("pubsub|shardchannels", -2, |call, args, out| {
            channels(call, args, out, Space::ShardChannels)
        })
        .flags(ASKING)
        .doc("[pattern]", "Lists the shard channels that have listeners."),
        pipelined("pubsub|numsub", -2, |call, args, out| numsub(call, args, out, Space::Channels))
            .flags(ASKING)
            .doc("[channel [channel ...]]", "Counts the listeners of channels."),
        pipelined("pubsub|shardnumsub", -2, |call, args, out| {
            numsub(call, args, out, Space::ShardChannels)
        })
        .flags(ASKING)
        .doc("[shardchannel [shardchannel ...]]", "Counts the listeners of shard channels."),
        pipelined("pubsub|numpat", 2, numpat)
            .flags(ASKING)
            .doc("", "Counts the patterns that have listeners."),
    ],
};

/// What one connection subscribes to, in each [`Space`].
#[derive(Default)]
pub struct Subscriptions {
    names: [IndexSet<Name, ahash::RandomState>; 3],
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

    /// Returns whether it is new.
    fn insert(&mut self, space: Space, name: &Name) -> bool {
        let is_new = self.names[space as usize].insert(name.clone());
        if is_new {
            self.bytes += name.len() + SUBSCRIPTION_OVERHEAD_BYTES;
        }
        is_new
    }

    /// Returns whether it was there.
    fn remove(&mut self, space: Space, name: &[u8]) -> bool {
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
                server.pubsub.unsubscribe(space, &name, client);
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

fn subscribe(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    for (name, count) in args.iter_from(1).map(Name::from).zip(1..) {
        let is_new = call.session.subscriptions.insert(space, &name);
        // First, so that no message overtakes it.
        confirm(call, out, space, "subscribe", Some(&name));
        if is_new {
            call.server.pubsub.subscribe(space, name, &call.session.client);
        }
        if call.is_closed_after_registering(count) {
            break;
        }
    }
    Ok(())
}

fn unsubscribe(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    let names: Vec<_> = match args.len() {
        1 => call.session.subscriptions.names[space as usize].iter().cloned().collect(),
        _ => args.iter_from(1).map(Name::from).collect(),
    };
    if names.is_empty() {
        confirm(call, out, space, "unsubscribe", None);
    }
    for name in names {
        if call.session.subscriptions.remove(space, &name) {
            call.server.pubsub.unsubscribe(space, &name, &call.session.client);
        }
        confirm(call, out, space, "unsubscribe", Some(&name));
    }
    Ok(())
}

/// A confirmation travels with the messages, to keep its place among them, unless `EXEC` counts
/// on it as a reply.
fn confirm(call: &mut Call, reply: &mut Reply, space: Space, action: &str, name: Option<&[u8]>) {
    let session = &*call.session;
    let write = |out: &mut Reply| {
        out.push(3);
        out.bulk(format!("{}{action}", space.prefix()));
        match name {
            Some(name) => out.bulk(name),
            None => out.null(),
        }
        out.integer(session.subscriptions.total(space));
    };
    session.describe(&mut session.client.activity());
    if call.caller.admitted { write(reply) } else { session.client.push(call.server, write) }
}

fn publish(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    let copied = || (args[2].len() >= SHARED_MESSAGE_BYTES).then(|| Arc::new(args[2].to_vec()));
    let shared = args.blob(2).cloned().or_else(copied);
    let message = shared.as_ref().map_or(Text::Inline(&args[2]), Text::Shared);
    out.integer(pubsub::publish(call.server, space, &args[1], message));
    call.record(Bond::Transient, args);
    Ok(())
}

fn channels(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    let mut names = call.server.pubsub.names(space);
    names.retain(|name| args.get(2).is_none_or(|pattern| glob::matches(pattern, name)));
    out.array(names.len());
    names.iter().for_each(|name| out.bulk(name));
    Ok(())
}

fn numsub(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    out.array(2 * (args.len() - 2));
    for name in args.iter_from(2) {
        out.bulk(name);
        out.integer(call.server.pubsub.subscriber_count(space, name));
    }
    Ok(())
}

fn numpat(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(call.server.pubsub.len(Space::Patterns));
    Ok(())
}
