//! Memory limits during a change of layout, and whether the keys will fit afterwards.

use std::collections::BTreeSet;

use super::Layout;
use crate::settings::{Settings, Victims};
use crate::store::TABLE_BYTES_PER_KEY;
use crate::value::Value;
use crate::{Shard, Walk};

impl Layout {
    /// What each of the first `count` shards runs with at present, given what is `wanted` of those
    /// that stay.
    ///
    /// While keys move, the shards that give or take any pool their limits. A shard would otherwise
    /// evict what it is about to give away.
    pub fn settings(&self, wanted: &[Settings], count: usize) -> Vec<Settings> {
        let spare = Settings { maxmemory: None, lends: false, ..wanted[0] };
        let mut all = wanted.to_vec();
        all.resize(count, spare);
        let routes = self.routes().filter(|_| self.is_moving());
        let involved: BTreeSet<_> = routes.flat_map(<[usize; 2]>::from).collect();
        let has_limit = |&shard: &usize| wanted.get(shard).is_none_or(|it| it.maxmemory.is_some());
        let are_limited = involved.iter().all(has_limit);
        for &shard in &involved {
            let limit = are_limited.then(|| all[shard].maxmemory.unwrap_or(0));
            (all[shard].maxmemory, all[shard].lends) = (limit, are_limited);
        }
        // A shard that is leaving treats its keys as the shard that takes them would.
        for (giver, taker) in self.routes().filter(|&(giver, _)| giver >= wanted.len()) {
            all[giver].policy = all[taker].policy;
            all[giver].compresses = all[taker].compresses;
        }
        all
    }
}

/// Adds up the keys that each shard will have and may not evict.
pub struct Sizing {
    moving: Layout,
    next: Vec<Settings>,
    /// The shards whose limits are at risk: each is one shard, or all that lend.
    groups: Vec<Vec<usize>>,
    pinned_bytes: Vec<u64>,
}

/// Keys that may not be evicted, and are more than the limit of the shards that would get them.
#[derive(Debug, PartialEq, Eq)]
pub struct Misfit {
    pub shards: Vec<usize>,
    pub bytes: u64,
    pub limit: u64,
}

impl Sizing {
    /// For a change that is `planned`, between shards with these settings. A compressed value is
    /// expanded as it moves, so it takes more room unless its new shard compresses it again.
    pub fn new(
        planned: &Layout,
        present: &[Settings],
        next: Vec<Settings>,
        has_compressed_values: bool,
    ) -> Self {
        let lenders = |of: &[Settings]| Vec::from_iter((0..of.len()).filter(|&n| of[n].lends));
        let own_limits = (0..next.len()).filter(|&n| !next[n].lends).map(|n| vec![n]);
        let sum = |of: &[Settings], group: &[usize]| {
            group.iter().map(|&n| of[n].maxmemory).sum::<Option<u64>>()
        };
        let is_at_risk = |group: &Vec<usize>| {
            let taking = planned.routes().filter(|(_, taker)| group.contains(taker));
            let givers: Vec<_> = taking.map(|(giver, _)| giver).collect();
            let stays_in_pool = next[group[0]].lends
                && givers.iter().all(|&giver| present[giver].lends)
                && sum(&next, group) >= sum(present, &lenders(present));
            let may_grow = has_compressed_values && group.iter().any(|&n| !next[n].compresses);
            !givers.is_empty()
                && (may_grow || !stays_in_pool)
                && sum(&next, group).is_some()
                && group.iter().any(|&n| next[n].policy.victims() != Victims::All)
        };
        let groups = own_limits.chain([lenders(&next)]).filter(|group| !group.is_empty());
        let groups = groups.filter(is_at_risk).collect();
        Self { moving: planned.moving(), pinned_bytes: vec![0; next.len()], next, groups }
    }

    /// The shards whose keys must be counted. Mostly there are none.
    pub fn shards(&self) -> BTreeSet<usize> {
        let at_risk = || self.groups.iter().flatten().copied();
        let routes = self.moving.routes().filter(|&(_, taker)| at_risk().any(|it| it == taker));
        routes.map(|(giver, _)| giver).chain(at_risk()).collect()
    }

    /// Counts a few more keys of `shard`. Returns false once the walk is at its end.
    pub fn count_step(&mut self, shard: &Shard, walk: &mut Walk) -> bool {
        shard.walk_step(walk, |db, entry| {
            let taker = self.moving.shard_of(db, entry.key);
            if !self.next[taker].policy.victims().includes(entry.deadline) {
                let stays_raw = taker != shard.number() && !self.next[taker].compresses;
                let growth = match entry.value {
                    Value::Compressed(value) if stays_raw => value.saved_bytes(),
                    _ => 0,
                };
                self.pinned_bytes[taker] += (entry.bytes + growth + TABLE_BYTES_PER_KEY) as u64;
            }
        })
    }

    pub fn misfit(self) -> Option<Misfit> {
        self.groups.into_iter().find_map(|shards| {
            let bytes = shards.iter().map(|&n| self.pinned_bytes[n]).sum();
            let limit = shards.iter().filter_map(|&n| self.next[n].maxmemory).sum();
            (bytes > limit).then_some(Misfit { shards, bytes, limit })
        })
    }
}
