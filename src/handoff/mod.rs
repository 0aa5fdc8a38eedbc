//! How work reaches a shard: in [batches](batch), through its [gate], or as a [`Message`] for its thread.

mod batch;
pub mod gate;
mod shards;
mod station;

use std::sync::Arc;

use shard::Shard;

pub use self::batch::{AFTER_BATCHES, Batch, Errand, Exclusive, Op, Origin, Replies, Work};
pub use self::shards::Hold;
pub use self::station::{NEVER, Station};
use crate::clients::Client;
use crate::engine::Connection;
use crate::net::Stream;

pub enum Message {
    Connected(Stream, Arc<Client>),
    /// A connection from another thread.
    Moved(Box<Connection>),
    /// Hand this many connections to that thread.
    Shed {
        count: usize,
        to: usize,
    },
    /// Something has happened to this client: see [`Client::alert`].
    Alert(Arc<Client>),
    /// One of this thread's batches, which another thread ran.
    Finished(Box<Batch>),
    /// This thread's shard, with batches waiting for it, and perhaps the one that is first.
    Shard(Box<Shard>, Option<Box<Batch>>),
    /// Something to do with this thread's shard.
    Errand(Errand),
    /// Something to do with every shard at once.
    Hold(Exclusive),
    /// The log has this one of the thread's parked rounds.
    Logged(usize),
    Stop,
}
