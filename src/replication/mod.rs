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

pub mod failover;
pub mod feed;
pub mod importing;
mod link;
pub mod wire;

use std::sync::Arc;

use log::{info, warn};

use crate::config::{Config, Master};
use crate::handoff::AllShards;
use crate::log::ReplicationStream;
use crate::server::Control;
use crate::server::{Link, Server};

/// `REPLICAOF`.
pub fn change_master(server: &'static Server, all: &mut AllShards, master: Option<Master>) {
    match &master {
        Some(master) => info!("becoming a replica of {master}"),
        None => info!("becoming a master"),
    }
    let mut config = Config::clone(&server.config());
    config.master = master;
    if config.master.is_none() {
        all.log.promotes = true;
        all.shards.iter_mut().for_each(|shard| shard.set_role(config.role()));
    }
    server.reconfigure(config, all);
    follow_config(server, all);
}

/// Starts the link that the config asks for, in place of any other.
pub fn follow_config(server: &'static Server, all: &AllShards) {
    let (mut link, master) = (server.replication.link.lock(), server.config().master.clone());
    if link.as_ref().map(|link| &link.master) != master.as_ref() {
        if let Some(old) = link.take() {
            old.cancel(all);
        }
        *link = master.map(|master| Arc::new(Link::new(master)));
        if let Some(link) = &*link
            && let Err(error) = link::ensure_thread(link, server)
        {
            warn!("cannot start a thread to follow the master {}, for now: {error}", link.master);
        }
    }
}

/// Keeps time for the stream and for an import, and tries again to start a link that the system had
/// no thread for.
pub fn tick(server: &'static Server) {
    importing::end_if_abandoned(server);
    server.log.change_stream(ReplicationStream::tick);
    if let Some(link) = server.replication.link() {
        let _ = link::ensure_thread(&link, server);
        let config = server.config();
        if !config.replica_ignores_disk_errors
            && server.persistence.refusal(&server.log, &config).is_some()
        {
            let reason =
                "this replica cannot write its files, and replica-ignore-disk-write-errors is no";
            server.acceptor.send(Control::Fail(anyhow::anyhow!(reason)));
        }
    }
}
