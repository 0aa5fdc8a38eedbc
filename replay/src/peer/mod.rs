//! Redis and Valkey, as models.
//!
//! A shard without a limit holds a node's keys and runs its commands. Beside it, a [`Node`] counts
//! what the other server would allocate for them (`memory`), and removes those that it would evict
//! or expire.

mod memory;
mod node;

use strum::{Display, EnumString, VariantNames};

pub(crate) use self::memory::member_count;
pub(crate) use self::node::Node;

/// The server that is being sized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Server {
    #[default]
    Slotcache,
    Redis,
    Valkey,
}

impl Server {
    /// What so many shards take while they have no keys.
    pub fn idle_bytes(self, shards: usize) -> u64 {
        self.peer().map_or(0, |peer| peer.idle_bytes(shards > 1) * shards as u64)
    }

    pub(crate) fn peer(self) -> Option<Peer> {
        match self {
            Self::Slotcache => None,
            Self::Redis => Some(Peer::Redis),
            Self::Valkey => Some(Peer::Valkey),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Redis,
    Valkey,
}
