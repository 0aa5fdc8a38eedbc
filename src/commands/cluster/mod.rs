//! Cluster mode: every shard is shown as a master of a Redis Cluster, on its own port.

mod nodes;

use proto::{Args, Reply, SLOT_COUNT, key_slot};
use shard::Keyspace;
use shard::command::{Categories, Error, Family, Reach, Result};
use shard::commands::parse::integer;

use super::{Command, ServerHandler, at_once, in_order};
use crate::call::Call;

const FLAGS: &str = "loading stale";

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
            .doc("node-id", "Returns 0, since the nodes run and stop together."),
        at_once("cluster|links", 2, |call, _, out| this_node(call).map(|_| out.array(0)))
            .flags(FLAGS)
            .doc("", "Returns no links, since there is no cluster bus."),
        at_once("cluster|keyslot", 3, keyslot).flags(FLAGS).doc("key", "Returns a key's slot."),
        in_order("cluster|countkeysinslot", 3, countkeysinslot)
            .flags("stale")
            .reach(Reach::AllShards)
            .doc("slot", "Counts this node's keys in a slot, by scanning the node."),
        in_order("cluster|getkeysinslot", 4, getkeysinslot)
            .flags("stale")
            .reach(Reach::AllShards)
            .doc("slot count", "Returns this node's keys in a slot, by scanning the node."),
        accepted("asking"),
        accepted("readonly"),
        accepted("readwrite"),
        refused("cluster|addslots"),
        refused("cluster|addslotsrange"),
        refused("cluster|bumpepoch"),
        refused("cluster|delslots"),
        refused("cluster|delslotsrange"),
        refused("cluster|failover"),
        refused("cluster|flushslots"),
        refused("cluster|forget"),
        refused("cluster|meet"),
        refused("cluster|migration"),
        refused("cluster|replicate"),
        refused("cluster|reset"),
        refused("cluster|saveconfig"),
        refused("cluster|set-config-epoch"),
        refused("cluster|setslot"),
    ],
};

/// A command that matters only to replicas, or while a slot moves.
const fn accepted(name: &'static str) -> Command {
    at_once(name, 1, |call, _, out| this_node(call).map(|_| out.ok()))
        .flags("loading stale fast")
        .categories("connection")
        .doc("", "Changes nothing, since there are no replicas and slots never move.")
}

const fn refused(name: &'static str) -> Command {
    const FIXED: Error = Error::fixed(
        "ERR The cluster's topology is fixed by the config: see 'shards' and 'shard.N.slots'",
    );
    at_once(name, -2, |call, _, _| this_node(call).and(Err(FIXED)))
        .flags("admin stale")
        .doc("[arg ...]", "Is refused: the topology is fixed by the config.")
}

/// The shard that the caller is connected to.
fn this_node(call: &Call) -> Result<usize> {
    let node = call.session.own_shard.filter(|_| call.config.cluster_enabled);
    node.ok_or(Error::fixed("ERR This instance has cluster support disabled"))
}

fn keyslot(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    this_node(call)?;
    out.integer(key_slot(&args[2]));
    Ok(())
}

fn countkeysinslot(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let node = this_node(call)?;
    let slot = valid_slot(integer(&args[2])?).ok_or(Error::fixed("ERR Invalid slot"))?;
    out.integer(visit_slot(call, node, slot, usize::MAX, |_| {}));
    Ok(())
}

fn getkeysinslot(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let node = this_node(call)?;
    let (slot, limit) = (integer(&args[2])?, integer(&args[3])?);
    let (Some(slot), Ok(limit)) = (valid_slot(slot), usize::try_from(limit)) else {
        return Err(Error::fixed("ERR Invalid slot or number of keys"));
    };
    out.counted_array(|out| visit_slot(call, node, slot, limit, |key| out.bulk(key)));
    Ok(())
}

fn valid_slot(number: i64) -> Option<u16> {
    u16::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

/// Visits up to `limit` of a node's keys in `slot`, and says how many. Keys are not indexed by
/// slot, which would cost memory for every one of them.
fn visit_slot(
    call: &mut Call,
    node: usize,
    slot: u16,
    limit: usize,
    mut visit: impl FnMut(&[u8]),
) -> usize {
    const KEYS_PER_STEP: usize = 1024;
    let layout = call.loan.layout;
    if layout.owner_of(slot) != node {
        return 0;
    }
    let keys = Keyspace::new(&mut call.loan.shards[node..=node], layout, call.session.caller());
    let (mut cursor, mut found) = (0, 0);
    loop {
        cursor = keys.scan(cursor, KEYS_PER_STEP, |entry| {
            if found < limit && key_slot(entry.key) == slot {
                found += 1;
                visit(entry.key);
            }
        });
        if cursor == 0 || found == limit {
            return found;
        }
    }
}
