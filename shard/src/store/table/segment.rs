//! Placing entries within one segment.
//!
//! An entry lives in one of two buckets, and its tag alone leads from either to the other. So
//! entries can be shuffled without reading their records.

use super::bucket::{Bucket, SLOTS};
use crate::store::slab::Handle;

pub const BUCKETS: usize = 64;
pub const CAPACITY: usize = BUCKETS * SLOTS;

pub type Segment = [Bucket; BUCKETS];

/// What the table holds of one key.
#[derive(Clone, Copy)]
pub struct Occupant {
    pub tag: u8,
    pub handle: Handle,
    /// The deadline, or a lower bound on it.
    pub deadline: Option<u64>,
}

impl Occupant {
    pub fn of(bucket: &Bucket, slot: usize, base: u64) -> Self {
        let deadline = bucket.bound(base).filter(|_| bucket.volatile().contains(slot));
        Self { tag: bucket.tag(slot), handle: bucket.handle(slot), deadline }
    }

    #[inline(always)]
    fn settle(self, bucket: &mut Bucket, slot: usize, base: u64) {
        bucket.fill(slot, self.tag, self.handle);
        bucket.set_deadline(slot, self.deadline, base);
    }
}

#[inline(always)]
pub fn other_bucket(bucket: usize, tag: u8) -> usize {
    (bucket ^ usize::from(tag >> 2 | u8::from(tag < 4))) % BUCKETS
}

/// Puts `occupant` in the emptier of its two buckets, or says that there is no room.
#[inline]
pub fn place(segment: &mut Segment, home: usize, occupant: Occupant, base: u64) -> bool {
    let choices = [home, other_bucket(home, occupant.tag)];
    let [first, second] = choices.map(|bucket| segment[bucket].vacant());
    let (bucket, mut vacant) =
        if first.len() >= second.len() { (choices[0], first) } else { (choices[1], second) };
    let room = vacant.next().map(|slot| (bucket, slot));
    let Some((bucket, slot)) = room.or_else(|| displace(segment, choices, base)) else {
        return false;
    };
    occupant.settle(&mut segment[bucket], slot, base);
    true
}

/// Frees a slot in one of two full buckets by moving its entry to that entry's other bucket.
#[cold]
fn displace(segment: &mut Segment, full: [usize; 2], base: u64) -> Option<(usize, usize)> {
    for bucket in full {
        for slot in 0..SLOTS {
            let occupant = Occupant::of(&segment[bucket], slot, base);
            let refuge = &mut segment[other_bucket(bucket, occupant.tag)];
            if let Some(vacant) = refuge.vacant().next() {
                occupant.settle(refuge, vacant, base);
                return Some((bucket, slot));
            }
        }
    }
    None
}
