//! Records in order: a B+ tree of handles whose branches count the entries below them, so that ranks
//! cost no more than searches.
//!
//! Records go by a 64-bit key, and then by name or by handle. A node that fills up hands entries to a neighbour,
//! and splits only if neither has room, which keeps nodes about five sixths full. One that is less
//! than a third full is joined or evened out with a neighbour.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::leaf::{self, Leaf, Leaves};
use super::records::Handle;

const BRANCH_CAPACITY: usize = 31;

type Branch = ArrayVec<Subtree, BRANCH_CAPACITY>;

// It just fits a size class of the allocator.
const _: () = assert!(size_of::<Branch>() == 1000);

/// The records that a tree orders.
pub trait Keys {
    const TIES_GO_BY_NAME: bool;

    fn key(&self, handle: Handle) -> u64;
    fn name(&self, handle: Handle) -> &[u8];
}

#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub struct Entry {
    pub key: u64,
    pub handle: Handle,
}

impl Entry {
    /// Whether it is `other`, or comes before it. Only equal keys make it read the records.
    #[inline(always)]
    fn is_up_to<K: Keys>(self, other: Self, keys: &K) -> bool {
        if self.key != other.key {
            return self.key < other.key;
        }
        if !K::TIES_GO_BY_NAME {
            return self.handle <= other.handle;
        }
        self.handle == other.handle || keys.name(self.handle) < keys.name(other.handle)
    }
}

#[derive(Clone)]
enum Node {
    Leaf(u32),
    Branch(Box<Branch>),
}

#[derive(Clone)]
struct Subtree {
    first: Entry,
    len: u32,
    node: Node,
}

#[derive(Clone)]
pub struct Tree {
    root: Subtree,
    nodes: Nodes,
}

#[derive(Clone, Default)]
struct Nodes {
    leaves: Leaves,
    branches: usize,
    /// A leaf that the edit under way has emptied.
    emptied: Option<u32>,
}

impl Tree {
    pub fn of(sorted: &[(u64, Handle)]) -> Self {
        let mut nodes = Nodes::default();
        let mut level = Vec::new();
        let mut rest = sorted;
        for len in even_parts(sorted.len(), leaf::CAPACITY) {
            let part = rest.split_off(..len).expect("the parts add up");
            let first =
                part.first().map(|&(key, handle)| Entry { key, handle }).unwrap_or_default();
            let node = Node::Leaf(nodes.leaves.push(Leaf::of(part)));
            level.push(Subtree { first, len: len as u32, node });
        }
        while level.len() > 1 {
            let mut below = level.into_iter();
            let parts = even_parts(below.len(), BRANCH_CAPACITY);
            level = parts.map(|len| nodes.branch(below.by_ref().take(len).collect())).collect();
        }
        Self { root: level.remove(0), nodes }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.root.len as usize
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.nodes.leaves.heap_bytes()
            + self.nodes.branches * size_of::<Branch>()
    }

    pub fn relocated(mut self) -> Box<Self> {
        self.nodes.leaves.relocate();
        self.root = self.root.clone();
        Box::new(self)
    }

    /// There must be an entry.
    #[inline]
    pub fn first(&self) -> Entry {
        self.root.first
    }

    /// How many entries have a key below `key`.
    #[inline]
    pub fn count_below(&self, key: u64, keys: &impl Keys) -> usize {
        let (leaf, before) = self.descend(|first| first.key < key);
        let near = leaf.near(key);
        before + near.start + leaf.handles()[near].partition_point(|&other| keys.key(other) < key)
    }

    /// How many entries `is_before` holds for. They must be the first ones.
    #[inline]
    pub fn count(&self, is_before: impl Fn(Handle) -> bool) -> usize {
        let (leaf, before) = self.descend(|first| is_before(first.handle));
        before + leaf.handles().partition_point(|&handle| is_before(handle))
    }

    #[inline]
    pub fn rank(&self, entry: Entry, keys: &impl Keys) -> usize {
        let (leaf, before) = self.descend(|first| first.is_up_to(entry, keys));
        before + leaf.position(entry.key, entry.handle)
    }

    /// The handles of the leaf that holds a rank, and the rank's index among them.
    #[inline]
    pub fn locate(&self, mut rank: usize) -> (&[Handle], usize) {
        let mut node = &self.root.node;
        loop {
            match node {
                Node::Leaf(number) => return (self.nodes.leaves[*number].handles(), rank),
                Node::Branch(children) => {
                    let mut at = 0;
                    while let Some(rest) = rank.checked_sub(children[at].len as usize) {
                        (rank, at) = (rest, at + 1);
                    }
                    node = &children[at].node;
                }
            }
        }
    }

    #[inline]
    pub fn insert(&mut self, entry: Entry, keys: &impl Keys) {
        self.edit(entry, keys, |leaf| {
            let is_exact = leaf.is_exact(entry.key);
            let is_before = |&handle: &Handle| {
                let key = if is_exact { entry.key } else { keys.key(handle) };
                Entry { key, handle }.is_up_to(entry, keys)
            };
            let near = leaf.near(entry.key);
            let at = near.start + leaf.handles()[near].partition_point(is_before);
            leaf.insert(at, entry.key, entry.handle, &|handle| keys.key(handle));
            at
        });
    }

    #[inline]
    pub fn remove(&mut self, entry: Entry, keys: &impl Keys) {
        self.edit(entry, keys, |leaf| {
            let at = leaf.position(entry.key, entry.handle);
            leaf.remove(at);
            at
        });
        if let Some(number) = self.nodes.emptied.take() {
            self.free_leaf(number, keys);
        }
    }

    /// Follows a record that has been copied to `handle`.
    #[inline]
    pub fn relabel<K: Keys>(&mut self, entry: Entry, handle: Handle, keys: &K) {
        if !K::TIES_GO_BY_NAME {
            self.insert(Entry { handle, ..entry }, keys);
            return self.remove(entry, keys);
        }
        self.edit(entry, keys, |leaf| {
            let at = leaf.position(entry.key, entry.handle);
            leaf.set(at, handle);
            at
        });
    }

    /// The leaf of the last entry that `is_before` holds for, and how many entries precede the leaf.
    #[inline]
    fn descend(&self, is_before: impl Fn(Entry) -> bool) -> (&Leaf, usize) {
        let (mut node, mut before) = (&self.root.node, 0);
        loop {
            match node {
                Node::Leaf(number) => return (&self.nodes.leaves[*number], before),
                Node::Branch(children) => {
                    let at = children[1..].partition_point(|child| is_before(child.first));
                    before += children[..at].iter().map(|child| child.len as usize).sum::<usize>();
                    node = &children[at].node;
                }
            }
        }
    }

    /// Lets `edit` add, remove or relabel one entry of the leaf where `entry` belongs. It returns
    /// the index that it changed.
    #[inline]
    fn edit(&mut self, entry: Entry, keys: &impl Keys, edit: impl FnOnce(&mut Leaf) -> usize) {
        self.root.edit(&mut self.nodes, entry, keys, edit);
        if self.root.room() == 0 {
            let placeholder = Subtree { node: Node::Leaf(0), ..self.root };
            let mut children = Branch::from_iter([std::mem::replace(&mut self.root, placeholder)]);
            self.nodes.relieve(&mut children, 0, keys);
            self.root = self.nodes.branch(children);
        } else if let Node::Branch(children) = &mut self.root.node
            && children.len() == 1
        {
            self.root = children.remove(0);
            self.nodes.branches -= 1;
        }
    }

    #[cold]
    fn free_leaf(&mut self, number: u32, keys: &impl Keys) {
        if !self.nodes.leaves.swap_remove(number) {
            return;
        }
        let handle = self.nodes.leaves[number].handles()[0];
        let (moved, mut node) = (Entry { key: keys.key(handle), handle }, &mut self.root.node);
        while let Node::Branch(children) = node {
            let at = choose(children, moved, keys);
            node = &mut children[at].node;
        }
        *node = Node::Leaf(number);
    }
}

/// The lengths of nodes that share `len` items evenly, each about seven eighths full.
fn even_parts(len: usize, capacity: usize) -> impl Iterator<Item = usize> {
    let parts = len.div_ceil(capacity * 7 / 8).max(1);
    (0..parts).map(move |part| len / parts + usize::from(part < len % parts))
}

#[inline(always)]
fn choose(children: &[Subtree], entry: Entry, keys: &impl Keys) -> usize {
    children[1..].partition_point(|child| child.first.is_up_to(entry, keys))
}

impl Subtree {
    /// How many items its node has, and can have.
    #[inline(always)]
    fn fill(&self) -> Range<usize> {
        match &self.node {
            Node::Leaf(_) => self.len as usize..leaf::CAPACITY,
            Node::Branch(children) => children.len()..BRANCH_CAPACITY,
        }
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.fill().len()
    }

    /// Returns the change in the number of entries.
    fn edit(
        &mut self,
        nodes: &mut Nodes,
        entry: Entry,
        keys: &impl Keys,
        edit: impl FnOnce(&mut Leaf) -> usize,
    ) -> i32 {
        let change = match &mut self.node {
            Node::Leaf(number) => {
                let leaf = &mut nodes.leaves[*number];
                if edit(leaf) == 0 {
                    self.first = first_of(leaf, keys);
                }
                leaf.handles().len() as i32 - self.len as i32
            }
            Node::Branch(children) => {
                let at = choose(children, entry, keys);
                let change = children[at].edit(nodes, entry, keys, edit);
                let fill = children[at].fill();
                if fill.is_empty() {
                    nodes.relieve(children, at, keys);
                } else if change < 0 && fill.start < fill.end / 3 {
                    nodes.mend(children, at.saturating_sub(1), keys);
                }
                self.first = children[0].first;
                change
            }
        };
        self.len = self.len.wrapping_add_signed(change);
        change
    }
}

#[inline]
fn first_of(leaf: &Leaf, keys: &impl Keys) -> Entry {
    leaf.handles()
        .first()
        .map(|&handle| Entry { key: keys.key(handle), handle })
        .unwrap_or_default()
}

/// The first entry and the number of entries below a branch.
fn summarize(children: &Branch) -> (Entry, u32) {
    let first = children.first().map(|child| child.first).unwrap_or_default();
    (first, children.iter().map(|child| child.len).sum())
}

impl Nodes {
    fn branch(&mut self, children: Branch) -> Subtree {
        self.branches += 1;
        let (first, len) = summarize(&children);
        Subtree { first, len, node: Node::Branch(Box::new(children)) }
    }

    /// Makes room in the full child at `at`.
    #[cold]
    fn relieve(&mut self, children: &mut Branch, at: usize, keys: &impl Keys) {
        let capacity = children[at].fill().end;
        let room = |at: usize| children.get(at).map_or(0, Subtree::room);
        let (room_before, room_after) = (room(at.wrapping_sub(1)), room(at + 1));
        let mut left = at;
        if room_before.max(room_after) < capacity / 4 {
            let sibling = match children[at].node {
                Node::Branch(_) => self.branch(Branch::new()),
                Node::Leaf(_) => {
                    let node = Node::Leaf(self.leaves.push(Leaf::of(&[])));
                    Subtree { first: Entry::default(), len: 0, node }
                }
            };
            children.insert(at + 1, sibling);
        } else if room_before > room_after {
            left -= 1;
        }
        let total = children[left].fill().start + children[left + 1].fill().start;
        // Keys often only rise, so a split at the end of a branch leaves more on the left.
        let wanted =
            if left + 2 == children.len() && total == capacity { total * 2 / 3 } else { total / 2 };
        self.share(children, left, wanted, keys);
    }

    /// Joins or evens out the child at `left` and the next.
    #[cold]
    fn mend(&mut self, children: &mut Branch, left: usize, keys: &impl Keys) {
        let fill = children[left].fill();
        let total = fill.start + children[left + 1].fill().start;
        if total > fill.end * 7 / 8 {
            return self.share(children, left, total / 2, keys);
        }
        self.share(children, left, total, keys);
        match children.remove(left + 1).node {
            Node::Leaf(number) => self.emptied = Some(number),
            Node::Branch(_) => self.branches -= 1,
        }
    }

    /// Moves items between the child at `left` and the next until it has `wanted`.
    fn share(&mut self, children: &mut Branch, left: usize, wanted: usize, keys: &impl Keys) {
        let [first, second] = &mut children[left..left + 2] else { unreachable!("a pair") };
        match (&mut first.node, &mut second.node) {
            (&mut Node::Leaf(left), &mut Node::Leaf(right)) => {
                let mut other = self.leaves[right];
                Leaf::share(&mut self.leaves[left], &mut other, wanted, &|handle| keys.key(handle));
                self.leaves[right] = other;
                first.len = wanted as u32;
                (second.first, second.len) = (first_of(&other, keys), other.handles().len() as u32);
            }
            (Node::Branch(left), Node::Branch(right)) => {
                match wanted.checked_sub(left.len()) {
                    Some(missing) => left.extend(right.drain(..missing)),
                    None => **right = left.drain(wanted..).chain(right.drain(..)).collect(),
                }
                (first.first, first.len) = summarize(left);
                (second.first, second.len) = summarize(right);
            }
            _ => unreachable!("all leaves are at one depth"),
        }
    }
}
