//! What a request touches, and the ways in which it can be denied.

use proto::Args;
use shard::command::{KeyAccess, Reach, Traits, has_word};

use crate::catalog::CommandInfo;

/// In rising order of how close the request came to being allowed. Keys and channels come with
/// their position among the request's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Denial<'a> {
    Command,
    /// With the argument that names it, if there is one.
    Database(Option<&'a [u8]>),
    Key(usize, &'a [u8]),
    /// The keys that this option of `SORT` would read.
    UnnamedKeys(&'static str),
    Channel(usize, &'a [u8]),
}

impl<'a> Denial<'a> {
    /// What kind of thing was denied, and its name.
    pub fn object(self, command: &CommandInfo) -> (&'static str, &'a [u8]) {
        match self {
            Self::Command => ("command", command.spec.name.as_bytes()),
            Self::Database(number) => ("database", number.unwrap_or(command.spec.name.as_bytes())),
            Self::Key(_, key) => ("key", key),
            Self::UnnamedKeys(_) => ("key", b"*"),
            Self::Channel(_, channel) => ("channel", channel),
        }
    }

    /// The message that names everything, for administrators.
    pub fn in_full(self, user: &str, command: &CommandInfo) -> String {
        let (kind, name) = self.object(command);
        let verb = if self == Self::Command { "run" } else { "access" };
        let name = String::from_utf8_lossy(name);
        match self {
            Self::Database(_) => {
                format!("User {user} has no permissions to access database {name}")
            }
            _ => format!("User {user} has no permissions to {verb} the '{name}' {kind}"),
        }
    }

    /// The error reply.
    pub fn in_brief(self, user: &str, command: &CommandInfo) -> String {
        match self {
            Self::Command => format!("NOPERM {}", self.in_full(user, command)),
            Self::Database(_) => "NOPERM No permissions to access database".into(),
            Self::UnnamedKeys(option) => {
                format!("ERR {option} option of SORT denied due to insufficient ACL permissions.")
            }
            _ => format!("NOPERM No permissions to access a {}", self.object(command).0),
        }
    }
}

/// A request's keys, with what it does to each.
pub fn key_accesses<'a>(
    command: &CommandInfo,
    args: Args<'a>,
) -> impl Iterator<Item = (&'a [u8], KeyAccess)> + use<'a> {
    let narrower = command.spec.narrower_access.and_then(|access| access(args));
    let specs = command.spec.keys.iter().filter(|spec| !spec.access.contains(KeyAccess::NOT_KEY));
    specs.flat_map(move |spec| {
        let access = narrower.unwrap_or(spec.access - KeyAccess::VARIABLE_FLAGS);
        spec.indexes(args).map(move |index| (args.at(index), access))
    })
}

/// The option by which a `SORT` reads keys that it does not name.
pub fn pattern_option(command: &CommandInfo, args: Args) -> Option<&'static str> {
    let has_patterns =
        command.spec.is(Traits::KEY_PATTERNS) && command.spec.reach_for(args) == Reach::AllShards;

    has_patterns.then(|| if has_word(args, 2, "by") { "BY" } else { "GET" })
}

/// The channels that a request publishes or subscribes to, and whether they are patterns.
pub fn channels<'a>(
    command: &CommandInfo,
    args: Args<'a>,
) -> (impl Iterator<Item = &'a [u8]> + use<'a>, bool) {
    let (spec, subscribing) = (&command.spec, Traits::SUBSCRIBES | Traits::SUBSCRIBES_TO_PATTERNS);
    let count = if spec.is(subscribing) { args.len() } else { spec.is(Traits::PUBLISHES).into() };
    (args.iter_from(1).take(count), spec.is(Traits::SUBSCRIBES_TO_PATTERNS))
}
