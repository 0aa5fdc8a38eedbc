//! The order of a large sorted set: a B+ tree whose branches count the keys below them, so that
//! ranks cost no more than searches.
//!
//! The tree does not compare keys. A search is given `is_before`, which holds for a prefix of
//! them. A node splits as soon as it is full, so each has room for the next insertion, and one
//! that is less than a quarter full is joined or evened out with a neighbour.

use std::ops::Range;

use arrayvec::ArrayVec;

/// A member's score, and where the member is in the set's hash table.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub struct Key {
    pub score: f64,
    pub position: u32,
}

pub type Leaf = ArrayVec<Key, 42>;
type Branch = ArrayVec<Subtree, 31>;

// Each just fits a size class of the allocator.
const _: () = assert!(size_of::<Leaf>() == 508 && size_of::<Branch>() == 1000);

#[derive(Clone)]
enum Node {
    Leaf(Box<Leaf>),
    Branch(Box<Branch>),
}

#[derive(Clone)]
struct Subtree {
    first: Key,
    len: u32,
    node: Node,
}

#[derive(Clone)]
pub struct Tree {
    root: Subtree,
    bytes: usize,
}

impl Default for Tree {
    fn default() -> Self {
        let root = Subtree::of(Node::Leaf(Box::default()));
        Self { bytes: root.node.bytes(), root }
    }
}

impl Tree {
    pub fn heap_bytes(&self) -> usize {
        self.bytes
    }

    /// How many keys `is_before` holds for.
    #[inline]
    pub fn count(&self, is_before: impl Fn(Key) -> bool) -> usize {
        let (mut node, mut count) = (&self.root.node, 0);
        loop {
            match node {
                Node::Leaf(keys) => return count + keys.partition_point(|&key| is_before(key)),
                Node::Branch(children) => {
                    let at = choose(children, &is_before);
                    count += children[..at].iter().map(|child| child.len as usize).sum::<usize>();
                    node = &children[at].node;
                }
            }
        }
    }

    #[inline]
    pub fn keys(&self, ranks: Range<usize>) -> Keys<'_> {
        Keys { tree: self, ranks, front: &[], back: &[] }
    }

    /// Lets `edit` add, remove or relabel one key. It is given the leaf of the last key that
    /// `is_before` holds for, and the index after that key.
    #[inline]
    pub fn edit(&mut self, is_before: impl Fn(Key) -> bool, edit: impl FnOnce(&mut Leaf, usize)) {
        let (_, sibling) = self.root.edit(&is_before, edit, &mut self.bytes);
        if let Some(sibling) = sibling {
            let old = std::mem::replace(&mut self.root, Subtree::of(Node::Branch(Box::default())));
            self.root = Subtree::of(Node::Branch(Box::new([old, sibling].into_iter().collect())));
            self.bytes += size_of::<Branch>();
        } else if let Node::Branch(children) = &mut self.root.node
            && children.len() == 1
        {
            self.root = children.remove(0);
            self.bytes -= size_of::<Branch>();
        }
    }

    /// The leaf that holds the key of this rank, and the key's index in it.
    #[inline]
    fn locate(&self, mut rank: usize) -> (&[Key], usize) {
        let mut node = &self.root.node;
        loop {
            match node {
                Node::Leaf(keys) => return (keys, rank),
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
}

#[inline]
fn choose(children: &[Subtree], is_before: &impl Fn(Key) -> bool) -> usize {
    children[1..].partition_point(|child| is_before(child.first))
}

impl Subtree {
    fn of(node: Node) -> Self {
        let mut subtree = Self { first: Key::default(), len: 0, node };
        subtree.recount();
        subtree
    }

    fn recount(&mut self) {
        self.first = self.node.first();
        self.len = match &self.node {
            Node::Leaf(keys) => keys.len() as u32,
            Node::Branch(children) => children.iter().map(|child| child.len).sum(),
        };
    }

    /// Returns the change in the number of keys, and the new sibling if it has split.
    fn edit(
        &mut self,
        is_before: &impl Fn(Key) -> bool,
        edit: impl FnOnce(&mut Leaf, usize),
        bytes: &mut usize,
    ) -> (i32, Option<Self>) {
        let (change, split) = match &mut self.node {
            Node::Leaf(keys) => {
                let at = keys.partition_point(|&key| is_before(key));
                edit(keys, at);
                (keys.len() as i32 - self.len as i32, split_if_full(keys, at).map(Node::Leaf))
            }
            Node::Branch(children) => {
                let at = choose(children, is_before);
                let (change, sibling) = children[at].edit(is_before, edit, bytes);
                if let Some(sibling) = sibling {
                    children.insert(at + 1, sibling);
                } else if change < 0 && children[at].node.is_sparse() {
                    *bytes -= mend(children, at.saturating_sub(1));
                }
                (change, split_if_full(children, at + 1).map(Node::Branch))
            }
        };
        self.first = self.node.first();
        self.len = self.len.wrapping_add_signed(change);
        let sibling = split.map(Self::of).inspect(|sibling| {
            self.len -= sibling.len;
            *bytes += sibling.node.bytes();
        });
        (change, sibling)
    }
}

impl Node {
    #[inline]
    fn first(&self) -> Key {
        match self {
            Self::Leaf(keys) => keys.first().copied(),
            Self::Branch(children) => children.first().map(|child| child.first),
        }
        .unwrap_or_default()
    }

    #[inline]
    fn is_sparse(&self) -> bool {
        match self {
            Self::Leaf(keys) => keys.len() < keys.capacity() / 4,
            Self::Branch(children) => children.len() < children.capacity() / 4,
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Leaf(_) => size_of::<Leaf>(),
            Self::Branch(_) => size_of::<Branch>(),
        }
    }
}

/// A node that has grown at its very end keeps three quarters: scores often only rise.
#[inline]
fn split_if_full<T, const N: usize>(
    items: &mut ArrayVec<T, N>,
    added_at: usize,
) -> Option<Box<ArrayVec<T, N>>> {
    let kept = if added_at + 1 == N { N - N / 4 } else { N / 2 };
    items.is_full().then(|| Box::new(items.drain(kept..).collect()))
}

/// Joins or evens out the child at `left` and the next. Returns the bytes freed.
#[cold]
fn mend(children: &mut Branch, left: usize) -> usize {
    let [first, second] = &mut children[left..left + 2] else { unreachable!("a pair") };
    match (&mut first.node, &mut second.node) {
        (Node::Leaf(first), Node::Leaf(second)) => redistribute(first, second),
        (Node::Branch(first), Node::Branch(second)) => redistribute(first, second),
        _ => unreachable!("all leaves are at one depth"),
    }
    first.recount();
    second.recount();
    if second.len == 0 { children.remove(left + 1).node.bytes() } else { 0 }
}

fn redistribute<T, const N: usize>(left: &mut ArrayVec<T, N>, right: &mut ArrayVec<T, N>) {
    let total = left.len() + right.len();
    let wanted = if total <= N * 3 / 4 { total } else { total / 2 };
    match wanted.checked_sub(left.len()) {
        Some(missing) => left.extend(right.drain(..missing)),
        None => *right = left.drain(wanted..).chain(right.drain(..)).collect(),
    }
}

/// The keys of a range of ranks. Each leaf is found from the root.
pub struct Keys<'a> {
    tree: &'a Tree,
    ranks: Range<usize>,
    front: &'a [Key],
    back: &'a [Key],
}

impl Iterator for Keys<'_> {
    type Item = Key;

    #[inline]
    fn next(&mut self) -> Option<Key> {
        let rank = self.ranks.next()?;
        if self.front.is_empty() {
            let (keys, at) = self.tree.locate(rank);
            self.front = &keys[at..];
        }
        self.front.split_off_first().copied()
    }
}

impl DoubleEndedIterator for Keys<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Key> {
        let rank = self.ranks.next_back()?;
        if self.back.is_empty() {
            let (keys, at) = self.tree.locate(rank);
            self.back = &keys[..=at];
        }
        self.back.split_off_last().copied()
    }
}
