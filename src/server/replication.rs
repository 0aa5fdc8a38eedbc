//! The state of a replica's link to its master.

use std::sync::Arc;
use std::time::Instant;

use super::Server;
use crate::base::threads::Locked;
use crate::config::Master;

#[derive(Default)]
pub struct Replication {
    link: Locked<Option<Arc<Link>>>,
}

impl Replication {
    /// Present on a replica.
    pub fn link(&self) -> Option<Arc<Link>> {
        self.link.lock().clone()
    }

    pub fn is_link_up(&self) -> bool {
        self.link().is_some_and(|link| link.is_up())
    }

    /// For a link that the system had no thread for. That has been logged once.
    pub fn retry_link_thread(&self, server: &'static Server) {
        if let Some(link) = self.link() {
            let _ = link.ensure_thread(server);
        }
    }

    /// Starts the link that the config asks for, in place of any other. Every shard must be held.
    pub fn follow_config(&self, server: &'static Server) {
        let (mut link, master) = (self.link.lock(), server.config().master.clone());
        if link.as_ref().map(|link| &link.master) != master.as_ref() {
            link.take().inspect(|old| old.cancel());
            *link = master.map(|master| Link::start(server, master));
        }
    }
}

/// By the names that `ROLE` gives them.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum LinkState {
    Connect,
    Connecting,
    Sync,
    Connected,
}

#[derive(Clone, Copy)]
pub struct LinkStatus {
    pub state: LinkState,
    pub heard: Instant,
    /// Absent if it has never been up.
    pub down_since: Option<Instant>,
    pub is_cancelled: bool,
    pub has_thread: bool,
}

/// Following one master, until `REPLICAOF` says otherwise.
pub struct Link {
    pub master: Master,
    pub status: Locked<LinkStatus>,
}
