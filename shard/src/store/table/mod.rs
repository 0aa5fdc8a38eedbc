//! The hash table: from a key's hash to the handle of its record.
//!
//! It is extendible hashing over 4 KiB segments of 64 cache-line buckets, 12 slots each. The top
//! bits of a hash are a position, and a directory maps ranges of positions to segments. A full
//! segment splits its range in two and sparse siblings merge, so growth never stalls or doubles
//! memory. Positions are skewed so that segments do not all split at the same key count. They
//! split at 95% and run about 66% full on average, which is 64 / 12 / 0.66 = 8.1 bytes a key.
//!
//! The table also knows where deadlines are: see [`expiry`].

mod bucket;
mod due;
mod expiry;
mod resize;
mod scan;
mod segment;

use rand::{Rng, RngExt};

use self::bucket::Bucket;
use self::due::{DueTree, NEVER};
pub use self::scan::{Coverage, ScanCursor};
pub use self::segment::BUCKETS;
use self::segment::{CAPACITY, Occupant, Segment, other_bucket};
use super::arena::Arena;
use super::slab::Handle;
use crate::prefetch::prefetch;

pub const SEGMENT_BYTES: usize = size_of::<Segment>();
/// The directory and the deadline tree grow by doubling. Each segment pays its share in advance,
/// so that a doubling never takes a shard past its limit.
const INDEX_BYTES_PER_SEGMENT: usize = 56;
const SPLIT_AT_LEN: usize = CAPACITY * 95 / 100;

const _: () = assert!(SEGMENT_BYTES == 4096);

/// About what the table takes for each key, at any size.
pub const TABLE_BYTES_PER_KEY: usize = 8;

/// A key's hash.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hash(pub u64);

impl Hash {
    /// Monotonic in the top bits, and twice as dense at one end of the range as at the other.
    #[inline(always)]
    fn position(self) -> u32 {
        let uniform = self.0 >> 32;
        let bulge = (uniform * (u64::from(u32::MAX) - uniform)) >> 32;
        // A third, without a division.
        (uniform + ((bulge * 0x5555_5555) >> 32)) as u32
    }

    #[inline(always)]
    fn tag(self) -> u8 {
        ((self.0 >> 8) as u8).max(1)
    }

    #[inline(always)]
    fn buckets(self) -> [usize; 2] {
        let home = self.0 as usize % BUCKETS;
        [home, other_bucket(home, self.tag())]
    }
}

/// One slot of the table. Any insertion or [`Table::tidy`] may move its occupant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    segment: u32,
    bucket: u8,
    slot: u8,
}

impl Place {
    #[inline(always)]
    pub fn new(segment: usize, bucket: usize, slot: usize) -> Self {
        Self { segment: segment as u32, bucket: bucket as u8, slot: slot as u8 }
    }

    #[inline(always)]
    pub fn segment(self) -> usize {
        self.segment as usize
    }

    #[inline(always)]
    fn bucket(self) -> usize {
        usize::from(self.bucket) % BUCKETS
    }

    #[inline(always)]
    fn slot(self) -> usize {
        usize::from(self.slot)
    }
}

/// The two buckets that a key can be in.
#[derive(Clone, Copy)]
pub struct Probe<'a> {
    buckets: [&'a Bucket; 2],
    /// Their first slots.
    places: [Place; 2],
    tag: u8,
}

impl Probe<'_> {
    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch(self.buckets[0]);
        prefetch(self.buckets[1]);
    }

    /// The entries whose tag matches.
    #[inline(always)]
    pub fn matches(&self) -> impl Iterator<Item = (Place, Handle)> {
        let [first, second] = self.buckets.map(|bucket| bucket.matching(self.tag));
        first.then(second).map(|(is_second, slot)| {
            let which = usize::from(is_second);
            (Place { slot: slot as u8, ..self.places[which] }, self.buckets[which].handle(slot))
        })
    }
}

#[derive(Clone, Copy, Default)]
struct SegmentInfo {
    /// The segment holds the positions that share their top `depth` bits with this one.
    first_position: u32,
    depth: u8,
    len: u16,
    volatile: u16,
    /// The time from which its buckets count their deadline bounds.
    base: u64,
}

pub struct Table {
    /// The segments, dense and in no order.
    arena: Arena,
    segments: Vec<SegmentInfo>,
    /// A segment number for each value of a position's top `depth` bits.
    directory: Vec<u32>,
    depth: u8,
    /// How many segments have the directory's depth. It halves when none does.
    deepest: usize,
    due: DueTree,
    len: usize,
    volatile: usize,
}

impl Table {
    pub fn new(now: u64) -> Self {
        let mut arena = Arena::default();
        arena.grow_to(SEGMENT_BYTES);
        Self {
            arena,
            segments: vec![SegmentInfo { base: now, ..SegmentInfo::default() }],
            directory: vec![0],
            depth: 0,
            deepest: 1,
            due: DueTree::default(),
            len: 0,
            volatile: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn volatile_len(&self) -> usize {
        self.volatile
    }

    pub fn segment_count(&self) -> usize {
        self.segments.len()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        let index_bytes = size_of_val(&self.directory[..]) + self.due.bytes();
        self.segments.len() * (SEGMENT_BYTES + size_of::<SegmentInfo>())
            + index_bytes.max(self.segments.len() * INDEX_BYTES_PER_SEGMENT)
    }

    /// Where to look for a hash. This reads only the directory.
    #[inline(always)]
    pub fn probe(&self, hash: Hash) -> Probe<'_> {
        let (number, [first, second]) = (self.segment_at(hash.position()), hash.buckets());
        let segment = self.segment(number);
        let places = [Place::new(number, first, 0), Place::new(number, second, 0)];
        Probe { buckets: [&segment[first], &segment[second]], places, tag: hash.tag() }
    }

    /// Adds an entry, unless its segment has to be [split](Self::split) first.
    #[inline]
    pub fn try_insert(&mut self, hash: Hash, handle: Handle, deadline: Option<u64>) -> bool {
        let number = self.segment_at(hash.position());
        let info = self.segments[number];
        let occupant = Occupant { tag: hash.tag(), handle, deadline };
        if usize::from(info.len) >= SPLIT_AT_LEN
            || !segment::place(self.segment_mut(number), hash.buckets()[0], occupant, info.base)
        {
            return false;
        }
        self.segments[number].len += 1;
        self.len += 1;
        self.count_deadline(number, false, deadline);
        true
    }

    /// Points an entry at a new record, or notes its new deadline.
    #[inline]
    pub fn update(&mut self, place: Place, handle: Handle, deadline: Option<u64>) {
        let base = self.segments[place.segment()].base;
        let bucket = self.bucket_mut(place);
        let was_volatile = bucket.volatile().contains(place.slot());
        bucket.set_handle(place.slot(), handle);
        bucket.set_deadline(place.slot(), deadline, base);
        self.count_deadline(place.segment(), was_volatile, deadline);
    }

    /// Leaves every other entry in its place. [`tidy`](Self::tidy) the segment afterwards.
    #[inline]
    pub fn remove(&mut self, place: Place) {
        let bucket = self.bucket_mut(place);
        let was_volatile = bucket.volatile().contains(place.slot());
        bucket.clear(place.slot());
        self.segments[place.segment()].len -= 1;
        self.len -= 1;
        self.count_deadline(place.segment(), was_volatile, None);
    }

    /// What is at `place` now, which may be anything if the table has changed.
    #[inline(always)]
    pub fn occupant(&self, place: Place) -> Option<Handle> {
        self.segments.get(place.segment())?;
        let bucket = &self.segment(place.segment())[place.bucket()];
        bucket.is_occupied(place.slot()).then(|| bucket.handle(place.slot()))
    }

    /// A uniformly random slot. Merging keeps a fair share of them occupied, except that a lone
    /// segment may be nearly empty, so that one is asked for an occupied slot.
    pub fn random_place(&self, rng: &mut impl Rng) -> Place {
        if self.segments.len() == 1
            && self.len < BUCKETS
            && let Some((place, _)) = self.segment_entries(0).nth(rng.random_range(0..=self.len))
        {
            return place;
        }
        let segment = rng.random_range(0..self.segments.len());
        Place::new(segment, rng.random_range(0..BUCKETS), rng.random_range(0..bucket::SLOTS))
    }

    /// The entries of one bucket: all of them, or those with a deadline.
    #[inline]
    pub fn bucket_entries(
        &self,
        segment: usize,
        bucket: usize,
        volatile_only: bool,
    ) -> impl Iterator<Item = (Place, Handle)> {
        let line = &self.segment(segment)[bucket];
        let slots = if volatile_only { line.volatile() } else { line.occupied() };
        slots.map(move |slot| (Place::new(segment, bucket, slot), line.handle(slot)))
    }

    #[inline]
    pub fn prefetch_bucket(&self, segment: usize, bucket: usize) {
        prefetch(&self.segment(segment)[bucket]);
    }

    pub fn segment_entries(&self, segment: usize) -> impl Iterator<Item = (Place, Handle)> {
        (0..BUCKETS).flat_map(move |bucket| self.bucket_entries(segment, bucket, false))
    }

    #[inline(always)]
    fn count_deadline(&mut self, number: usize, was_volatile: bool, deadline: Option<u64>) {
        let info = &mut self.segments[number];
        if was_volatile {
            info.volatile -= 1;
            self.volatile -= 1;
        }
        if let Some(deadline) = deadline {
            info.volatile += 1;
            self.volatile += 1;
            self.due.lower(number, deadline);
        } else if was_volatile && info.volatile == 0 {
            self.due.set(number, NEVER);
        }
    }

    #[inline(always)]
    pub fn segment_of(&self, hash: Hash) -> usize {
        self.segment_at(hash.position())
    }

    #[inline(always)]
    fn segment_at(&self, position: u32) -> usize {
        self.directory[self.directory_index(position)] as usize
    }

    #[inline(always)]
    fn directory_index(&self, position: u32) -> usize {
        (position as usize) << self.depth >> u32::BITS
    }

    #[inline(always)]
    fn segment(&self, number: usize) -> &Segment {
        bytemuck::from_bytes(self.arena.get(number * SEGMENT_BYTES, SEGMENT_BYTES))
    }

    #[inline(always)]
    fn segment_mut(&mut self, number: usize) -> &mut Segment {
        bytemuck::from_bytes_mut(self.arena.get_mut(number * SEGMENT_BYTES, SEGMENT_BYTES))
    }

    #[inline(always)]
    fn bucket_mut(&mut self, place: Place) -> &mut Bucket {
        &mut self.segment_mut(place.segment())[place.bucket()]
    }
}

/// How many positions a segment of this depth holds.
fn span(depth: u8) -> u64 {
    1 << u32::BITS >> depth
}
