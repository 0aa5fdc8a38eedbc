//! Capacity tests: what hit ratio some traffic gets from a given amount of memory and a given policy.
//!
//! ```text
//!    trace ─┬─ events ─┐                        ┌─▶ offline: shards on a virtual clock ─┐
//! workload ─┘          ├─▶ traffic ─ requests ──┤                                       ├─▶ report
//! snapshot ─── keys ───┘                        └─▶ live: a server or a cluster ────────┘
//! ```
//!
//! An [`Event`] is what a trace says, and a [`Request`] is what `traffic` makes of it. Both are
//! streamed in chunks, so a trace may be of any length. `peer` makes shards stand for the nodes of
//! Redis or Valkey. `sizing` chooses the amounts of memory to try, `doubt` finds the answers that
//! hang on a guess, and `inventory` describes a snapshot that comes without a trace.

mod chunk;
pub mod doubt;
mod event;
pub mod inventory;
pub mod live;
pub mod offline;
pub mod peer;
pub mod plot;
pub mod report;
mod request;
pub mod sizing;
pub mod snapshot;
mod tally;
pub mod trace;
pub mod traffic;
pub mod workload;

pub use chunk::Chunk;
pub use event::{Event, Source, Stream};
pub use request::{MAX_VALUE_BYTES, Novelty, Op, Payload, Request};

/// Is told, now and then, what share of a pass is done, if that is known.
pub type Progress<'a> = &'a dyn Fn(Option<f64>);
