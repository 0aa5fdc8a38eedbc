//! Which shard a key belongs to, and how that changes while commands run.
//!
//! A change has two stages. While it is *planned*, keys stay where they are, but a command on one
//! that will move already holds both its shards. Once no command from before that is left, the keys
//! start *moving*: each belongs to its new shard, and is fetched from the old one when it is needed.
//! So whichever stage a command was routed in, it holds what it needs in the next.

mod assignment;
mod limits;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use self::assignment::Assignment;
pub use self::assignment::{Claim, LayoutError};
pub use self::limits::{Misfit, Sizing};
use crate::shard::{Shard, position_of};

/// A shard's number fits a byte.
pub const MAX_SHARDS: usize = 256;

/// The shape of the keyspace.
#[derive(Clone)]
pub struct Layout {
    assignment: Assignment,
    change: Option<Box<Change>>,
    /// How keys are routed, if neither a reservation nor a change has a say.
    shortcut: Shortcut,
    databases: usize,
    /// One of each set of databases whose keys are routed alike.
    distinct_databases: Vec<usize>,
    era: u8,
}

#[derive(Clone, Copy)]
enum Shortcut {
    OneShard,
    BySlot,
    None,
}

#[derive(Clone)]
struct Change {
    /// The next assignment while the change is planned, and then the former one.
    other: Assignment,
    is_moving: bool,
    /// Each shard that gives keys, with one that takes them.
    routes: BTreeSet<(usize, usize)>,
}

impl Layout {
    /// `claims` has one for each shard.
    pub fn new(claims: &[Claim], databases: usize) -> Result<Self, LayoutError> {
        Ok(Self::of(Assignment::new(claims, databases)?, None, databases, 0))
    }

    /// Every shard with an even share of the slots.
    pub fn even(shards: usize, databases: usize) -> Self {
        Self::new(&vec![Claim::Share; shards], databases).expect("even shares cover every slot")
    }

    fn of(assignment: Assignment, change: Option<Change>, databases: usize, era: u8) -> Self {
        let shortcut = match change {
            None if assignment.shards == 1 => Shortcut::OneShard,
            None if !assignment.has_reservations() => Shortcut::BySlot,
            _ => Shortcut::None,
        };
        let other = change.as_ref().map_or(&assignment, |change| &change.other);
        let distinct_databases = assignment.distinct_databases(other, databases);
        Self {
            assignment,
            change: change.map(Box::new),
            shortcut,
            databases,
            distinct_databases,
            era,
        }
    }

    /// How many shards may have keys.
    #[inline]
    pub fn shards(&self) -> usize {
        self.assignment.shards.max(self.former().map_or(0, |former| former.shards))
    }

    /// How many shards a command on all of them must borrow.
    #[inline]
    pub fn reach(&self) -> usize {
        self.assignment.shards.max(self.change.as_ref().map_or(0, |change| change.other.shards))
    }

    /// Whether every shard that may have keys is among the `held`, which are in ascending order.
    pub fn is_all_in(&self, held: &[Box<Shard>]) -> bool {
        let last = self.shards() - 1;
        held.get(last).is_some_and(|shard| shard.number() == last)
    }

    /// Whether every shard that may have this key is among the `held`.
    pub fn has_key_in(&self, held: &[Box<Shard>], db: usize, key: &[u8]) -> bool {
        let mut needed = [self.shard_of(db, key)].into_iter().chain(self.giver_of(db, key));
        needed.all(|number| position_of(held, number).is_some())
    }

    pub fn databases(&self) -> usize {
        self.databases
    }

    /// The databases to route a key by, to find its shards in all of them.
    pub fn distinct_databases(&self) -> &[usize] {
        &self.distinct_databases
    }

    #[inline]
    pub fn shard_of(&self, db: usize, key: &[u8]) -> usize {
        match self.shortcut {
            Shortcut::OneShard => 0,
            Shortcut::BySlot => self.owner_of(proto::key_slot(key)),
            Shortcut::None => self.assignment.shard_of(db, key),
        }
    }

    /// The shard of a key, unless a command on it must hold two. With one shard, the key is not needed.
    #[inline(always)]
    pub fn only_shard_of<'k>(&self, db: usize, key: impl FnOnce() -> &'k [u8]) -> Option<usize> {
        match self.shortcut {
            Shortcut::OneShard => Some(0),
            Shortcut::BySlot => Some(self.owner_of(proto::key_slot(key()))),
            Shortcut::None => match self.shard_and_partner(db, key()) {
                (shard, None) => Some(shard),
                _ => None,
            },
        }
    }

    /// The one or two shards that a command on a key must hold.
    #[inline]
    pub fn shards_for(&self, db: usize, key: &[u8]) -> impl Iterator<Item = usize> + use<> {
        let (shard, partner) = match self.change {
            None => (self.shard_of(db, key), None),
            Some(_) => self.shard_and_partner(db, key),
        };
        std::iter::once(shard).chain(partner)
    }

    #[inline(never)]
    fn shard_and_partner(&self, db: usize, key: &[u8]) -> (usize, Option<usize>) {
        let shard = self.assignment.shard_of(db, key);
        let other = self.change.as_ref().map(|change| change.other.shard_of(db, key));
        (shard, other.filter(|&other| other != shard))
    }

    #[inline]
    pub fn owner_of(&self, slot: u16) -> usize {
        self.assignment.owner_of(slot)
    }

    /// Every run of slots with its shard, in ascending order.
    pub fn slot_ranges(&self) -> impl Iterator<Item = (RangeInclusive<usize>, usize)> {
        self.assignment.slot_ranges.iter().cloned()
    }

    /// Whether every key has the same shard in both databases.
    pub(crate) fn routes_alike(&self, first: usize, second: usize) -> bool {
        let mut both = std::iter::once(&self.assignment).chain(self.former());
        both.all(|assignment| assignment.routes_alike(first, second))
    }
}

/// Changing.
impl Layout {
    /// The same slots on `count` shards, or else a shard that would go though it has some.
    pub fn with_shards(&self, count: usize) -> Result<Self, usize> {
        if let Some((_, owner)) = self.slot_ranges().find(|&(_, owner)| owner >= count) {
            return Err(owner);
        }
        let mut assignment = self.assignment.clone();
        assignment.shards = count;
        Ok(Self::of(assignment, None, self.databases, self.era))
    }

    /// This layout with `slots` given to `shard`, for a caller that moves their keys itself.
    pub fn with_owner(&self, slots: impl IntoIterator<Item = u16>, shard: usize) -> Self {
        let mut assignment = self.assignment.clone();
        assignment.give(slots, shard);
        Self::of(assignment, None, self.databases, self.era)
    }

    /// This layout, with a change to `next` planned.
    pub fn planning(&self, next: &Self) -> Self {
        let other = next.assignment.clone();
        let routes = self.assignment.routes_to(&other, self.databases);
        let change = Change { other, is_moving: false, routes };
        Self::of(self.assignment.clone(), Some(change), self.databases, self.era)
    }

    /// The layout once the planned change has begun.
    pub fn moving(&self) -> Self {
        let Some(Change { other, is_moving: false, routes }) = self.change.as_deref().cloned()
        else {
            unreachable!("a change is planned before it begins")
        };
        let era = self.era.wrapping_add(u8::from(!routes.is_empty()));
        let change = Change { other: self.assignment.clone(), is_moving: true, routes };
        Self::of(other, Some(change), self.databases, era)
    }

    /// The layout once every key has moved, or once a planned change has been called off.
    pub fn settled(&self) -> Self {
        let era = self.era.wrapping_add(self.era % 2);
        Self::of(self.assignment.clone(), None, self.databases, era)
    }

    /// Whether a change is planned or under way.
    #[inline]
    pub fn is_changing(&self) -> bool {
        self.change.is_some()
    }

    #[inline]
    pub fn is_moving(&self) -> bool {
        self.former().is_some()
    }

    /// Each shard that gives keys in the change, with one that takes them, in ascending order.
    pub fn routes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.change.iter().flat_map(|change| change.routes.iter().copied())
    }

    /// The shard that may still have a key which is moving.
    #[inline]
    pub(crate) fn giver_of(&self, db: usize, key: &[u8]) -> Option<usize> {
        self.former().map(|former| former.shard_of(db, key))
    }

    /// Whether all keys of one name on a shard go to the same shard, whatever their databases.
    pub(crate) fn moves_names_whole(&self) -> bool {
        self.former().is_none_or(|former| former.reserves_same_databases(&self.assignment))
    }

    /// Rises when keys start to move and when they stop, so it is odd while they do.
    pub(crate) fn era(&self) -> u8 {
        self.era
    }

    #[inline]
    fn former(&self) -> Option<&Assignment> {
        self.change.as_ref().filter(|change| change.is_moving).map(|change| &change.other)
    }
}
