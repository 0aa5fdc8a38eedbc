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

pub mod feed;
mod link;

use log::info;

use crate::config::{Config, Master};
use crate::handoff::Hold;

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
