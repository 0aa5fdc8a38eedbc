//! Acknowledging pending entries, and moving them between consumers.

use proto::{Args, Reply, parse_i64};

use super::deliveries::{Deliveries, deliver};
use super::{edit_group, ids, no_key_or_group, reply_each};
use crate::command::{Error, Result};
use crate::commands::parse::{Options, at_least};
use crate::types::stream::{Delivery, Entry, Group, Id, Log, Name};
use crate::{Keyspace, Role};

/// `XAUTOCLAIM` looks at this many pending entries for each one that it may return.
const ATTEMPTS_PER_CLAIM: usize = 10;
const MAX_AUTOCLAIM_COUNT: usize = i64::MAX as usize / 16;

pub fn xack(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let acknowledged = edit_group(keys, (&args[1], &args[2]), |_, group| {
        let count = ids::list(args, 3)?.filter(|&id| group.acknowledge(id)).count();
        Ok((count, count > 0))
    })?;
    out.integer(acknowledged.unwrap_or(0));
    Ok(())
}

pub fn xclaim(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let now = keys.now();
    // The server whose effects are replayed may have a clock that is ahead.
    let latest = if keys.role() == Role::Replaying { u64::MAX } else { now };
    claim_in_group(keys, args, |log, group, deliveries| {
        let mut terms = Terms::new(args, now, "XCLAIM")?;
        let ids: Vec<_> = args.iter_from(5).map_while(|arg| ids::exact(arg).ok()).collect();
        let last_id = terms.read_options(Options::new(args, 5 + ids.len()), latest)?;
        let is_moved = last_id > group.last_id;
        group.last_id = group.last_id.max(last_id);
        let mut claim = Claim::new(log, group, deliveries, &args[3], terms);
        let entries = ids.into_iter().filter_map(|id| match claim.attempt(id) {
            Attempt::Claimed(entry) => Some(entry),
            Attempt::Deleted | Attempt::Refused => None,
        });
        reply_each(entries, out, |entry, out| terms.reply(entry, out));
        Ok(is_moved || claim.is_changed)
    })
}

pub fn xautoclaim(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    const BAD_COUNT: &str = "ERR COUNT must be > 0";
    let mut terms = Terms::new(args, keys.now(), "XAUTOCLAIM")?;
    let (start, mut count) = (ids::start(&args[5])?, 100);
    let mut options = Options::new(args, 6);
    while let Some(word) = options.word() {
        match word.name() {
            b"count" => count = at_least(1, options.value()?, BAD_COUNT)?,
            b"justid" => terms.just_ids = true,
            _ => return Err(Error::SYNTAX),
        }
        if count > MAX_AUTOCLAIM_COUNT {
            return Err(Error::fixed(BAD_COUNT));
        }
    }
    claim_in_group(keys, args, |log, group, deliveries| {
        let mut claim = Claim::new(log, group, deliveries, &args[3], terms);
        let (mut claimed, mut deleted) = (Vec::new(), Vec::new());
        let mut cursor = claim.next_pending(start);
        for _ in 0..count * ATTEMPTS_PER_CLAIM {
            let Some(id) = cursor.filter(|_| claimed.len() + deleted.len() < count) else { break };
            match claim.attempt(id) {
                Attempt::Claimed(entry) => claimed.push(entry),
                Attempt::Deleted => deleted.push(id),
                Attempt::Refused => {}
            }
            cursor = id.next().and_then(|next| claim.next_pending(next));
        }
        out.array(3);
        cursor.unwrap_or(Id::MIN).reply(out);
        reply_each(claimed.into_iter(), out, |entry, out| terms.reply(entry, out));
        reply_each(deleted.into_iter(), out, Id::reply);
        Ok(claim.is_changed)
    })
}

/// `claim` says whether it changed the group.
fn claim_in_group(
    keys: &mut Keyspace,
    args: Args,
    claim: impl FnOnce(&Log, &mut Group, &mut Deliveries) -> Result<bool>,
) -> Result {
    let (key, name) = (&args[1], &args[2]);
    let found = deliver(keys, (key, name), &args[3], |log, group, deliveries| {
        Ok(((), claim(log, group, deliveries)?))
    })?;
    found.ok_or_else(|| no_key_or_group(key, name, ""))
}

/// Which entries may be claimed, and what is recorded of those that are.
#[derive(Clone, Copy)]
struct Terms {
    now: u64,
    min_idle_ms: u64,
    delivery_time: u64,
    delivery_count: Option<u64>,
    /// Entries that are not pending are claimed too.
    is_forced: bool,
    just_ids: bool,
}

impl Terms {
    fn new(args: Args, now: u64, command: &str) -> Result<Self> {
        let min_idle_ms = number(&args[4], "min-idle-time", command)?.try_into().unwrap_or(0);
        Ok(Self {
            now,
            min_idle_ms,
            delivery_time: now,
            delivery_count: None,
            is_forced: false,
            just_ids: false,
        })
    }

    /// Reads the options of `XCLAIM`, and returns its `LASTID`. No delivery is after `latest`.
    fn read_options(&mut self, mut options: Options, latest: u64) -> Result<Id> {
        let (now, mut last_id) = (self.now, Id::MIN);
        let past = |time: Option<u64>| time.map_or(now, |time| time.min(latest));
        while let Some(word) = options.word() {
            let unrecognized = || {
                let word = String::from_utf8_lossy(word.raw);
                Error::new(format!("ERR Unrecognized XCLAIM option '{word}'"))
            };
            let mut value = || options.value().map_err(|_| unrecognized());
            let mut unsigned =
                |what| number(value()?, what, "XCLAIM").map(|number| u64::try_from(number).ok());
            match word.name() {
                b"force" => self.is_forced = true,
                b"justid" => self.just_ids = true,
                b"idle" => {
                    let idle = unsigned("IDLE option")?;
                    self.delivery_time = past(idle.and_then(|idle| now.checked_sub(idle)));
                }
                b"time" => self.delivery_time = past(unsigned("TIME option")?),
                b"retrycount" => self.delivery_count = unsigned("RETRYCOUNT option")?,
                b"lastid" => last_id = ids::exact(value()?)?,
                _ => return Err(unrecognized()),
            }
        }
        Ok(last_id)
    }

    fn reply(self, entry: Entry, out: &mut Reply) {
        if self.just_ids { entry.id.reply(out) } else { entry.reply(out) }
    }
}

fn number(arg: &[u8], what: &str, command: &str) -> Result<i64> {
    parse_i64(arg).ok_or_else(|| Error::new(format!("ERR Invalid {what} argument for {command}")))
}

struct Claim<'a> {
    log: &'a Log,
    group: &'a mut Group,
    deliveries: &'a mut Deliveries,
    consumer: Name,
    terms: Terms,
    is_changed: bool,
}

enum Attempt<'a> {
    Claimed(Entry<'a>),
    /// It was pending but has left the stream, so it is now forgotten.
    Deleted,
    Refused,
}

impl<'a> Claim<'a> {
    fn new(
        log: &'a Log,
        group: &'a mut Group,
        deliveries: &'a mut Deliveries,
        consumer: &[u8],
        terms: Terms,
    ) -> Self {
        Self {
            log,
            consumer: group.see(consumer, terms.now),
            group,
            deliveries,
            terms,
            is_changed: false,
        }
    }

    fn next_pending(&self, start: Id) -> Option<Id> {
        self.group.pending().up_from(&start).next().map(|(id, _)| *id)
    }

    fn attempt(&mut self, id: Id) -> Attempt<'a> {
        let terms = self.terms;
        let Some(entry) = self.log.get(id) else {
            let Some(delivery) = self.group.pending().get(&id) else { return Attempt::Refused };
            self.deliveries.note(id, delivery);
            self.is_changed |= self.group.acknowledge(id);
            return Attempt::Deleted;
        };
        let deliveries = match self.group.pending().get(&id) {
            Some(delivery) if delivery.idle_ms(terms.now) >= terms.min_idle_ms => delivery.count,
            None if terms.is_forced => 1,
            _ => return Attempt::Refused,
        };
        let count =
            terms.delivery_count.unwrap_or(deliveries.saturating_add((!terms.just_ids).into()));
        let delivery =
            Delivery { consumer: self.consumer.clone(), time: terms.delivery_time, count };
        self.deliveries.note(id, &delivery);
        self.group.assign(id, delivery);
        self.group.mark_active(&self.consumer, terms.now);
        self.is_changed = true;
        Attempt::Claimed(entry)
    }
}
