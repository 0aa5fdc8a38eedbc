//! Walking the table in steps while it changes.
//!
//! A scan goes through ranges of positions in order, and through each range by tag. A key's
//! position and tag never change, so whatever splits, merges or shuffles between steps, a key that
//! stays is visited. A split or merge of the range under way may repeat some.

use super::resize::MAX_DEPTH;
use super::{Hash, Table, span};
use crate::store::slab::Handle;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScanCursor {
    first_position: u32,
    depth: u8,
    /// Lower tags of the range are done.
    tag: u8,
}

impl ScanCursor {
    /// Zero for the start, and never more than 37 bits.
    pub fn to_bits(self) -> u64 {
        if self == Self::default() {
            return 0;
        }
        // A leading one marks how many bits of position follow.
        let range = (1 << u32::BITS | u64::from(self.first_position)) / span(self.depth);
        range << 8 | u64::from(self.tag)
    }

    /// Any number makes some cursor, since clients send what they like.
    pub fn from_bits(bits: u64) -> Self {
        let range = ((bits >> 8) % (2 << MAX_DEPTH)).max(1);
        let depth = range.ilog2() as u8;
        Self { first_position: (range * span(depth)) as u32, depth, tag: bits as u8 }
    }
}

impl Table {
    /// Visits about `wanted` entries of one segment. Returns where to go on, unless at the end.
    pub fn scan(
        &self,
        mut cursor: ScanCursor,
        wanted: usize,
        mut visit: impl FnMut(Handle),
    ) -> Option<ScanCursor> {
        let number = self.segment_at(cursor.first_position);
        let info = self.segments[number];
        if cursor.tag == 0 {
            (cursor.first_position, cursor.depth) = (info.first_position, info.depth);
        }
        cursor.depth = cursor.depth.max(info.depth);

        let tags = wanted.saturating_mul(256).div_ceil(usize::from(info.len).max(1));
        let last_tag = cursor.tag.saturating_add(tags.clamp(1, 256).saturating_sub(1) as u8);
        for bucket in self.segment(number) {
            bucket.tagged_between(cursor.tag, last_tag).for_each(|slot| visit(bucket.handle(slot)));
        }

        if let Some(tag) = last_tag.checked_add(1) {
            return Some(ScanCursor { tag, ..cursor });
        }
        let next = u64::from(cursor.first_position) + span(cursor.depth);
        Some(ScanCursor { first_position: next.try_into().ok()?, tag: 0, ..cursor })
    }
}

/// The positions that a pass over whole segments has covered, which are the lowest. Unlike a
/// [`ScanCursor`], it tells exactly which keys those are.
#[derive(Clone, Copy, Default)]
pub struct Coverage {
    end: u64,
}

impl Coverage {
    pub fn includes(self, hash: Hash) -> bool {
        u64::from(hash.position()) < self.end
    }

    pub fn is_whole(self) -> bool {
        self.end > u32::MAX.into()
    }
}

impl Table {
    /// The segment of the first position that is not covered, and the coverage with that segment.
    pub fn segment_beyond(&self, coverage: Coverage) -> Option<(usize, Coverage)> {
        let number = self.segment_at(coverage.end.try_into().ok()?);
        let info = self.segments[number];
        Some((number, Coverage { end: u64::from(info.first_position) + span(info.depth) }))
    }
}
