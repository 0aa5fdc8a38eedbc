//! Where a connection comes from, and where it goes.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use crate::config::printable_path;

#[derive(Clone)]
pub enum Address {
    Tcp(SocketAddr),
    Unix(Arc<Path>),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => f.write_str(&printable_path(path)),
        }
    }
}

/// The two ends of a connection.
#[derive(Clone)]
pub struct Endpoints {
    pub peer: Address,
    pub local: Address,
    pub fd: i32,
    /// The shard whose own port it came to.
    pub shard: Option<usize>,
}
