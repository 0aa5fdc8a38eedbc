//! Replacing and deleting whole strings.

use std::ops::Range;

use proto::{Args, Reply, parse_i64};

use super::options::{Condition, Dialect, SetOptions, Test};
use super::read::{get, reply_or_null};
use crate::command::{Error, Result};
use crate::commands::parse::{Options, TimeForm, Word};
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
    if options.condition.is_none() && !options.get {
        return overwrite(keys, args, 2, deadline, out);
    }
    let key = &args[1];
    admit_conditional(keys, key, args[2].len(), options.condition)?;
    let old = if options.get { keys.read(key) } else { keys.peek(key) };
    let passes = options.condition.map_or(Ok(true), |condition| condition.holds(old))?;
    match (options.get, passes) {
        (true, _) => reply_or_null(old.map(|old| old.value.string()).transpose()?, out),
        (false, true) => out.ok(),
        (false, false) => out.null(),
    }
    if passes {
        keys.set(key, Stored::argument(args, 2), deadline);
    }
    Ok(())
}

pub fn setnx(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let key = &args[1];
    admit_conditional(keys, key, args[2].len(), Some(Condition::ABSENT))?;
    let absent = keys.peek(key).is_none();
    if absent {
        keys.set(key, Stored::argument(args, 2), Deadline::Clear);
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
    keys.set(&args[1], Stored::argument(args, 2), Deadline::Clear);
    Ok(())
}

pub fn mset(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    set_pairs(keys, args, all_pairs(args, "mset")?, None, Deadline::Clear)?;
    out.ok();
    Ok(())
}

pub fn msetnx(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let pairs = all_pairs(args, "msetnx")?;
    out.flag(set_pairs(keys, args, pairs, Some(Condition::ABSENT), Deadline::Clear)?);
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
    out.flag(set_pairs(keys, args, 2..end, options.condition, deadline)?);
    Ok(())
}

pub fn delex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    match args.len() {
        2 => out.flag(keys.remove(&args[1], Removal::Del)),
        4 => {
            let test = Test::comparison(Word::new(&args[2]).name());
            let unknown = Error::fixed("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE");
            let condition = test.map(|test| Condition { test, operand: &args[3] }).ok_or(unknown);
            out.flag(delete_if(keys, &args[1], condition)?);
        }
        _ => return Err(Error::arity("delex")),
    }
    Ok(())
}

pub fn delifeq(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.flag(delete_if(keys, &args[1], Ok(Condition { test: Test::Equal, operand: &args[2] }))?);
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
    keys.set(key, Stored::argument(args, value_index), deadline);
    out.ok();
    Ok(())
}

/// Eviction may change the outcome, so the caller tests the condition afterwards.
fn admit_conditional(
    keys: &mut Keyspace,
    key: &[u8],
    value_len: usize,
    condition: Option<Condition>,
) -> Result {
    match condition.filter(|_| value_len > SMALL_VALUE_BYTES) {
        Some(condition) if !condition.holds(keys.peek(key))? => keys.refuse_if_full(key),
        _ => keys.admit(key, value_len),
    }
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
    condition: Option<Condition>,
    deadline: Deadline,
) -> Result<bool> {
    let indexes = pairs.step_by(2);
    let names = indexes.clone().map(|index| args.at(index));
    let all_pass = |keys: &mut Keyspace| {
        condition
            .is_none_or(|wanted| names.clone().all(|key| wanted.holds(keys.peek(key)) == Ok(true)))
    };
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
        keys.set(&args[index], Stored::argument(args, index + 1), deadline);
    }
    Ok(true)
}

/// A malformed condition is reported only if the key exists.
fn delete_if(keys: &mut Keyspace, key: &[u8], condition: Result<Condition>) -> Result<bool> {
    let entry = keys.peek(key);
    Ok(entry.is_some() && condition?.holds(entry)? && keys.remove(key, Removal::Del))
}
