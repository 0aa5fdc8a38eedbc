//! A large sorted set: [`Members`] whose records are a name and then a score, which is their key.

use super::{Scored, small};
use crate::types::members::{Format, Handle, Members, Slot};
use crate::types::packed::Element;
use crate::types::{Collection, Kind, Owned};

const SCORE_BYTES: usize = size_of::<f64>();

/// While a set is being built, its records have no keys.
#[derive(Clone, Default)]
pub struct WithScore<const IS_ORDERED: bool>;

pub type Zset = Members<WithScore<true>>;

impl<const IS_ORDERED: bool> Format for WithScore<IS_ORDERED> {
    const KIND: Kind = Kind::Zset;
    const ENCODING: &'static str = "skiplist";
    const TIES_GO_BY_NAME: bool = true;

    #[inline(always)]
    fn name(record: &[u8]) -> &[u8] {
        parts(record).0
    }

    #[inline(always)]
    fn key(record: &[u8]) -> Option<u64> {
        IS_ORDERED.then(|| key_of(score_of(record)))
    }
}

#[inline(always)]
fn parts(record: &[u8]) -> (&[u8], f64) {
    let (name, score) = record.split_last_chunk().expect("a record ends with its score");
    (name, f64::from_le_bytes(*score))
}

#[inline(always)]
pub fn score_of(record: &[u8]) -> f64 {
    parts(record).1
}

/// Keys are in the order of their scores, and the two zeros have the same one.
#[inline(always)]
pub fn key_of(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63)
}

impl<'a> Scored<'a> {
    #[inline(always)]
    pub(crate) fn of(record: &'a [u8]) -> Self {
        let (name, score) = parts(record);
        Self { member: Element::Bytes(name), score }
    }
}

impl<const IS_ORDERED: bool> Members<WithScore<IS_ORDERED>> {
    /// Gives a member the score that `rescore` makes of its old one, unless that is `None`.
    #[inline]
    pub(super) fn update(&mut self, name: &[u8], rescore: impl FnOnce(Option<f64>) -> Option<f64>) {
        let (slot, old) = self.find(name);
        if let Some(score) = rescore(old.map(score_of)) {
            self.write(slot, name, score);
        }
    }

    /// Kept out of line, since every command that updates would otherwise carry a copy.
    #[inline(never)]
    fn write(&mut self, slot: Slot, name: &[u8], score: f64) {
        self.put(slot, [name, &score.to_le_bytes()], IS_ORDERED.then(|| key_of(score)));
    }
}

/// Gathers members in any order, and sorts them once.
#[derive(Default)]
pub struct Builder {
    members: Members<WithScore<false>>,
}

impl Builder {
    /// For at least `len` members.
    pub fn expecting(len: usize) -> Self {
        Self { members: Members::expecting(len, SCORE_BYTES) }
    }

    pub fn heap_bytes(&self) -> usize {
        self.members.heap_bytes()
    }

    /// Adds a member, or gives it `combine(old, score)`. No score may be NaN.
    #[inline]
    pub fn merge(
        &mut self,
        Scored { member, score }: Scored,
        combine: impl FnOnce(f64, f64) -> f64,
    ) {
        let merged = |old: Option<f64>| Some(old.map_or(score, |old| combine(old, score)));
        self.members.update(member.text(&mut itoa::Buffer::new()), merged);
    }

    #[inline]
    pub fn insert(&mut self, added: Scored) {
        self.merge(added, |_, score| score);
    }

    pub fn remove(&mut self, member: Element) {
        self.members.remove(member.text(&mut itoa::Buffer::new()));
    }

    pub fn sorted(&self) -> impl ExactSizeIterator<Item = Scored<'_>> {
        let records = self.members.records();
        self.order().into_iter().map(|(_, handle)| Scored::of(records.get(handle)))
    }

    pub fn finish(self) -> Owned<Zset> {
        if self.members.len() > small::MAX_MEMBERS
            || self.members.iter().any(|record| parts(record).0.len() > small::MAX_MEMBER_BYTES)
        {
            return Owned::Large(self.into_large());
        }
        Owned::Packed(small::pack(self.sorted()))
    }

    pub(super) fn into_large(self) -> Box<Zset> {
        let order = self.order();
        Box::new(self.members.with_order(&order))
    }

    fn order(&self) -> Vec<(u64, Handle)> {
        let records = self.members.records();
        let mut order = Vec::with_capacity(records.len());
        order.extend(records.iter().map(|(handle, record)| (key_of(score_of(record)), handle)));
        order.sort_unstable_by_key(|(key, _)| *key);
        let mut tied = Vec::new();
        for run in order.chunk_by_mut(|a, b| a.0 == b.0).filter(|run| run.len() > 1) {
            tied.extend(run.iter().map(|&(_, handle)| (parts(records.get(handle)).0, handle)));
            tied.sort_unstable_by_key(|(name, _)| *name);
            run.iter_mut().zip(tied.drain(..)).for_each(|(entry, (_, handle))| entry.1 = handle);
        }
        order
    }
}

impl<'a> FromIterator<Scored<'a>> for Builder {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let mut builder = Self::default();
        members.into_iter().for_each(|member| builder.insert(member));
        builder
    }
}
