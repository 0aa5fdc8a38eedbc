//! Cluster mode: every shard is shown as a master of a Redis Cluster, on its own port.

mod keys;
mod nodes;
mod outage;
mod slots;
mod stats;

use std::ops::RangeInclusive;

use proto::{Args, Reply, SLOT_COUNT, key_slot, parse_i64};
use shard::command::{Categories, Error, Family, Reach, Result, TO_ALL_SHARDS};

use super::{Command, ServerHandler, at_once, in_order};
use crate::call::{Asking, Call, Run};

const FLAGS: &str = "loading stale";
const RANGES: &str = "start-slot end-slot [start-slot end-slot ...]";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "cluster",
    categories: Categories::empty(),
    commands: &[
        at_once("cluster|info", 2, nodes::info).flags(FLAGS).doc("", "Sums up the cluster."),
        at_once("cluster|slots", 2, nodes::slots)
            .flags(FLAGS)
            .doc("", "Returns each range of slots with its node."),
        at_once("cluster|shards", 2, nodes::shards)
            .flags(FLAGS)
            .doc("", "Returns each node with its slots."),
        at_once("cluster|nodes", 2, nodes::nodes).flags(FLAGS).doc("", "Lists the nodes as text."),
        at_once("cluster|myid", 2, nodes::my_id).flags(FLAGS).doc("", "Returns this node's id."),
        at_once("cluster|myshardid", 2, nodes::my_shard_id)
            .flags(FLAGS)
            .doc("", "Returns the id of this node's shard."),
        at_once("cluster|replicas", 3, nodes::replicas)
            .flags("admin loading stale")
            .doc("node-id", "Returns a node's replicas, of which it has none."),
        at_once("cluster|slaves", 3, nodes::replicas)
            .flags("admin loading stale")
            .doc("node-id", "Is the older name of CLUSTER REPLICAS."),
        at_once("cluster|count-failure-reports", 3, nodes::failure_reports)
            .flags("admin loading stale")
            .doc("node-id", "Counts the nodes that hold a node to be down."),
        at_once("cluster|links", 2, |call, _, out| this_node(call).map(|_| out.array(0)))
            .flags(FLAGS)
            .doc("", "Returns no links, since there is no cluster bus."),
        at_once("cluster|keyslot", 3, keyslot).flags(FLAGS).doc("key", "Returns a key's slot."),
        about_node("cluster|countkeysinslot", 3, keys::count)
            .doc("slot", "Counts this node's keys in a slot."),
        about_node("cluster|getkeysinslot", 4, keys::list)
            .doc("slot count", "Returns this node's keys in a slot."),
        about_node("cluster|slot-stats", -4, stats::command).tips(&[TO_ALL_SHARDS]).doc(
            "SLOTSRANGE start-slot end-slot | ORDERBY metric [LIMIT limit] [ASC | DESC]",
            "Returns figures for each of this node's slots.",
        ),
        changing("cluster|setslot", -4, slots::set_slot).doc(
            "slot IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE",
            "Marks a slot as moving, or gives it to a node.",
        ),
        changing("cluster|addslots", -3, slots::add)
            .doc("slot [slot ...]", "Gives this node slots that are unassigned, with their keys."),
        changing("cluster|addslotsrange", -4, slots::add_ranges)
            .doc(RANGES, "Is CLUSTER ADDSLOTS for ranges."),
        changing("cluster|delslots", -3, slots::delete)
            .doc("slot [slot ...]", "Leaves slots unassigned."),
        changing("cluster|delslotsrange", -4, slots::delete_ranges)
            .doc(RANGES, "Is CLUSTER DELSLOTS for ranges."),
        changing("cluster|bumpepoch", 2, slots::bump_epoch)
            .doc("", "Gives this node the highest epoch."),
        changing("cluster|saveconfig", 2, slots::save_config)
            .flags("admin noscript no_multi")
            .doc("", "Writes and syncs cluster-config-file."),
        at_once("asking", 1, asking)
            .flags("loading stale fast")
            .categories("connection")
            .doc("", "Lets the next command use a slot that this node is importing."),
        for_replicas("readonly"),
        for_replicas("readwrite"),
        refused("cluster|failover"),
        refused("cluster|flushslots"),
        refused("cluster|forget"),
        refused("cluster|meet"),
        refused("cluster|migration"),
        refused("cluster|replicate"),
        refused("cluster|reset"),
        refused("cluster|set-config-epoch"),
        in_order("shard|down", 3, outage::down)
            .flags("admin noscript no_multi")
            .traits("audited")
            .doc("shard", "Closes a cluster node's port and connections, as if it had failed."),
        in_order("shard|up", -3, outage::up)
            .flags("admin noscript no_multi")
            .categories("keyspace")
            .traits("audited may_replicate")
            .doc("shard [EMPTY]", "Brings a cluster node back, with its keys or without them."),
    ],
};

/// In a script it takes every shard, since a script may call anything.
const fn about_node(name: &'static str, arity: i32, run: Run) -> Command {
    in_order(name, arity, run).flags("stale").reach(Reach::AllShards).traits("about_node")
}

/// Not while keys are loaded, which are dealt out by the layout.
const fn changing(name: &'static str, arity: i32, run: Run) -> Command {
    in_order(name, arity, run).flags("admin noscript stale").reach(Reach::AllShards)
}

const fn for_replicas(name: &'static str) -> Command {
    at_once(name, 1, |call, _, out| this_node(call).map(|_| out.ok()))
        .flags("loading stale fast")
        .categories("connection")
        .doc("", "Changes nothing, since there are no replicas.")
}

const fn refused(name: &'static str) -> Command {
    const ONE_PROCESS: Error = Error::fixed(
        "ERR The nodes are one process: CONFIG SET shards adds and removes them, and CLUSTER \
         SETSLOT moves their slots",
    );
    at_once(name, -2, |call, _, _| this_node(call).and(Err(ONE_PROCESS)))
        .flags("admin stale")
        .doc("[arg ...]", "Is refused, since the nodes are one process.")
}

/// The shard that the caller is connected to.
fn this_node(call: &Call) -> Result<usize> {
    call.node().ok_or(Error::fixed("ERR This instance has cluster support disabled"))
}

fn keyslot(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    this_node(call)?;
    out.integer(key_slot(&args[2]));
    Ok(())
}

fn asking(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    this_node(call)?;
    call.session.asking = Asking::ForNext;
    out.ok();
    Ok(())
}

fn valid_slot(number: i64) -> Option<u16> {
    u16::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

fn slot_number(word: &[u8]) -> Result<u16> {
    parse_i64(word).and_then(valid_slot).ok_or(Error::fixed("ERR Invalid or out of range slot"))
}

/// `start` is that word as the command's error spells it.
fn slot_range(first: &[u8], last: &[u8], start: &str) -> Result<RangeInclusive<u16>> {
    match (slot_number(first)?, slot_number(last)?) {
        (first, last) if first <= last => Ok(first..=last),
        (first, last) => Err(Error::new(format!(
            "ERR {start} slot number {first} is greater than end slot number {last}"
        ))),
    }
}
