//! What a server would make of a snapshot: the check to run before a migration.
//!
//! Every key is loaded and measured. Only a sample of them stays, which is enough to tell what the
//! tables take and how the values compress, so a snapshot may be larger than the machine's memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use anyhow::{Result, ensure};
use shard::{Settings, Victims};

use crate::offline::{Shards, Trial};
use crate::peer::Server;
use crate::snapshot::{SavedKey, Snapshot};
use crate::traffic::{Sample, fingerprint, outgrown};
use crate::{Op, Progress, Request};

const LARGEST_KEYS: usize = 10;
/// The part of larger files that stays in memory.
const SAMPLED_FILE_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LargeKey {
    pub bytes: u64,
    pub name: Vec<u8>,
    pub db: u16,
    pub shard: usize,
    pub type_name: &'static str,
}

/// The keys of one shard.
#[derive(Clone, Debug, Default)]
pub struct Holding {
    pub keys: u64,
    /// Those with a deadline.
    pub volatile_keys: u64,
    /// With the tables.
    pub used_memory: u64,
    key_bytes: u64,
    volatile_bytes: u64,
    sampled_bytes: u64,
    /// The smallest of them comes out first.
    largest: BinaryHeap<Reverse<LargeKey>>,
}

pub struct Inventory {
    pub server: Server,
    pub shards: Vec<Holding>,
    /// Left out, as their time had passed when the snapshot was taken.
    pub expired_keys: u64,
    /// In more than one file, and counted once.
    pub repeated_keys: u64,
    /// How many keys could not be loaded, for each reason.
    pub unloadable: BTreeMap<String, u64>,
    /// How many times smaller the values would be, and the memory that this would save.
    pub compression: Option<(f64, u64)>,
}

/// Shards that share a limit, and whose keys are more than that.
pub struct Overflow {
    pub shards: Vec<usize>,
    pub limit: u64,
    pub used_memory: u64,
    /// About how many keys would be evicted as they are loaded.
    pub evicted_keys: u64,
    /// What would still be over the limit then, so that writes are refused.
    pub stuck_bytes: u64,
    /// The largest keys that each exceed the limit alone.
    pub oversized: Vec<LargeKey>,
}

impl Inventory {
    /// Only the server and the layout of `trial` count. Without a `sample`, one is chosen.
    pub fn take(
        snapshots: &[Snapshot],
        trial: &Trial,
        sample: Option<Sample>,
        allowance: u64,
        progress: Progress,
    ) -> Result<Self> {
        let file_bytes: u64 = snapshots.iter().map(|snapshot| snapshot.file_bytes).sum();
        let affordable =
            Sample::new(SAMPLED_FILE_BYTES.min(allowance / 16) as f64 / file_bytes as f64);
        let sample = sample.or(affordable).unwrap_or(Sample::ALL);
        let count = trial.shards.len();
        let unlimited = Trial { shards: vec![Settings::default(); count], ..trial.clone() };
        let start_ms = snapshots.iter().map(|snapshot| snapshot.taken_at_ms).min().unwrap_or(0);
        let mut shards = unlimited.build(count, sample, start_ms);
        let mut inventory = Self {
            server: trial.server,
            shards: vec![Holding::default(); count],
            expired_keys: 0,
            repeated_keys: 0,
            unloadable: BTreeMap::new(),
            compression: None,
        };
        for snapshot in snapshots {
            let foreign = snapshot.read(progress, |key| {
                inventory.add(&key, snapshot.taken_at_ms, sample, &mut shards)?;
                ensure!(shards.real_bytes() <= allowance, outgrown(allowance));
                Ok(())
            })?;
            for (kind, keys) in foreign {
                *inventory
                    .unloadable
                    .entry(format!("of the type {kind}, which slotcache lacks"))
                    .or_default() += keys;
            }
        }
        shards.settle(0);
        for (number, holding) in inventory.shards.iter_mut().enumerate() {
            let tables =
                shards.used_memory(number).saturating_sub(sample.whole_of(holding.sampled_bytes));
            holding.used_memory = holding.key_bytes + tables;
        }
        inventory.repeated_keys = sample.whole_of(inventory.repeated_keys);
        ensure!(
            inventory.repeated_keys == 0 || sample == Sample::ALL,
            "about {} keys are in more than one of the files; give one snapshot for each master",
            inventory.repeated_keys
        );
        Ok(Self { compression: shards.estimate_compression(), ..inventory })
    }

    fn add(
        &mut self,
        key: &SavedKey,
        now_ms: u64,
        sample: Sample,
        shards: &mut Shards,
    ) -> Result<()> {
        let Some(request) = key.to_request(now_ms)? else {
            self.expired_keys += 1;
            return Ok(());
        };
        let (db, databases) = (request.db, shards.layout().databases());
        if key.db >= databases {
            let reason = format!("in database {db}, where the last is {}", databases - 1);
            *self.unloadable.entry(reason).or_default() += 1;
            return Ok(());
        }
        let number = shards.layout().shard_of(key.db, key.name);
        if shards.measure(number, db, key.name).is_some() {
            self.repeated_keys += 1;
            return Ok(());
        }
        shards.serve(number, key.name, &request, 0);
        let Some((type_name, bytes)) = shards.measure(number, db, key.name) else {
            self.expired_keys += 1;
            return Ok(());
        };
        let holding = &mut self.shards[number];
        holding.keys += 1;
        holding.key_bytes += bytes;
        if key.deadline.is_some() {
            holding.volatile_keys += 1;
            holding.volatile_bytes += bytes;
        }
        if holding.largest.len() < LARGEST_KEYS
            || holding.largest.peek().is_some_and(|it| it.0.bytes < bytes)
        {
            holding.largest.push(Reverse(LargeKey {
                bytes,
                name: key.name.into(),
                db,
                shard: number,
                type_name,
            }));
            if holding.largest.len() > LARGEST_KEYS {
                holding.largest.pop();
            }
        }
        if sample.has(fingerprint(db, key.name)) {
            holding.sampled_bytes += bytes;
        } else {
            shards.serve(number, key.name, &Request::new(Op::Delete, db, 0), 0);
            shards.balance(number);
        }
        Ok(())
    }

    pub fn keys(&self) -> u64 {
        self.shards.iter().map(|holding| holding.keys).sum()
    }

    pub fn used_memory(&self) -> u64 {
        self.shards.iter().map(|holding| holding.used_memory).sum()
    }

    /// The largest first.
    pub fn largest_keys(&self) -> Vec<LargeKey> {
        self.largest_of(&Vec::from_iter(0..self.shards.len()))
    }

    fn largest_of(&self, shards: &[usize]) -> Vec<LargeKey> {
        let all: BTreeSet<_> = shards.iter().flat_map(|&it| &self.shards[it].largest).collect();
        all.into_iter().take(LARGEST_KEYS).map(|key| key.0.clone()).collect()
    }

    /// What does not fit the limits of `trial`.
    pub fn overflows(&self, trial: &Trial) -> Vec<Overflow> {
        let lends =
            |&number: &usize| trial.shards[number].lends && self.server == Server::Slotcache;
        let (pool, alone): (Vec<_>, Vec<_>) = (0..self.shards.len()).partition(lends);
        let groups = [pool].into_iter().chain(alone.into_iter().map(|number| vec![number]));
        groups.filter_map(|shards| self.overflow(shards, &trial.shards)).collect()
    }

    fn overflow(&self, shards: Vec<usize>, settings: &[Settings]) -> Option<Overflow> {
        let limit: u64 = shards.iter().map(|&it| settings[it].maxmemory).sum::<Option<_>>()?;
        let used_memory: u64 = shards.iter().map(|&it| self.shards[it].used_memory).sum();
        let excess = used_memory.checked_sub(limit).filter(|&bytes| bytes > 0)?;
        let (mut keys, mut bytes) = (0.0, 0.0);
        for &number in &shards {
            let holding = &self.shards[number];
            let (its_keys, its_bytes) = match settings[number].policy.victims() {
                Victims::All => (holding.keys, holding.key_bytes),
                Victims::Volatile => (holding.volatile_keys, holding.volatile_bytes),
                Victims::None => (0, 0),
            };
            keys += its_keys as f64;
            bytes +=
                its_bytes as f64 * holding.used_memory as f64 / holding.key_bytes.max(1) as f64;
        }
        let mut oversized = self.largest_of(&shards);
        oversized.retain(|key| key.bytes > limit);
        // Those go first, and may be all that has to.
        let freed = (oversized.iter().map(|key| key.bytes as f64).sum::<f64>()).min(bytes);
        let first_keys = (oversized.len() as f64).min(keys);
        let rest = ((excess as f64 - freed) / (bytes - freed).max(1.0)).clamp(0.0, 1.0);
        let evicted_keys = (first_keys + (keys - first_keys) * rest).ceil() as u64;
        let stuck_bytes = excess.saturating_sub(bytes.ceil() as u64);
        Some(Overflow { shards, limit, used_memory, evicted_keys, stuck_bytes, oversized })
    }
}
