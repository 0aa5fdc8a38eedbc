//! What the name of a setting refers to.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use shard::Settings;

use shard::MAX_SHARDS;

use super::directive::{Directive, Field};
use super::ignored::{IGNORED, Ignored};
use super::kinds::{Syntax, parse_memory, with_unit};
use super::syntax;
use super::table::DIRECTIVES;
use super::topology::{CLAIMS, ClaimDirective};

#[derive(Clone, Copy)]
pub enum Key {
    Server(&'static Directive),
    /// `shard.N.<directive>`.
    Shard(usize, &'static Directive, &'static Field<Settings>),
    /// `shard.N.<directive>`, for one that has no server-wide form.
    Claim(usize, &'static ClaimDirective),
    Ignored(&'static Ignored),
}

static BY_NAME: LazyLock<HashMap<String, Key>> =
    LazyLock::new(|| Key::global().flat_map(|key| key.names().map(move |n| (n, key))).collect());

impl Key {
    /// Takes names and aliases, in any letter case. The shard need not exist.
    pub fn find(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?.to_ascii_lowercase();
        match split_shard(&name) {
            None => BY_NAME.get(&name).copied(),
            Some((shard, name)) => match CLAIMS.iter().find(|claim| claim.name == name) {
                Some(claim) => Some(Self::Claim(shard, claim)),
                None => BY_NAME.get(name)?.for_shard(shard),
            },
        }
    }

    /// For names that come from the code.
    pub fn known(name: &str) -> Self {
        Self::find(name.as_bytes()).expect("a declared directive")
    }

    /// Every key that is not one shard's.
    pub fn global() -> impl Iterator<Item = Self> {
        DIRECTIVES.iter().map(Self::Server).chain(IGNORED.iter().map(Self::Ignored))
    }

    pub fn per_shard(shards: Range<usize>) -> impl Iterator<Item = Self> {
        shards.flat_map(|shard| {
            let settings =
                DIRECTIVES.iter().filter_map(move |of| Self::Server(of).for_shard(shard));
            settings.chain(CLAIMS.map(|claim| Self::Claim(shard, claim)))
        })
    }

    /// Every key that a valid config can set.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::global().chain(Self::per_shard(0..MAX_SHARDS))
    }

    pub fn for_shard(self, shard: usize) -> Option<Self> {
        let Self::Server(directive) = self else { return None };
        Some(Self::Shard(shard, directive, directive.per_shard.as_ref()?))
    }

    /// What the key means on the port of `own_shard`.
    pub fn seen_from(self, own_shard: Option<usize>) -> Self {
        own_shard.and_then(|shard| self.for_shard(shard)).unwrap_or(self)
    }

    /// The name, then the aliases.
    pub fn names(self) -> impl Iterator<Item = String> {
        let (shard, names) = self.identity();
        names.split('|').map(move |name| match shard {
            Some(shard) => format!("shard.{shard}.{name}"),
            None => name.to_owned(),
        })
    }

    /// Why it cannot change while the server runs, if it cannot.
    pub fn refusal(self) -> Option<&'static str> {
        match self {
            Self::Server(directive) => directive.fixed,
            Self::Shard(..) | Self::Claim(..) | Self::Ignored(_) => None,
        }
    }

    pub fn is_list(self) -> bool {
        self.syntax().is_none_or(Syntax::is_list)
    }

    /// `value` as a person would write it in a file: with units, and quoted only where needed.
    pub fn spell(self, value: &[u8]) -> String {
        let is_size = |index| self.syntax().is_some_and(|syntax| syntax.is_size(index));
        let words = value.split(|byte| *byte == b' ' && self.is_list()).enumerate();
        let words = words.map(|(index, word)| match parse_memory(word) {
            Some(bytes) if is_size(index) => with_unit(bytes),
            _ => syntax::word(word),
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn syntax(self) -> Option<&'static dyn Syntax> {
        match self {
            Self::Server(directive) => Some(directive.field.syntax),
            Self::Shard(_, _, field) => Some(field.syntax),
            Self::Claim(..) | Self::Ignored(_) => None,
        }
    }

    /// The shard, if it is a shard's, and the directive's names.
    pub fn identity(self) -> (Option<usize>, &'static str) {
        match self {
            Self::Server(directive) => (None, directive.names),
            Self::Shard(shard, directive, _) => (Some(shard), directive.names),
            Self::Claim(shard, claim) => (Some(shard), claim.name),
            Self::Ignored(ignored) => (None, ignored.names),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names().take(1).try_for_each(|name| f.write_str(&name))
    }
}

fn split_shard(name: &str) -> Option<(usize, &str)> {
    let (number, name) = name.strip_prefix("shard.")?.split_once('.')?;
    Some((proto::parse_i64(number.as_bytes())?.try_into().ok()?, name))
}
