//! Sockets: listening, accepting, and moving a connection's bytes in and out.

mod address;
mod failed_handshakes;
mod input;
mod listener;
mod outbox;
mod peers;
mod stream;
mod tls;

pub use self::address::{Address, Endpoints};
pub use self::listener::Listener;
pub use self::tls::Tls;
pub use input::{Input, SpareReader};
pub use listener::{Listeners, describe, listen, listen_for_shard, port_in_use};
pub use outbox::Outbox;
pub use peers::{Destination, Peer, Peers};
pub use stream::Stream;
