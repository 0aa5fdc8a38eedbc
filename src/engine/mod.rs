//! How requests become rounds, and how rounds run on the shards in one order.
//!
//! Each shard thread is a [`Worker`]. It parses what its connections sent into a
//! [round](round), [routing](route) each command into the batch of its shard, and passes
//! the batches through the shards' gates. Whoever [holds](holder) a shard runs its
//! batches. When they are all back, the round's replies are merged and sent.

mod connection;
mod execute;
mod holder;
mod intake;
mod merge;
mod output;
mod pace;
mod round;
mod route;
mod worker;

pub use self::intake::{Incoming, Intake};
pub use worker::Worker;
