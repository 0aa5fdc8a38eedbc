//! Sockets: listening, accepting, and moving a connection's bytes in and out.

mod acceptor;
mod input;
mod listener;
mod outbox;
mod stream;

pub use acceptor::{Acceptor, Control};
pub use input::{Input, ReaderPool};
pub use listener::{describe, listen};
pub use outbox::Outbox;
pub use stream::Stream;
