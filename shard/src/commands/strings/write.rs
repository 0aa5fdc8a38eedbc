//! Replacing and deleting whole strings.

use std::ops::Range;

use proto::{Args, Reply, parse_i64};

use super::options::{Comparison, Condition, Dialect, SetOptions};
use super::read::get;
use crate::command::{Error, Result};
use crate::commands::parse::{Options, TimeForm, Word};
use crate::observe::Class;
use crate::{Deadline, Keyspace, Removal, Stored};

/// A value this small fits the room that every write is given, so it is admitted before its
/// condition is known.
const SMALL_VALUE_BYTES: usize = 1024;

pub fn set(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    if args.len() == 3 {
        return overwrite(keys, args, 2, Deadline::Clear, out);
    }
    let options = SetOptions::parse(Options::new(args, 3), Dialect::Set)?;
    let deadline = options.deadline(Deadline::Clear, keys.now(), &args[0])?;
    if options.condition.is_trivial() && !options.get {
        return overwrite(keys, args, 2, deadline, out);
    }
    let key = &args[1];
    let passes = admit_if(keys, key, args[2].len(), options.condition)?;
    match (options.get, passes) {
        (true, _) => get(keys, args, out)?,
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    if passes {
        store(keys, key, Stored::argument(args, 2), deadline);
        keys.record_set(key, &args[2], deadline);
    }
    Ok(())
}

pub fn setnx(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let key = &args[1];
    let absent = admit_if(keys, key, args[2].len(), Condition::ABSENT)?;
    if absent {
        store(keys, key, Stored::argument(args, 2), Deadline::Clear);
    }
    out.flag(absent);
    Ok(())
}

pub fn setex(keys: &mut Keyspace, args: Args, out: &mut Reply, form: TimeForm) -> Result {
    let deadline = form.deadline(&args[2], keys.now(), &args[0])?;
    overwrite(keys, args, 3, Deadline::At(deadline), out)
}

pub fn getset(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.admit(&args[1], args[2].len())?;
    get(keys, args, out)?;
    store(keys, &args[1], Stored::argument(args, 2), Deadline::Clear);
    keys.record_set(&args[1], &args[2], Deadline::Clear);
    Ok(())
}

pub fn mset(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    set_pairs(keys, args, all_pairs(args, "mset")?, Condition::default(), Deadline::Clear)?;
    out.ok();
    Ok(())
}

pub fn msetnx(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let pairs = all_pairs(args, "msetnx")?;
    out.flag(set_pairs(keys, args, pairs, Condition::ABSENT, Deadline::Clear)?);
    Ok(())
}

pub fn msetex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let count = parse_i64(&args[1]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let end = 2 + 2 * count.ok_or(Error::fixed("ERR invalid numkeys value"))? as usize;
    if end > args.len() {
        return Err(Error::fixed("ERR wrong number of key-value pairs"));
    }
    let options = SetOptions::parse(Options::new(args, end), Dialect::Msetex)?;
    let deadline = options.deadline(Deadline::Clear, keys.now(), &args[0])?;
    let is_stored = set_pairs(keys, args, 2..end, options.condition, deadline)?;
    // As one `SET` each, which older servers know too.
    for index in (2..end).step_by(2).filter(|_| is_stored) {
        keys.record_set(&args[index], &args[index + 1], deadline);
    }
    out.flag(is_stored);
    Ok(())
}

pub fn delex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    const NOT_STRING: Error =
        Error::fixed("ERR Key should be of string type if conditions are specified");
    match args.len() {
        2 => out.flag(keys.remove(&args[1], Removal::Del)),
        4 => {
            let comparison = Comparison::named(Word::new(&args[2]).name());
            out.flag(delete_if(keys, &args[1], comparison, &args[3], NOT_STRING)?);
        }
        _ => return Err(Error::arity("delex")),
    }
    keys.record(&[b"DEL", &args[1]]);
    Ok(())
}

pub fn delifeq(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.flag(delete_if(keys, &args[1], Some(Comparison::EQUAL), &args[2], Error::WRONG_TYPE)?);
    keys.record(&[b"DEL", &args[1]]);
    Ok(())
}

#[inline(always)]
fn overwrite(
    keys: &mut Keyspace,
    args: Args,
    value_index: usize,
    deadline: Deadline,
    out: &mut Reply,
) -> Result {
    let key = &args[1];
    keys.admit(key, args[value_index].len())?;
    store(keys, key, Stored::argument(args, value_index), deadline);
    // A plain `SET` is its own effect.
    if args.len() > 3 {
        keys.record_set(key, &args[value_index], deadline);
    }
    out.ok();
    Ok(())
}

#[inline(always)]
fn store(keys: &mut Keyspace, key: &[u8], value: Stored, deadline: Deadline) {
    keys.set(key, value, deadline);
    keys.notify(Class::STRING, "set", key);
    if let Deadline::At(_) = deadline {
        keys.notify(Class::GENERIC, "expire", key);
    }
}

/// Admits a conditional write and says whether it is to happen.
fn admit_if(
    keys: &mut Keyspace,
    key: &[u8],
    value_len: usize,
    condition: Condition,
) -> Result<bool> {
    if value_len <= SMALL_VALUE_BYTES || condition.holds(keys, key)? {
        keys.admit(key, value_len)?;
    } else {
        keys.refuse_if_full(key)?;
    }
    // Only now, since making room may have evicted the key.
    condition.test(keys, key)
}

fn all_pairs(args: Args, command: &str) -> Result<Range<usize>> {
    if args.len().is_multiple_of(2) { Err(Error::arity(command)) } else { Ok(1..args.len()) }
}

/// Stores the keys and values at `pairs` if every key meets `condition`, and says whether it did.
#[inline]
fn set_pairs(
    keys: &mut Keyspace,
    args: Args,
    pairs: Range<usize>,
    condition: Condition,
    deadline: Deadline,
) -> Result<bool> {
    let indexes = pairs.step_by(2);
    let names = indexes.clone().map(|index| args.at(index));
    let all_pass =
        |keys: &mut Keyspace| names.clone().all(|key| condition.holds(keys, key) == Ok(true));
    if !all_pass(keys) {
        names.clone().try_for_each(|key| keys.refuse_if_full(key))?;
        return Ok(false);
    }
    keys.admit_all(indexes.clone().map(|index| (args.at(index), args[index + 1].len())))?;
    // Making room may have evicted a key that had to be present.
    if !all_pass(keys) {
        return Ok(false);
    }
    for index in indexes {
        store(keys, &args[index], Stored::argument(args, index + 1), deadline);
    }
    Ok(true)
}

/// An unknown comparison is reported only if the key exists.
fn delete_if(
    keys: &mut Keyspace,
    key: &[u8],
    comparison: Option<Comparison>,
    operand: &[u8],
    not_string: Error,
) -> Result<bool> {
    const UNKNOWN: Error = Error::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
    let Some(text) = keys.read_string(key).or(Err(not_string))? else { return Ok(false) };
    let passes = comparison.ok_or(UNKNOWN)?.holds(&text, operand)?;
    Ok(passes && keys.remove(key, Removal::Del))
}
