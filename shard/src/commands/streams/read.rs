//! `XREAD` and `XREADGROUP`. Every stream is checked before any is read, so that an error
//! delivers nothing.

use std::ops::Range;

use proto::{Args, Protocol, Reply};

use super::deliveries::{Deliveries, deliver};
use super::{ids, limit, no_key_or_group, read_stream, reply_entries};
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{Word, integer, timeout_ms};
use crate::observe::{Interest, Wait};
use crate::types::Kind;
use crate::types::stream::{Delivery, Group, Id, Log, Name};

pub fn xread(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let request = Request::parse(args, keys.now(), false)?;
    for (key, id) in request.streams() {
        if keys.is_offered(key) {
            read_stream(keys, key)?;
            Start::parse(id)?;
        }
    }
    let mut wait = request.wait();
    let is_served = request.serve(keys, out, |keys, index, out| {
        let (key, id) = request.stream(index);
        let log = read_stream(keys, key)?.map(|stream| &stream.log);
        let after = match Start::parse(id)? {
            Start::After(id) => id,
            Start::AtLastEntry => log.and_then(|log| log.top_id().previous()).unwrap_or(Id::MIN),
            Start::Now => {
                let last_id = log.map_or(Id::MIN, |log| log.last_id);
                if let Some(wait) = &mut wait {
                    wait.replaced_args
                        .push((request.id_index(index), last_id.spell(<[u8]>::to_vec)));
                }
                last_id
            }
        };
        if let Some(wait) = &mut wait {
            wait.interests.push(Interest::After(after));
        }
        let Some(log) = log.filter(|log| log.top_id() > after) else { return Ok(false) };
        begin_stream(key, out);
        reply_entries(log.after(after).take(request.count), out);
        Ok(true)
    })?;
    if let Some(wait) = wait.filter(|_| !is_served) {
        keys.wait(wait);
    }
    Ok(())
}

pub fn xreadgroup(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let now = keys.now();
    let request = Request::parse(args, now, true)?;
    let (name, consumer) =
        request.reader.ok_or(Error::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    for (key, id) in request.streams() {
        if keys.is_offered(key) {
            let group = read_stream(keys, key)?.and_then(|stream| stream.groups.get(name));
            group.ok_or_else(|| no_key_or_group(key, name, " in XREADGROUP with GROUP option"))?;
            history_start(id)?;
        }
    }
    let is_served = request.serve(keys, out, |keys, index, out| {
        let (key, id) = request.stream(index);
        let history = history_start(id)?;
        let is_served = deliver(keys, (key, name), consumer, |log, group, deliveries| {
            let consumer = group.see(consumer, now);
            if history.is_none() && log.top_id() <= group.last_id {
                return Ok((false, false));
            }
            begin_stream(key, out);
            let mut reader = Reader { log, group, deliveries, consumer, now, count: request.count };
            let is_changed = match history {
                Some(start) => reader.deliver_again(start, out),
                None => reader.deliver_new(request.tracks_deliveries, out),
            };
            Ok((true, is_changed))
        })?;
        Ok(is_served == Some(true))
    })?;
    if let Some(wait) = request.wait().filter(|_| !is_served) {
        let interests = vec![Interest::Group(name.into()); request.keys.len()];
        keys.wait(Wait { interests, ..wait });
    }
    Ok(())
}

/// Where `XREAD` starts in one stream.
enum Start {
    After(Id),
    AtLastEntry,
    Now,
}

impl Start {
    fn parse(arg: &[u8]) -> Result<Self> {
        match arg {
            b"$" => Ok(Self::Now),
            b"+" => Ok(Self::AtLastEntry),
            b">" => Err(Error::fixed(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP \
                 <group> <consumer> option.",
            )),
            _ => ids::exact(arg).map(Self::After),
        }
    }
}

/// The first pending entry that `XREADGROUP` asks for, or `None` if it asks for new ones.
fn history_start(arg: &[u8]) -> Result<Option<Id>> {
    match arg {
        b">" => Ok(None),
        &[sign @ (b'$' | b'+')] => Err(Error::new(format!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {0} ID would just return an empty result set.",
            char::from(sign)
        ))),
        _ => ids::exact(arg).map(Id::next),
    }
}

struct Request<'a> {
    args: Args<'a>,
    /// Where the keys are. As many ids follow them.
    keys: Range<usize>,
    count: usize,
    /// The timeout, if it may block.
    block: Option<Option<u64>>,
    /// The group and the consumer.
    reader: Option<(&'a [u8], &'a [u8])>,
    tracks_deliveries: bool,
}

impl<'a> Request<'a> {
    fn parse(args: Args<'a>, now: u64, is_for_group: bool) -> Result<Self> {
        let (mut count, mut block, mut reader, mut tracks_deliveries) = (0, None, None, true);
        let mut at = 1;
        loop {
            let word = Word::new(args.get(at).ok_or(Error::SYNTAX)?);
            at += 1;
            match (word.name(), args.len() - at) {
                (b"streams", 1..) => break,
                (b"count", 1..) => (count, at) = (integer(&args[at])?, at + 1),
                (b"block", 1..) => (block, at) = (Some(timeout_ms(&args[at], now)?), at + 1),
                (b"group", 2..) | (b"noack", _) if !is_for_group => {
                    return Err(Error::new(format!(
                        "ERR The {} option is only supported by XREADGROUP. You called XREAD \
                         instead.",
                        word.raw.to_ascii_uppercase().escape_ascii()
                    )));
                }
                (b"group", 2..) => (reader, at) = (Some((args.at(at), args.at(at + 1))), at + 2),
                (b"noack", _) => tracks_deliveries = false,
                _ => return Err(Error::SYNTAX),
            }
        }
        if (args.len() - at) % 2 == 1 {
            let (name, id) = if is_for_group {
                ("xreadgroup", "ID or '>'")
            } else {
                ("xread", "ID, '+', or '$'")
            };
            return Err(Error::new(format!(
                "ERR Unbalanced '{name}' list of streams: for each stream key an {id} must be \
                 specified."
            )));
        }
        let keys = at..at.midpoint(args.len());
        Ok(Self { args, keys, count: limit(count), block, reader, tracks_deliveries })
    }

    fn id_index(&self, key_index: usize) -> usize {
        key_index + self.keys.len()
    }

    /// A key and its id.
    fn stream(&self, key_index: usize) -> (&'a [u8], &'a [u8]) {
        (self.args.at(key_index), self.args.at(self.id_index(key_index)))
    }

    fn streams(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.keys.clone().map(|index| self.stream(index))
    }

    fn wait(&self) -> Option<Wait> {
        self.block.map(|timeout| Wait::new(Kind::Stream, self.keys.clone(), timeout))
    }

    /// Replies with the streams that `serve_one` says it wrote, and says whether there were any.
    fn serve(
        &self,
        keys: &mut Keyspace,
        out: &mut Reply,
        mut serve_one: impl FnMut(&mut Keyspace, usize, &mut Reply) -> Result<bool>,
    ) -> Result<bool> {
        let (start, mut served) = (out.mark(), 0);
        for index in self.keys.clone() {
            if keys.is_offered(&self.args[index]) && serve_one(keys, index, out)? {
                served += 1;
            }
        }
        out.insert_header(start, |out| match out.protocol() {
            _ if served == 0 => out.null_array(),
            Protocol::Resp2 => out.array(served),
            Protocol::Resp3 => out.map(served),
        });
        Ok(served > 0)
    }
}

fn begin_stream(key: &[u8], out: &mut Reply) {
    if out.protocol() == Protocol::Resp2 {
        out.array(2);
    }
    out.bulk(key);
}

/// A consumer that reads one stream. Its methods say whether they changed the group.
struct Reader<'a> {
    log: &'a Log,
    group: &'a mut Group,
    deliveries: &'a mut Deliveries,
    consumer: Name,
    now: u64,
    count: usize,
}

impl Reader<'_> {
    fn deliver_new(&mut self, tracks_deliveries: bool, out: &mut Reply) -> bool {
        let log = self.log;
        let entries = log.after(self.group.last_id).take(self.count).inspect(|entry| {
            self.group.advance(log, entry.id);
            if tracks_deliveries {
                self.assign(entry.id, 1);
            }
        });
        reply_entries(entries, out);
        if tracks_deliveries {
            self.group.mark_active(&self.consumer, self.now);
        }
        true
    }

    fn deliver_again(&mut self, start: Id, out: &mut Reply) -> bool {
        let group = &*self.group;
        let consumer = group.consumers().get(&self.consumer);
        let deliveries = consumer.into_iter().flat_map(|own| group.deliveries_to(own, start));
        let pending: Vec<_> =
            deliveries.take(self.count).map(|(id, delivery)| (*id, delivery.count)).collect();
        out.array(pending.len());
        for &(id, count) in &pending {
            if let Some(entry) = self.log.get(id) {
                entry.reply(out);
                self.assign(id, count.saturating_add(1));
            } else {
                out.array(2);
                id.reply(out);
                out.null_array();
            }
        }
        !pending.is_empty()
    }

    fn assign(&mut self, id: Id, count: u64) {
        let delivery = Delivery { consumer: self.consumer.clone(), time: self.now, count };
        self.deliveries.note(id, &delivery);
        self.group.assign(id, delivery);
    }
}
