//! The members of a large set, hash or sorted set.
//!
//! ```text
//! name ──▶ index ──▶ handle ──▶ record, in a page
//! rank ──▶ tree  ──────┘
//! ```
//!
//! Each member is one [record](records), and its type's [`Format`] says where the name is in that.
//! The [index] finds records by name. Those that have a key, which is a sorted set's score or a
//! field's deadline, are also in the [tree]. The records alone are the whole value, so they are all
//! that a snapshot shares.

mod index;
mod leaf;
mod page;
mod records;
mod tree;

use std::marker::PhantomData;
use std::ops::Range;

use arrayvec::ArrayVec;
use either::Either::{Left, Right};
use rand::Rng;

use self::index::{Hash, Index, Place};
pub use self::page::Prefix;
pub use self::records::{Handle, Records};
use self::tree::{Entry, Keys, Tree};
use super::{Collection, Kind, Upkeep, View};
use crate::hashing::are_equal;

/// Handles reach 64 GB. This leaves room for the write that takes a collection past it.
pub const MAX_BYTES: usize = 56 << 30;
/// Holes may take this many bytes and this share of the records before each write closes some.
const URGENT_HOLES: (usize, usize) = (256, 2);
/// Holes may take this many bytes and this share of the records before background work closes them.
const TOLERATED_HOLES: (usize, usize) = (4 << 10, 8);

/// How one type lays out its records.
pub trait Format: Clone + Default + Send + Sync + 'static {
    const KIND: Kind;
    const ENCODING: &'static str;
    /// Whether records with equal keys are ordered by name. Otherwise they are in any order.
    const TIES_GO_BY_NAME: bool = false;

    fn name(record: &[u8]) -> &[u8];

    /// What the record is ordered by. One without a key has no rank.
    fn key(record: &[u8]) -> Option<u64>;
}

/// Records, as the index and the tree read them.
struct Reader<'a, F>(&'a Records, PhantomData<F>);

#[inline(always)]
fn reader<F>(records: &Records) -> Reader<'_, F> {
    Reader(records, PhantomData)
}

impl<F: Format> index::Names for Reader<'_, F> {
    #[inline(always)]
    fn prefetch(&self, handle: Handle) {
        self.0.prefetch(handle);
    }

    #[inline(always)]
    fn hash(&self, handle: Handle) -> Hash {
        Hash::of(self.name(handle))
    }
}

impl<F: Format> Keys for Reader<'_, F> {
    const TIES_GO_BY_NAME: bool = F::TIES_GO_BY_NAME;

    #[inline(always)]
    fn key(&self, handle: Handle) -> u64 {
        F::key(self.0.get(handle)).unwrap_or_default()
    }

    #[inline(always)]
    fn name(&self, handle: Handle) -> &[u8] {
        F::name(self.0.get(handle))
    }
}

/// What a search for a name found. It is good until the next change.
#[derive(Clone, Copy)]
pub struct Slot {
    hash: Hash,
    place: Option<Place>,
}

#[derive(Clone, Default)]
pub struct Members<F> {
    records: Records,
    index: Index,
    /// Absent while no record has a key.
    tree: Option<Box<Tree>>,
    format: PhantomData<F>,
}

impl<F: Format> Collection for Members<F> {
    const KIND: Kind = F::KIND;
    const ENCODING: &'static str = F::ENCODING;

    #[inline]
    fn heap_bytes(&self) -> usize {
        let tree_bytes = self.tree.as_ref().map_or(0, |tree| tree.heap_bytes());
        self.records.heap_bytes() + self.index.heap_bytes() + tree_bytes
    }

    fn is_spent(&self) -> bool {
        self.len() == 0
    }
}

impl<F: Format> Upkeep for Members<F> {
    #[inline]
    fn is_fragmented(&self) -> bool {
        self.records.has_holes_over(TOLERATED_HOLES.0, TOLERATED_HOLES.1)
    }

    /// Emptying a page that a snapshot shares would free nothing, so that waits for a later write.
    fn compact(&mut self) -> bool {
        const BATCHES: usize = 4;
        (0..BATCHES).all(|_| {
            let goes_on = self.is_fragmented() && !self.records.is_sparse_page_shared();
            if goes_on {
                self.move_some();
            }
            goes_on
        })
    }

    fn relocate(&mut self) {
        self.records.relocate();
        self.index.relocate();
        self.tree = self.tree.take().map(|tree| tree.relocated());
    }

    fn audit(&self) {
        self.records.audit();
        let mut keyed = Vec::new();
        for (handle, record) in self.records.iter() {
            let (slot, _) = self.find(F::name(record));
            assert_eq!(slot.place.map(|place| place.handle), Some(handle));
            keyed.extend(F::key(record).map(|key| {
                (key, F::TIES_GO_BY_NAME.then(|| F::name(record)), handle, self.rank(slot))
            }));
        }
        keyed.sort_unstable();
        assert!(keyed.iter().map(|(.., rank)| *rank).eq((0..self.ranked_len()).map(Some)));
        assert_eq!(self.index.scan(0, usize::MAX, &reader::<F>(&self.records)).0.len(), self.len());
    }
}

impl<F: Format> Members<F> {
    /// With room for `len` members of at least `bytes` each.
    pub fn expecting(len: usize, bytes: usize) -> Self {
        let records = Records::expecting(len * (1 + bytes));
        Self { index: Index::expecting(len, &reader::<F>(&records)), records, ..Self::default() }
    }

    /// The same records in a format that gives each a key. `sorted` has them all, in order.
    pub fn with_order<G>(self, sorted: &[(u64, Handle)]) -> Members<G> {
        let tree = (!sorted.is_empty()).then(|| Box::new(Tree::of(sorted)));
        Members { records: self.records, index: self.index, tree, format: PhantomData }
    }

    #[inline]
    pub fn records(&self) -> &Records {
        &self.records
    }

    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "that is `is_spent`")]
    pub fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.records.iter().map(|(_, record)| record)
    }

    /// Where the member of this name is or belongs, and its record if it has one.
    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> (Slot, Option<&[u8]>) {
        let (hash, mut record) = (Hash::of(name), &[][..]);
        let place = self.index.find(hash, |handle| {
            record = self.records.get(handle);
            are_equal(F::name(record), name)
        });
        (Slot { hash, place }, place.map(|_| record))
    }

    #[inline]
    pub fn record(&self, name: &[u8]) -> Option<&[u8]> {
        self.find(name).1
    }

    /// Every member is as likely as any other. There must be one.
    #[inline]
    pub fn random(&self, rng: &mut impl Rng) -> (Handle, &[u8]) {
        loop {
            if let ([handle, ..], 1..) = self.index.sample::<3>(rng) {
                return (handle, self.records.get(handle));
            }
        }
    }

    /// Any number of [`random`](Self::random) picks, with their cache misses overlapped.
    #[inline]
    pub fn picks(&self, mut rng: impl Rng) -> impl Iterator<Item = (Handle, &[u8])> {
        let (mut handles, mut left) = ([0; BATCH], 0);
        std::iter::repeat_with(move || {
            while left == 0 {
                (handles, left) = self.index.sample(&mut rng);
                handles[..left].iter().for_each(|&handle| self.records.prefetch(handle));
            }
            left -= 1;
            (handles[left], self.records.get(handles[left]))
        })
    }

    /// One step of a scan, which starts and ends with cursor 0: about `count` members, and the next
    /// cursor. A member that is there throughout is met at least once. A packed collection has
    /// `all` of its members in one step.
    #[inline]
    pub(super) fn scan<'a, T>(
        view: View<'a, Self>,
        (cursor, count): (u64, usize),
        all: impl Iterator<Item = T>,
        member_of: impl Fn(&'a [u8]) -> T,
    ) -> (impl Iterator<Item = T>, usize) {
        let View::Large(Self { records, index, .. }) = view else { return (Left(all), 0) };
        let (handles, cursor) = index.scan(cursor, count, &reader::<F>(records));
        (Right(handles.into_iter().map(move |handle| member_of(records.get(handle)))), cursor)
    }

    /// Makes `parts` the record of the name that `slot` was found for.
    #[inline(always)]
    pub fn put<const N: usize>(&mut self, slot: Slot, parts: [&[u8]; N], key: Option<u64>) {
        let Some(place) = slot.place else {
            let handle = self.records.insert(parts);
            self.index.insert(slot.hash, handle, &reader::<F>(&self.records));
            return self.link(handle, key);
        };
        let old = self.entry(place.handle);
        let keeps_rank = old.map(|old| old.key) == key;
        if !keeps_rank {
            self.unlink(old);
        }
        let mut handle = place.handle;
        if !self.records.overwrite(handle, parts) {
            handle = self.records.insert(parts);
            self.index.set(place, handle);
            if let Some((old, tree)) = old.zip(self.tree.as_mut()).filter(|_| keeps_rank) {
                tree.relabel(old, handle, &reader::<F>(&self.records));
            }
            self.records.remove(place.handle);
        }
        if !keeps_rank {
            self.link(handle, key);
        }
        self.keep_compact();
    }

    /// Gives a member that was found a new key, which `suffix` spells at the end of its record.
    pub fn set_key<const N: usize>(&mut self, slot: Slot, suffix: [u8; N], key: Option<u64>) {
        let handle = slot.place.expect("the member was found").handle;
        if self.records.is_shared(handle) {
            let record = self.records.get(handle).to_vec();
            return self.put(slot, [&record[..record.len() - N], &suffix], key);
        }
        self.unlink(self.entry(handle));
        *self.records.get_mut(handle).last_chunk_mut().expect("it has a suffix") = suffix;
        self.link(handle, key);
    }

    /// Says whether the member was there.
    #[inline]
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let (Slot { hash, place }, _) = self.find(name);
        let Some(place) = place else { return false };
        self.remove_at(hash, place);
        self.keep_compact();
        true
    }

    /// Removes the member that [`random`](Self::random) gave.
    pub fn remove_handle(&mut self, handle: Handle) {
        self.remove_all(&[handle]);
        self.keep_compact();
    }

    /// Shows `witness` each record before it goes, in order.
    pub fn remove_ranks(&mut self, ranks: Range<usize>, mut witness: impl FnMut(&[u8])) {
        let mut left = ranks.len();
        while left > 0
            && let Some(tree) = &self.tree
        {
            let (handles, at) = tree.locate(ranks.start);
            let handles: ArrayVec<_, BATCH> =
                handles[at..].iter().copied().take(left.min(BATCH)).collect();
            handles.iter().for_each(|&handle| witness(self.records.get(handle)));
            self.remove_all(&handles);
            left -= handles.len();
        }
        ranks.for_each(|_| self.keep_compact());
    }

    /// How many members have a key.
    #[inline]
    pub fn ranked_len(&self) -> usize {
        self.tree.as_ref().map_or(0, |tree| tree.len())
    }

    /// The lowest key, and its member's handle.
    #[inline]
    pub fn first(&self) -> Option<(u64, Handle)> {
        self.tree.as_ref().map(|tree| (tree.first().key, tree.first().handle))
    }

    #[inline]
    pub fn rank(&self, slot: Slot) -> Option<usize> {
        let entry = self.entry(slot.place?.handle)?;
        Some(self.tree.as_ref()?.rank(entry, &reader::<F>(&self.records)))
    }

    #[inline]
    pub fn count_below(&self, key: u64) -> usize {
        self.tree.as_ref().map_or(0, |tree| tree.count_below(key, &reader::<F>(&self.records)))
    }

    /// How many names `is_before` holds for. They must be those of the lowest ranks.
    #[inline]
    pub fn count_names(&self, is_before: impl Fn(&[u8]) -> bool) -> usize {
        let is_before = |handle| is_before(F::name(self.records.get(handle)));
        self.tree.as_ref().map_or(0, |tree| tree.count(is_before))
    }

    /// The records of a range of ranks, from one end. Each leaf is found from the root.
    #[inline]
    pub fn ranked<const ASCENDS: bool>(
        &self,
        mut ranks: Range<usize>,
    ) -> impl Iterator<Item = &[u8]> {
        let mut leaf: &[Handle] = &[];
        std::iter::from_fn(move || {
            let rank = if ASCENDS { ranks.next() } else { ranks.next_back() }?;
            if leaf.is_empty() {
                let (handles, at) = self.tree.as_ref()?.locate(rank);
                leaf = match ASCENDS {
                    true => &handles[at..handles.len().min(at + 1 + ranks.len())],
                    false => &handles[at.saturating_sub(ranks.len())..=at],
                };
                if self.records.heap_bytes() > CACHED_BYTES {
                    leaf.iter().for_each(|&handle| self.records.prefetch(handle));
                }
            }
            let handle = if ASCENDS { leaf.split_off_first() } else { leaf.split_off_last() };
            Some(self.records.get(*handle?))
        })
    }

    #[inline(always)]
    fn keep_compact(&mut self) {
        if self.records.has_holes_over(URGENT_HOLES.0, URGENT_HOLES.1) {
            self.move_some();
        }
    }

    #[inline(never)]
    fn move_some(&mut self) {
        let Self { records, index, tree, .. } = self;
        records.move_some(|records, moves| {
            let hashes = prefetch_places::<F>(records, index, moves.iter().map(|(old, _)| *old));
            for (&(old, new), hash) in moves.iter().zip(hashes) {
                index.set(index.place_of(hash, old), new);
                if let Some((key, tree)) = F::key(records.get(old)).zip(tree.as_mut()) {
                    tree.relabel(Entry { key, handle: old }, new, &reader::<F>(records));
                }
            }
        });
    }

    #[inline]
    fn remove_all(&mut self, handles: &[Handle]) {
        let hashes = prefetch_places::<F>(&self.records, &self.index, handles.iter().copied());
        for (&handle, hash) in handles.iter().zip(hashes) {
            self.remove_at(hash, self.index.place_of(hash, handle));
        }
    }

    #[inline]
    fn remove_at(&mut self, hash: Hash, place: Place) {
        self.unlink(self.entry(place.handle));
        self.index.remove(hash, place, &reader::<F>(&self.records));
        self.records.remove(place.handle);
    }

    #[inline(always)]
    fn entry(&self, handle: Handle) -> Option<Entry> {
        self.tree.as_ref()?;
        F::key(self.records.get(handle)).map(|key| Entry { key, handle })
    }

    #[inline(always)]
    fn link(&mut self, handle: Handle, key: Option<u64>) {
        match (key, &mut self.tree) {
            (None, _) => {}
            (Some(key), Some(tree)) => {
                tree.insert(Entry { key, handle }, &reader::<F>(&self.records))
            }
            (Some(key), None) => self.tree = Some(Box::new(Tree::of(&[(key, handle)]))),
        }
    }

    #[inline(always)]
    fn unlink(&mut self, entry: Option<Entry>) {
        match (entry, &mut self.tree) {
            (Some(entry), Some(tree)) if tree.len() > 1 => {
                tree.remove(entry, &reader::<F>(&self.records));
            }
            (Some(_), _) => self.tree = None,
            (None, _) => {}
        }
    }
}

/// How many members' cache misses are overlapped at a time.
const BATCH: usize = records::MAX_MOVES;

/// Returns the hashes of the records' names.
#[inline]
fn prefetch_places<F: Format>(
    records: &Records,
    index: &Index,
    handles: impl Iterator<Item = Handle>,
) -> ArrayVec<Hash, BATCH> {
    let hashes = handles.map(|handle| Hash::of(F::name(records.get(handle))));
    hashes.inspect(|&hash| index.prefetch(hash)).collect()
}

/// Records that take no more than this are likely to be in the CPU's cache already.
const CACHED_BYTES: usize = 256 << 10;
