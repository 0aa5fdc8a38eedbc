//! The conditions and lifetimes that `SET` and its relatives take.

use xxhash_rust::xxh3::xxh3_64;

use crate::command::{Error, Result};
use crate::commands::parse::{Options, TimeForm};
use crate::{Deadline, Keyspace};

const DIGEST_LEN: usize = 16;

pub fn digest(text: &[u8]) -> String {
    format!("{:0DIGEST_LEN$x}", xxh3_64(text))
}

/// `IFEQ`, `IFNE`, `IFDEQ` or `IFDNE`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Comparison {
    equal: bool,
    by_digest: bool,
}

impl Comparison {
    pub const EQUAL: Self = Self { equal: true, by_digest: false };

    pub fn named(name: &[u8]) -> Option<Self> {
        let by_digest = matches!(name, b"ifdeq" | b"ifdne");
        match name {
            b"ifeq" | b"ifdeq" => Some(Self { equal: true, by_digest }),
            b"ifne" | b"ifdne" => Some(Self { equal: false, by_digest }),
            _ => None,
        }
    }

    pub fn holds(self, text: &[u8], operand: &[u8]) -> Result<bool> {
        let equal = match (self.by_digest, operand.len()) {
            (false, _) => text == operand,
            (true, DIGEST_LEN) => operand.eq_ignore_ascii_case(digest(text).as_bytes()),
            (true, _) => return Err(Error::fixed("ERR must be exactly 16 hexadecimal characters")),
        };
        Ok(equal == self.equal)
    }
}

/// What a key must be like for a write to happen. The default asks nothing.
#[derive(Clone, Copy, Default)]
pub struct Condition<'a> {
    /// `XX` or `NX`.
    exists: Option<bool>,
    comparison: Option<(Comparison, &'a [u8])>,
}

impl Condition<'_> {
    pub const ABSENT: Self = Self { exists: Some(false), comparison: None };

    #[inline]
    pub fn is_trivial(self) -> bool {
        self.exists.is_none() && self.comparison.is_none()
    }

    /// Leaves no trace, so it can be asked ahead of the write.
    #[inline]
    pub fn holds(self, keys: &mut Keyspace, key: &[u8]) -> Result<bool> {
        if self.is_trivial() {
            return Ok(true);
        }
        let Some((comparison, operand)) = self.comparison else {
            return Ok(self.exists == Some(keys.metadata(key).is_some()));
        };
        match keys.peek(key) {
            entry if self.exists == Some(entry.is_none()) => Ok(false),
            None => Ok(!comparison.equal),
            Some(entry) => comparison.holds(&entry.value.string()?, operand),
        }
    }

    /// [`holds`](Self::holds), with a comparison counted as a read of the string it looks at.
    pub fn test(self, keys: &mut Keyspace, key: &[u8]) -> Result<bool> {
        if self.comparison.is_some() && self.exists != Some(false) && keys.metadata(key).is_some() {
            keys.read(key);
        }
        self.holds(keys, key)
    }
}

/// Whose options are being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Set,
    Msetex,
    Getex,
}

#[derive(Default)]
pub struct SetOptions<'a> {
    pub condition: Condition<'a>,
    pub get: bool,
    /// `KEEPTTL`, or `PERSIST` for `GETEX`.
    inverts_default: bool,
    time: Option<(TimeForm, &'a [u8])>,
}

impl<'a> SetOptions<'a> {
    #[inline]
    pub fn parse(mut options: Options<'a>, dialect: Dialect) -> Result<Self> {
        use Dialect::{Getex, Msetex, Set};
        let mut parsed = Self::default();
        while let Some(word) = options.word() {
            match (word.name(), dialect) {
                (name, _) if let Some(form) = TimeForm::named(name) => {
                    let earlier = parsed.time.replace((form, options.value()?));
                    agree(earlier.map(|(earlier, _)| earlier), form)?;
                }
                (b"keepttl", Set | Msetex) | (b"persist", Getex) => parsed.inverts_default = true,
                (b"get", Set) => parsed.get = true,
                (name @ (b"nx" | b"xx"), Set | Msetex) => {
                    let exists = name == b"xx";
                    agree(parsed.condition.exists.replace(exists), exists)?;
                }
                (name, Set)
                    if let Some(comparison) = Comparison::named(name)
                        && parsed.condition.exists.is_none() =>
                {
                    let earlier =
                        parsed.condition.comparison.replace((comparison, options.value()?));
                    agree(earlier.map(|(earlier, _)| earlier), comparison)?;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if parsed.inverts_default && parsed.time.is_some() {
            return Err(Error::SYNTAX);
        }
        Ok(parsed)
    }

    /// `default` is what the command does to a deadline when no option says otherwise.
    #[inline]
    pub fn deadline(&self, default: Deadline, now: u64, command: &[u8]) -> Result<Deadline> {
        Ok(match (self.time, self.inverts_default, default) {
            (Some((form, amount)), ..) => Deadline::At(form.deadline(amount, now, command)?),
            (None, true, Deadline::Keep) => Deadline::Clear,
            (None, true, _) => Deadline::Keep,
            (None, false, _) => default,
        })
    }
}

/// An option may be repeated, and its last value counts, but it excludes its alternatives.
#[inline]
fn agree<T: PartialEq>(earlier: Option<T>, later: T) -> Result {
    if earlier.is_none_or(|earlier| earlier == later) { Ok(()) } else { Err(Error::SYNTAX) }
}
