//! A replica's end of the protocol, apart from any server: for the link to a master, and for imports.

mod backoff;
mod dial;
mod handshake;
mod transfer;

pub use self::backoff::{Backoff, Failure};
pub use self::dial::{Dialed, Socket, dial};
pub use self::handshake::{Introduction, Offer, PsyncError, introduce};
pub use self::transfer::Transfer;
