//! Moving and copying keys between names, databases and shards.
//!
//! The destination admits the value before the source is touched, so a refusal changes nothing.
//! Making room for a copy may evict its source, which then counts as having been absent.

use proto::{Args, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{Options, small_integer};
use crate::observe::Class;

const SAME_OBJECT: Error = Error::fixed("ERR source and destination objects are the same");

pub fn rename(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    change_name(keys, args, true)?;
    out.ok();
    Ok(())
}

pub fn renamenx(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.flag(change_name(keys, args, false)?);
    Ok(())
}

pub fn move_to_database(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let key = &args[1];
    let db = keys.database_number(small_integer(&args[2])?.into())?;
    if db == keys.caller.db {
        return Err(SAME_OBJECT);
    }
    let (source_db, mut taken) = (keys.caller.db, None);
    if let Some(source) = keys.metadata(key)
        && keys.in_db(db, |keys| keys.metadata(key).is_none())
    {
        let bytes = if keys.layout().routes_alike(source_db, db) { 0 } else { source.bytes };
        keys.in_db(db, |keys| keys.admit_move((source_db, key), key, bytes))?;
        taken = keys.take(key);
    }
    out.flag(taken.is_some());
    if let Some(taken) = taken {
        keys.in_db(db, |keys| {
            keys.grow_unadmitted(key, |keys| {
                keys.put(key, taken);
                keys.in_db(source_db, |keys| keys.notify(Class::GENERIC, "move_from", key));
                keys.notify(Class::GENERIC, "move_to", key);
                keys.in_db(source_db, |keys| keys.record_verbatim(args));
            });
        });
    }
    Ok(())
}

pub fn copy(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (from, to) = (&args[1], &args[2]);
    let (mut db, mut replace) = (keys.caller.db, false);
    let mut options = Options::new(args, 3);
    while let Some(word) = options.word() {
        match word.name() {
            b"replace" => replace = true,
            b"db" => db = keys.database_number(small_integer(options.value()?)?.into())?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if from == to && db == keys.caller.db {
        return Err(SAME_OBJECT);
    }

    let bytes = keys.read(from).map(|source| source.value.bytes());
    let Some(bytes) =
        bytes.filter(|_| replace || keys.in_db(db, |keys| keys.metadata(to).is_none()))
    else {
        keys.in_db(db, |keys| keys.refuse_if_full(to))?;
        out.flag(false);
        return Ok(());
    };
    keys.in_db(db, |keys| keys.admit_built(to, bytes))?;
    let source = keys.peek(from).map(|source| (source.value.to_stored(), source.deadline));
    out.flag(source.is_some());
    if let Some((value, deadline)) = source {
        keys.in_db(db, |keys| keys.set(to, value, deadline.into()));
        keys.in_db(db, |keys| keys.notify(Class::GENERIC, "copy_to", to));
    }
    Ok(())
}

/// Says whether the key has a new name.
fn change_name(keys: &mut Keyspace, args: Args, replace: bool) -> Result<bool> {
    let (from, to) = (&args[1], &args[2]);
    let bytes = keys.peek(from).ok_or(Error::NO_SUCH_KEY)?.value.bytes();
    if from == to || (!replace && keys.metadata(to).is_some()) {
        return Ok(false);
    }
    let (layout, db) = (keys.layout(), keys.caller.db);
    if to.len() > from.len() || layout.shard_of(db, from) != layout.shard_of(db, to) {
        keys.admit_move((db, from), to, bytes)?;
    }
    let taken = keys.take(from).ok_or(Error::NO_SUCH_KEY)?;
    keys.grow_unadmitted(to, |keys| {
        keys.put(to, taken);
        keys.notify(Class::GENERIC, "rename_from", from);
        keys.notify(Class::GENERIC, "rename_to", to);
        keys.record_verbatim(args);
    });
    Ok(true)
}
