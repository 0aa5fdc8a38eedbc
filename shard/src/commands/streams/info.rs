//! `XINFO` and `XPENDING`.

use std::ops::RangeInclusive;

use proto::{Args, Reply};

use super::{ids, limit, no_group, no_key_or_group, read_stream, reply_each, reply_entries};
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::integer;
use crate::types::stream::{Consumer, Delivery, Group, Id, Log};

/// How many entries each list in `XINFO STREAM FULL` has, unless it is told.
const DEFAULT_FULL_COUNT: usize = 10;

pub fn stream(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let stream = read_stream(keys, &args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let is = |at: usize, name: &str| args[at].eq_ignore_ascii_case(name.as_bytes());
    let full_count = match args.len() {
        3 => None,
        4 if is(3, "full") => Some(DEFAULT_FULL_COUNT),
        6 if is(3, "full") && is(4, "count") => match integer(&args[5])? {
            ..0 => Some(DEFAULT_FULL_COUNT),
            count => Some(limit(count)),
        },
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let log = &stream.log;
    out.map(if full_count.is_some() { 9 } else { 10 });
    out.field("length").integer(log.len());
    out.field("radix-tree-keys").integer(log.node_count());
    out.field("radix-tree-nodes").integer(log.node_count());
    log.last_id.reply(out.field("last-generated-id"));
    log.max_deleted_id.reply(out.field("max-deleted-entry-id"));
    out.field("entries-added").integer(log.entries_added);
    log.first_id().reply(out.field("recorded-first-entry-id"));
    if let Some(count) = full_count {
        reply_entries(log.after(Id::MIN).take(count), out.field("entries"));
        reply_each(stream.groups.iter(), out.field("groups"), |(name, group), out| {
            full_group(log, name, group, count, out);
        });
        return Ok(());
    }
    out.field("groups").integer(stream.groups.len());
    for (name, entry) in [("first-entry", log.first()), ("last-entry", log.get(log.top_id()))] {
        or_null(entry, out.field(name), |out, entry| entry.reply(out));
    }
    Ok(())
}

fn full_group(log: &Log, name: &[u8], group: &Group, count: usize, out: &mut Reply) {
    out.map(7);
    out.field("name").bulk(name);
    progress(log, group, out);
    out.field("pel-count").integer(group.pending().len());
    reply_each(group.pending().iter().take(count), out.field("pending"), |(id, delivery), out| {
        pending_entry(*id, delivery, delivery.time, out);
    });
    reply_each(group.consumers().iter(), out.field("consumers"), |(name, consumer), out| {
        out.map(5);
        out.field("name").bulk(name);
        out.field("seen-time").integer(consumer.seen_time);
        out.field("active-time").integer(consumer.active_time.map_or(-1, u64::cast_signed));
        out.field("pel-count").integer(consumer.pending().len());
        let deliveries = group.deliveries_to(consumer, Id::MIN).take(count);
        reply_each(deliveries, out.field("pending"), |(id, delivery), out| {
            out.array(3);
            id.reply(out);
            out.integer(delivery.time);
            out.integer(delivery.count.cast_signed());
        });
    });
}

pub fn groups(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let stream = read_stream(keys, &args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    reply_each(stream.groups.iter(), out, |(name, group), out| {
        out.map(6);
        out.field("name").bulk(name);
        out.field("consumers").integer(group.consumers().len());
        out.field("pending").integer(group.pending().len());
        progress(&stream.log, group, out);
    });
    Ok(())
}

pub fn consumers(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let now = keys.now();
    let stream = read_stream(keys, &args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.groups.get(&args[3]).ok_or_else(|| no_group(args))?;
    let since = |time: u64| now.saturating_sub(time).cast_signed();
    reply_each(group.consumers().iter(), out, |(name, consumer), out| {
        out.map(4);
        out.field("name").bulk(name);
        out.field("pending").integer(consumer.pending().len());
        out.field("idle").integer(since(consumer.seen_time));
        out.field("inactive").integer(consumer.active_time.map_or(-1, since));
    });
    Ok(())
}

/// Three fields of a map.
fn progress(log: &Log, group: &Group, out: &mut Reply) {
    group.last_id.reply(out.field("last-delivered-id"));
    or_null(group.entries_read, out.field("entries-read"), Reply::integer);
    or_null(group.lag(log), out.field("lag"), Reply::integer);
}

pub fn xpending(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, name, now) = (&args[1], &args[2], keys.now());
    let query = (args.len() > 3).then(|| Query::parse(args)).transpose()?;
    let group = read_stream(keys, key)?.and_then(|stream| stream.groups.get(name));
    let group = group.ok_or_else(|| no_key_or_group(key, name, ""))?;
    let Some(query) = query else {
        pending_summary(group, out);
        return Ok(());
    };
    let start = *query.ids.start();
    match query.consumer.map(|name| group.consumers().get(name)) {
        None => query.reply(group.pending().up_from(&start), now, out),
        Some(Some(consumer)) => query.reply(group.deliveries_to(consumer, start), now, out),
        Some(None) => out.array(0),
    }
    Ok(())
}

fn pending_summary(group: &Group, out: &mut Reply) {
    let pending = group.pending();
    out.array(4);
    out.integer(pending.len());
    for edge in [pending.first(), pending.last()] {
        or_null(edge, out, |out, (id, _)| id.reply(out));
    }
    if pending.is_empty() {
        return out.null_array();
    }
    let has_some = |(_, consumer): &&(_, Consumer)| !consumer.pending().is_empty();
    reply_each(group.consumers().iter().filter(has_some), out, |(name, consumer), out| {
        out.array(2);
        out.bulk(name);
        out.bulk(itoa::Buffer::new().format(consumer.pending().len()));
    });
}

/// The pending entries that `XPENDING` is to list.
struct Query<'a> {
    min_idle_ms: u64,
    ids: RangeInclusive<Id>,
    count: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    fn parse(args: Args<'a>) -> Result<Self> {
        if !(6..=9).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        let has_idle = args[3].eq_ignore_ascii_case(b"idle");
        let (min_idle_ms, at) = if has_idle { (integer(&args[4])?, 5) } else { (0, 3) };
        let count = integer(args.get(at + 2).ok_or(Error::SYNTAX)?)?;
        Ok(Self {
            min_idle_ms: min_idle_ms.try_into().unwrap_or(0),
            ids: ids::interval(&args[at], &args[at + 1])?,
            count: count.try_into().unwrap_or(0),
            consumer: args.get(at + 3),
        })
    }

    fn reply<'g>(
        &self,
        from_start: impl Iterator<Item = &'g (Id, Delivery)>,
        now: u64,
        out: &mut Reply,
    ) {
        let within = from_start.take_while(|(id, _)| id <= self.ids.end());
        let idle = within.filter(|(_, delivery)| delivery.idle_ms(now) >= self.min_idle_ms);
        reply_each(idle.take(self.count), out, |(id, delivery), out| {
            pending_entry(*id, delivery, delivery.idle_ms(now), out);
        });
    }
}

fn pending_entry(id: Id, delivery: &Delivery, time: u64, out: &mut Reply) {
    out.array(4);
    id.reply(out);
    out.bulk(&delivery.consumer);
    out.integer(time);
    out.integer(delivery.count.cast_signed());
}

fn or_null<T>(value: Option<T>, out: &mut Reply, write: impl FnOnce(&mut Reply, T)) {
    match value {
        Some(value) => write(out, value),
        None => out.null(),
    }
}
