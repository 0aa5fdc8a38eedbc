//! The `FIELDS` block, and the options that may stand on either side of it.

use std::ops::Range;

use proto::{Args, parse_i64};

use crate::command::{Error, Result};
use crate::commands::parse::{TimeForm, Word, at_least, integer, invalid_time};
use crate::types::hash::{Hash, MAX_DEADLINE};
use crate::{Deadline, Keyspace};

const TOO_FEW: Error = Error::fixed("ERR wrong number of arguments");
const NO_FIELDS: Error = Error::fixed("ERR missing FIELDS argument");
const FIELDS_TWICE: Error = Error::fixed("ERR FIELDS keyword specified multiple times");

/// Names of fields, among a command's arguments.
pub trait Names<'a>: ExactSizeIterator<Item = &'a [u8]> + Clone {}

impl<'a, I: ExactSizeIterator<Item = &'a [u8]> + Clone> Names<'a> for I {}

/// Most of these commands report a key of the wrong type before any fault in their arguments.
pub fn type_first<T>(keys: &mut Keyspace, args: Args, parsed: Result<T>) -> Result<T> {
    parsed.map_err(|error| keys.peek_as::<Hash>(&args[1]).err().unwrap_or(error))
}

/// A `FIELDS` block that is all that follows the key.
pub fn strict_fields(args: Args<'_>) -> Result<impl Names<'_>> {
    if !args[2].eq_ignore_ascii_case(b"fields") {
        return Err(Error::fixed(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    if at_least(1, &args[3], "ERR Number of fields must be a positive integer")? != args.len() - 4 {
        return Err(Error::fixed(
            "ERR The `numfields` parameter must match the number of arguments",
        ));
    }
    Ok(args.iter_from(4))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Nx,
    Xx,
    Gt,
    Lt,
}

impl Condition {
    /// No deadline counts as the latest of all.
    pub fn holds(self, old: Option<u64>, new: u64) -> bool {
        match self {
            Self::Nx => old.is_none(),
            Self::Xx => old.is_some(),
            Self::Gt => old.is_some_and(|old| new > old),
            Self::Lt => old.is_none_or(|old| new < old),
        }
    }
}

/// The arguments of `HEXPIRE` and its kin.
pub fn expire(
    args: Args<'_>,
    form: TimeForm,
    now: u64,
) -> Result<(u64, Option<Condition>, impl Names<'_>)> {
    let deadline = deadline(form, &args[2], now, &args[0])?;
    let (mut condition, mut conflict, mut fields) = (None, false, None);
    let mut index = 3;
    while let Some(word) = args.get(index).map(Word::new) {
        index += 1;
        let new = match word.name() {
            b"fields" if fields.is_some() => return Err(FIELDS_TWICE),
            b"fields" if index + 1 >= args.len() => {
                return Err(Error::fixed(
                    "ERR FIELDS requires at least numfields and one field argument",
                ));
            }
            b"fields" => {
                let error = "ERR Parameter `numFields` should be greater than 0";
                index = fields.insert(block(args, index, 1, error)?).end;
                continue;
            }
            b"nx" => Condition::Nx,
            b"xx" => Condition::Xx,
            b"gt" => Condition::Gt,
            b"lt" => Condition::Lt,
            _ => return Err(unknown(word)),
        };
        conflict |= condition.replace(new).is_some_and(|old| old != new);
    }
    let fields = fields.ok_or(NO_FIELDS)?;
    if conflict {
        return Err(Error::fixed("ERR Multiple condition flags specified"));
    }
    Ok((deadline, condition, fields.map(move |at| args.at(at))))
}

/// The arguments of `HGETEX` or `HSETEX`.
pub struct Exchange {
    pub deadline: Option<Deadline>,
    /// `FXX` or `FNX`: whether all of the fields must exist, or none.
    pub must_exist: Option<bool>,
    /// Where the names are, and for `HSETEX` the values.
    pub fields: Range<usize>,
}

impl Exchange {
    pub fn parse(args: Args, now: u64, sets: bool) -> Result<Self> {
        let (mut new_deadline, mut must_exist, mut fields) = (None, None, None);
        let (untimed_name, untimed) =
            if sets { ("KEEPTTL", Deadline::Keep) } else { ("PERSIST", Deadline::Clear) };
        let mut index = 2;
        while let Some(word) = args.get(index).map(Word::new) {
            index += 1;
            let form = TimeForm::named(word.name());
            match word.name() {
                b"fields" if fields.is_some() => return Err(FIELDS_TWICE),
                b"fields" if index == args.len() => {
                    return Err(Error::arity(if sets { "hsetex" } else { "hgetex" }));
                }
                b"fields" => {
                    let (step, error) = (1 + usize::from(sets), "ERR invalid number of fields");
                    index = fields.insert(block(args, index, step, error)?).end;
                }
                name @ (b"fxx" | b"fnx") if sets => {
                    if must_exist.replace(name == b"fxx").is_some() {
                        return Err(Error::fixed(
                            "ERR Only one of FXX or FNX arguments can be specified",
                        ));
                    }
                }
                name if form.is_none() && !name.eq_ignore_ascii_case(untimed_name.as_bytes()) => {
                    return Err(unknown(word));
                }
                _ if new_deadline.is_some() => {
                    return Err(Error::new(format!(
                        "ERR Only one of EX, PX, EXAT, PXAT or {untimed_name} arguments can be \
                         specified"
                    )));
                }
                _ if let Some(form) = form => {
                    let amount = args.get(index).ok_or(Error::fixed("ERR missing expire time"))?;
                    new_deadline = Some(Deadline::At(deadline(form, amount, now, &args[0])?));
                    index += 1;
                }
                _ => new_deadline = Some(untimed),
            }
        }
        Ok(Self { deadline: new_deadline, must_exist, fields: fields.ok_or(NO_FIELDS)? })
    }
}

/// The arguments that the count at `args[index]` covers, with `step` of them for each field.
fn block(args: Args, index: usize, step: usize, error: &'static str) -> Result<Range<usize>> {
    let count = parse_i64(&args[index]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let end = index + 1 + step * count.ok_or(Error::fixed(error))? as usize;
    if end > args.len() { Err(TOO_FEW) } else { Ok(index + 1..end) }
}

fn deadline(form: TimeForm, arg: &[u8], now: u64, command: &[u8]) -> Result<u64> {
    let amount = integer(arg)?;
    if amount < 0 {
        return Err(Error::fixed("ERR invalid expire time, must be >= 0"));
    }
    let deadline = form.instant(amount, now, command)?.unsigned_abs();
    if deadline > MAX_DEADLINE { Err(invalid_time(command)) } else { Ok(deadline.max(1)) }
}

fn unknown(word: Word) -> Error {
    Error::new(format!("ERR unknown argument: {}", String::from_utf8_lossy(word.raw)))
}
