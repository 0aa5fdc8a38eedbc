//! Streams.
//!
//! ```text
//! stream:   node..., length, last id, counters, group...
//! counters: first id, highest deleted id, entries added
//! group:    name, last id, entries read, (id, time, count)..., consumer...
//! consumer: name, seen time, active time, id...
//! ```
//!
//! Each list has its length before it. Redis 8 adds the ids given up with `XNACK` to each group,
//! and ends with what it remembers of idempotent producers.

mod groups;
mod nodes;

use super::{Form, Reader, Result, Writer, ensure};
use crate::types::Collection;
use crate::types::stream::{Id, Stream};

pub fn write(stream: &Stream, out: &mut Writer) {
    let log = &stream.log;
    nodes::write(log, out);
    out.length(log.len() as u64);
    for id in [log.last_id, log.first_id(), log.max_deleted_id] {
        out.id(id);
    }
    out.length(log.entries_added);
    out.length(stream.groups.len() as u64);
    for (name, group) in stream.groups.iter() {
        out.string(name);
        groups::write(group, out);
    }
}

pub fn read(form: Form, input: &mut Reader) -> Result<Stream> {
    let mut log = nodes::read(input)?;
    ensure(input.length()? == log.len() as u64)?;
    log.last_id = input.id()?;
    if form >= Form::StreamWithCounters {
        let _first_id = input.id()?;
        log.max_deleted_id = input.id()?;
        log.entries_added = counter(input.length()?);
    }
    ensure(log.last_id >= log.top_id().max(log.max_deleted_id))?;
    ensure(log.entries_added >= log.len() as u64)?;

    let mut stream = Stream { log, ..Stream::default() };
    for _ in 0..input.length()? {
        let name = input.string()?;
        let group = groups::read(form, &stream.log, input)?;
        ensure(stream.groups.insert(name.into(), group).is_none())?;
        input.limit.check(stream.heap_bytes())?;
    }
    if form >= Form::StreamWithProducers {
        skip_producers(input)?;
    }
    Ok(stream)
}

/// Replies give counters as signed integers.
fn counter(count: u64) -> u64 {
    count.min(i64::MAX.cast_unsigned())
}

/// They serve only `XADD IDMP`, which slotcache does not have.
fn skip_producers(input: &mut Reader) -> Result {
    let (_duration, _max_size) = (input.length()?, input.length()?);
    for _ in 0..input.length()? {
        let _producer = input.string()?;
        for _ in 0..input.length()? {
            let (_token, _entry) = (input.string()?, input.id()?);
        }
    }
    let (_added, _duplicates) = (input.length()?, input.length()?);
    Ok(())
}

impl Reader<'_> {
    fn id(&mut self) -> Result<Id> {
        Ok(Id { ms: self.length()?, seq: self.length()? })
    }

    fn raw_id(&mut self) -> Result<Id> {
        Ok(Id { ms: u64::from_be_bytes(self.array()?), seq: u64::from_be_bytes(self.array()?) })
    }
}

impl Writer<'_> {
    fn id(&mut self, id: Id) {
        self.length(id.ms);
        self.length(id.seq);
    }

    fn raw_id(&mut self, id: Id) {
        self.bytes(&id.ms.to_be_bytes());
        self.bytes(&id.seq.to_be_bytes());
    }
}
