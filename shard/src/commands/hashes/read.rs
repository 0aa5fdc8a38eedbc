//! Reading a hash.

use proto::{Args, Protocol, Reply};

use crate::command::Result;
use crate::commands::members::{Picks, parse_scan, reply_scan};
use crate::types::hash::{Field, Hash};
use crate::{Keyspace, Role};

pub fn hget(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    reply_value(read_field(keys, args)?, out);
    Ok(())
}

pub fn hexists(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.flag(read_field(keys, args)?.is_some());
    Ok(())
}

pub fn hstrlen(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let field = read_field(keys, args)?;
    out.integer(field.map_or(0, |field| field.value.text(&mut itoa::Buffer::new()).len()));
    Ok(())
}

pub fn hmget(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let hash = keys.read_fields(&args[1], args.iter_from(2))?;
    out.array(args.len() - 2);
    args.iter_from(2).for_each(|name| reply_value(hash.get(name), out));
    Ok(())
}

pub fn hlen(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    // A master is busy removing expired fields, and counts them meanwhile, as Redis does.
    let is_exact = matches!(keys.role(), Role::Replica | Role::Importing);
    let hash = keys.read_hash(&args[1])?;
    out.integer(if is_exact { hash.count() } else { hash.all.len() });
    Ok(())
}

pub fn hgetall(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    list(keys, args, out, Reply::map, |field, out| {
        field.name.reply(out);
        field.value.reply(out);
    })
}

pub fn hkeys(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    list(keys, args, out, Reply::array, |field, out| field.name.reply(out))
}

pub fn hvals(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    list(keys, args, out, Reply::array, |field, out| field.value.reply(out))
}

pub fn hrandfield(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let picks = (args.len() > 2).then(|| Picks::parse_with(args, "withvalues")).transpose()?;
    let mut rng = keys.rng();
    keys.expire_all_fields(&args[1]);
    let hash = keys.read_hash(&args[1])?;
    let len = hash.count();
    let Some((picks, with_values)) = picks else {
        match len {
            0 => out.null(),
            _ => hash.random(&mut rng).name.reply(out),
        }
        return Ok(());
    };
    let is_nested = with_values && out.protocol() == Protocol::Resp3;
    out.array(picks.count(len)? * if with_values && !is_nested { 2 } else { 1 });
    let random = hash.picks(rng.clone());
    picks.reply((hash.iter(), len), random, rng, out, |field, out| {
        if is_nested {
            out.array(2);
        }
        reply_field(field, with_values, out);
    });
    Ok(())
}

pub fn hscan(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let horizon = keys.horizon();
    let found = parse_scan(args, true, || keys.read_as::<Hash>(&args[1]))?;
    let Some((hash, scan, novalues)) = found else {
        reply_scan(0, out, |_| 0);
        return Ok(());
    };
    let (fields, cursor) = hash.scan(scan.cursor, scan.count);
    let fields = fields.filter(|field| {
        !field.is_expired(horizon) && scan.matches(field.name.text(&mut itoa::Buffer::new()))
    });
    reply_scan(cursor, out, |out| fields.map(|field| reply_field(field, !novalues, out)).sum());
    Ok(())
}

#[inline]
pub fn reply_value(field: Option<Field>, out: &mut Reply) {
    match field {
        Some(field) => field.value.reply(out),
        None => out.null(),
    }
}

/// Returns how many strings it wrote.
fn reply_field(field: Field, with_value: bool, out: &mut Reply) -> usize {
    field.name.reply(out);
    if with_value {
        field.value.reply(out);
    }
    1 + usize::from(with_value)
}

#[inline]
fn read_field<'a>(keys: &'a mut Keyspace, args: Args) -> Result<Option<Field<'a>>> {
    Ok(keys.read_fields(&args[1], [&args[2]].into_iter())?.get(&args[2]))
}

#[inline]
fn list(
    keys: &mut Keyspace,
    args: Args,
    out: &mut Reply,
    header: impl FnOnce(&mut Reply, usize),
    reply: impl Fn(Field, &mut Reply),
) -> Result {
    let hash = keys.read_hash(&args[1])?;
    header(out, hash.count());
    hash.iter().for_each(|field| reply(field, out));
    Ok(())
}
