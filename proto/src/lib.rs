//! The Redis wire protocol: requests in, replies out, and the small text formats around them.
//!
//! Nothing here knows about keyspaces, sockets or threads.

mod args;
mod client;
mod double;
pub mod glob;
pub mod memory;
mod number;
mod reply;
mod request;
mod short;
mod slot;
mod value;
pub mod words;

pub use args::{Args, Blob, RequestId, Requests, clear_within};
pub use client::{Client, Fields};
pub use double::DoubleText;
pub use number::parse_i64;
pub use reply::{Account, Mark, Meter, Protocol, Reply};
pub use request::{Limits, ProtocolError, RequestReader};
pub use short::{Opening, ShortArgs, ShortRequests};
pub use slot::{SLOT_COUNT, hash_tag, key_slot};
pub use value::{Value, write_request};
