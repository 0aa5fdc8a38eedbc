//! What can be configured on one shard.

use strum::{Display, EnumString, VariantArray};

use crate::observe::Class;
use crate::types::stream::NodeLimits;

/// One shard's settings. All of them can change while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The budget in bytes, if there is one. `Some(0)` is a budget that nothing fits.
    pub maxmemory: Option<u64>,
    /// Whether the budget is pooled with those of the other shards that lend.
    pub lends: bool,
    pub policy: Policy,
    /// Whether cold values are compressed before any is evicted.
    pub compresses: bool,
    /// Keys examined for each eviction.
    pub samples: u32,
    /// Whether a shard with a limit estimates its hit ratio under other settings.
    pub forecast: bool,
    /// Whether it notes which keys are busy, what befalls each prefix, and why keys leave.
    pub explains: bool,
    pub lfu_log_factor: u32,
    pub lfu_decay_minutes: u32,
    /// Expiry cycles a second, from 1 to 500.
    pub hz: u32,
    /// From 1 to 10: how long a slice of background work may run.
    pub active_expire_effort: u32,
    pub lazyfree: Lazyfree,
    /// The longest that a command may make a string: `proto-max-bulk-len`.
    pub max_string_bytes: u64,
    /// The longest that any may be. One offset can ask for any length, and an allocation that fails
    /// ends the process.
    pub possible_bytes: u64,
    /// How much the shard may write before it checks again that the system has memory to give.
    pub unprobed_bytes: usize,
    /// A hash, set or sorted set of this size takes no more members.
    pub max_collection_bytes: usize,
    pub stream_node: NodeLimits,
    /// As a replica it evicts nothing and refuses nothing, and leaves that to its master.
    pub replica_ignores_limit: bool,
    /// As a master it is being filled from another server, which decides what expires.
    pub is_importing: bool,
    /// The keyspace notifications to send.
    pub notified: Class,
    /// How many keys are remembered for `CLIENT TRACKING`.
    pub max_tracked_keys: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            maxmemory: None,
            lends: false,
            policy: Policy::Noeviction,
            compresses: false,
            samples: 5,
            forecast: true,
            explains: true,
            lfu_log_factor: 10,
            lfu_decay_minutes: 1,
            hz: 10,
            active_expire_effort: 1,
            lazyfree: Lazyfree {
                eviction: true,
                expire: true,
                server_del: true,
                user_del: true,
                user_flush: true,
            },
            max_string_bytes: 512 << 20,
            possible_bytes: 512 << 20,
            unprobed_bytes: 16 << 20,
            max_collection_bytes: crate::types::members::MAX_BYTES,
            stream_node: NodeLimits::default(),
            replica_ignores_limit: true,
            is_importing: false,
            notified: Class::empty(),
            max_tracked_keys: 1_000_000,
        }
    }
}

/// Which kinds of deletion leave the freeing of large values to another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lazyfree {
    pub eviction: bool,
    pub expire: bool,
    pub server_del: bool,
    pub user_del: bool,
    pub user_flush: bool,
}

/// A `maxmemory-policy`. It parses from and displays as its name in the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Policy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    VolatileLrm,
    VolatileAdaptive,
    AllkeysLru,
    AllkeysLfu,
    AllkeysRandom,
    AllkeysLrm,
    AllkeysAdaptive,
    Noeviction,
}

/// The keys that a policy may evict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Victims {
    None,
    Volatile,
    All,
}

impl Victims {
    /// Whether a key with this deadline is among them.
    pub fn includes(self, deadline: Option<u64>) -> bool {
        self == Self::All || (self == Self::Volatile && deadline.is_some())
    }
}

/// How a policy chooses among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    LeastRecentlyUsed,
    LeastRecentlyModified,
    LeastFrequentlyUsed,
    SoonestToExpire,
    Random,
    /// By the hits that a key promises for its size, as learned from the traffic.
    Adaptive,
}

impl Policy {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn victims(self) -> Victims {
        self.parts().0
    }

    pub fn ranking(self) -> Ranking {
        self.parts().1
    }

    fn parts(self) -> (Victims, Ranking) {
        use Ranking::*;
        match self {
            Self::VolatileLru => (Victims::Volatile, LeastRecentlyUsed),
            Self::VolatileLfu => (Victims::Volatile, LeastFrequentlyUsed),
            Self::VolatileRandom => (Victims::Volatile, Random),
            Self::VolatileTtl => (Victims::Volatile, SoonestToExpire),
            Self::VolatileLrm => (Victims::Volatile, LeastRecentlyModified),
            Self::VolatileAdaptive => (Victims::Volatile, Adaptive),
            Self::AllkeysLru => (Victims::All, LeastRecentlyUsed),
            Self::AllkeysLfu => (Victims::All, LeastFrequentlyUsed),
            Self::AllkeysRandom => (Victims::All, Random),
            Self::AllkeysLrm => (Victims::All, LeastRecentlyModified),
            Self::AllkeysAdaptive => (Victims::All, Adaptive),
            Self::Noeviction => (Victims::None, LeastRecentlyUsed),
        }
    }
}
