//! The ways that commands spell ids.

use std::ops::RangeInclusive;

use proto::Args;

use crate::command::{Error, Result};
use crate::types::stream::Id;

const INVALID: Error = Error::fixed("ERR Invalid stream ID specified as stream command argument");
const MAX_ID_BYTES: usize = 127;

/// `ms-seq`, or `ms` for `ms-0`.
#[inline]
pub fn exact(arg: &[u8]) -> Result<Id> {
    with_default_seq(arg, 0)
}

/// The arguments from `first` on, once all of them have proved to be [exact] ids.
pub fn list(args: Args, first: usize) -> Result<impl Iterator<Item = Id>> {
    args.iter_from(first).try_for_each(|arg| exact(arg).map(drop))?;
    Ok(args.iter_from(first).flat_map(exact))
}

/// An id, or `-` or `+` for the lowest and the highest.
pub fn bound(arg: &[u8], default_seq: u64) -> Result<Id> {
    match arg {
        b"-" => Ok(Id::MIN),
        b"+" => Ok(Id::MAX),
        _ => with_default_seq(arg, default_seq),
    }
}

/// The lower [bound] of an interval, which `(` makes exclusive.
pub fn start(arg: &[u8]) -> Result<Id> {
    let Some(excluded) = arg.strip_prefix(b"(") else { return bound(arg, 0) };
    exact(excluded)?.next().ok_or(Error::fixed("ERR invalid start ID for the interval"))
}

pub fn interval(first: &[u8], last: &[u8]) -> Result<RangeInclusive<Id>> {
    let start = start(first)?;
    let Some(excluded) = last.strip_prefix(b"(") else { return Ok(start..=bound(last, u64::MAX)?) };
    let end = with_default_seq(excluded, u64::MAX)?.previous();
    Ok(start..=end.ok_or(Error::fixed("ERR invalid end ID for the interval"))?)
}

/// The id that `XADD` asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// `*`
    Any,
    /// `ms-*`
    InMillisecond(u64),
    Exact(Id),
}

impl Wanted {
    #[inline]
    pub fn parse(arg: &[u8]) -> Result<Self> {
        match arg {
            b"*" => Ok(Self::Any),
            [ms @ .., b'-', b'*'] => number(ms).map(Self::InMillisecond),
            _ => exact(arg).map(Self::Exact),
        }
    }

    #[inline]
    pub fn after(self, last: Id, now: u64) -> Result<Id> {
        let next = last.next().ok_or(Error::fixed(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        let id = match self {
            Self::Any => next.max(Id { ms: now, seq: 0 }),
            Self::InMillisecond(ms) if ms == next.ms => next,
            Self::InMillisecond(ms) => Id { ms, seq: 0 },
            Self::Exact(id) => id,
        };
        (id > last).then_some(id).ok_or(Error::fixed(
            "ERR The ID specified in XADD is equal or smaller than the target stream top item",
        ))
    }
}

#[inline]
fn with_default_seq(arg: &[u8], default_seq: u64) -> Result<Id> {
    if arg.len() > MAX_ID_BYTES {
        return Err(INVALID);
    }
    let mut parts = arg.splitn(2, |&byte| byte == b'-').map(number);
    Ok(Id { ms: parts.next().ok_or(INVALID)??, seq: parts.next().unwrap_or(Ok(default_seq))? })
}

#[inline]
fn number(digits: &[u8]) -> Result<u64> {
    let digits = str::from_utf8(digits.trim_ascii_start()).ok();
    digits.and_then(|digits| digits.parse().ok()).ok_or(INVALID)
}
