//! `SHARD DOWN` and `SHARD UP`: a node that fails, and returns.

use log::{info, warn};
use proto::{Args, Reply};
use shard::command::{Error, Result};
use shard::{Caller, Keyspace};

use super::this_node;
use crate::call::Call;
use crate::handoff::AllShards;
use crate::server::{Server, SlotMap};

pub fn down(call: &mut Call, args: Args, _: &mut Reply) -> Result {
    this_node(call)?;
    let (node, caller) = (call.shard_named(&args[2])?, call.session.client.id);
    in_turn(call, node, move |server, map| {
        if (0..map.nodes.len()).all(|other| other == node || map.nodes[other].is_down) {
            return Err(Error::fixed("ERR the last node must stay up, to bring the others back"));
        }
        server.shards.borrow_all(move |all| set_state(server, node, true, all)).wait();
        follow_with_ports(server)?;
        for client in server.clients.list() {
            match client.endpoints.shard == Some(node) {
                // It closes once it has its reply.
                true if client.id == caller => client.note_slot_change(),
                true => _ = client.kill(),
                false => {}
            }
        }
        warn!("node {node} is down, as SHARD DOWN asked");
        Ok(())
    });
    Ok(())
}

pub fn up(call: &mut Call, args: Args, _: &mut Reply) -> Result {
    this_node(call)?;
    let node = call.shard_named(&args[2])?;
    let is_emptied = match args.get(3) {
        None => false,
        Some(word) if word.eq_ignore_ascii_case(b"empty") && args.len() == 4 => true,
        Some(_) => return Err(Error::SYNTAX),
    };
    in_turn(call, node, move |server, map| {
        if !map.nodes[node].is_down {
            let refusal = || Error::new(format!("ERR node {node} is not down"));
            return if is_emptied { Err(refusal()) } else { Ok(()) };
        }
        // The port opens first, so that a failure changes nothing.
        server.open_port(node).map_err(|error| Error::new(format!("ERR {error:#}")))?;
        let come_back = move |all: &mut AllShards| {
            if is_emptied {
                let shard = &mut all.shards[node..=node];
                Keyspace::new(shard, all.layout, Caller::default()).flush(None, None);
            }
            set_state(server, node, false, all);
        };
        server.shards.borrow_all(come_back).wait();
        info!("node {node} is up again{}", if is_emptied { ", without its keys" } else { "" });
        follow_with_ports(server)
    });
    Ok(())
}

/// Runs `work` while the nodes cannot change, on a thread that may wait, and replies for it.
fn in_turn(
    call: &mut Call,
    node: usize,
    work: impl FnOnce(&'static Server, &SlotMap) -> Result + Send + 'static,
) {
    let (server, reply) = (call.server, call.defer(None));
    server.config_writer.run(move || {
        let _alone = server.reconfiguring.lock();
        let map = server.cluster.map();
        let outcome = match node < map.nodes.len() {
            true => work(server, &map),
            false => Err(Error::fixed("ERR That node has been removed")),
        };
        // The deletions of `EMPTY` are in the append-only file before it is answered.
        server.log.after_started_rounds(move || {
            reply.set(true, |out| match outcome {
                Ok(()) => out.ok(),
                Err(error) => out.error(error),
            });
        });
    });
}

fn set_state(server: &'static Server, node: usize, is_down: bool, all: &mut AllShards) {
    let mut map = SlotMap::clone(&server.cluster.map());
    map.nodes[node].is_down = is_down;
    server.set_slot_map(map, all);
}

fn follow_with_ports(server: &Server) -> Result {
    server.equip(&server.config()).map_err(|error| Error::new(format!("ERR {error:#}")))
}
