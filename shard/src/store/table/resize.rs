//! Splitting and merging segments.

use super::due::NEVER;
use super::segment::{self, CAPACITY, Occupant};
use super::{Hash, SEGMENT_BYTES, SegmentInfo, Table, span};
use crate::store::slab::Handle;

/// Siblings merge when together they fill half a segment, far from splitting again.
const MERGE_AT_LEN: usize = CAPACITY / 2;
/// Deep enough for every handle there can be. A scan cursor has room for no more.
pub(super) const MAX_DEPTH: u8 = 28;

impl Table {
    /// Whether `keys` more are sure to split no segment. Only a small table is searched for that.
    #[inline]
    pub fn takes_without_growing(&self, keys: usize) -> bool {
        const SURE_TO_FIT: usize = CAPACITY * 9 / 10;
        self.segments.len() <= 4
            && self.segments.iter().all(|info| usize::from(info.len) + keys <= SURE_TO_FIT)
    }

    /// Gives the upper half of a segment's positions to a new segment. Entries keep their bucket
    /// and slot.
    pub fn split(&mut self, lower: usize, hash_of: impl Fn(Handle) -> Hash) {
        let mut info = self.segments[lower];
        assert!(info.depth < MAX_DEPTH, "a keyed hash cannot collide this much");
        if info.depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
            self.deepest = 0;
        }
        info.depth += 1;
        if info.depth == self.depth {
            self.deepest += 2;
        }
        let middle = info.first_position + span(info.depth) as u32;

        let mut halves = [*self.segment(lower); 2];
        for (place, handle) in self.segment_entries(lower) {
            let stays = hash_of(handle).position() < middle;
            halves[usize::from(stays)][place.bucket()].clear(place.slot());
        }

        let upper = self.segments.len();
        self.segments.push(info);
        self.arena.grow_to(self.segments.len() * SEGMENT_BYTES);
        self.due.fit(self.segments.len());
        let bound = self.due.get(lower);
        self.install(lower, info, &halves[0], bound);
        self.install(upper, SegmentInfo { first_position: middle, ..info }, &halves[1], bound);
    }

    /// Merges a segment with its sibling for as long as both are sparse.
    #[inline]
    pub fn tidy(&mut self, mut number: usize) {
        while usize::from(self.segments[number].len) <= MERGE_AT_LEN / 2 {
            let position = self.segments[number].first_position;
            if !self.merge(number) {
                break;
            }
            number = self.segment_at(position);
        }
    }

    fn merge(&mut self, number: usize) -> bool {
        let info = self.segments[number];
        if info.depth == 0 {
            return false;
        }
        let sibling = self.segment_at(info.first_position ^ span(info.depth) as u32);
        let theirs = self.segments[sibling];
        if theirs.depth != info.depth || usize::from(info.len + theirs.len) > MERGE_AT_LEN {
            return false;
        }
        let mut merged = *self.segment(sibling);
        for (place, _) in self.segment_entries(number) {
            let bucket = &self.segment(number)[place.bucket()];
            let occupant = Occupant::of(bucket, place.slot(), info.base);
            if !segment::place(&mut merged, place.bucket(), occupant, theirs.base) {
                return false;
            }
        }

        let first_position = info.first_position.min(theirs.first_position);
        let parent = SegmentInfo { first_position, depth: info.depth - 1, ..theirs };
        let bound = self.due.get(number).min(self.due.get(sibling));
        self.install(number.min(sibling), parent, &merged, bound);
        self.discard(number.max(sibling));
        if info.depth == self.depth {
            self.deepest -= 2;
            self.shrink_directory();
        }
        true
    }

    /// Keeps the segments dense by moving the last one into the gap.
    fn discard(&mut self, number: usize) {
        let last = self.segments.len() - 1;
        if number != last {
            let contents = *self.segment(last);
            self.install(number, self.segments[last], &contents, self.due.get(last));
        }
        self.due.set(last, NEVER);
        self.segments.pop();
        self.due.fit(last);
        // Several at a time, since each release is a system call.
        const RELEASED_TOGETHER: usize = 16;
        if last.is_multiple_of(RELEASED_TOGETHER) {
            self.arena.release(last * SEGMENT_BYTES..(last + RELEASED_TOGETHER) * SEGMENT_BYTES);
        }
    }

    fn shrink_directory(&mut self) {
        if self.deepest == 0 {
            self.directory = self.directory.iter().copied().step_by(2).collect();
            self.depth -= 1;
            self.deepest = self.segments.iter().filter(|info| info.depth == self.depth).count();
        }
    }

    /// Makes `contents` segment `number`, holding the positions that `info` names.
    fn install(
        &mut self,
        number: usize,
        info: SegmentInfo,
        contents: &segment::Segment,
        bound: u64,
    ) {
        let len = contents.iter().map(|bucket| bucket.occupied().len() as u16).sum();
        let volatile = contents.iter().map(|bucket| bucket.volatile().len() as u16).sum();
        *self.segment_mut(number) = *contents;
        self.segments[number] = SegmentInfo { len, volatile, ..info };
        self.due.set(number, if volatile == 0 { NEVER } else { bound });
        let first = self.directory_index(info.first_position);
        self.directory[first..][..1 << (self.depth - info.depth)].fill(number as u32);
    }
}
