//! Sockets: listening, accepting, and moving a connection's bytes in and out.

mod acceptor;
mod input;
mod listener;
mod outbox;
mod stream;
mod tls;

pub use acceptor::{Acceptor, Control, is_kept_out};
pub use input::{Input, ReaderPool};
pub use listener::{Listeners, describe, listen};
pub use outbox::Outbox;
pub use stream::Stream;
