//! Who has each slot, which slots are moving, and which nodes are down. All nodes share one map.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use proto::SLOT_COUNT;
use shard::Layout;

use crate::config::{Config, SlotMetrics};

#[derive(Clone)]
pub struct SlotMap {
    /// A slot that is unassigned keeps its last owner here, and its keys there.
    pub layout: Arc<Layout>,
    pub nodes: Vec<Node>,
    /// The slots that are not simply their owner's.
    pub open: BTreeMap<u16, Marks>,
    pub rules: Rules,
    /// As of the last [`review`](Self::review).
    is_down: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Node {
    pub epoch: u64,
    pub is_down: bool,
    /// As of the last [`SlotMap::review`].
    pub slots: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Marks {
    /// The node to which the owner sends clients for the keys that it lacks.
    pub migrating_to: Option<usize>,
    pub import: Option<Import>,
    /// Its owner has given it up.
    pub is_unassigned: bool,
    /// Another node that has dropped it from its own view, and so may claim it.
    pub claimant: Option<usize>,
}

/// The one node besides the owner that may have keys of a slot.
#[derive(Clone, Copy, PartialEq)]
pub struct Import {
    pub node: usize,
    pub from: usize,
}

/// The part of the config that commands are checked against.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Rules {
    requires_full_coverage: bool,
    pub serves_reads_when_down: bool,
    pub serves_channels_when_down: bool,
    pub metrics: SlotMetrics,
}

impl Rules {
    pub fn of(config: &Config) -> Self {
        Self {
            requires_full_coverage: config.cluster_requires_full_coverage,
            serves_reads_when_down: config.cluster_reads_when_down,
            serves_channels_when_down: config.cluster_channels_when_down,
            metrics: config.slot_metrics,
        }
    }

    pub fn measures_traffic(self) -> bool {
        self.metrics.intersects(SlotMetrics::CPU | SlotMetrics::NET)
    }
}

impl Marks {
    pub fn is_moving(self) -> bool {
        self.migrating_to.is_some() || self.import.is_some()
    }

    pub fn importer(self) -> Option<usize> {
        self.import.map(|import| import.node)
    }
}

impl SlotMap {
    pub fn new(layout: Layout) -> Self {
        let (nodes, open, rules) = Default::default();
        let mut map = Self { layout: Arc::new(layout), nodes, open, rules, is_down: false };
        map.review();
        map
    }

    pub fn owner_of(&self, slot: u16) -> usize {
        self.layout.owner_of(slot)
    }

    pub fn marks(&self, slot: u16) -> Marks {
        self.open.get(&slot).copied().unwrap_or_default()
    }

    pub fn mark(&mut self, slot: u16, change: impl FnOnce(&mut Marks)) {
        let mut marks = self.marks(slot);
        change(&mut marks);
        if marks == Marks::default() {
            self.open.remove(&slot);
        } else {
            self.open.insert(slot, marks);
        }
    }

    /// The nodes that may have keys of a slot.
    pub fn holders_of(&self, slot: u16) -> impl Iterator<Item = usize> + use<> {
        std::iter::once(self.owner_of(slot)).chain(self.marks(slot).importer())
    }

    pub fn is_holder(&self, node: usize, slot: u16) -> bool {
        self.holders_of(slot).any(|holder| holder == node)
    }

    /// Gives `slots` to `node`. Those that were another's stop moving.
    pub fn assign(&mut self, slots: &[u16], node: usize) {
        let gained: BTreeSet<_> =
            slots.iter().copied().filter(|&slot| self.owner_of(slot) != node).collect();
        self.open.retain(|slot, _| !gained.contains(slot));
        for &slot in slots {
            self.mark(slot, |marks| (marks.is_unassigned, marks.claimant) = (false, None));
        }
        if !gained.is_empty() {
            self.layout = Arc::new(self.layout.with_owner(gained, node));
            self.bump_epoch(node);
        }
    }

    /// The slots that have another owner in `new`.
    pub fn reassigned(&self, new: &Self) -> Vec<u16> {
        let (mut new_runs, mut slots) = (new.layout.slot_ranges().peekable(), Vec::new());
        for (run, owner) in self.layout.slot_ranges() {
            while let Some((new_run, new_owner)) = new_runs.peek() {
                let (first, last) =
                    (run.start().max(new_run.start()), run.end().min(new_run.end()));
                if *new_owner != owner {
                    slots.extend(*first as u16..=*last as u16);
                }
                if new_runs.next_if(|(new_run, _)| new_run.end() <= run.end()).is_none() {
                    break;
                }
            }
        }
        slots
    }

    pub fn current_epoch(&self) -> u64 {
        self.nodes.iter().map(|node| node.epoch).max().unwrap_or(0)
    }

    /// Gives `node` the highest epoch. Returns false if it had that already.
    pub fn bump_epoch(&mut self, node: usize) -> bool {
        let current = self.current_epoch();
        let is_behind = self.nodes[node].epoch < current;
        if is_behind {
            self.nodes[node].epoch = current.saturating_add(1);
        }
        is_behind
    }

    /// Every run of assigned slots with its node, in ascending order.
    pub fn assigned_ranges(&self) -> Vec<(RangeInclusive<usize>, usize)> {
        let mut ranges = Vec::new();
        for (range, node) in self.layout.slot_ranges() {
            let (mut first, last) = range.into_inner();
            let open = self.open.range(first as u16..=last as u16);
            let gaps = open.filter(|(_, marks)| marks.is_unassigned).map(|(&slot, _)| slot.into());
            for gap in gaps.chain([last + 1]) {
                ranges.extend((first < gap).then(|| (first..=gap - 1, node)));
                first = gap + 1;
            }
        }
        ranges
    }

    /// Whether keys are refused with `CLUSTERDOWN`.
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Whether a command that has reached its slot's owner needs no further look.
    pub fn is_steady(&self) -> bool {
        self.open.values().all(|marks| !marks.is_moving() && !marks.is_unassigned)
            && !self.is_down
            && !self.rules.measures_traffic()
    }

    /// Works out what follows from the layout, the marks and the rules.
    pub fn review(&mut self) {
        let count = self.layout.shards();
        self.nodes.truncate(count);
        while self.nodes.len() < count {
            // Tools expect every master to have an epoch of its own.
            let epoch = self.current_epoch().saturating_add(1);
            self.nodes.push(Node { epoch, ..Node::default() });
        }
        self.open.retain(|_, marks| {
            marks.migrating_to.take_if(|to| *to >= count);
            marks.import.take_if(|import| import.node >= count);
            marks.claimant.take_if(|node| *node >= count);
            *marks != Marks::default()
        });
        self.nodes.iter_mut().for_each(|node| node.slots = 0);
        for (slots, node) in self.assigned_ranges() {
            self.nodes[node].slots += slots.count();
        }
        let masters = || self.nodes.iter().filter(|node| node.slots > 0);
        let reachable = || masters().filter(|node| !node.is_down);
        let is_covered = reachable().map(|node| node.slots).sum::<usize>() == SLOT_COUNT;
        let has_majority = reachable().count() > masters().count() / 2;
        self.is_down = !has_majority || (self.rules.requires_full_coverage && !is_covered);
    }
}
