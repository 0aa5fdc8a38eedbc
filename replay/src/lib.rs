//! Capacity tests: what hit ratio a trace gets from a given amount of memory and a given policy.
//!
//! ```text
//! file, input ─▶ trace ─┐             ┌─▶ offline: real shards on a virtual clock ─┐
//!                       ├─▶ requests ─┤                                            ├─▶ report
//!             workload ─┘             └─▶ live: a server or a cluster ─────────────┘
//! ```
//!
//! Requests are streamed in chunks, so a trace may be of any length. `sizing` chooses the amounts
//! of memory to try.

pub mod live;
pub mod offline;
pub mod plot;
pub mod report;
mod request;
pub mod sizing;
pub mod trace;
pub mod workload;

pub use request::{Chunk, Defaults, MAX_VALUE_BYTES, Op, Request, Source, Stream};
