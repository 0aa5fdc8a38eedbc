//! One shard of slotcache: its keys, budget, expiry and eviction, and the commands on its data.
//!
//! Nothing here knows about sockets, threads or the wall clock: time and seeds are passed in.
//!
//! ```text
//! commands ─▶ Keyspace ─▶ Shard ─▶ evict, budget, compress, explain
//!             (the held     │
//!              shards)      └────▶ store: table, slab, heap
//! ```

mod block;
mod budget;
pub mod command;
pub mod commands;
mod compress;
mod evict;
pub mod explain;
mod forecast;
mod garbage;
mod hashing;
mod journal;
mod keyspace;
mod layout;
pub mod observe;
mod prefetch;
pub mod rdb;
mod settings;
mod shard;
mod stats;
mod store;
pub mod types;
mod value;

pub use block::{release_pages, release_spare_pages};
pub use budget::{Debtor, Pool};
pub use compress::{Compressed, Trainer, train_dictionary};
pub use forecast::{Estimates, Forecast, LIMIT_FACTORS};
pub use garbage::Garbage;
pub use journal::{Atomicity, Effect, Journal};
pub use keyspace::{Caller, Keyspace, Nesting, prefetch_across};
pub use layout::{Claim, Layout, LayoutError, MAX_SHARDS, Misfit, Sizing};
pub use settings::{Lazyfree, Policy, Ranking, Settings, Victims};
pub use shard::{
    CompressionEstimate, CompressionReport, DatabaseReport, Deadline, Draft, LoadError, Loaded,
    Node, Removal, Report, Role, Shard, SlotTraffic, Taken, Walk, begin_move, configure_all,
    end_move, move_step,
};
pub use stats::Stats;
pub use store::{MAX_INLINE_VALUE_BYTES, PREFETCH_WINDOW, SlotDetail, SlotTotals, Usage};
pub use value::{Entry, Metadata, Object, Stored, Text, Value};

const _: () = assert!(usize::BITS == 64, "slotcache runs on 64-bit targets only");
