//! The collection types.
//!
//! A collection has two shapes. A small one is [packed](packed) into its key's record; a large one
//! is a structure on the heap that keeps a running byte count. Each type implements
//! [`Collection`] for its large structure, and its operations on [`View`] and [`Owned`].

pub mod hash;
pub mod list;
pub mod members;
pub mod packed;
pub mod set;
pub mod sieve;
pub mod stream;
pub mod zset;

use std::any::Any;

use strum::{FromRepr, IntoStaticStr};

/// Converts to the name that `TYPE` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum Kind {
    Hash,
    List,
    Set,
    Zset,
    Stream,
}

/// The large shape of a collection type.
pub trait Collection: Upkeep + Any + Clone + Send + Sync {
    const KIND: Kind;
    /// What `OBJECT ENCODING` calls it.
    const ENCODING: &'static str;

    /// The heap memory that it holds, beyond its own size. O(1).
    fn heap_bytes(&self) -> usize;

    /// Whether its key is to be deleted.
    fn is_spent(&self) -> bool;
}

const BLOCKS_PER_PART: usize = 16;

/// What is done to a large collection between commands. None of it changes the value.
pub trait Upkeep {
    /// Whether removals have left it enough holes for background work to close. O(1).
    fn is_fragmented(&self) -> bool {
        false
    }

    /// Closes some of those holes, in some tens of microseconds. Says whether to go on.
    fn compact(&mut self) -> bool {
        false
    }

    /// Moves its headers, and those of its blocks that are stranded, to new memory. Its size stays
    /// exactly the same.
    fn relocate(&mut self);

    /// For one that is too large for that, and has many blocks that are not whole pages. Moves those
    /// of the `nth` few that are stranded, and says whether there may be more.
    fn relocate_part(&mut self, _nth: usize) -> bool {
        false
    }

    /// Checks its running totals and its indexes against a recount, and panics if one is off.
    fn audit(&self);
}

#[derive(Clone, Copy)]
pub enum Shape<Packed, Large> {
    /// No bytes at all are the empty collection of every type.
    Packed(Packed),
    Large(Large),
}

impl<Packed, Large> Shape<Packed, Large> {
    pub fn is_packed(&self) -> bool {
        matches!(self, Self::Packed(_))
    }

    #[inline]
    pub fn large(self) -> Option<Large> {
        match self {
            Self::Packed(_) => None,
            Self::Large(large) => Some(large),
        }
    }
}

/// A collection borrowed from the keyspace.
pub type View<'a, T> = Shape<&'a [u8], &'a T>;

impl<T> View<'_, T> {
    pub const EMPTY: Self = Self::Packed(&[]);
}

/// A collection that is being built or changed.
pub type Owned<T> = Shape<Vec<u8>, Box<T>>;

impl<T> Default for Owned<T> {
    fn default() -> Self {
        Self::Packed(Vec::new())
    }
}

impl<T: Collection> Owned<T> {
    pub fn view(&self) -> View<'_, T> {
        match self {
            Self::Packed(bytes) => Shape::Packed(bytes),
            Self::Large(large) => Shape::Large(large),
        }
    }

    pub fn is_spent(&self) -> bool {
        match self {
            Self::Packed(bytes) => bytes.is_empty(),
            Self::Large(large) => large.is_spent(),
        }
    }
}

/// A [`Collection`] of whichever type.
pub trait AnyCollection: Upkeep + Any + Send + Sync {
    fn kind(&self) -> Kind;
    fn encoding(&self) -> &'static str;
    fn bytes(&self) -> usize;
    fn duplicate(&self) -> Box<dyn AnyCollection>;
    /// [`relocate`](Upkeep::relocate), and its box too.
    fn relocated(self: Box<Self>) -> Box<dyn AnyCollection>;
}

impl<T: Collection> AnyCollection for T {
    fn kind(&self) -> Kind {
        T::KIND
    }

    fn encoding(&self) -> &'static str {
        T::ENCODING
    }

    fn bytes(&self) -> usize {
        size_of::<T>() + self.heap_bytes()
    }

    fn duplicate(&self) -> Box<dyn AnyCollection> {
        Box::new(self.clone())
    }

    fn relocated(mut self: Box<Self>) -> Box<dyn AnyCollection> {
        self.relocate();
        Box::new(*self)
    }
}

impl Clone for Box<dyn AnyCollection> {
    fn clone(&self) -> Self {
        (**self).duplicate()
    }
}
