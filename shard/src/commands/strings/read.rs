//! Reading whole strings.

use proto::{Args, Reply};

use super::options::{self, Dialect, SetOptions};
use crate::command::Result;
use crate::commands::parse::Options;
use crate::{Deadline, Keyspace, Removal};

pub fn get(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.reply_with_string(&args[1], out)
}

pub fn mget(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.array(args.len() - 1);
    for key in args.iter_from(1) {
        keys.reply_with_string(key, out).unwrap_or_else(|_| out.null());
    }
    Ok(())
}

pub fn getdel(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    get(keys, args, out)?;
    keys.remove(&args[1], Removal::Implicit);
    keys.record(&[b"DEL", &args[1]]);
    Ok(())
}

pub fn getex(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, now) = (&args[1], keys.now());
    let options = SetOptions::parse(Options::new(args, 2), Dialect::Getex)?;
    let Some(entry) = keys.read(key) else {
        out.null();
        return Ok(());
    };
    let text = entry.value.string()?;
    let deadline = options.deadline(Deadline::Keep, now, &args[0])?;
    text.reply(out);
    match deadline {
        Deadline::At(at) => keys.expire_at(key, at),
        Deadline::Clear if entry.deadline.is_some() => keys.persist(key),
        Deadline::Clear | Deadline::Keep => {}
    }
    Ok(())
}

pub fn strlen(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(keys.read_string(&args[1])?.map_or(0, |text| text.len()));
    Ok(())
}

pub fn digest(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    match keys.read_string(&args[1])? {
        Some(text) => out.bulk(options::digest(&text)),
        None => out.null(),
    }
    Ok(())
}
