//! Which shard a key belongs to.
//!
//! A key goes by its longest reserved prefix if it has one, and otherwise by its hash slot.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use proto::{SLOT_COUNT, key_slot};

/// A shard's number fits a byte.
pub const MAX_SHARDS: usize = 256;

/// The keys that a shard asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// An even share of the slots.
    Share,
    /// These slots, all below [`SLOT_COUNT`].
    Slots(Vec<RangeInclusive<usize>>),
    /// The keys that start with any of these, none of them empty, and no slots.
    Prefixes(Vec<Vec<u8>>),
}

/// Why claims do not give every key exactly one shard.
#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("every shard is reserved by a prefix, so none is left for the other keys")]
    AllReserved,
    #[error("slot {slot} is given to shard {first} and again to shard {second}")]
    Overlap { slot: usize, first: u8, second: u8 },
    #[error("slots {first} to {last} are given to no shard")]
    Gap { first: usize, last: usize },
    #[error("shard {0} has no slots; once one shard names its slots, all must")]
    Unnamed(usize),
}

/// The shape of the keyspace, fixed at start-up.
pub struct Layout {
    shards: usize,
    databases: usize,
    slot_owners: Box<[u8; SLOT_COUNT]>,
    /// The same as runs.
    slot_ranges: Vec<(RangeInclusive<usize>, usize)>,
    /// By first byte, then longest first. Empty if no shard is reserved.
    reservations: Vec<Vec<Reservation>>,
}

struct Reservation {
    prefix: Vec<u8>,
    shards: Vec<u8>,
}

impl Layout {
    /// `claims` has one for each shard.
    pub fn new(claims: &[Claim], databases: usize) -> Result<Self, LayoutError> {
        assert!((1..=MAX_SHARDS).contains(&claims.len()));
        let sharing: Vec<_> = (0..claims.len()).filter(|&n| claims[n] == Claim::Share).collect();
        let slot_owners = if claims.iter().any(|claim| matches!(claim, Claim::Slots(_))) {
            let owners = named_slots(claims)?;
            sharing.first().map_or(Ok(owners), |&shard| Err(LayoutError::Unnamed(shard)))?
        } else {
            even_slots(&sharing)?
        };
        let mut end = 0;
        let runs = slot_owners.chunk_by(PartialEq::eq).map(|run| {
            end += run.len();
            (end - run.len()..=end - 1, usize::from(run[0]))
        });
        let (slot_ranges, reservations) = (runs.collect(), reserve(claims));
        Ok(Self { shards: claims.len(), databases, slot_owners, slot_ranges, reservations })
    }

    /// Every shard with an even share of the slots.
    pub fn even(shards: usize, databases: usize) -> Self {
        Self::new(&vec![Claim::Share; shards], databases).expect("even shares cover every slot")
    }

    #[inline]
    pub fn shards(&self) -> usize {
        self.shards
    }

    pub fn databases(&self) -> usize {
        self.databases
    }

    #[inline]
    pub fn shard_of(&self, key: &[u8]) -> usize {
        if self.shards == 1 {
            return 0;
        }
        if !self.reservations.is_empty()
            && let Some(shard) = self.reserved_for(key)
        {
            return shard;
        }
        self.owner_of(key_slot(key))
    }

    #[inline]
    pub fn owner_of(&self, slot: u16) -> usize {
        usize::from(self.slot_owners[usize::from(slot)])
    }

    /// Every run of slots with its shard, in ascending order.
    pub fn slot_ranges(&self) -> impl Iterator<Item = (RangeInclusive<usize>, usize)> {
        self.slot_ranges.iter().cloned()
    }

    #[inline(never)]
    fn reserved_for(&self, key: &[u8]) -> Option<usize> {
        let candidates = &self.reservations[usize::from(*key.first()?)];
        let reservation = candidates.iter().find(|candidate| key.starts_with(&candidate.prefix))?;
        Some(usize::from(match &reservation.shards[..] {
            [only] => *only,
            several => several[usize::from(key_slot(key)) * several.len() / SLOT_COUNT],
        }))
    }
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

fn reserve(claims: &[Claim]) -> Vec<Vec<Reservation>> {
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
