//! The effects of the commands that hand entries to a consumer.
//!
//! What they do depends on the time, so each pending entry that they touch is recorded as an
//! `XCLAIM` that spells out its state.

use super::edit_group;
use crate::Keyspace;
use crate::command::Result;
use crate::keyspace::digits;
use crate::types::stream::{Delivery, Group, Id, Log};

/// Pending entries as a command left them. One that has left the stream is given as it was, since
/// claiming it again forgets it again. Nothing is kept while the journal is off.
pub struct Deliveries(Option<Vec<(Id, Delivery)>>);

impl Deliveries {
    #[inline]
    pub fn note(&mut self, id: Id, delivery: &Delivery) {
        if let Some(noted) = &mut self.0 {
            noted.push((id, delivery.clone()));
        }
    }
}

/// [`edit_group`] on behalf of a consumer, which may be new.
pub fn deliver<R>(
    keys: &mut Keyspace,
    (key, name): (&[u8], &[u8]),
    consumer: &[u8],
    edit: impl FnOnce(&Log, &mut Group, &mut Deliveries) -> Result<(R, bool)>,
) -> Result<Option<R>> {
    let mut deliveries = Deliveries(keys.is_recording().then(Vec::new));
    let outcome = edit_group(keys, (key, name), |log, group| {
        let before = Outline::of(group);
        let (result, is_changed) = edit(log, group, &mut deliveries)?;
        Ok(((result, before, Outline::of(group)), is_changed))
    })?;
    let Some((result, before, after)) = outcome else { return Ok(None) };
    let Deliveries(Some(deliveries)) = deliveries else { return Ok(Some(result)) };

    keys.record_nothing();
    let is_named = |(_, delivery): &(Id, Delivery)| *delivery.consumer == *consumer;
    if after.consumers > before.consumers && !deliveries.iter().any(is_named) {
        keys.record(&[b"XGROUP", b"CREATECONSUMER", key, name, consumer]);
    }
    let last_id = after.last_id.spell(<[u8]>::to_vec);
    for (id, Delivery { consumer, time, count }) in deliveries {
        let (time, count) = (digits(time), digits(signed(count)));
        id.spell(|id| {
            let state = [b"TIME", &time[..], b"RETRYCOUNT", &count, b"FORCE", b"JUSTID"];
            let options = [&state[..], &[b"LASTID", &last_id]].concat();
            keys.record_list(&[b"XCLAIM", key, name, &consumer, b"0", id], options.into_iter());
        });
    }
    if (after.last_id, after.entries_read) != (before.last_id, before.entries_read) {
        let read = digits(after.entries_read.map_or(-1, signed));
        keys.record(&[b"XGROUP", b"SETID", key, name, &last_id, b"ENTRIESREAD", &read]);
    }
    Ok(Some(result))
}

/// What a group has apart from its pending entries.
struct Outline {
    last_id: Id,
    entries_read: Option<u64>,
    consumers: usize,
}

impl Outline {
    #[inline]
    fn of(group: &Group) -> Self {
        let Group { last_id, entries_read, .. } = *group;
        Self { last_id, entries_read, consumers: group.consumers().len() }
    }
}

/// Commands take no count above this.
fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
