//! Finding deadlines without reading records.
//!
//! Each bucket notes which slots have a deadline and a lower bound on the earliest; a tree holds
//! the same bound for each segment. Bounds are lowered as deadlines are set and raised only by a
//! sweep, so a stale one costs a wasted visit and never hides an expired key.

use super::bucket::EXACT_OFFSET_MS;
use super::due::NEVER;
use super::{BUCKETS, Place, Table};
use crate::store::slab::Handle;

impl Table {
    /// No deadline is earlier than this.
    #[inline]
    pub fn earliest_deadline(&self) -> Option<u64> {
        Some(self.due.earliest()).filter(|&bound| bound != NEVER)
    }

    /// A segment that may hold a deadline before `now`. The most overdue goes first.
    pub fn due_segment(&self, now: u64) -> Option<usize> {
        self.due.first_before(now.min(self.due.earliest().saturating_add(1)), 0)
    }

    /// The first segment from `start` on that holds a deadline, wrapping around.
    pub fn volatile_segment_from(&self, start: usize) -> Option<usize> {
        self.due.first_before(NEVER, start).or_else(|| self.due.first_before(NEVER, 0))
    }

    /// Collects the entries of a segment whose deadline is before `now` into `expired`, which the
    /// caller must then remove, and tightens the bounds for the rest.
    pub fn sweep(
        &mut self,
        number: usize,
        now: u64,
        prefetch: impl Fn(Handle),
        deadline_of: impl Fn(Handle) -> u64,
        expired: &mut Vec<(Place, Handle)>,
    ) {
        let old_base = self.segments[number].base;
        // Bounds near `now` must be exact, or one that was rounded down would stay due for ever.
        let is_recent = (old_base + 1..old_base + EXACT_OFFSET_MS / 2).contains(&now);
        let base = if is_recent { old_base } else { now.saturating_sub(1) };
        self.segments[number].base = base;
        let segment = self.segment_mut(number);

        for bucket in
            segment.iter().filter(|bucket| bucket.bound(old_base).is_some_and(|at| at < now))
        {
            bucket.volatile().for_each(|slot| prefetch(bucket.handle(slot)));
        }
        let mut earliest = NEVER;
        for (index, bucket) in (0..BUCKETS).zip(segment) {
            let Some(mut bound) = bucket.bound(old_base) else { continue };
            if bound < now {
                bound = NEVER;
                for slot in bucket.volatile() {
                    match deadline_of(bucket.handle(slot)) {
                        deadline if deadline < now => {
                            expired.push((Place::new(number, index, slot), bucket.handle(slot)));
                        }
                        deadline => bound = bound.min(deadline),
                    }
                }
            }
            bucket.set_bound(bound, base);
            earliest = earliest.min(bound);
        }
        self.due.set(number, earliest);
    }

    /// Panics unless the summaries cover an entry with this deadline.
    pub fn audit_deadline(&self, place: Place, deadline: Option<u64>) {
        let bucket = &self.segment(place.segment())[place.bucket()];
        assert_eq!(bucket.volatile().contains(place.slot()), deadline.is_some());
        if let Some(deadline) = deadline {
            assert!(bucket.bound(self.segments[place.segment()].base) <= Some(deadline));
            assert!(self.due.get(place.segment()) <= deadline);
            assert!(self.due.earliest() <= deadline);
        }
    }
}
