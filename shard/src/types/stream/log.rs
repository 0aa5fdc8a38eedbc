//! A stream's entries, and what it remembers of those that are gone.

use std::ops::RangeInclusive;

use super::node::{Entry, Node, NodeLimits, Words};
use super::{Id, SortedMap, Weigh};

#[derive(Clone, Default)]
pub struct Log {
    /// By the id of the first entry that each was given. None is empty.
    pub(super) nodes: SortedMap<Id, Node>,
    len: usize,
    /// New entries must be above this. It is never below an entry.
    pub last_id: Id,
    /// The highest id that was deleted, as opposed to trimmed.
    pub max_deleted_id: Id,
    /// Over the stream's whole life.
    pub entries_added: u64,
}

/// What to drop from the front of a log.
#[derive(Clone, Copy)]
pub struct Trim {
    pub threshold: Threshold,
    /// If set, only whole nodes are dropped, and at most this many entries.
    pub approximate: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

impl Weigh for Log {
    fn heap_bytes(&self) -> usize {
        self.nodes.heap_bytes()
    }

    fn unshared_bytes(&self) -> usize {
        self.nodes.unshared_bytes()
    }
}

impl Log {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn audit(&self) {
        self.nodes.audit();
        assert_eq!(self.len, self.nodes.iter().map(|(_, node)| node.len()).sum());
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub fn first(&self) -> Option<Entry<'_>> {
        self.nodes.first()?.1.entries().next()
    }

    /// [`Id::MIN`] if it is empty.
    pub fn first_id(&self) -> Id {
        self.first().map_or(Id::MIN, |entry| entry.id)
    }

    /// The id of its last entry, or [`Id::MIN`] if it is empty.
    pub fn top_id(&self) -> Id {
        self.nodes.last().map_or(Id::MIN, |(_, node)| node.last_id())
    }

    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        let (_, node) = self.nodes.down_from(&id).next()?;
        node.entries().find(|entry| entry.id >= id).filter(|entry| entry.id == id)
    }

    pub fn ascending(&self, ids: RangeInclusive<Id>) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = ids.into_inner();
        let holder =
            self.nodes.down_from(&start).next().filter(|(_, node)| node.last_id() >= start);
        let nodes = self.nodes.up_from(holder.map_or(&start, |(base, _)| base));
        let entries = nodes.flat_map(|(_, node)| node.entries());
        entries.skip_while(move |entry| entry.id < start).take_while(move |entry| entry.id <= end)
    }

    pub fn descending(&self, ids: RangeInclusive<Id>) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = ids.into_inner();
        let entries = self.nodes.down_from(&end).flat_map(move |(_, node)| {
            let mut entries = Vec::with_capacity(node.len());
            entries.extend(node.entries().take_while(|entry| entry.id <= end));
            entries.into_iter().rev()
        });
        entries.take_while(move |entry| entry.id >= start)
    }

    /// The entries above `id`.
    pub fn after(&self, id: Id) -> impl Iterator<Item = Entry<'_>> {
        self.ascending(id.next().map_or(Id::MAX..=Id::MIN, |next| next..=Id::MAX))
    }

    /// `id` is above [`last_id`](Self::last_id), and `fields` are pairs with less than 4 GB in
    /// all.
    #[inline]
    pub fn append<'a>(
        &mut self,
        id: Id,
        fields: &Words<impl ExactSizeIterator<Item = &'a [u8]> + Clone>,
        limits: NodeLimits,
    ) {
        if self.nodes.update_last(|node| node.try_push(id, fields, limits)) != Some(true) {
            let expected_bytes = self.nodes.update_last(Node::shrink).unwrap_or(0);
            self.nodes.insert(id, Node::new(id, fields, expected_bytes));
        }
        self.len += 1;
        self.last_id = id;
        self.entries_added = self.entries_added.saturating_add(1).min(i64::MAX.cast_unsigned());
    }

    pub fn delete(&mut self, id: Id) -> bool {
        let Some(&(base, _)) = self.nodes.down_from(&id).next() else { return false };
        match self.nodes.update(&base, |node| node.remove(id).then(|| node.len())).flatten() {
            None => return false,
            Some(0) => drop(self.nodes.remove(&base)),
            Some(_) => {}
        }
        self.len -= 1;
        self.max_deleted_id = self.max_deleted_id.max(id);
        true
    }

    /// Returns how many entries it dropped.
    pub fn trim(&mut self, trim: Trim) -> usize {
        let old_len = self.len;
        while let Some(&(base, ref node)) = self.nodes.first() {
            let excess = match trim.threshold {
                Threshold::MaxLen(max_len) => self.len.saturating_sub(max_len),
                Threshold::MinId(id) if node.last_id() < id => node.len(),
                Threshold::MinId(id) => node.entries().take_while(|entry| entry.id < id).count(),
            };
            if excess < node.len() {
                if excess > 0 && trim.approximate.is_none() {
                    self.nodes.update(&base, |node| node.remove_front(excess));
                    self.len -= excess;
                }
                break;
            }
            if trim.approximate.is_some_and(|limit| old_len - self.len + node.len() > limit) {
                break;
            }
            self.len -= node.len();
            self.nodes.remove(&base);
        }
        old_len - self.len
    }

    /// Whether counting on from `id` would miss a deleted entry.
    pub fn has_gap_from(&self, id: Id) -> bool {
        !self.is_empty() && self.max_deleted_id != Id::MIN && self.max_deleted_id >= id
    }

    /// How many entries were ever added up to and including `id`, where the counters can tell.
    pub fn added_through(&self, id: Id) -> Option<u64> {
        if self.entries_added == 0 || (self.is_empty() && id <= self.last_id) {
            return Some(self.entries_added);
        }
        if id != Id::MIN && id < self.max_deleted_id {
            return None;
        }
        if id >= self.last_id {
            return (id == self.last_id).then_some(self.entries_added);
        }
        let first_id = self.first_id();
        let gone = self.entries_added.saturating_sub(self.len as u64);
        (id <= first_id && !self.has_gap_from(first_id)).then(|| gone + u64::from(id == first_id))
    }
}
