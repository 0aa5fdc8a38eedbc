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

/// The tips by which a cluster client sends a command to every node, and merges the replies.
pub const TO_ALL_SHARDS: &str = "request_policy:all_shards";
pub const SUM_OF_REPLIES: &str = "response_policy:agg_sum";
pub const ALL_SUCCEEDED: &str = "response_policy:all_succeeded";

/// Whether `word` is among the arguments from `first` on, in any letter case.
pub fn has_word(args: Args, first: usize, word: &str) -> bool {
    args.iter_from(first).any(|arg| arg.eq_ignore_ascii_case(word.as_bytes()))
}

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
    /// A flag that holds only for calls that have this word among their arguments.
    pub conditional_flag: Option<(Flags, &'static str)>,
    pub traits: Traits,
    /// ACL categories beyond those that the family and the flags imply.
    pub categories: Categories,
    pub keys: &'static [KeySpec],
    /// What a call does to its keys, where that is less than the key specs allow.
    pub narrower_access: Option<fn(Args) -> Option<KeyAccess>>,
    /// Whether the argument at an index must be kept out of the slow log and `MONITOR`.
    pub is_secret: Option<fn(Args, usize) -> bool>,
    /// The command tips that the reach does not imply.
    pub tips: &'static [&'static str],
    pub reach: Reach,
    pub databases: DatabaseUse,
    /// The arguments, as in `key seconds [NX | XX]`.
    pub syntax: &'static str,
    pub summary: &'static str,
}

/// Which databases a command uses, for users who are kept to some.
#[derive(Clone, Copy)]
pub enum DatabaseUse {
    /// The selected one, if it has to do with keys at all.
    Selected,
    /// Those that the arguments name, at the indexes for which the function holds. A command with
    /// keys uses the selected one as well.
    Named(fn(Args, usize) -> bool),
    All,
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
        const ASKING = 1 << 15;
    }

    /// What else the server must know of a command. `COMMAND` does not show these.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// It is not a write, but may have effects that replicas must get.
        const MAY_REPLICATE = 1;
        /// It runs at once between `MULTI` and `EXEC`.
        const NOT_QUEUED = 1 << 1;
        /// A subscriber may send it in RESP2.
        const WHILE_SUBSCRIBED = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        /// It is not flagged `fast`, but takes about the same time whatever it is given.
        const CONSTANT_TIME = 1 << 4;
        /// Its `BY` and `GET` options read keys that it does not name.
        const KEY_PATTERNS = 1 << 5;
        /// Its first argument is a channel.
        const PUBLISHES = 1 << 6;
        /// Its arguments are channels.
        const SUBSCRIBES = 1 << 7;
        /// Its arguments are patterns of channels.
        const SUBSCRIBES_TO_PATTERNS = 1 << 8;
        const RUNS_SCRIPT = 1 << 9;
        /// Its reply is the time, which stands still for a script.
        const READS_CLOCK = 1 << 10;
        /// It fails while the disk does, so that monitoring hears of that. Replay passes over it.
        const HEALTH_CHECK = 1 << 11;
        /// It has no effects, but an old master or an old file may rely on its being replayed.
        const REPLAYED = 1 << 12;
        /// It takes a serialized value. If replaying it fails, a key is missing.
        const TAKES_PAYLOAD = 1 << 13;
        const BEGINS_TRANSACTION = 1 << 14;
        const SELECTS_DATABASE = 1 << 15;
        /// From a master, it asks how much of the stream has been applied.
        const ASKS_FOR_ACK = 1 << 16;
        /// Tools send it for every key, to learn about them. It makes none of them hot.
        const DIAGNOSTIC = 1 << 17;
        /// The log tells of each call that succeeds, and of who sent it. It must name no key.
        const AUDITED = 1 << 18;
        /// A node serves it for a slot that is moving, whether or not it has the keys.
        const MIGRATES = 1 << 24;
        /// On a node of a cluster it needs that node's shard alone, whatever its reach.
        const ABOUT_NODE = 1 << 25;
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
            conditional_flag: None,
            traits: Traits::empty(),
            narrower_access: None,
            is_secret: None,
            tips: &[],
            categories: Categories::empty(),
            keys: &[],
            reach: Reach::Keys,
            databases: DatabaseUse::Selected,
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

    /// Has one of its flags hold only for calls that have `word` among their arguments.
    pub const fn only_with(mut self, flag: Flags, word: &'static str) -> Self {
        self.spec.conditional_flag = Some((flag, word));
        self
    }

    /// [`Traits`] in lower case, such as `"not_queued"`.
    pub const fn traits(mut self, names: &str) -> Self {
        self.spec.traits = named!(Traits, names);
        self
    }

    pub const fn narrower_access(mut self, access: fn(Args) -> Option<KeyAccess>) -> Self {
        self.spec.narrower_access = Some(access);
        self
    }

    pub const fn secrets(mut self, is_secret: fn(Args, usize) -> bool) -> Self {
        self.spec.is_secret = Some(is_secret);
        self
    }

    pub const fn tips(mut self, tips: &'static [&'static str]) -> Self {
        self.spec.tips = tips;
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

    pub const fn databases(mut self, databases: DatabaseUse) -> Self {
        self.spec.databases = databases;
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

    /// Whether it uses only the keys that it names, and only in the selected database.
    #[inline]
    pub fn keeps_to_its_keys(&self) -> bool {
        matches!(self.reach, Reach::Keys | Reach::EachKey(_)) && !self.names_database()
    }

    #[inline]
    pub fn names_database(&self) -> bool {
        matches!(self.databases, DatabaseUse::Named(_))
    }

    #[inline]
    pub fn is(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    /// Whether `flag` holds for a call with these arguments.
    #[inline]
    pub fn has_flag_for(&self, flag: Flags, args: Args) -> bool {
        self.flags.contains(flag)
            && self.conditional_flag.is_none_or(|(of, word)| of != flag || has_word(args, 1, word))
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
