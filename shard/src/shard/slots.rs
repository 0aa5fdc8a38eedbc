//! A shard as a node of a cluster, which has only database 0.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proto::key_slot;

use super::Shard;
use crate::observe::{Class, NO_CLIENT};
use crate::store::{SlotDetail, SlotTotals};

/// How long each detail of the index outlives its last use. The totals outlast the pauses of a
/// monitor that polls them.
const KEPT_FOR_MS: [(SlotDetail, u64); 2] =
    [(SlotDetail::Totals, 300_000), (SlotDetail::Keys, 10_000)];

/// What only a node of a cluster keeps.
#[derive(Default)]
pub struct Node {
    /// The node's slots of which an importing node may have keys.
    pub straying: BTreeSet<u16>,
    pub traffic: BTreeMap<u16, SlotTraffic>,
    /// When each [`SlotDetail`] was last asked for.
    index_used_at: [u64; 2],
}

/// What the commands on a slot's keys have cost.
#[derive(Clone, Copy, Default)]
pub struct SlotTraffic {
    pub cpu: Duration,
    pub request_bytes: usize,
    pub reply_bytes: usize,
}

impl Shard {
    /// Whether the node has a key that has not expired.
    pub fn has_key(&mut self, key: &[u8]) -> bool {
        self.find_key(0, key).is_some()
    }

    /// Does some tens of microseconds' work on the index by slot. Returns whether it is complete.
    pub fn index_slots_step(&mut self, detail: SlotDetail) -> bool {
        self.node.index_used_at[..=detail as usize].fill(self.now);
        if self.databases.get(0).is_none() {
            return true;
        }
        let database = self.databases.get_mut(0);
        database.extend_slot_index(detail);
        database.has_slot_index(detail)
    }

    /// Completes the index first, if need be.
    pub fn slot_totals(&mut self, slot: u16) -> SlotTotals {
        while !self.index_slots_step(SlotDetail::Totals) {}
        self.databases.get(0).map(|database| database.slot_totals(slot)).unwrap_or_default()
    }

    /// A slot's keys, expired or not. Completes the index first, if need be.
    pub fn slot_keys(&mut self, slot: u16) -> impl Iterator<Item = &[u8]> {
        while !self.index_slots_step(SlotDetail::Keys) {}
        self.databases.get(0).into_iter().flat_map(move |database| database.slot_keys(slot))
    }

    /// Moves a key to another node. Clients see it deleted here and restored there, but the nodes
    /// share one log, to which that is no change.
    pub fn give_key(&mut self, taker: &mut Self, key: &[u8]) {
        if self.hand_over(taker, 0, key) {
            for (shard, event) in [(self, "del"), (taker, "restore")] {
                shard.balance();
                shard.observers.tell_of_change(0, key, NO_CLIENT);
                shard.notify(Class::GENERIC, event, 0, key);
            }
        }
    }

    /// Moves all its keys in a slot to `taker`, whatever room that has. A watch on an absent key
    /// ends too, since this node would not hear of its creation.
    pub fn give_slot(&mut self, taker: &mut Self, slot: u16) {
        if self.slot_totals(slot).keys > 0 {
            let keys: Vec<_> = self.slot_keys(slot).map(<[u8]>::to_vec).collect();
            keys.iter().for_each(|key| self.give_key(taker, key));
        }
        for (db, key) in self.observers.watched_and_awaited() {
            if key_slot(&key) == slot {
                self.observers.tell_of_change(db, &key, NO_CLIENT);
            }
        }
        self.node.traffic.remove(&slot);
    }

    /// Frees what nobody has asked for lately.
    pub fn drop_idle_slot_index(&mut self) {
        for (detail, kept_ms) in KEPT_FOR_MS {
            let is_idle = self.now.abs_diff(self.node.index_used_at[detail as usize]) >= kept_ms;
            if is_idle && self.databases.get(0).is_some() {
                let hashes = self.databases.get_mut(0).drop_slot_index(detail);
                if !hashes.is_empty() {
                    let keys: usize = hashes.iter().map(BTreeSet::len).sum();
                    self.garbage.add_unbounded(keys * size_of::<u64>(), hashes);
                }
            }
        }
    }
}
