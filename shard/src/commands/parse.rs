//! Arguments that several commands share: numbers, option words, times and scan options.

use std::ops::Range;

use proto::{Args, glob, parse_i64};

use super::long_double::LongDouble;
use crate::command::{Error, Result};

#[inline]
pub fn integer(arg: &[u8]) -> Result<i64> {
    parse_i64(arg).ok_or(Error::NOT_INTEGER)
}

/// An integer that must fit 32 bits, as a database number must.
pub fn small_integer(arg: &[u8]) -> Result<i32> {
    integer(arg)?.try_into().map_err(|_| {
        Error::fixed("ERR value is out of range, value must between -2147483648 and 2147483647")
    })
}

/// An integer no less than `least`. Anything else, a number or not, is `error`.
#[inline]
pub fn at_least(least: usize, arg: &[u8], error: &'static str) -> Result<usize> {
    let value = parse_i64(arg).and_then(|value| usize::try_from(value).ok());
    value.filter(|&value| value >= least).ok_or(Error::fixed(error))
}

/// An integer whose sign is a direction, so that its opposite must exist too.
pub fn negatable(arg: &[u8]) -> Result<i64> {
    Some(integer(arg)?).filter(|&value| value != i64::MIN).ok_or(Error::fixed(
        "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    ))
}

/// The indexes from `start` to `stop`, both included. Negative ones count from the end.
#[derive(Clone, Copy)]
pub struct IndexRange {
    start: i64,
    stop: i64,
}

impl IndexRange {
    #[inline]
    pub fn parse(start: &[u8], stop: &[u8]) -> Result<Self> {
        Ok(Self { start: integer(start)?, stop: integer(stop)? })
    }

    /// Those that exist among `len` elements; `0..0` if none does.
    #[inline]
    pub fn within(self, len: usize) -> Range<usize> {
        let from_start = |index: i64| if index < 0 { index + len as i64 } else { index };
        let (start, stop) =
            (from_start(self.start).max(0), from_start(self.stop).min(len as i64 - 1));
        if start <= stop { start as usize..stop as usize + 1 } else { 0..0 }
    }
}

/// How many elements to pop.
#[inline]
pub fn pop_count(arg: &[u8]) -> Result<usize> {
    at_least(0, arg, "ERR value is out of range, must be positive")
}

/// A double, which may be infinite, but not NaN or a number that is out of range.
#[inline]
pub fn double(arg: &[u8]) -> Result<f64> {
    let is_in_range = |value: &f64| {
        let mut mantissa = arg.iter().take_while(|byte| !b"eEpP".contains(byte));
        (value.is_finite() && *value != 0.0) || !mantissa.any(|byte| matches!(byte, b'1'..=b'9'))
    };
    rounded_double(arg).filter(is_in_range).ok_or(Error::NOT_FLOAT)
}

/// A decimal or hexadecimal double but NaN. One out of range becomes zero or infinite.
#[inline]
pub fn rounded_double(arg: &[u8]) -> Option<f64> {
    let value = fast_float2::parse(arg).ok().or_else(|| Some(LongDouble::parse(arg)?.to_f64()));
    value.filter(|value: &f64| !value.is_nan())
}

/// A blocking command's timeout, given in seconds, as milliseconds. `None` is for ever.
pub fn timeout_seconds(arg: &[u8], now: u64) -> Result<Option<u64>> {
    let seconds = rounded_double(arg);
    let seconds = seconds.ok_or(Error::fixed("ERR timeout is not a float or out of range"))?;
    timeout((seconds * 1000.0).ceil() as i64, now)
}

/// The same for a timeout given in milliseconds.
pub fn timeout_ms(arg: &[u8], now: u64) -> Result<Option<u64>> {
    let ms = parse_i64(arg).ok_or(Error::fixed("ERR timeout is not an integer or out of range"))?;
    timeout(ms, now)
}

fn timeout(ms: i64, now: u64) -> Result<Option<u64>> {
    match ms {
        ..0 => Err(Error::fixed("ERR timeout is negative")),
        0 => Ok(None),
        _ if ms.checked_add_unsigned(now).is_some() => Ok(Some(ms.unsigned_abs())),
        _ => Err(Error::fixed("ERR timeout is out of range")),
    }
}

/// An argument that may be an option's name, in any letter case.
pub struct Word<'a> {
    pub raw: &'a [u8],
    lower: [u8; Word::MAX_BYTES],
}

impl<'a> Word<'a> {
    const MAX_BYTES: usize = 16;

    #[inline]
    pub fn new(raw: &'a [u8]) -> Self {
        let mut lower = [0; Self::MAX_BYTES];
        lower.iter_mut().zip(raw).for_each(|(to, from)| *to = from.to_ascii_lowercase());
        Self { raw, lower }
    }

    /// In lower case, to match on. Empty if it is too long to be a name.
    #[inline]
    pub fn name(&self) -> &[u8] {
        self.lower.get(..self.raw.len()).unwrap_or_default()
    }
}

/// The options that follow a command's fixed arguments.
pub struct Options<'a> {
    args: Args<'a>,
    next: usize,
}

impl<'a> Options<'a> {
    #[inline]
    pub fn new(args: Args<'a>, first: usize) -> Self {
        Self { args, next: first }
    }

    #[inline]
    pub fn word(&mut self) -> Option<Word<'a>> {
        self.take().map(Word::new)
    }

    /// The value of the option that was just read.
    #[inline]
    pub fn value(&mut self) -> Result<&'a [u8]> {
        self.take().ok_or(Error::SYNTAX)
    }

    pub fn integer(&mut self) -> Result<i64> {
        integer(self.value()?)
    }

    /// The values of an option that has several. None is looked at unless all are there.
    pub fn values<const N: usize>(&mut self) -> Result<[&'a [u8]; N]> {
        if self.remaining() < N {
            return Err(Error::SYNTAX);
        }
        Ok(std::array::from_fn(|_| self.take().unwrap_or_default()))
    }

    pub fn integer_pair(&mut self) -> Result<[i64; 2]> {
        let [first, second] = self.values()?;
        Ok([integer(first)?, integer(second)?])
    }

    pub fn remaining(&self) -> usize {
        self.args.len().saturating_sub(self.next)
    }

    #[inline]
    fn take(&mut self) -> Option<&'a [u8]> {
        self.args.get(self.next).inspect(|_| self.next += 1)
    }
}

/// How a command spells a time, named after the options of `SET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeForm {
    /// Seconds from now.
    Ex,
    /// Milliseconds from now.
    Px,
    /// Unix seconds.
    ExAt,
    /// Unix milliseconds.
    PxAt,
}

impl TimeForm {
    #[inline]
    pub fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"ex" => Some(Self::Ex),
            b"px" => Some(Self::Px),
            b"exat" => Some(Self::ExAt),
            b"pxat" => Some(Self::PxAt),
            _ => None,
        }
    }

    /// The Unix milliseconds that `amount` stands for, which may be negative. `command` is the
    /// name as the client spelled it.
    #[inline]
    pub fn instant(self, amount: i64, now: u64, command: &[u8]) -> Result<i64> {
        let (unit_ms, origin) = self.scale(now);
        let instant = amount.checked_mul(unit_ms.into());
        instant.and_then(|ms| ms.checked_add_unsigned(origin)).ok_or_else(|| invalid_time(command))
    }

    /// [`instant`](Self::instant) for the commands that take only a positive amount.
    #[inline]
    pub fn deadline(self, arg: &[u8], now: u64, command: &[u8]) -> Result<u64> {
        match integer(arg)? {
            ..=0 => Err(invalid_time(command)),
            amount => self.instant(amount, now, command).map(i64::unsigned_abs),
        }
    }

    /// A deadline in this form, rounded to the nearest unit.
    pub fn amount(self, deadline: u64, now: u64) -> u64 {
        let (unit_ms, origin) = self.scale(now);
        (deadline.saturating_sub(origin) + u64::from(unit_ms / 2)) / u64::from(unit_ms)
    }

    /// The same, rounded up.
    pub fn amount_up(self, deadline: u64, now: u64) -> u64 {
        let (unit_ms, origin) = self.scale(now);
        deadline.saturating_sub(origin).div_ceil(unit_ms.into())
    }

    #[inline]
    fn scale(self, now: u64) -> (u16, u64) {
        match self {
            Self::Ex => (1000, now),
            Self::Px => (1, now),
            Self::ExAt => (1000, 0),
            Self::PxAt => (1, 0),
        }
    }
}

#[cold]
pub(super) fn invalid_time(command: &[u8]) -> Error {
    let command = command.to_ascii_lowercase();
    Error::new(format!("ERR invalid expire time in '{}' command", command.escape_ascii()))
}

/// The cursor and the options that every kind of scan takes.
pub struct Scan<'a> {
    pub cursor: u64,
    pub count: usize,
    pattern: &'a [u8],
}

impl<'a> Scan<'a> {
    pub const NOVALUES: Error = Error::fixed("ERR NOVALUES option can only be used in HSCAN");

    pub fn cursor(arg: &[u8]) -> Result<u64> {
        let cursor = str::from_utf8(arg.trim_ascii_start()).ok();
        cursor.and_then(|text| text.parse().ok()).ok_or(Error::fixed("ERR invalid cursor"))
    }

    /// Reads from the cursor at `args[first]` on. `other` is given the options not known here.
    pub fn parse(
        args: Args<'a>,
        first: usize,
        mut other: impl FnMut(&[u8], &mut Options<'a>) -> Result,
    ) -> Result<Self> {
        let cursor = Self::cursor(&args[first])?;
        let mut scan = Self { cursor, count: 10, pattern: b"*" };
        let mut options = Options::new(args, first + 1);
        while let Some(word) = options.word() {
            match word.name() {
                b"match" => scan.pattern = options.value()?,
                b"count" => match options.integer()? {
                    ..=0 => return Err(Error::SYNTAX),
                    count => scan.count = count as usize,
                },
                name => other(name, &mut options)?,
            }
        }
        Ok(scan)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern == b"*" || glob::matches(self.pattern, name)
    }
}
