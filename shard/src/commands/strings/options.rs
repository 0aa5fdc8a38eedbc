//! The conditions and lifetimes that `SET` and its relatives take.

use xxhash_rust::xxh3::xxh3_64;

use crate::command::{Error, Result};
use crate::commands::parse::{Options, TimeForm};
use crate::{Deadline, Entry};

const DIGEST_LEN: usize = 16;

pub fn digest(text: &[u8]) -> String {
    format!("{:0DIGEST_LEN$x}", xxh3_64(text))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Absent,
    Present,
    Equal,
    Unequal,
    DigestEqual,
    DigestUnequal,
}

impl Test {
    /// One of the tests that compare the string with an operand.
    pub fn comparison(name: &[u8]) -> Option<Self> {
        match name {
            b"ifeq" => Some(Self::Equal),
            b"ifne" => Some(Self::Unequal),
            b"ifdeq" => Some(Self::DigestEqual),
            b"ifdne" => Some(Self::DigestUnequal),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Condition<'a> {
    pub test: Test,
    pub operand: &'a [u8],
}

impl Condition<'_> {
    pub const ABSENT: Self = Self { test: Test::Absent, operand: &[] };
    pub const PRESENT: Self = Self { test: Test::Present, operand: &[] };

    pub fn holds(self, entry: Option<Entry>) -> Result<bool> {
        let Some(Entry { value, .. }) = entry else {
            return Ok(matches!(self.test, Test::Absent | Test::Unequal | Test::DigestUnequal));
        };
        Ok(match self.test {
            Test::Absent => false,
            Test::Present => true,
            Test::Equal => *value.string()? == *self.operand,
            Test::Unequal => *value.string()? != *self.operand,
            Test::DigestEqual => self.is_digest_of(&value.string()?)?,
            Test::DigestUnequal => !self.is_digest_of(&value.string()?)?,
        })
    }

    fn is_digest_of(self, text: &[u8]) -> Result<bool> {
        if self.operand.len() != DIGEST_LEN {
            return Err(Error::fixed("ERR must be exactly 16 hexadecimal characters"));
        }
        Ok(self.operand.eq_ignore_ascii_case(digest(text).as_bytes()))
    }
}

/// Whose options are being read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Set,
    Msetex,
    Getex,
}

/// An option may be repeated, and its last value counts, but it excludes its alternatives.
#[derive(Default)]
pub struct SetOptions<'a> {
    pub condition: Option<Condition<'a>>,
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
                    if earlier.is_some_and(|(earlier, _)| earlier != form) {
                        return Err(Error::SYNTAX);
                    }
                }
                (b"keepttl", Set | Msetex) | (b"persist", Getex) => parsed.inverts_default = true,
                (b"get", Set) => parsed.get = true,
                (b"nx", Set | Msetex) => parsed.require(Condition::ABSENT)?,
                (b"xx", Set | Msetex) => parsed.require(Condition::PRESENT)?,
                (name, Set) if let Some(test) = Test::comparison(name) => {
                    parsed.require(Condition { test, operand: options.value()? })?;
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

    fn require(&mut self, condition: Condition<'a>) -> Result {
        match self.condition.replace(condition) {
            Some(earlier) if earlier.test != condition.test => Err(Error::SYNTAX),
            _ => Ok(()),
        }
    }
}
