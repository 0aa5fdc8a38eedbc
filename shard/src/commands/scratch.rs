//! Memory that a command takes before anything is admitted: a result that is yet to be stored, or
//! what it works with. It is outside the limit, but the system must have it to give.

use crate::command::Result;
use crate::types::list::List;
use crate::types::set::Set;
use crate::types::zset::Zset;
use crate::{Keyspace, Role, Value};

/// What a member takes in the tables that a command sorts or merges with.
const BYTES_PER_MEMBER: usize = 128;

#[derive(Clone, Copy)]
pub struct Scratch {
    role: Role,
}

impl Scratch {
    pub fn of(keys: &Keyspace) -> Self {
        Self { role: keys.role() }
    }

    #[inline]
    pub fn take(self, bytes: usize) -> Result {
        self.role.take_from_system(bytes)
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
