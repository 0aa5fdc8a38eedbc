//! A large sorted set: a [`Dict`] of members with their scores, and a [`Tree`] of their positions.

use std::ops::Range;

use super::tree::{Key, Tree};
use super::{Scored, small};
use crate::types::dict::{Dict, Item, Keyed, allocated_bytes};
use crate::types::packed::Element;
use crate::types::{Collection, Kind, Owned};

const INLINE_BYTES: usize = 22;

#[derive(Clone)]
pub(super) struct Member {
    name: Name,
    pub score: f64,
}

/// A string that needs no allocation if it is short.
#[derive(Clone)]
enum Name {
    Inline { len: u8, bytes: [u8; INLINE_BYTES] },
    Boxed(Box<[u8]>),
}

const _: () = assert!(size_of::<Name>() == 24);

impl Name {
    #[inline]
    fn new(text: &[u8]) -> Self {
        let mut bytes = [0; INLINE_BYTES];
        let Some(start) = bytes.get_mut(..text.len()) else { return Self::Boxed(text.into()) };
        start.copy_from_slice(text);
        Self::Inline { len: text.len() as u8, bytes }
    }
}

impl Keyed for Member {
    #[inline]
    fn key(&self) -> &[u8] {
        match &self.name {
            Name::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Name::Boxed(bytes) => bytes,
        }
    }
}

impl Item for Member {
    #[inline]
    fn heap_bytes(&self) -> usize {
        match &self.name {
            Name::Inline { .. } => 0,
            Name::Boxed(bytes) => allocated_bytes(bytes),
        }
    }
}

#[derive(Clone, Default)]
pub struct Zset {
    pub(super) members: Dict<Member>,
    pub(super) order: Tree,
}

impl Collection for Zset {
    const KIND: Kind = Kind::Zset;
    const ENCODING: &'static str = "skiplist";

    fn heap_bytes(&self) -> usize {
        self.members.heap_bytes() + self.order.heap_bytes()
    }

    fn is_spent(&self) -> bool {
        self.members.is_empty()
    }
}

#[inline]
fn key_at(members: &Dict<Member>, position: usize) -> Key {
    Key { score: members[position].score, position: position as u32 }
}

#[inline]
fn name_of(members: &Dict<Member>, key: Key) -> &[u8] {
    members[key.position as usize].key()
}

/// Holds for `last` and the keys before it. Only equal scores make it look at members.
#[inline]
fn up_to(members: &Dict<Member>, last: Key) -> impl Fn(Key) -> bool {
    move |key| {
        if key.score != last.score {
            return key.score < last.score;
        }
        key.position == last.position || name_of(members, key) < name_of(members, last)
    }
}

impl Zset {
    #[inline]
    pub(super) fn name(&self, key: Key) -> &[u8] {
        name_of(&self.members, key)
    }

    #[inline]
    pub(super) fn at(&self, position: usize) -> Scored<'_> {
        let member = &self.members[position];
        Scored { member: Element::Bytes(member.key()), score: member.score }
    }

    #[inline]
    pub(super) fn ranked(
        &self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Scored<'_>> {
        self.order.keys(ranks).map(|key| self.at(key.position as usize))
    }

    #[inline]
    pub(super) fn rank(&self, position: usize) -> usize {
        self.order.count(up_to(&self.members, key_at(&self.members, position))) - 1
    }

    #[inline]
    pub(super) fn update(&mut self, name: &[u8], rescore: impl FnOnce(Option<f64>) -> Option<f64>) {
        let found = self.members.find(name);
        let old = found.as_ref().ok().map(|&position| self.members[position].score);
        let Some(score) = rescore(old) else { return };
        let position = match found {
            Ok(position) => {
                self.unlink(position);
                self.members.update(position, |member| member.score = score);
                position
            }
            Err(vacancy) => self.members.insert(vacancy, Member { name: Name::new(name), score }),
        };
        let key = key_at(&self.members, position);
        self.order.edit(up_to(&self.members, key), |leaf, at| leaf.insert(at, key));
    }

    pub(super) fn remove_at(&mut self, position: usize) {
        self.unlink(position);
        // The table is about to move its last member into the gap.
        let last = self.members.len() - 1;
        if position != last {
            let moved = up_to(&self.members, key_at(&self.members, last));
            self.order.edit(moved, |leaf, at| leaf[at - 1].position = position as u32);
        }
        self.members.remove_at(position);
    }

    pub(super) fn remove_ranks(&mut self, ranks: Range<usize>) {
        for rank in ranks.rev() {
            if let Some(key) = self.order.keys(rank..rank + 1).next() {
                self.remove_at(key.position as usize);
            }
        }
    }

    fn unlink(&mut self, position: usize) {
        let removed = up_to(&self.members, key_at(&self.members, position));
        self.order.edit(removed, |leaf, at| _ = leaf.remove(at - 1));
    }
}

/// Gathers members in any order, and sorts them once.
#[derive(Default)]
pub struct Builder {
    members: Dict<Member>,
}

impl Builder {
    /// For at least `len` members.
    pub fn expecting(len: usize) -> Self {
        Self { members: Dict::expecting(len) }
    }

    pub fn heap_bytes(&self) -> usize {
        self.members.heap_bytes()
    }

    /// Adds a member, or gives it `combine(old, score)`. No score may be NaN.
    #[inline]
    pub fn merge(&mut self, added: Scored, combine: impl FnOnce(f64, f64) -> f64) {
        let (digits, score) = (&mut itoa::Buffer::new(), added.score);
        let name = added.member.text(digits);
        match self.members.find(name) {
            Ok(at) => self.members.update(at, |old| old.score = combine(old.score, score)),
            Err(vacancy) => {
                _ = self.members.insert(vacancy, Member { name: Name::new(name), score })
            }
        }
    }

    #[inline]
    pub fn insert(&mut self, added: Scored) {
        self.merge(added, |_, score| score);
    }

    pub fn remove(&mut self, member: Element) {
        self.members.remove(member.text(&mut itoa::Buffer::new()));
    }

    pub fn sorted(&self) -> impl ExactSizeIterator<Item = Scored<'_>> {
        let scored = |key: Key| Scored {
            member: Element::Bytes(name_of(&self.members, key)),
            score: key.score,
        };
        self.sorted_keys().into_iter().map(scored)
    }

    pub fn finish(self) -> Owned<Zset> {
        let members = &self.members;
        if members.len() > small::MAX_MEMBERS
            || members.iter().any(|member| member.key().len() > small::MAX_MEMBER_BYTES)
        {
            return Owned::Large(self.into_large());
        }
        Owned::Packed(small::pack(self.sorted()))
    }

    pub(super) fn into_large(self) -> Box<Zset> {
        let mut order = Tree::default();
        for key in self.sorted_keys() {
            order.edit(|_| true, |leaf, _| leaf.push(key));
        }
        Box::new(Zset { members: self.members, order })
    }

    fn sorted_keys(&self) -> Vec<Key> {
        let members = &self.members;
        let mut keys: Vec<_> = (0..members.len()).map(|at| key_at(members, at)).collect();
        keys.sort_unstable_by(|&a, &b| {
            // Adding zero makes the two zeros equal.
            let by_score = (a.score + 0.0).total_cmp(&(b.score + 0.0));
            by_score.then_with(|| name_of(members, a).cmp(name_of(members, b)))
        });
        keys
    }
}

impl<'a> FromIterator<Scored<'a>> for Builder {
    fn from_iter<I: IntoIterator<Item = Scored<'a>>>(members: I) -> Self {
        let mut builder = Self::default();
        members.into_iter().for_each(|member| builder.insert(member));
        builder
    }
}
