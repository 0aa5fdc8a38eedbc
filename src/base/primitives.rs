//! All that gates and mailboxes synchronise with. `tests/handoffs` compiles those two modules
//! against a model checker's versions of these.

pub use std::sync::atomic::{AtomicBool, fence};
pub use std::sync::{Mutex, MutexGuard};

pub use crossbeam_channel::{Receiver, Sender, unbounded};
pub use mio::{Events, Poll, Waker};
