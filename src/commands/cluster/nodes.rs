//! The cluster's topology, in each of the forms that clients ask for.

use std::ops::RangeInclusive;
use std::sync::Arc;

use proto::{Args, Reply};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use shard::command::Result;

use super::this_node;
use crate::call::Call;
use crate::catalog::error_about;
use crate::commands::info::Text;
use crate::config::{Config, EndpointType, spell_slots};
use crate::server::{self, SlotMap, announced_ip, endpoint, hostname};

struct Node {
    id: String,
    port: u16,
    slots: Vec<RangeInclusive<usize>>,
    state: server::Node,
}

fn all_nodes(config: &Config, map: &SlotMap) -> Vec<Node> {
    let node = |(shard, &state)| Node {
        id: stable_id(IdOf::Node, config, shard),
        port: config.announced_port(shard),
        slots: Vec::new(),
        state,
    };
    let mut nodes: Vec<_> = map.nodes.iter().enumerate().map(node).collect();
    map.assigned_ranges().into_iter().for_each(|(range, shard)| nodes[shard].slots.push(range));
    nodes
}

fn slot_map(call: &Call) -> Result<Arc<SlotMap>> {
    this_node(call).map(|_| call.server.cluster.map())
}

pub fn node_with_id(call: &Call, id: &[u8]) -> Option<usize> {
    (0..call.config.shards).find(|&node| stable_id(IdOf::Node, call.config, node).as_bytes() == id)
}

enum IdOf {
    Node,
    Shard,
}

/// Forty hex digits that depend on the node's port alone, so they need no file to outlive a
/// restart. The generator is one whose output is fixed across platforms and releases.
fn stable_id(kind: IdOf, config: &Config, shard: usize) -> String {
    let port = u64::from(config.port) + shard as u64;
    let mut bits = Xoshiro256PlusPlus::seed_from_u64(port << 1 | kind as u64);
    format!("{:016x}{:016x}{:08x}", bits.next_u64(), bits.next_u64(), bits.next_u32())
}

pub fn my_id(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.bulk(stable_id(IdOf::Node, call.config, this_node(call)?));
    Ok(())
}

pub fn my_shard_id(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    out.bulk(stable_id(IdOf::Shard, call.config, this_node(call)?));
    Ok(())
}

pub fn replicas(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    known_node(call, &args[2]).map(|_| out.array(0))
}

/// A node does not count its own report.
pub fn failure_reports(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (map, node) = (slot_map(call)?, known_node(call, &args[2])?);
    let (myself, is_down) = (this_node(call)?, call.server.cluster.is_node_down(node));
    let others = map.nodes.iter().enumerate().filter(|&(number, _)| number != myself);
    out.integer(others.filter(|(_, other)| is_down && other.slots > 0 && !other.is_down).count());
    Ok(())
}

fn known_node(call: &Call, id: &[u8]) -> Result<usize> {
    this_node(call)?;
    node_with_id(call, id).ok_or_else(|| error_about("ERR Unknown node {}", id))
}

pub fn info(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let (map, node) = (slot_map(call)?, this_node(call)?);
    let slots = |is_down| -> usize {
        map.nodes.iter().filter(|node| node.is_down == is_down).map(|node| node.slots).sum()
    };
    let mut text = Text::default();
    text.field("cluster_state", if map.is_down() { "fail" } else { "ok" });
    text.field("cluster_slots_assigned", slots(false) + slots(true));
    text.field("cluster_slots_ok", slots(false));
    text.field("cluster_slots_pfail", 0);
    text.field("cluster_slots_fail", slots(true));
    text.field("cluster_known_nodes", map.nodes.len());
    text.field("cluster_size", map.nodes.iter().filter(|node| node.slots > 0).count());
    text.field("cluster_current_epoch", map.current_epoch());
    text.field("cluster_my_epoch", map.nodes.get(node).map_or(0, |node| node.epoch));
    text.field("cluster_stats_messages_sent", 0);
    text.field("cluster_stats_messages_received", 0);
    out.verbatim(&text.0);
    Ok(())
}

pub fn slots(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let map = slot_map(call)?;
    let (nodes, ranges) = (all_nodes(call.config, &map), map.assigned_ranges());
    let (config, preferred) = (call.config, call.config.cluster_endpoint_type);
    let (ip, endpoint) =
        (announced_ip(config, &call.session.client), endpoint(config, &call.session.client));
    let other_names = [
        (preferred != EndpointType::Ip).then_some(("ip", &*ip)),
        hostname(config)
            .filter(|_| preferred != EndpointType::Hostname)
            .map(|name| ("hostname", name)),
    ];
    out.array(ranges.len());
    for (range, shard) in ranges {
        out.array(3);
        out.integer(*range.start());
        out.integer(*range.end());
        out.array(4);
        if endpoint.is_empty() {
            out.null();
        } else {
            out.bulk(&endpoint);
        }
        out.integer(nodes[shard].port);
        out.bulk(&nodes[shard].id);
        out.map(other_names.iter().flatten().count());
        for (kind, name) in other_names.iter().flatten() {
            out.field(kind).bulk(name);
        }
    }
    Ok(())
}

pub fn shards(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let nodes = all_nodes(call.config, &*slot_map(call)?);
    out.array(nodes.len());
    for Node { id, port, slots, state } in nodes {
        out.map(2);
        out.field("slots").array(2 * slots.len());
        for range in slots {
            out.integer(*range.start());
            out.integer(*range.end());
        }
        out.field("nodes").array(1);
        out.map(7 + usize::from(hostname(call.config).is_some()));
        out.field("id").bulk(id);
        out.field("port").integer(port);
        out.field("ip").bulk(announced_ip(call.config, &call.session.client));
        out.field("endpoint").bulk(endpoint(call.config, &call.session.client));
        if let Some(name) = hostname(call.config) {
            out.field("hostname").bulk(name);
        }
        out.field("role").bulk("master");
        out.field("replication-offset").integer(0);
        out.field("health").bulk(if state.is_down { "fail" } else { "online" });
    }
    Ok(())
}

pub fn nodes(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let myself = this_node(call)?;
    let ip = announced_ip(call.config, &call.session.client);
    let name = hostname(call.config).map(|name| format!(",{name}")).unwrap_or_default();
    let (map, mut text) = (slot_map(call)?, String::new());
    for (shard, Node { id, port, slots, state }) in all_nodes(call.config, &map).iter().enumerate()
    {
        let (flags, link) = match state.is_down {
            _ if shard == myself => ("myself,master", "connected"),
            true => ("master,fail", "disconnected"),
            false => ("master", "connected"),
        };
        // There is no cluster bus, so its port and the times of its last ping and pong are 0.
        text += &format!("{id} {ip}:{port}@0{name} {flags} - 0 0 {} {link}", state.epoch);
        text.extend(slots.iter().map(|range| format!(" {}", spell_slots(range))));
        if shard == myself {
            text.extend(moving_slots(call.config, &map, myself));
        }
        text.push('\n');
    }
    out.verbatim(&text);
    Ok(())
}

/// A node shows only its own marks.
fn moving_slots(config: &Config, map: &SlotMap, node: usize) -> impl Iterator<Item = String> {
    map.open.iter().filter_map(move |(&slot, marks)| {
        let (arrow, other) = match marks.import {
            Some(import) if import.node == node => ("-<-", import.from),
            _ => ("->-", marks.migrating_to.filter(|_| map.owner_of(slot) == node)?),
        };
        Some(format!(" [{slot}{arrow}{}]", stable_id(IdOf::Node, config, other)))
    })
}
