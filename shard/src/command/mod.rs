//! How a command is declared. Dispatch, routing, `COMMAND` and the reference all read these.

mod error;
mod keys;

use bitflags::bitflags;
use proto::{Args, Reply};

pub use self::error::{Error, Result};
pub use self::keys::{KeyAccess, KeyRun, KeySpec};
use crate::Keyspace;

/// Runs a data command. It returns any error before it writes a reply or changes a key.
pub type DataHandler = fn(&mut Keyspace, Args, &mut Reply) -> Result;

/// Related commands, declared in one table.
pub struct Family<H: 'static> {
    /// The group that `COMMAND DOCS` names.
    pub group: &'static str,
    /// The ACL categories that all of them are in.
    pub categories: Categories,
    pub commands: &'static [Command<H>],
}

pub struct Command<H> {
    pub spec: Spec,
    pub handler: H,
}

#[derive(Clone, Copy)]
pub struct Spec {
    /// Lower case. A subcommand is named `container|subcommand`.
    pub name: &'static str,
    /// The number of arguments with the name, or minus the least number.
    pub arity: i32,
    pub flags: Flags,
    /// ACL categories beyond those that the family and the flags imply.
    pub categories: Categories,
    pub keys: &'static [KeySpec],
    pub reach: Reach,
    /// The arguments, as in `key seconds [NX | XX]`.
    pub syntax: &'static str,
    pub summary: &'static str,
}

/// Which shards a command needs, and whether it needs them all at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(unpredictable_function_pointer_comparisons, reason = "`Depends` is never compared with")]
pub enum Reach {
    /// Those of its keys, together.
    Keys,
    /// Those of its keys, each on its own. The handler runs once for each key, with that key's
    /// arguments alone, and the replies are merged.
    EachKey(Merge),
    /// Every shard.
    AllShards,
    /// Every shard if the function says so of the arguments, and otherwise those of its keys.
    Depends(fn(Args) -> bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    /// One-element arrays, joined.
    Array,
    /// Integers, added up.
    Sum,
    /// `OK`s. The command is split only when no shard can refuse its part.
    Ok,
}

bitflags! {
    /// Redis's command flags. `COMMAND` shows their names in lower case.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const NO_MULTI = 1 << 13;
        const ALLOW_BUSY = 1 << 14;
    }

    /// Redis's ACL categories.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
    }
}

impl<H: Copy> Command<H> {
    pub const fn new(name: &'static str, arity: i32, handler: H) -> Self {
        let spec = Spec {
            name,
            arity,
            flags: Flags::empty(),
            categories: Categories::empty(),
            keys: &[],
            reach: Reach::Keys,
            syntax: "",
            summary: "",
        };
        Self { spec, handler }
    }

    /// Flags as `COMMAND` spells them, such as `"write denyoom fast"`. A typo fails the build.
    pub const fn flags(mut self, names: &str) -> Self {
        self.spec.flags = named!(Flags, names);
        self
    }

    /// ACL categories that neither the family nor the flags imply, such as `"dangerous"`.
    pub const fn categories(mut self, names: &str) -> Self {
        self.spec.categories = named!(Categories, names);
        self
    }

    pub const fn keys(mut self, keys: &'static [KeySpec]) -> Self {
        self.spec.keys = keys;
        self
    }

    pub const fn reach(mut self, reach: Reach) -> Self {
        self.spec.reach = reach;
        self
    }

    pub const fn doc(mut self, syntax: &'static str, summary: &'static str) -> Self {
        self.spec.syntax = syntax;
        self.spec.summary = summary;
        self
    }
}

impl Spec {
    #[inline]
    pub fn accepts_arg_count(&self, count: usize) -> bool {
        let declared = self.arity.unsigned_abs() as usize;
        count == declared || (self.arity < 0 && count > declared)
    }

    /// What the command needs with these arguments. Never [`Reach::Depends`].
    #[inline]
    pub fn reach_for(&self, args: Args) -> Reach {
        match self.reach {
            Reach::Depends(needs_all) if needs_all(args) => Reach::AllShards,
            Reach::Depends(_) => Reach::Keys,
            fixed => fixed,
        }
    }

    /// Where the keys are in `args`, in the order of the key specs.
    #[inline]
    pub fn key_indexes<'a>(&self, args: Args<'a>) -> impl Iterator<Item = usize> + use<'a> {
        self.keys.iter().flat_map(move |spec| spec.indexes(args))
    }

    /// The keys in `args` that the command may create or make larger.
    pub fn written_keys<'a>(&self, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let written = self
            .keys
            .iter()
            .filter(|spec| spec.access.intersects(KeyAccess::UPDATE | KeyAccess::INSERT));
        written.flat_map(move |spec| spec.indexes(args)).map(move |index| args.at(index))
    }

    /// Every ACL category of a command in a family with `family`'s.
    pub fn all_categories(&self, family: Categories) -> Categories {
        let implied = [
            (Flags::WRITE, Categories::WRITE),
            (Flags::READONLY, Categories::READ),
            (Flags::ADMIN, Categories::ADMIN | Categories::DANGEROUS),
            (Flags::PUBSUB, Categories::PUBSUB),
            (Flags::FAST, Categories::FAST),
            (Flags::BLOCKING, Categories::BLOCKING),
        ];
        let mut all = family | self.categories;
        all.extend(
            implied.into_iter().filter(|(flag, _)| self.flags.contains(*flag)).map(|(_, of)| of),
        );
        all.set(Categories::SLOW, !all.contains(Categories::FAST));
        all
    }
}

/// The union of the flags that a string names, separated by spaces, at compile time.
macro_rules! named {
    ($type:ty, $names:expr) => {{
        let table = <$type as bitflags::Flags>::FLAGS;
        let (mut rest, mut union) = ($names.as_bytes(), <$type>::empty());
        while !rest.is_empty() {
            let mut len = 0;
            while len < rest.len() && rest[len] != b' ' {
                len += 1;
            }
            let (word, after) = rest.split_at(len);
            let mut index = 0;
            while !table[index].name().as_bytes().eq_ignore_ascii_case(word) {
                index += 1;
                assert!(index < table.len(), "no such flag");
            }
            union = union.union(*table[index].value());
            rest = after.trim_ascii_start();
        }
        union
    }};
}
use named;
