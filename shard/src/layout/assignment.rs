//! What the shards' claims give each of them.
//!
//! A key goes by its database if that is reserved, then by its longest reserved prefix if it has
//! one, and otherwise by its hash slot.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use proto::{SLOT_COUNT, key_slot};

use super::MAX_SHARDS;

/// The keys that a shard asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// An even share of the slots.
    Share,
    /// These slots, all below [`SLOT_COUNT`].
    Slots(Vec<RangeInclusive<usize>>),
    /// The keys that start with any of these, none of them empty, and no slots.
    Prefixes(Vec<Vec<u8>>),
    /// All the keys of these databases, and no slots.
    Databases(Vec<usize>),
}

/// Why claims do not give every key exactly one shard.
#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("every shard is reserved, so none is left for the other keys")]
    AllReserved,
    #[error("slot {slot} is given to shard {first} and again to shard {second}")]
    Overlap { slot: usize, first: u8, second: u8 },
    #[error("slots {first} to {last} are given to no shard")]
    Gap { first: usize, last: usize },
    #[error("shard {0} has no slots; once one shard names its slots, all must")]
    Unnamed(usize),
    #[error("there is no database {db}: the databases are numbered 0 to {last}")]
    NoDatabase { shard: usize, db: usize, last: usize },
}

#[derive(Clone)]
pub(super) struct Assignment {
    pub shards: usize,
    slot_owners: Box<[u8; SLOT_COUNT]>,
    /// The owners of the slots again, as runs.
    pub slot_ranges: Vec<(RangeInclusive<usize>, usize)>,
    /// By first byte, then longest first. Empty if no prefix is reserved.
    prefixes: Vec<Vec<Reservation>>,
    databases: BTreeMap<usize, Vec<u8>>,
}

#[derive(Clone)]
struct Reservation {
    prefix: Vec<u8>,
    shards: Vec<u8>,
}

impl Assignment {
    pub fn new(claims: &[Claim], databases: usize) -> Result<Self, LayoutError> {
        assert!((1..=MAX_SHARDS).contains(&claims.len()));
        let sharing: Vec<_> = (0..claims.len()).filter(|&n| claims[n] == Claim::Share).collect();
        let slot_owners = if claims.iter().any(|claim| matches!(claim, Claim::Slots(_))) {
            let owners = named_slots(claims)?;
            sharing.first().map_or(Ok(owners), |&shard| Err(LayoutError::Unnamed(shard)))?
        } else {
            even_slots(&sharing)?
        };
        let (slot_ranges, prefixes) = (runs(&slot_owners), reserve_prefixes(claims));
        let databases = reserve_databases(claims, databases)?;
        Ok(Self { shards: claims.len(), slot_owners, slot_ranges, prefixes, databases })
    }

    pub fn give(&mut self, slots: impl IntoIterator<Item = u16>, shard: usize) {
        slots.into_iter().for_each(|slot| self.slot_owners[usize::from(slot)] = shard as u8);
        self.slot_ranges = runs(&self.slot_owners);
    }

    pub fn has_reservations(&self) -> bool {
        !(self.prefixes.is_empty() && self.databases.is_empty())
    }

    #[inline(never)]
    pub fn shard_of(&self, db: usize, key: &[u8]) -> usize {
        match self.reserved_for(db, key) {
            Some([only]) => usize::from(*only),
            reserved => self.pick(reserved, key_slot(key)),
        }
    }

    #[inline]
    pub fn owner_of(&self, slot: u16) -> usize {
        usize::from(self.slot_owners[usize::from(slot)])
    }

    pub fn routes_alike(&self, first: usize, second: usize) -> bool {
        self.databases.get(&first) == self.databases.get(&second)
    }

    pub fn reserves_same_databases(&self, other: &Self) -> bool {
        self.databases == other.databases
    }

    /// One of each set of databases that both assignments route alike.
    pub fn distinct_databases(&self, other: &Self, databases: usize) -> Vec<usize> {
        let groups = |db| (self.databases.get(&db), other.databases.get(&db));
        let unreserved = (0..databases).find(|&db| groups(db) == (None, None));
        let candidates = self.databases.keys().chain(other.databases.keys()).copied();
        let mut seen = BTreeSet::new();
        candidates.chain(unreserved).filter(|&db| seen.insert(groups(db))).collect()
    }

    /// Each shard that would give keys on the way to `next`, with one that would take them.
    pub fn routes_to(&self, next: &Self, databases: usize) -> BTreeSet<(usize, usize)> {
        // Every key is routed like one of these names with some slot.
        let reservations = || self.prefixes.iter().chain(&next.prefixes).flatten();
        let names = || reservations().map(|it| &it.prefix[..]).chain([&b""[..]]);
        let kinds: BTreeSet<_> = (self.distinct_databases(next, databases).into_iter())
            .flat_map(|db| names().map(move |name| (db, name)))
            .map(|(db, name)| (self.reserved_for(db, name), next.reserved_for(db, name)))
            .collect();
        let routes = kinds.into_iter().flat_map(|(from, to)| {
            (0..SLOT_COUNT as u16).map(move |slot| (self.pick(from, slot), next.pick(to, slot)))
        });
        let mut distinct = BTreeSet::new();
        distinct.extend(routes.filter(|(giver, taker)| giver != taker));
        distinct
    }

    #[inline]
    fn reserved_for(&self, db: usize, key: &[u8]) -> Option<&[u8]> {
        if let Some(shards) = self.databases.get(&db) {
            return Some(shards);
        }
        let candidates = self.prefixes.get(usize::from(*key.first()?))?;
        Some(&candidates.iter().find(|candidate| key.starts_with(&candidate.prefix))?.shards)
    }

    /// Shards with the same reservation split its keys by slot.
    #[inline]
    fn pick(&self, reserved: Option<&[u8]>, slot: u16) -> usize {
        match reserved {
            Some(shards) => usize::from(shards[usize::from(slot) * shards.len() / SLOT_COUNT]),
            None => self.owner_of(slot),
        }
    }
}

fn runs(slot_owners: &[u8; SLOT_COUNT]) -> Vec<(RangeInclusive<usize>, usize)> {
    let mut end = 0;
    let runs = slot_owners.chunk_by(PartialEq::eq).map(|run| {
        end += run.len();
        (end - run.len()..=end - 1, usize::from(run[0]))
    });
    runs.collect()
}

/// Contiguous ranges, cut where `redis-cli --cluster create` cuts them.
fn even_slots(shards: &[usize]) -> Result<Box<[u8; SLOT_COUNT]>, LayoutError> {
    let (&first, others) = shards.split_first().ok_or(LayoutError::AllReserved)?;
    let mut owners = Box::new([first as u8; SLOT_COUNT]);
    let per_shard = SLOT_COUNT as f32 / shards.len() as f32;
    let mut cursor = 0.0;
    for &shard in others {
        let start = (cursor + per_shard - 1.0).round() as usize + 1;
        owners[start..].fill(shard as u8);
        cursor += per_shard;
    }
    Ok(owners)
}

fn named_slots(claims: &[Claim]) -> Result<Box<[u8; SLOT_COUNT]>, LayoutError> {
    let mut owners = vec![None; SLOT_COUNT];
    for (claim, second) in claims.iter().zip(0..=u8::MAX) {
        let Claim::Slots(ranges) = claim else { continue };
        for slot in ranges.iter().cloned().flatten() {
            if let Some(first) = owners[slot].replace(second) {
                return Err(LayoutError::Overlap { slot, first, second });
            }
        }
    }
    if let Some(first) = owners.iter().position(Option::is_none) {
        let len = owners[first..].iter().take_while(|owner| owner.is_none()).count();
        return Err(LayoutError::Gap { first, last: first + len - 1 });
    }
    Ok(Box::new(std::array::from_fn(|slot| owners[slot].unwrap_or_default())))
}

fn reserve_databases(
    claims: &[Claim],
    databases: usize,
) -> Result<BTreeMap<usize, Vec<u8>>, LayoutError> {
    let mut reserved = BTreeMap::<_, Vec<u8>>::new();
    for (claim, shard) in claims.iter().zip(0..=u8::MAX) {
        let Claim::Databases(numbers) = claim else { continue };
        for db in BTreeSet::from_iter(numbers.iter().copied()) {
            if db >= databases {
                return Err(LayoutError::NoDatabase {
                    shard: shard.into(),
                    db,
                    last: databases - 1,
                });
            }
            reserved.entry(db).or_default().push(shard);
        }
    }
    Ok(reserved)
}

fn reserve_prefixes(claims: &[Claim]) -> Vec<Vec<Reservation>> {
    let mut longest_first = BTreeMap::<_, Vec<u8>>::new();
    for (claim, shard) in claims.iter().zip(0..=u8::MAX) {
        let Claim::Prefixes(prefixes) = claim else { continue };
        for prefix in prefixes {
            longest_first.entry((Reverse(prefix.len()), prefix)).or_default().push(shard);
        }
    }
    let mut by_first_byte = Vec::new();
    for ((_, prefix), mut shards) in longest_first {
        shards.dedup();
        by_first_byte.resize_with(1 << u8::BITS, Vec::new);
        by_first_byte[usize::from(prefix[0])].push(Reservation { prefix: prefix.clone(), shards });
    }
    by_first_byte
}
