//! Streams: a [`Log`] of entries in the order of their ids, and the [`Group`]s that consume it.
//!
//! A stream is never packed into its record, and it outlives its last entry. Every index in it is
//! a [`SortedMap`], which keeps the byte count of all that it holds.

mod group;
mod id;
mod log;
mod node;
mod sorted;

pub use self::group::{Consumer, Delivery, Group, Name};
pub use self::id::Id;
pub use self::log::{Log, Threshold, Trim};
pub use self::node::{Entry, NodeLimits, Words};
pub use self::sorted::{SortedMap, Weigh};
use super::{Collection, Kind, Owned, Shape, Upkeep};

#[derive(Clone, Default)]
pub struct Stream {
    pub log: Log,
    pub groups: SortedMap<Name, Group>,
}

impl Collection for Stream {
    const KIND: Kind = Kind::Stream;
    const ENCODING: &'static str = "stream";

    fn heap_bytes(&self) -> usize {
        self.log.heap_bytes() + self.groups.heap_bytes()
    }

    fn is_spent(&self) -> bool {
        false
    }
}

impl Upkeep for Stream {
    fn relocate(&mut self) {
        self.log.nodes.relocate(|node| node.block.relocate());
        self.groups.relocate(|group| *group = group.clone());
    }

    fn relocate_part(&mut self, nth: usize) -> bool {
        self.log.nodes.relocate_part(nth, |node| node.block.relocate())
    }

    fn audit(&self) {
        self.log.audit();
        self.groups.audit();
        for (_, group) in self.groups.iter() {
            group.pending().audit();
            group.consumers().audit();
        }
    }
}

impl Owned<Stream> {
    /// `None` if there is no stream yet.
    pub fn stream(&mut self) -> Option<&mut Stream> {
        match self {
            Shape::Large(stream) => Some(stream),
            Shape::Packed(_) => None,
        }
    }

    pub fn stream_or_new(&mut self) -> &mut Stream {
        if let Shape::Packed(_) = self {
            *self = Shape::Large(Box::default());
        }
        self.stream().expect("it was just created")
    }
}
