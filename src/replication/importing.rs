//! `CLIENT IMPORT`: import mode for as long as one connection lasts. So an import that is killed
//! cannot leave behind a server that never evicts.

use log::info;
use shard::command::{Error, Result};

use crate::config::Config;
use crate::handoff::AllShards;
use crate::server::Server;

pub fn begin(server: &'static Server, all: &mut AllShards, client: u64) -> Result {
    if server.config().importer.is_some_and(|other| other != client && is_open(server, other)) {
        return Err(Error::fixed("ERR Another import is under way"));
    }
    info!("an import has begun; no key expires or is evicted until it ends");
    set_importer(server, all, Some(client));
    Ok(())
}

pub fn end(server: &'static Server, all: &mut AllShards, client: u64) {
    if server.config().importer == Some(client) {
        info!("the import has ended");
        set_importer(server, all, None);
    }
}

pub(super) fn end_if_abandoned(server: &'static Server) {
    if let Some(client) = server.config().importer.filter(|&client| !is_open(server, client)) {
        end_soon(server, client);
    }
}

/// [`end`] for a caller that holds no shard.
pub fn end_soon(server: &'static Server, client: u64) {
    if server.config().importer == Some(client) {
        server.shards.borrow_all(move |all| end(server, all, client));
    }
}

fn is_open(server: &Server, client: u64) -> bool {
    server.clients.get(client).is_some_and(|client| !client.is_killed())
}

fn set_importer(server: &'static Server, all: &mut AllShards, importer: Option<u64>) {
    let mut config = Config::clone(&server.config());
    config.importer = importer;
    server.reconfigure(config, all);
}
