//! Shares memory out: the total among the shards, and what is left over to the clients.
//!
//! A config stores only what was asked for: a total, and some shards' own limits. The other shards
//! split the rest evenly, the first few taking one byte more, so the limits add up to exactly the
//! total. That split is stable: when a shard leaves it with its share, the others keep theirs.

use shard::observe::Class;
use shard::{Policy, Settings};
use strum::{Display, EnumString, VariantArray};

use super::kinds::{KB, MB, display, parse_memory, with_unit};
use super::values::Amount;
use super::{Config, Conflict, INHERIT, Key};

const MIN_AUTO_CLIENT_BUDGET: u64 = 64 * MB;
/// Any less could close the connection that would put it right.
const MIN_CLIENT_BUDGET: u64 = 128 * KB;

/// `shard-rebalance`: which shards lend memory to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Lending {
    /// Those that are not shown as nodes, and have no limit, policy or reservation of their own.
    Auto,
    /// Those that have no limit of their own.
    Yes,
    No,
}

pub fn total_key() -> Key {
    Key::known("maxmemory")
}

fn limit_key(shard: usize) -> Key {
    Key::known(&format!("shard.{shard}.maxmemory"))
}

impl Config {
    /// Whether `import-mode` is on, or a client's import has the same effect.
    pub fn is_importing(&self) -> bool {
        self.import_mode || self.importer.is_some()
    }

    /// What each shard runs with.
    pub fn shard_settings(&self) -> Vec<Settings> {
        let mut shards = self.own_settings();
        let possible_bytes = self.system_memory().max(Settings::default().possible_bytes);
        let is_published = self.notified.intersects(Class::KEYSPACE | Class::KEYEVENT);
        for (number, shard) in shards.iter_mut().enumerate() {
            shard.possible_bytes = possible_bytes;
            shard.unprobed_bytes /= self.shards;
            shard.max_string_bytes = self.proto_max_bulk_len.min(possible_bytes);
            shard.notified = if is_published { self.notified } else { Class::empty() };
            shard.max_tracked_keys = match self.max_tracked_keys {
                0 => usize::MAX,
                total => total / self.shards + usize::from(number < total % self.shards),
            };
        }
        if let Some(total) = self.total() {
            let rest = total - shards.iter().filter_map(|shard| shard.maxmemory).sum::<u64>();
            let sharing: Vec<_> = shards.iter_mut().filter(|s| s.maxmemory.is_none()).collect();
            let count = sharing.len() as u64;
            for (shard, rank) in sharing.into_iter().zip(0..) {
                shard.maxmemory = Some(rest / count + u64::from(rank < rest % count));
            }
            let lenders = self.lenders();
            lenders.iter().for_each(|&number| shards[number].lends = lenders.len() > 1);
        }
        if self.is_importing() && self.master.is_none() {
            for shard in &mut shards {
                shard.is_importing = true;
                shard.policy = Policy::Noeviction;
            }
        }
        shards
    }

    /// The sum of the shards' limits, or 0 if any shard has none.
    pub fn maxmemory(&self) -> u64 {
        let sum_of_own = || self.own_settings().iter().map(|shard| shard.maxmemory).sum();
        self.total().or_else(sum_of_own).unwrap_or(0)
    }

    /// The shards that pool their shares of the total.
    fn lenders(&self) -> Vec<usize> {
        let own = self.own_settings();
        let is_set_apart = |shard: usize| {
            self.shard_port(shard).is_some()
                || self.prefixes(shard).is_some()
                || self.reserved_databases(shard).is_some()
                || !self.inherits(Key::known(&format!("shard.{shard}.maxmemory-policy")))
        };
        let lends = |&shard: &usize| match self.lending {
            Lending::Auto => !is_set_apart(shard),
            Lending::Yes => true,
            Lending::No => false,
        };
        (0..own.len()).filter(|&shard| own[shard].maxmemory.is_none()).filter(lends).collect()
    }

    /// The cgroup limit or RAM, whichever is less.
    pub fn system_memory(&self) -> u64 {
        self.machine.memory
    }

    /// The bytes that all clients' buffers together may hold, if that is limited.
    pub fn client_memory_budget(&self) -> Option<u64> {
        let Some(amount) = self.client_memory else {
            let spare = self.system_memory().saturating_sub(self.maxmemory());
            return Some((spare / 4).max(MIN_AUTO_CLIENT_BUDGET));
        };
        let bytes = amount.of(self.maxmemory());
        (bytes > 0).then_some(bytes.max(MIN_CLIENT_BUDGET))
    }

    fn total(&self) -> Option<u64> {
        Some(self.total.of(self.system_memory())).filter(|bytes| *bytes > 0)
    }

    pub(super) fn check_budgets(&self) -> Result<(), Conflict> {
        let limits = self.own_settings().into_iter().map(|shard| shard.maxmemory).enumerate();
        let own: Vec<_> = limits.filter_map(|(shard, limit)| Some((shard, limit?))).collect();
        let mut sum = 0_u64;
        for &(shard, limit) in &own {
            sum = sum.checked_add(limit).ok_or_else(|| too_large(shard))?;
        }
        let Some(total) = self.total() else { return Ok(()) };
        let sharing = self.shards - own.len();
        let problem = match sharing {
            _ if sum > total => format!("{} more than", with_unit(sum - total)),
            0 if sum < total => format!(
                "with no other shard to take the rest, {} less than",
                with_unit(total - sum)
            ),
            1.. if sum == total => format!("which leaves nothing for the other {sharing} out of"),
            _ => return Ok(()),
        };
        let terms: Vec<_> = own
            .iter()
            .map(|(shard, limit)| format!("{} (shard {shard})", with_unit(*limit)))
            .collect();
        let (terms, sum, total) = (terms.join(" + "), with_unit(sum), with_unit(total));
        let reason = format!(
            "the shards' own limits do not add up: {terms} = {sum}, {problem} maxmemory {total}"
        );
        Err(Conflict { key: total_key(), reason })
    }

    /// After a cluster's nodes were added or removed, moves the total so that the others keep their
    /// limits: no key moves to a new node by itself. That gets the share that they have. A total
    /// that is a percentage of the system's memory stands.
    pub(super) fn keep_node_limits(&mut self, before: &Self) {
        let (true, Amount::Bytes(1..)) = (self.cluster_enabled, self.total) else { return };
        let old = before.shard_settings();
        let old_limit = |node: usize| old.get(node).and_then(|settings| settings.maxmemory);
        let sharer = (0..before.shards).rfind(|&node| before.inherits(limit_key(node)));
        let share = sharer.and_then(old_limit).unwrap_or(before.maxmemory() / before.shards as u64);
        let limit = |node| {
            let own = self.own.get(&(node, "maxmemory")).and_then(|text| parse_memory(text));
            own.or(old_limit(node)).unwrap_or(share)
        };
        self.total = Amount::Bytes((0..self.shards).map(limit).fold(0, u64::saturating_add));
    }

    /// After `changes` were applied to `before`, moves the total so that a change to one shard's
    /// limit leaves the other shards as they were. A total that is among the changes stands.
    pub(super) fn follow_shard_limits(
        &mut self,
        before: &Self,
        changes: &[(Key, &[u8])],
    ) -> Result<(), Conflict> {
        let change_to = |key| changes.iter().find(|change| change.0 == key).map(|change| change.1);
        if before.maxmemory() == 0 || change_to(total_key()).is_some() {
            return Ok(());
        }
        let own = self.own_settings();
        let old: Vec<_> = before.shard_settings().iter().map(|shard| shard.maxmemory).collect();
        let mut limits = old.clone();
        for (shard, limit) in limits.iter_mut().enumerate() {
            if change_to(limit_key(shard)).is_some_and(|text| !text.eq_ignore_ascii_case(INHERIT)) {
                *limit = own[shard].maxmemory;
            }
        }
        let sharing: Vec<_> = (0..self.shards).filter(|&i| own[i].maxmemory.is_none()).collect();

        if limits.contains(&None) {
            // With an unlimited shard there is no total, so the others' shares become their own.
            self.total = Amount::Bytes(0);
            for (shard, limit) in limits.into_iter().enumerate() {
                if let (key, Some(limit)) = (limit_key(shard), limit) {
                    self.set(key, &display(limit.max(1)))
                        .map_err(|reason| Conflict { key, reason })?;
                }
            }
            return Ok(());
        }
        // Own limits that use up the whole total are refused, so sharers keep at least a byte.
        let shares_nothing = !sharing.is_empty() && sharing.iter().all(|&i| limits[i] == Some(0));
        let mut total = u64::from(shares_nothing);
        for (shard, limit) in limits.into_iter().flatten().enumerate() {
            total = total.checked_add(limit).ok_or_else(|| too_large(shard))?;
        }
        if total != before.maxmemory() || (self.total().is_none() && !sharing.is_empty()) {
            self.total = Amount::Bytes(total);
        }
        Ok(())
    }
}

fn too_large(shard: usize) -> Conflict {
    let reason = format!("the shards' limits add up to more than {} bytes", u64::MAX);
    Conflict { key: limit_key(shard), reason }
}
