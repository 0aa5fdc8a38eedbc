//! Memory that a command takes before anything is admitted: a result that is yet to be stored, or
//! what it works with. It is outside the limit, but the system must have it to give.

use std::sync::Arc;

use proto::memory;

use crate::command::{Error, Result};
use crate::types::list::List;
use crate::types::set::Set;
use crate::types::zset::Zset;
use crate::{Keyspace, Role, Text, Value};

/// What a member takes in the tables that a command sorts or merges with.
const BYTES_PER_MEMBER: usize = 128;

#[derive(Clone, Copy)]
pub struct Scratch {
    may_refuse: bool,
}

impl Scratch {
    /// What is replayed has happened already, and is never refused.
    pub fn of(keys: &Keyspace) -> Self {
        Self { may_refuse: keys.role() != Role::Replaying }
    }

    #[inline]
    pub fn take(self, bytes: usize) -> Result {
        if self.may_refuse && !memory::can_spare(bytes) {
            return Err(Error::fixed("OOM the system has no memory for this command"));
        }
        Ok(())
    }
}

/// For a change to the string at `key`, which is copied first if a reply or a snapshot shares it.
pub fn take_for_edit(keys: &mut Keyspace, key: &[u8]) -> Result {
    match (Scratch::of(keys), keys.peek(key).map(|entry| entry.value.string())) {
        (scratch, Some(Ok(Text::Shared(blob)))) if Arc::strong_count(blob) > 1 => {
            scratch.take(blob.len())
        }
        _ => Ok(()),
    }
}

/// About what it takes to work through all the members of a list, set or sorted set and copy them.
pub fn working_bytes(value: &Option<Value>) -> usize {
    let Some(value) = value else { return 0 };
    let len = (value.collection::<Set>().map(|set| set.len()))
        .or_else(|_| value.collection::<Zset>().map(|zset| zset.len()))
        .or_else(|_| value.collection::<List>().map(|list| list.len()));
    len.map_or(0, |len| 2 * value.bytes() + BYTES_PER_MEMBER * len)
}
