//! Consumer groups.

use std::collections::BTreeMap;

use super::counter;
use crate::rdb::{Error, Form, Reader, Result, Writer, ensure};
use crate::types::stream::{Delivery, Group, Id, Log, Name, Weigh};

/// The -1 that stands for a count or a time which is not known.
const UNKNOWN: u64 = u64::MAX;

pub fn write(group: &Group, out: &mut Writer) {
    out.id(group.last_id);
    out.length(group.entries_read.unwrap_or(UNKNOWN));
    out.length(group.pending().len() as u64);
    for (id, delivery) in group.pending().iter() {
        out.raw_id(*id);
        out.bytes(&delivery.time.to_le_bytes());
        out.length(delivery.count);
    }
    out.length(group.consumers().len() as u64);
    for (name, consumer) in group.consumers().iter() {
        out.string(name);
        out.bytes(&consumer.seen_time.to_le_bytes());
        out.bytes(&consumer.active_time.unwrap_or(UNKNOWN).to_le_bytes());
        out.length(consumer.pending().len() as u64);
        consumer.pending().iter().for_each(|(id, ())| out.raw_id(*id));
    }
}

pub fn read(form: Form, log: &Log, input: &mut Reader) -> Result<Group> {
    let last_id = input.id()?;
    let entries_read = match form {
        Form::Stream => log.added_through(last_id),
        _ => Some(input.length()?).filter(|&count| count != UNKNOWN).map(counter),
    };
    let mut group = Group::new(last_id, entries_read);
    let mut unowned = Unowned::read(input)?;
    for _ in 0..input.length()? {
        let (name, seen_time) = (input.string()?, input.time()?);
        let has_active_time = form >= Form::StreamWithActiveTimes;
        let active_time = if has_active_time { input.optional_time()? } else { Some(seen_time) };
        ensure(group.consumers().get(&*name).is_none())?;
        let name = group.see(&name, seen_time);
        if let Some(time) = active_time {
            group.mark_active(&name, time);
        }
        for _ in 0..input.length()? {
            unowned.give(input.raw_id()?, name.clone(), &mut group)?;
        }
        input.limit.check(group.heap_bytes())?;
    }
    if form >= Form::StreamWithNacks {
        // Here every pending entry has a consumer. These get the name that Redis shows for none.
        for _ in 0..input.length()? {
            let seen_time = group.consumers().get(&b""[..]).map_or(0, |known| known.seen_time);
            unowned.give(input.raw_id()?, group.see(b"", seen_time), &mut group)?;
        }
    }
    ensure(unowned.0.is_empty()).map(|()| group)
}

/// The time and the count of each delivery whose consumer has yet to be read.
struct Unowned(BTreeMap<Id, (u64, u64)>);

impl Unowned {
    fn read(input: &mut Reader) -> Result<Self> {
        let mut deliveries = BTreeMap::new();
        for _ in 0..input.length()? {
            let (id, time, count) = (input.raw_id()?, input.time()?, input.length()?);
            ensure(deliveries.insert(id, (time, count)).is_none())?;
        }
        Ok(Self(deliveries))
    }

    fn give(&mut self, id: Id, consumer: Name, group: &mut Group) -> Result {
        let (time, count) = self.0.remove(&id).ok_or(Error::Corrupt)?;
        group.assign(id, Delivery { consumer, time, count });
        Ok(())
    }
}
