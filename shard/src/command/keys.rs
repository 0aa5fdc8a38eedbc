//! Where a command's keys are, and what it does to them.

use std::iter::StepBy;
use std::ops::Range;

use bitflags::bitflags;
use proto::{Args, parse_i64};

use super::named;

bitflags! {
    /// The flags of Redis's key specs.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyAccess: u16 {
        const RO = 1;
        const RW = 1 << 1;
        const OW = 1 << 2;
        const RM = 1 << 3;
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        const VARIABLE_FLAGS = 1 << 8;
        /// A shard channel, which has a slot but is no key.
        const NOT_KEY = 1 << 9;
    }
}

/// A run of keys among a command's arguments.
#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    /// The index where the run starts.
    pub first: usize,
    pub run: KeyRun,
    pub access: KeyAccess,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRun {
    One,
    /// Every `step`th argument, except the `trailing` last ones.
    ToEnd {
        step: usize,
        trailing: usize,
    },
    /// A count, then that many keys, `step` apart.
    Counted {
        step: usize,
    },
    /// The value of the last option named `keyword`, if there is one. The values of the options
    /// in `others` may be any text, so they are not taken for the keyword.
    OptionValue {
        keyword: &'static str,
        others: &'static [&'static str],
    },
    /// The first half of what follows `STREAMS` in `XREAD` and `XREADGROUP`.
    Streams,
    /// The key of a `MIGRATE` that has no `KEYS` option.
    Migrated,
    /// What follows that option.
    MigratedList,
}

/// `access` names flags as `COMMAND` spells them, such as `"RW access update"`.
impl KeySpec {
    pub const fn one(index: usize, access: &str) -> Self {
        Self::new(index, KeyRun::One, access)
    }

    pub const fn rest(first: usize, access: &str) -> Self {
        Self::new(first, KeyRun::ToEnd { step: 1, trailing: 0 }, access)
    }

    pub const fn new(first: usize, run: KeyRun, access: &str) -> Self {
        Self { first, run, access: named!(KeyAccess, access) }
    }

    /// Empty if the arguments are malformed, which the handler then reports without touching a key.
    #[inline]
    pub fn indexes(&self, args: Args) -> StepBy<Range<usize>> {
        let first = self.first;
        let (range, step) = match self.run {
            KeyRun::One => (first..first + 1, 1),
            KeyRun::ToEnd { step, trailing } => (first..args.len().saturating_sub(trailing), step),
            KeyRun::Counted { step } => {
                let count =
                    args.get(first).and_then(parse_i64).and_then(|n| usize::try_from(n).ok());
                let count = count.filter(|&count| count <= args.len()).unwrap_or(0);
                (first + 1..first + 1 + count * step, step)
            }
            KeyRun::OptionValue { keyword, others } => {
                (option_value(args, first, keyword, others), 1)
            }
            KeyRun::Streams => (stream_keys(args), 1),
            KeyRun::Migrated if migrated_list(args).is_some() => (0..0, 1),
            KeyRun::Migrated => (first..first + 1, 1),
            KeyRun::MigratedList => (migrated_list(args).unwrap_or_default(), 1),
        };
        (if range.end <= args.len() { range } else { 0..0 }).step_by(step)
    }
}

fn option_value(args: Args, first: usize, keyword: &str, others: &[&str]) -> Range<usize> {
    let (mut index, mut found) = (first, 0..0);
    while index + 1 < args.len() {
        let is_here = |name: &str| args[index].eq_ignore_ascii_case(name.as_bytes());
        if is_here(keyword) {
            found = index + 1..index + 2;
        }
        index += if is_here(keyword) || others.iter().copied().any(is_here) { 2 } else { 1 };
    }
    found
}

fn stream_keys(args: Args) -> Range<usize> {
    let mut index = 1;
    while let Some(word) = args.get(index) {
        let is_here = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        index += 1;
        if is_here("streams") {
            return index..index.midpoint(args.len());
        }
        // A group or a consumer may itself be named `streams`.
        if is_here("group") {
            index += 2;
        }
    }
    0..0
}

fn migrated_list(args: Args) -> Option<Range<usize>> {
    let mut index = 6;
    loop {
        let word = args.get(index)?;
        let is_here = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        if is_here("keys") {
            return Some(index + 1..args.len());
        }
        // A user or a password may itself be `keys`.
        index += 1 + usize::from(is_here("auth")) + 2 * usize::from(is_here("auth2"));
    }
}
