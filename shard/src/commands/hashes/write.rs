//! Storing and deleting fields.

use proto::{Args, Reply, parse_i64};

use super::effects::record_kept_deadline;
use super::options::{strict_fields, type_first};
use super::read::reply_value;
use crate::command::{Error, Result};
use crate::commands::long_double::LongDouble;
use crate::commands::members::growth;
use crate::commands::parse::integer;
use crate::types::packed::Element;
use crate::{Deadline, Keyspace};

pub fn hset(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(set_pairs(keys, args, "hset")?);
    Ok(())
}

pub fn hmset(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    set_pairs(keys, args, "hmset")?;
    out.ok();
    Ok(())
}

pub fn hsetnx(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let name = &args[2];
    keys.admit_growth(&args[1], growth(args.iter_from(2)))?;
    keys.edit_fields(&args[1], [name].into_iter(), |hash| {
        let is_new = hash.view().get(name).is_none();
        if is_new {
            hash.set(name, &args[3], Deadline::Clear);
            hash.changed("hset");
        }
        out.flag(is_new);
        Ok(())
    })
}

pub fn hincrby(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let increment = integer(&args[3])?;
    let digits = &mut itoa::Buffer::new();
    replace_value(keys, args, "hincrby", |old| {
        let old = match old {
            Element::Integer(value) => Some(value),
            Element::Bytes(text) => parse_i64(text),
        };
        let sum = old.ok_or(Error::fixed("ERR hash value is not an integer"))?;
        let sum = sum.checked_add(increment).ok_or(Error::OVERFLOW)?;
        out.integer(sum);
        Ok(itoa::Buffer::format(digits, sum))
    })?;
    Ok(())
}

pub fn hincrbyfloat(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let increment = LongDouble::parse(&args[3]).ok_or(Error::NOT_FLOAT)?;
    if LongDouble::ZERO.plus(increment).is_err() {
        return Err(Error::fixed("ERR value is NaN or Infinity"));
    }
    let (sum, deadline) = replace_value(keys, args, "hincrbyfloat", |old| {
        let old = LongDouble::parse(old.text(&mut itoa::Buffer::new()));
        let old = old.ok_or(Error::fixed("ERR hash value is not a float"))?;
        let sum = old.plus(increment)?.to_string();
        out.bulk(&sum);
        Ok(sum)
    })?;
    keys.record(&[b"HSET", &args[1], &args[2], sum.as_bytes()]);
    if let Some(deadline) = deadline {
        record_kept_deadline(keys, &args[1], &args[2], deadline);
    }
    Ok(())
}

pub fn hdel(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.edit_fields(&args[1], args.iter_from(2), |hash| {
        let count = args.iter_from(2).filter(|name| hash.remove(name)).count();
        if count > 0 {
            hash.changed("hdel");
        }
        out.integer(count);
        Ok(())
    })
}

pub fn hgetdel(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let names = type_first(keys, args, strict_fields(args))?;
    keys.edit_fields(&args[1], names.clone(), |hash| {
        out.array(names.len());
        for name in names.clone() {
            reply_value(hash.view().get(name), out);
            if hash.remove(name) {
                hash.changed("hdel");
            }
        }
        Ok(())
    })?;
    keys.record_list(&[b"HDEL", &args[1]], names);
    Ok(())
}

/// Counts the new fields.
#[inline]
fn set_pairs(keys: &mut Keyspace, args: Args, command: &str) -> Result<usize> {
    if args.len() % 2 == 1 {
        return Err(Error::arity(command));
    }
    keys.admit_growth(&args[1], growth(args.iter_from(2)))?;
    keys.edit_fields(&args[1], args.iter_from(2).step_by(2), |hash| {
        hash.changed("hset");
        let names = (2..args.len()).step_by(2);
        Ok(names.filter(|&at| hash.set(&args[at], &args[at + 1], Deadline::Clear)).count())
    })
}

/// Stores what `make` makes of a field's value, which starts at zero. Returns that, and the
/// deadline, which stays.
#[inline]
fn replace_value<V: AsRef<[u8]>>(
    keys: &mut Keyspace,
    args: Args,
    event: &'static str,
    make: impl FnOnce(Element) -> Result<V>,
) -> Result<(V, Option<u64>)> {
    let name = &args[2];
    keys.admit_growth(&args[1], growth(args.iter_from(2)))?;
    keys.edit_fields(&args[1], [name].into_iter(), |hash| {
        let old = hash.view().get(name);
        let deadline = old.and_then(|field| field.deadline);
        let value = make(old.map_or(Element::Integer(0), |field| field.value))?;
        hash.set(name, value.as_ref(), Deadline::Keep);
        hash.changed(event);
        Ok((value, deadline))
    })
}
