//! Publishing and subscribing.

use std::sync::Arc;

use proto::{Args, Reply, glob};
use shard::command::{Categories, Error, Family, KeySpec, Result};
use shard::{Atomicity, Text};

use super::{ServerHandler, in_order, pipelined};
use crate::call::Call;
use crate::clients::pubsub::{Name, Space};

const SUBSCRIBING: &str = "pubsub noscript loading stale";
const ASKING: &str = "pubsub loading stale";
const PUBLISHING: &str = "pubsub loading stale fast";
const SHARD_CHANNELS: &[KeySpec] = &[KeySpec::rest(1, "not_key")];
/// A longer message is shared by its copies.
const SHARED_MESSAGE_BYTES: usize = 4096;

pub static FAMILY: Family<ServerHandler> = Family {
    group: "pubsub",
    categories: Categories::empty(),
    commands: &[
        in_order("subscribe", -2, |call, args, out| subscribe(call, args, out, Space::Channels))
            .flags(SUBSCRIBING)
            .traits("while_subscribed subscribes")
            .doc("channel [channel ...]", "Listens for messages on channels."),
        in_order("psubscribe", -2, |call, args, out| subscribe(call, args, out, Space::Patterns))
            .flags(SUBSCRIBING)
            .traits("while_subscribed subscribes_to_patterns")
            .doc("pattern [pattern ...]", "Listens on every channel that matches a pattern."),
        in_order("ssubscribe", -2, |call, args, out| {
            subscribe(call, args, out, Space::ShardChannels)
        })
        .flags(SUBSCRIBING)
        .keys(SHARD_CHANNELS)
        .traits("while_subscribed subscribes")
        .doc("shardchannel [shardchannel ...]", "Listens for messages on shard channels."),
        in_order("unsubscribe", -1, |call, args, out| {
            unsubscribe(call, args, out, Space::Channels)
        })
        .flags(SUBSCRIBING)
        .traits("while_subscribed")
        .doc("[channel [channel ...]]", "Stops listening on some channels, or all."),
        in_order("punsubscribe", -1, |call, args, out| {
            unsubscribe(call, args, out, Space::Patterns)
        })
        .flags(SUBSCRIBING)
        .traits("while_subscribed")
        .doc("[pattern [pattern ...]]", "Stops listening for some patterns, or all."),
        in_order("sunsubscribe", -1, |call, args, out| {
            unsubscribe(call, args, out, Space::ShardChannels)
        })
        .flags(SUBSCRIBING)
        .keys(SHARD_CHANNELS)
        .traits("while_subscribed")
        .doc(
            "[shardchannel [shardchannel ...]]",
            "Stops listening on some shard channels, or all.",
        ),
        pipelined("publish", 3, |call, args, out| publish(call, args, out, Space::Channels))
            .flags(PUBLISHING)
            .traits("may_replicate publishes")
            .doc("channel message", "Sends a message to a channel's listeners."),
        pipelined("spublish", 3, |call, args, out| publish(call, args, out, Space::ShardChannels))
            .flags(PUBLISHING)
            .keys(&[KeySpec::one(1, "not_key")])
            .traits("may_replicate publishes")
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

fn subscribe(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    for (name, count) in args.iter_from(1).map(Name::from).zip(1..) {
        let is_new = call.session.subscriptions.insert(space, &name);
        // The confirmation goes before the subscription, so that no message overtakes it.
        confirm(call, out, space, "subscribe", Some(&name));
        if is_new {
            call.server.clients.pubsub.subscribe(space, name, &call.session.client);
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
            call.server.clients.pubsub.unsubscribe(space, &name, &call.session.client);
        }
        confirm(call, out, space, "unsubscribe", Some(&name));
    }
    Ok(())
}

/// A confirmation travels with the messages, to keep its place among them, unless `EXEC` counts
/// on it as a reply.
fn confirm(call: &mut Call, reply: &mut Reply, space: Space, action: &str, name: Option<&[u8]>) {
    let session = &*call.session;
    let write = |out: &mut Reply| session.subscriptions.confirm(space, action, name, out);
    session.describe(&mut session.client.activity());
    if call.is_nested() { write(reply) } else { session.client.push(write) }
}

fn publish(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    let copied = || (args[2].len() >= SHARED_MESSAGE_BYTES).then(|| Arc::new(args[2].to_vec()));
    let shared = args.blob(2).cloned().or_else(copied);
    let message = shared.as_ref().map_or(Text::Inline(&args[2]), Text::Shared);
    out.integer(call.server.clients.pubsub.publish(space, &args[1], message));
    call.record(Atomicity::Transient, args);
    Ok(())
}

fn channels(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    let mut names = call.server.clients.pubsub.names(space);
    names.retain(|name| args.get(2).is_none_or(|pattern| glob::matches(pattern, name)));
    out.array(names.len());
    names.iter().for_each(|name| out.bulk(name));
    Ok(())
}

fn numsub(call: &mut Call, args: Args, out: &mut Reply, space: Space) -> Result {
    out.array(2 * (args.len() - 2));
    for name in args.iter_from(2) {
        out.bulk(name);
        out.integer(call.server.clients.pubsub.subscriber_count(space, name));
    }
    Ok(())
}

fn numpat(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.integer(call.server.clients.pubsub.len(Space::Patterns));
    Ok(())
}
