//! Finds a record's handle by the hash of its name, for about 9 bytes a record.
//!
//! Extendible hashing over segments of one page, which split and merge one at a time. A lone segment
//! starts with one bucket and doubles. A bucket is a cache line of tags and handles; an entry whose
//! home bucket is full goes to the next that is not.

use std::ops::Range;
use std::sync::LazyLock;

use ahash::RandomState;
use arrayvec::ArrayVec;
use bytemuck::{Pod, Zeroable};
use rand::Rng;
use wide::u8x16;

use super::records::Handle;
use crate::block::{Block, PAGE_BYTES, relocate_all};
use crate::hashing::hash_bytes;
use crate::prefetch::prefetch;

const SLOTS: usize = 12;
const MAX_BUCKETS: usize = PAGE_BYTES / size_of::<Bucket>();
const MAX_LEN: usize = capacity(MAX_BUCKETS);
/// Two segments merge once they have no more than this together.
const MERGED_LEN: usize = MAX_LEN * 5 / 8;
/// How many bits a [position](Hash::position) has. With a home, it makes a 32-bit cursor.
const POSITION_BITS: u32 = 26;

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

const fn capacity(buckets: usize) -> usize {
    buckets * SLOTS * 7 / 8
}

#[derive(Clone, Copy)]
pub struct Hash(u64);

impl Hash {
    #[inline(always)]
    pub fn of(name: &[u8]) -> Self {
        Self(hash_bytes(&*HASHER, name))
    }

    /// Zero marks an empty slot.
    #[inline(always)]
    fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }

    /// Which of a bucket's overflow counts it is in.
    #[inline(always)]
    fn lane(self) -> usize {
        (self.0 >> 16) as usize % 2
    }

    #[inline(always)]
    fn home(self, buckets: usize) -> usize {
        (self.0 >> 8) as usize % MAX_BUCKETS * buckets / MAX_BUCKETS
    }

    /// Decides the segment. The highest positions are twice as likely as the lowest, so segments
    /// split at different times and the index is equally full at any size.
    #[inline(always)]
    fn position(self) -> usize {
        let even = self.0 >> 32;
        ((even + ((even * (u64::from(u32::MAX) - even)) >> 32) / 3) >> (32 - POSITION_BITS))
            as usize
    }
}

/// The records that an index finds. It keeps no hashes, so it asks for them when it moves entries.
pub trait Names {
    fn prefetch(&self, handle: Handle);
    fn hash(&self, handle: Handle) -> Hash;
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Bucket {
    tags: [u8; SLOTS],
    /// The slots whose entries have their home elsewhere.
    guests: u16,
    /// How many entries have passed this bucket by. A count that reaches 255 stays there.
    overflows: [u8; 2],
    handles: [Handle; SLOTS],
}

impl Bucket {
    #[inline(always)]
    fn tagged(&self, tag: u8) -> u32 {
        let tags = bytemuck::cast_ref::<_, [u8x16; 4]>(self)[0];
        tags.simd_eq(u8x16::splat(tag)).to_bitmask() % (1 << SLOTS)
    }

    #[inline(always)]
    fn occupied(&self) -> u32 {
        !self.tagged(0) % (1 << SLOTS)
    }

    #[inline(always)]
    fn entries(&self, mut slots: u32) -> impl Iterator<Item = (usize, Handle)> {
        std::iter::from_fn(move || {
            let slot = slots.trailing_zeros() as usize;
            slots &= slots.wrapping_sub(1);
            Some((slot, *self.handles.get(slot)?))
        })
    }
}

#[derive(Clone)]
struct Segment {
    block: Block,
    /// It has the positions that share `depth` leading bits with `start`.
    start: u32,
    depth: u8,
    len: u16,
}

impl Segment {
    fn new(buckets: usize, start: usize, depth: u8) -> Self {
        let mut block = Block::new(buckets * size_of::<Bucket>());
        block.fill(0);
        Self { block, start: start as u32, depth, len: 0 }
    }

    #[inline(always)]
    fn buckets(&self) -> &[Bucket] {
        bytemuck::cast_slice(&self.block)
    }

    #[inline(always)]
    fn buckets_mut(&mut self) -> &mut [Bucket] {
        bytemuck::cast_slice_mut(&mut self.block)
    }

    fn positions(&self) -> Range<usize> {
        self.start as usize..self.start as usize + (1 << POSITION_BITS >> self.depth)
    }

    #[inline(always)]
    fn insert(&mut self, hash: Hash, handle: Handle) {
        self.len += 1;
        let buckets = self.buckets_mut();
        let (home, mask) = (hash.home(buckets.len()), buckets.len() - 1);
        for at in home.. {
            let bucket = &mut buckets[at & mask];
            let slot = bucket.tagged(0).trailing_zeros() as usize;
            if slot < SLOTS {
                (bucket.tags[slot], bucket.handles[slot]) = (hash.tag(), handle);
                bucket.guests |= u16::from(at != home) << slot;
                return;
            }
            bucket.overflows[hash.lane()] = bucket.overflows[hash.lane()].saturating_add(1);
        }
    }

    /// Adds the entries of each home from `first` on, until there are `count`. Returns the next home.
    #[inline]
    fn scan(&self, first: usize, count: usize, names: &impl Names, out: &mut Vec<Handle>) -> usize {
        let (buckets, mask) = (self.buckets(), self.buckets().len() - 1);
        let has_overflowed = |at: usize| buckets[at & mask].overflows != [0; 2];
        let (mut end, mut has_earlier) = (buckets.len(), has_overflowed(first + mask));
        for at in first..2 * buckets.len() {
            let bucket = &buckets[at & mask];
            // Only at either end of the homes can a guest be from outside them.
            let doubtful = if has_earlier || at >= end { bucket.guests.into() } else { 0 };
            let certain = if at < end { bucket.occupied() & !doubtful } else { 0 };
            bucket.entries(certain).for_each(|(_, handle)| {
                names.prefetch(handle);
                out.push(handle);
            });
            for (_, handle) in bucket.entries(doubtful) {
                let distance = at.wrapping_sub(names.hash(handle).home(buckets.len())) & mask;
                out.extend((first..end).contains(&at.wrapping_sub(distance)).then_some(handle));
            }
            has_earlier &= has_overflowed(at);
            end = if out.len() >= count { end.min(at + 1) } else { end };
            if at + 1 >= end && !has_overflowed(at) {
                break;
            }
        }
        end
    }

    fn drain(self, names: &impl Names, mut take: impl FnMut(Hash, Handle)) {
        const LOOKAHEAD: usize = 16;
        let mut handles = ArrayVec::<_, MAX_LEN>::new();
        for bucket in self.buckets() {
            bucket.entries(bucket.occupied()).for_each(|(_, handle)| handles.push(handle));
        }
        for (at, &handle) in handles.iter().enumerate() {
            if let Some(&ahead) = handles.get(at + LOOKAHEAD) {
                names.prefetch(ahead);
            }
            take(names.hash(handle), handle);
        }
    }
}

/// Where an entry is, until the next one is added or removed.
#[derive(Clone, Copy)]
pub struct Place {
    pub handle: Handle,
    segment: u32,
    bucket: u8,
    slot: u8,
}

#[derive(Clone, Default)]
pub struct Index {
    segments: Vec<Segment>,
    /// A segment for each value of a position's leading bits. Empty while there is only one.
    directory: Vec<u32>,
}

impl Index {
    /// An empty index that takes `len` entries with few splits.
    pub fn expecting(len: usize, names: &impl Names) -> Self {
        let buckets = (len * 8).div_ceil(SLOTS * 7).next_power_of_two().min(MAX_BUCKETS);
        let mut index = Self { segments: vec![Segment::new(buckets, 0, 0)], directory: Vec::new() };
        let mut at = 0;
        while let Some(segment) = index.segments.get(at) {
            // The slope of the curve in `Hash::position`, at the middle of the segment.
            let middle = segment.positions().start + segment.positions().len() / 2;
            let slope =
                (16.0 / 9.0 - 4.0 / 3.0 * middle as f64 / f64::from(1 << POSITION_BITS)).sqrt();
            if (len >> segment.depth) as f64 / slope > MAX_LEN as f64 && len > MAX_LEN {
                index.split(at, names);
            } else {
                at += 1;
            }
        }
        index
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.segments.first().map_or(0, |first| first.block.len()) * self.segments.len()
            + self.segments.capacity() * size_of::<Segment>()
            + self.directory.capacity() * size_of::<u32>()
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: Hash) {
        if let Some(segment) = self.segments.get(self.segment_at(hash.position())) {
            prefetch(&segment.buckets()[hash.home(segment.buckets().len())]);
        }
    }

    #[inline(always)]
    pub fn find(&self, hash: Hash, mut is_it: impl FnMut(Handle) -> bool) -> Option<Place> {
        let segment = self.segment_at(hash.position());
        let buckets = self.segments.get(segment)?.buckets();
        let home = hash.home(buckets.len());
        for at in (home..home + buckets.len()).map(|at| at & (buckets.len() - 1)) {
            let bucket = &buckets[at];
            for (slot, handle) in bucket.entries(bucket.tagged(hash.tag())) {
                if is_it(handle) {
                    let (segment, bucket, slot) = (segment as u32, at as u8, slot as u8);
                    return Some(Place { handle, segment, bucket, slot });
                }
            }
            if bucket.overflows[hash.lane()] == 0 {
                break;
            }
        }
        None
    }

    #[inline]
    pub fn place_of(&self, hash: Hash, handle: Handle) -> Place {
        self.find(hash, |other| other == handle).expect("every record is in the index")
    }

    #[inline]
    pub fn set(&mut self, place: Place, handle: Handle) {
        let buckets = self.segments[place.segment as usize].buckets_mut();
        buckets[usize::from(place.bucket)].handles[usize::from(place.slot)] = handle;
    }

    #[inline]
    pub fn insert(&mut self, hash: Hash, handle: Handle, names: &impl Names) {
        loop {
            let at = self.segment_at(hash.position());
            match self.segments.get_mut(at) {
                Some(segment) if usize::from(segment.len) < capacity(segment.buckets().len()) => {
                    return segment.insert(hash, handle);
                }
                _ => self.grow(at, names),
            }
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: Hash, place: Place, names: &impl Names) {
        let segment = &mut self.segments[place.segment as usize];
        segment.len -= 1;
        let (len, buckets) = (usize::from(segment.len), segment.buckets_mut());
        let mut at = hash.home(buckets.len());
        while at != usize::from(place.bucket) {
            let count = &mut buckets[at].overflows[hash.lane()];
            *count -= u8::from(*count < u8::MAX);
            at = (at + 1) & (buckets.len() - 1);
        }
        buckets[at].tags[usize::from(place.slot)] = 0;
        buckets[at].guests &= !(1 << place.slot);
        if len * MAX_BUCKETS <= MERGED_LEN / 2 * buckets.len() {
            self.shrink(place.segment as usize, names);
        }
    }

    /// Tries `N` slots at random, and returns the handles in them. So every entry is as likely as any
    /// other, and the cache misses overlap.
    #[inline(always)]
    pub fn sample<const N: usize>(&self, rng: &mut impl Rng) -> ([Handle; N], usize) {
        let slots: [_; N] = std::array::from_fn(|_| {
            let scaled = u128::from(rng.next_u64()) * self.segments.len() as u128;
            let buckets = self.segments[(scaled >> 64) as usize].buckets();
            let slot = (((scaled as u64) >> 32) as usize * buckets.len() * SLOTS) >> 32;
            prefetch(&buckets[slot / SLOTS]);
            (&buckets[slot / SLOTS], slot % SLOTS)
        });
        let (mut handles, mut len) = ([0; N], 0);
        for (bucket, slot) in slots {
            handles[len] = bucket.handles[slot];
            len += usize::from(bucket.tags[slot] != 0);
        }
        (handles, len)
    }

    pub fn relocate(&mut self) {
        relocate_all(&mut self.segments, |segment| segment.block.relocate());
        relocate_all(&mut self.directory, |_| {});
    }

    /// One step of a scan, which starts and ends with cursor 0. Finds about `count` handles, and
    /// returns them with the next cursor.
    ///
    /// A cursor is a home, and the middle of the range of positions in which all lower homes are done.
    /// Both follow from an entry's hash alone, so one that is there throughout is met however the
    /// segments change.
    pub fn scan(&self, cursor: u64, count: usize, names: &impl Names) -> (Vec<Handle>, usize) {
        const END: usize = 1 << POSITION_BITS;
        let mut handles = Vec::with_capacity(count.min(MAX_LEN) + 2 * SLOTS);
        let (mut home, middle) = (cursor as usize / END % MAX_BUCKETS, cursor as usize % END);
        let reach = 1 << (middle | END).trailing_zeros();
        let (mut start, mut end) = (middle.saturating_sub(reach), middle + reach);
        while start < END
            && let Some(segment) = self.segments.get(self.segment_at(start))
        {
            end = end.min(segment.positions().end);
            if handles.len() >= count {
                return (handles, home * END + start.midpoint(end));
            }
            let scale = MAX_BUCKETS / segment.buckets().len();
            home = segment.scan(home / scale, count, names, &mut handles) * scale % MAX_BUCKETS;
            if home == 0 {
                (start, end) = (end, end + (1 << end.trailing_zeros()));
            }
        }
        (handles, 0)
    }

    #[inline(always)]
    fn segment_at(&self, position: usize) -> usize {
        let entry = (position * self.directory.len()) >> POSITION_BITS;
        self.directory.get(entry).map_or(0, |&segment| segment as usize)
    }

    #[cold]
    fn grow(&mut self, at: usize, names: &impl Names) {
        match self.segments.get(at).map(|segment| segment.buckets().len()) {
            None => self.segments = vec![Segment::new(1, 0, 0)],
            Some(MAX_BUCKETS) => self.split(at, names),
            Some(buckets) => self.resize(2 * buckets, names),
        }
    }

    fn resize(&mut self, buckets: usize, names: &impl Names) {
        let lone = &mut self.segments[0];
        let old = std::mem::replace(lone, Segment::new(buckets, 0, 0));
        old.drain(names, |hash, handle| lone.insert(hash, handle));
    }

    fn split(&mut self, at: usize, names: &impl Names) {
        let (positions, depth) = (self.segments[at].positions(), self.segments[at].depth + 1);
        let middle = positions.start + positions.len() / 2;
        if self.directory.len() < 1 << depth {
            let doubled = |entry: usize| self.directory.get(entry / 2).copied().unwrap_or(0);
            self.directory = (0..1 << depth).map(doubled).collect();
        }
        let mut halves =
            [positions.start, middle].map(|start| Segment::new(MAX_BUCKETS, start, depth));
        self.segments.swap_remove(at).drain(names, |hash, handle| {
            halves[usize::from(hash.position() >= middle)].insert(hash, handle);
        });
        self.segments.extend(halves);
        let last = self.segments.len() - 1;
        [at, last - 1, last].into_iter().for_each(|at| self.point_to(at));
    }

    fn shrink(&mut self, at: usize, names: &impl Names) {
        let segment = &self.segments[at];
        if segment.depth == 0 {
            if segment.buckets().len() > 1 {
                self.resize(segment.buckets().len() / 2, names);
            }
            return;
        }
        let other = self.segment_at(segment.positions().start ^ segment.positions().len());
        let twin = &self.segments[other];
        if twin.depth != segment.depth || usize::from(twin.len + segment.len) > MERGED_LEN {
            return;
        }
        let start = segment.start.min(twin.start) as usize;
        let mut merged = Segment::new(MAX_BUCKETS, start, segment.depth - 1);
        for gone in [at.max(other), at.min(other)] {
            self.segments
                .swap_remove(gone)
                .drain(names, |hash, handle| merged.insert(hash, handle));
        }
        self.segments.push(merged);
        let last = self.segments.len() - 1;
        [at.min(last), other.min(last), last].into_iter().for_each(|at| self.point_to(at));
        if self.segments.capacity() > 3 * self.segments.len() {
            self.segments.shrink_to_fit();
            let depth = self.segments.iter().map(|segment| segment.depth).max().unwrap_or(0);
            let step = self.directory.len() >> depth;
            self.directory = self.directory.iter().copied().step_by(step).collect();
        }
    }

    fn point_to(&mut self, at: usize) {
        let Range { start, end } = self.segments[at].positions();
        let [start, end] =
            [start, end].map(|bound| (bound * self.directory.len()) >> POSITION_BITS);
        self.directory[start..end].fill(at as u32);
    }
}
