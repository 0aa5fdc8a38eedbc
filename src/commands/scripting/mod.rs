//! Running scripts and functions.
//!
//! Each shard thread has an [`interpreter`] for scripts, which compiles them from the shared cache
//! as they are first run there. A script borrows every shard unless [`proof`] shows that it keeps to
//! its declared keys.

pub mod functions;
mod interpreter;
mod proof;
mod run;
pub mod scripts;
