//! How work reaches a shard: in a [`Batch`] through its [gate], or as a [`Message`] for its thread.

mod batch;
pub mod gate;
mod shards;
mod station;

use shard::Shard;

pub use self::batch::{
    AFTER_BATCHES, Batch, Errand, Exclusive, Extent, Input, Op, Origin, OriginId, QueuedOp,
    Replies, Work,
};
pub use self::shards::{AllShards, Shards};
pub use self::station::{NEVER, Station};
use crate::base::{Mailbox, PerThread};

/// One for each shard thread.
pub type Mailboxes = &'static PerThread<Mailbox<Message>>;

pub enum Message {
    /// A connection waits in the thread's intake.
    Incoming,
    /// Hand this many connections to that thread.
    Shed {
        count: usize,
        to: usize,
    },
    /// The client with this id is killed, has pushes, or can stop blocking.
    Alert(u64),
    /// One of this thread's batches, which another thread ran.
    Finished(Box<Batch>),
    /// This thread's shard, with batches waiting for it, and perhaps the one that is first.
    Shard(Box<Shard>, Option<Box<Batch>>),
    /// Something to do with this thread's shard.
    Errand(Errand),
    /// Something to do with several shards at once.
    Exclusive(Exclusive),
    /// The log has this one of the thread's parked rounds.
    Logged(usize),
    Stop,
}
