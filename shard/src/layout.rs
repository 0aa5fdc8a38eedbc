//! Which shard a key belongs to.

use std::ops::RangeInclusive;

use proto::{SLOT_COUNT, key_slot};

/// A shard's number fits a byte.
pub const MAX_SHARDS: usize = 256;

/// The shape of the keyspace, fixed at start-up.
pub struct Layout {
    shards: usize,
    databases: usize,
    slot_owners: Box<[u8; SLOT_COUNT]>,
}

impl Layout {
    /// Even, contiguous ranges of slots, cut where `redis-cli --cluster create` cuts them.
    pub fn even(shards: usize, databases: usize) -> Self {
        assert!((1..=MAX_SHARDS).contains(&shards));
        let mut slot_owners = Box::new([0; SLOT_COUNT]);
        let per_shard = SLOT_COUNT as f32 / shards as f32;
        let mut cursor = 0.0;
        for shard in 1..shards {
            let first = (cursor + per_shard - 1.0).round() as usize + 1;
            slot_owners[first..].fill(shard as u8);
            cursor += per_shard;
        }
        Self { shards, databases, slot_owners }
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
        usize::from(self.slot_owners[usize::from(key_slot(key))])
    }

    /// The slots that a shard owns, as ascending ranges.
    pub fn slots_of(&self, shard: usize) -> impl Iterator<Item = RangeInclusive<usize>> {
        let mut end = 0;
        self.slot_owners.chunk_by(PartialEq::eq).filter_map(move |run| {
            end += run.len();
            (usize::from(run[0]) == shard).then(|| end - run.len()..=end - 1)
        })
    }
}
