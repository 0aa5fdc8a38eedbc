//! Lua 5.1 as Redis's scripts know it: a [`Sandbox`], its libraries, and replies as Lua values.
//!
//! Nothing here knows of the server. Running code reaches it only through a [`Host`], and `vm` is
//! the only module that touches Lua's C interface.

mod api;
pub mod convert;
mod libraries;
mod sandbox;
mod sha;
mod vm;

pub use api::{Host, Request};
pub use libraries::Settings;
pub use sandbox::{Sandbox, switch_globals};
pub use sha::Sha;
pub use vm::{Handle, Lua, Native, Outcome, Raise, Slot, Stack, Value};

/// What a thread that runs scripts needs for the deepest nesting that the sandbox allows.
pub const STACK_BYTES: usize = 16 << 20;
