//! Replication, on Redis's protocol.
//!
//! ```text
//!   master: Log ─▶ stream ─▶ feed, a thread for each replica ══▶ link, a thread ─▶ replay ─▶ shards
//!                                                                 └─▶ its own stream ─▶ feeds
//! ```
//!
//! A replica passes its master's bytes on unchanged, so every server of a tree counts the same
//! offsets, and any of them can take over without a new snapshot.
//!
//! A change of role shows in three places. The config, which the router reads, changes at once. On
//! promotion so do the shards' roles, and the stream follows in that round's place in the log. On
//! demotion the new link first waits for the writes that were already routed, and then changes the
//! shards and the stream in one round. So no acknowledged write is left out of the stream.

mod backlog;
pub mod feed;
mod link;
mod position;
mod stream;
mod wait;

use std::sync::Arc;

use log::info;

pub use self::link::{Link, LinkState};
pub use self::position::Position;
#[cfg(test)]
pub use self::stream::StreamSettings;
pub use self::stream::{Replica, ReplicationStream, Stage};
pub use self::wait::{Copies, Wait};
use crate::config::{Config, Master};
use crate::server::{Hold, Server};
use crate::threads::Locked;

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

/// `REPLICAOF`.
pub fn change_master(hold: &mut Hold, master: Option<Master>) {
    match &master {
        Some(master) => info!("becoming a replica of {master}"),
        None => info!("becoming a master"),
    }
    let mut config = Config::clone(&hold.server.config());
    config.master = master;
    if config.master.is_none() {
        hold.entry.promotes = true;
        hold.shards.iter_mut().for_each(|shard| shard.set_role(config.role()));
    }
    hold.server.reconfigure(config, hold.shards);
    hold.server.replication.follow_config(hold.server);
}
