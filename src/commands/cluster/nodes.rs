//! The cluster's topology, in each of the forms that clients ask for.

use std::ops::RangeInclusive;

use proto::{Args, Reply, SLOT_COUNT};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use shard::command::Result;

use super::this_node;
use crate::call::{Call, announced_ip, endpoint, hostname};
use crate::catalog::error_about;
use crate::commands::info::Text;
use crate::config::{Config, EndpointType};

struct Node {
    id: String,
    port: u16,
    slots: Vec<RangeInclusive<usize>>,
}

fn all_nodes(call: &Call) -> Result<Vec<Node>> {
    this_node(call)?;
    let node = |shard| Node {
        id: stable_id(IdOf::Node, call.config, shard),
        port: call.config.announced_port(shard),
        slots: Vec::new(),
    };
    let mut nodes: Vec<_> = (0..call.loan.layout.shards()).map(node).collect();
    call.loan.layout.slot_ranges().for_each(|(range, shard)| nodes[shard].slots.push(range));
    Ok(nodes)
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

/// Tools expect every master to have an epoch of its own.
fn epoch(shard: usize) -> usize {
    shard + 1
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
    check_id(call, &args[2]).map(|()| out.array(0))
}

pub fn failure_reports(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    check_id(call, &args[2]).map(|()| out.integer(0))
}

fn check_id(call: &Call, id: &[u8]) -> Result {
    if !all_nodes(call)?.iter().any(|node| node.id.as_bytes() == id) {
        return Err(error_about("ERR Unknown node {}", id));
    }
    Ok(())
}

pub fn info(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let (node, nodes) = (this_node(call)?, call.config.shards);
    let mut text = Text::default();
    text.field("cluster_state", "ok");
    text.field("cluster_slots_assigned", SLOT_COUNT);
    text.field("cluster_slots_ok", SLOT_COUNT);
    text.field("cluster_slots_pfail", 0);
    text.field("cluster_slots_fail", 0);
    text.field("cluster_known_nodes", nodes);
    text.field("cluster_size", nodes);
    text.field("cluster_current_epoch", epoch(nodes - 1));
    text.field("cluster_my_epoch", epoch(node));
    text.field("cluster_stats_messages_sent", 0);
    text.field("cluster_stats_messages_received", 0);
    out.verbatim(&text.0);
    Ok(())
}

pub fn slots(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let nodes = all_nodes(call)?;
    let ranges: Vec<_> = call.loan.layout.slot_ranges().collect();
    let (config, preferred) = (call.config, call.config.cluster_endpoint_type);
    let (ip, endpoint) = (announced_ip(config, call.session), endpoint(config, call.session));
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
    let nodes = all_nodes(call)?;
    out.array(nodes.len());
    for Node { id, port, slots } in nodes {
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
        out.field("ip").bulk(announced_ip(call.config, call.session));
        out.field("endpoint").bulk(endpoint(call.config, call.session));
        if let Some(name) = hostname(call.config) {
            out.field("hostname").bulk(name);
        }
        out.field("role").bulk("master");
        out.field("replication-offset").integer(0);
        out.field("health").bulk("online");
    }
    Ok(())
}

pub fn nodes(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    let myself = this_node(call)?;
    let ip = announced_ip(call.config, call.session);
    let name = hostname(call.config).map(|name| format!(",{name}")).unwrap_or_default();
    let mut text = String::new();
    for (shard, Node { id, port, slots }) in all_nodes(call)?.into_iter().enumerate() {
        let flags = if shard == myself { "myself,master" } else { "master" };
        // There is no cluster bus, so its port and the times of its last ping and pong are 0.
        text += &format!("{id} {ip}:{port}@0{name} {flags} - 0 0 {} connected", epoch(shard));
        text.extend(slots.into_iter().map(|range| match range.into_inner() {
            (first, last) if first == last => format!(" {first}"),
            (first, last) => format!(" {first}-{last}"),
        }));
        text.push('\n');
    }
    out.verbatim(&text);
    Ok(())
}
