//! The commands that mark slots and give them to other nodes.
//!
//! Each runs with every shard held, so all nodes learn of a change at once. One that must first
//! have an index built, or wait for a change of the nodes, is finished by the thread that
//! reconfigures.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use proto::{Args, Reply};
use shard::SlotDetail;
use shard::command::{Error, Result};
use shard::commands::parse::Word;

use super::keys::index_slice;
use super::nodes::node_with_id;
use super::{slot_number, slot_range, this_node};
use crate::call::Call;
use crate::catalog::error_about;
use crate::clients::Deferred;
use crate::handoff::AllShards;
use crate::server::{Import, Server, SlotMap};

const RETRY_AFTER: Duration = Duration::from_millis(1);

#[derive(Clone)]
enum Change {
    Migrating { slot: u16, to: usize },
    Importing { slot: u16, from: usize },
    Stable(u16),
    Assign { slot: u16, to: usize },
    Add(Vec<u16>),
    Delete(Vec<u16>),
    BumpEpoch,
}

/// What keeps a change from being made at once.
enum Obstacle {
    Refusal(Error),
    /// Nodes are being added or removed.
    Resizing,
    /// A node must find its keys in a slot.
    Unindexed(usize, SlotDetail),
}

/// The status to reply with, and whether the map has changed.
type Made = (String, bool);

pub fn set_slot(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    this_node(call)?;
    let slot = slot_number(&args[2])?;
    let other = |error| node_with_id(call, &args[4]).ok_or_else(|| error_about(error, &args[4]));
    let change = match (Word::new(&args[3]).name(), args.len()) {
        (b"migrating", 5) => {
            Change::Migrating { slot, to: other("ERR I don't know about node {}")? }
        }
        (b"importing", 5) => {
            Change::Importing { slot, from: other("ERR I don't know about node {}")? }
        }
        (b"node", 5) => Change::Assign { slot, to: other("ERR Unknown node {}")? },
        (b"stable", 4) => Change::Stable(slot),
        _ => {
            return Err(Error::fixed(
                "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
            ));
        }
    };
    make(call, change, out)
}

pub fn add(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    make(call, Change::Add(listed(call, args)?), out)
}

pub fn delete(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    make(call, Change::Delete(listed(call, args)?), out)
}

pub fn add_ranges(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    make(call, Change::Add(in_ranges(call, args, "cluster|addslotsrange")?), out)
}

pub fn delete_ranges(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    make(call, Change::Delete(in_ranges(call, args, "cluster|delslotsrange")?), out)
}

pub fn bump_epoch(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    make(call, Change::BumpEpoch, out)
}

pub fn save_config(call: &mut Call, _: Args, _: &mut Reply) -> Result {
    this_node(call)?;
    let reply = call.defer(None);
    call.server.cluster.save(&call.loan.all(), true, move |saved| {
        reply.set(true, |out| match saved {
            Ok(()) => out.ok(),
            Err(error) => out.error(format!("ERR error saving the cluster node config: {error}")),
        });
    });
    Ok(())
}

fn listed(call: &Call, args: Args) -> Result<Vec<u16>> {
    this_node(call)?;
    distinct(args.iter_from(2).map(|word| slot_number(word).map(|slot| slot..=slot)))
}

fn in_ranges(call: &Call, args: Args, name: &str) -> Result<Vec<u16>> {
    this_node(call)?;
    if !args.len().is_multiple_of(2) {
        return Err(Error::arity(name));
    }
    distinct((2..args.len()).step_by(2).map(|at| slot_range(&args[at], &args[at + 1], "start")))
}

fn distinct(ranges: impl Iterator<Item = Result<impl Iterator<Item = u16>>>) -> Result<Vec<u16>> {
    let mut slots = BTreeSet::new();
    for range in ranges {
        if let Some(slot) = range?.find(|&slot| !slots.insert(slot)) {
            return Err(Error::new(format!("ERR Slot {slot} specified multiple times")));
        }
    }
    Ok(slots.into_iter().collect())
}

/// The reply waits until the change is in the file, unless it is part of a transaction.
fn make(call: &mut Call, change: Change, out: &mut Reply) -> Result {
    let (server, node, is_nested) = (call.server, this_node(call)?, call.is_nested());
    call.loan.collect_effects();
    let alone = server.reconfiguring.try_lock().ok_or(Obstacle::Resizing);
    match alone.and_then(|_alone| change.make(server, node, &mut call.loan.all(), !is_nested)) {
        Ok((status, false)) => out.status(status),
        Ok((status, true)) if is_nested => {
            server.cluster.save(&call.loan.all(), false, drop);
            out.status(status);
        }
        Ok((status, true)) => {
            let reply = call.defer(None);
            reply_once_saved(server, &call.loan.all(), reply, status);
        }
        Err(Obstacle::Refusal(error)) => return Err(error),
        Err(_) if is_nested => return Err(Error::fixed("TRYAGAIN the config is being changed")),
        Err(_) => {
            let reply = call.defer(None);
            server.config_writer.run(move || make_patiently(server, node, &change, &reply));
        }
    }
    Ok(())
}

fn make_patiently(server: &'static Server, node: usize, change: &Change, reply: &Arc<Deferred>) {
    let _alone = server.reconfiguring.lock();
    loop {
        let (change, deferred) = (change.clone(), reply.clone());
        let attempt = server.shards.borrow_all(move |all| {
            let (status, _) = change.make(server, node, all, true)?;
            reply_once_saved(server, all, deferred, status);
            Ok(())
        });
        match attempt.wait() {
            Ok(()) => return,
            Err(Obstacle::Refusal(error)) => return reply.set(true, |out| out.error(error)),
            Err(Obstacle::Resizing) => thread::sleep(RETRY_AFTER),
            Err(Obstacle::Unindexed(giver, detail)) => {
                let slice = move |shard: &mut shard::Shard| index_slice(shard, detail);
                while !server.shards.ask_shard(giver, slice).wait() {}
            }
        }
    }
}

/// The change stands even if the file cannot be written, which the log then says.
fn reply_once_saved(server: &Server, all: &AllShards, reply: Arc<Deferred>, status: String) {
    server.cluster.save(all, false, move |_| reply.set(true, |out| out.status(status)));
}

impl Change {
    fn make(
        &self,
        server: &'static Server,
        node: usize,
        all: &mut AllShards,
        can_wait: bool,
    ) -> Result<Made, Obstacle> {
        if server.shards.layout.get().is_changing() {
            return Err(Obstacle::Resizing);
        }
        if server.config().is_importing() {
            return Err(Obstacle::Refusal(Error::fixed("ERR Slots cannot move during an import")));
        }
        let old = server.cluster.map();
        let mut new = SlotMap::clone(&old);
        let status = self.apply(&mut new, node).map_err(Obstacle::Refusal)?;
        for (slot, giver) in old.losses(&new) {
            let mut index = |detail| match !can_wait || all.shards[giver].index_slots_step(detail) {
                true => Ok(all.shards[giver].slot_totals(slot).keys),
                false => Err(Obstacle::Unindexed(giver, detail)),
            };
            if index(SlotDetail::Totals)? == 0 {
                continue;
            }
            if matches!(self, Self::Assign { .. }) && [giver, node] == [old.owner_of(slot); 2] {
                return Err(Obstacle::Refusal(Error::new(format!(
                    "ERR Can't assign hashslot {slot} to a different node while I still hold keys \
                     for this hash slot."
                ))));
            }
            index(SlotDetail::Keys)?;
        }
        let has_changed = !(Arc::ptr_eq(&old.layout, &new.layout)
            && old.open == new.open
            && old.nodes == new.nodes);
        if has_changed {
            server.set_slot_map(new, all);
        }
        Ok((status, has_changed))
    }

    /// Changes `map` as asked of `node`. Returns the status to reply with.
    fn apply(&self, map: &mut SlotMap, node: usize) -> Result<String> {
        let refuse = |text: String| Err(Error::new(format!("ERR {text}")));
        let is_forgotten = |map: &SlotMap, slot| {
            map.marks(slot).is_unassigned || map.marks(slot).claimant == Some(node)
        };
        let owns = |map: &SlotMap, slot| map.owner_of(slot) == node;
        let nodes = map.nodes.len();
        match *self {
            _ if node >= nodes => return refuse("This node has been removed".into()),
            Self::Migrating { to, .. } | Self::Assign { to, .. } if to >= nodes => {
                return refuse("That node has been removed".into());
            }
            Self::Migrating { slot, .. } if !owns(map, slot) || is_forgotten(map, slot) => {
                return refuse(format!("I'm not the owner of hash slot {slot}"));
            }
            Self::Migrating { slot, to } => map.mark(slot, |marks| marks.migrating_to = Some(to)),
            Self::Importing { slot, .. } if owns(map, slot) => {
                return refuse(format!("I'm already the owner of hash slot {slot}"));
            }
            Self::Importing { slot, from } => {
                map.mark(slot, |marks| marks.import = Some(Import { node, from }));
            }
            Self::Stable(slot) if owns(map, slot) => {
                map.mark(slot, |marks| marks.migrating_to = None)
            }
            Self::Stable(slot) => {
                map.mark(slot, |marks| _ = marks.import.take_if(|import| import.node == node));
            }
            Self::Assign { slot, to } => map.assign(&[slot], to),
            Self::Add(ref slots) => match slots.iter().find(|&&slot| !is_forgotten(map, slot)) {
                Some(slot) => return refuse(format!("Slot {slot} is already busy")),
                None => map.assign(slots, node),
            },
            Self::Delete(ref slots) => {
                if let Some(slot) = slots.iter().find(|&&slot| is_forgotten(map, slot)) {
                    return refuse(format!("Slot {slot} is already unassigned"));
                }
                for &slot in slots {
                    match owns(map, slot) {
                        true => map.mark(slot, |marks| marks.is_unassigned = true),
                        false => map.mark(slot, |marks| marks.claimant = Some(node)),
                    }
                }
            }
            Self::BumpEpoch => {
                let word = if map.bump_epoch(node) { "BUMPED" } else { "STILL" };
                return Ok(format!("{word} {}", map.nodes[node].epoch));
            }
        }
        Ok("OK".into())
    }
}
