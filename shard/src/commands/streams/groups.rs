//! `XGROUP`.

use proto::{Args, Reply};

use super::{CONSUMER_CREATED, ids, no_group};
use crate::command::{Error, Result};
use crate::commands::parse::{Options, integer};
use crate::types::stream::{Consumer, Group, Id, Log, Stream};
use crate::{Draft, Keyspace};

const NO_STREAM: Error = Error::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);

pub fn create(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, name) = (&args[2], &args[3]);
    let position = Position::parse(args, true)?;
    keys.admit_growth(key, name.len() + size_of::<Stream>() + size_of::<Group>())?;
    keys.edit(key, |draft: &mut Draft<Stream>| {
        if !draft.existed() && !position.may_create {
            return Err(NO_STREAM);
        }
        let Stream { log, groups } = draft.stream_or_new();
        let (last_id, entries_read) = position.resolve(log, ids::exact)?;
        if groups.get(name).is_some() {
            return Err(Error::fixed("BUSYGROUP Consumer Group name already exists"));
        }
        groups.insert(name.into(), Group::new(last_id, entries_read));
        draft.changed("xgroup-create");
        Ok(())
    })?;
    out.ok();
    Ok(())
}

pub fn setid(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let position = Position::parse(args, false)?;
    change_group(keys, args, "xgroup-setid", |log, group| {
        (group.last_id, group.entries_read) = position.resolve(log, |arg| ids::bound(arg, 0))?;
        Ok(Some(()))
    })?;
    out.ok();
    Ok(())
}

pub fn destroy(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let existed = keys.edit(&args[2], |draft: &mut Draft<Stream>| {
        let group = draft.stream().ok_or(NO_STREAM)?.groups.remove(&args[3]);
        Ok(group.map(|_| draft.changed("xgroup-destroy")).is_some())
    })?;
    out.flag(existed);
    Ok(())
}

pub fn createconsumer(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (name, now) = (&args[4], keys.now());
    keys.admit_growth(&args[2], name.len() + size_of::<Consumer>())?;
    let created = change_group(keys, args, CONSUMER_CREATED, |_, group| {
        Ok(group.consumers().get(name).is_none().then(|| group.see(name, now)))
    })?;
    out.flag(created.is_some());
    Ok(())
}

pub fn delconsumer(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let remove = |_: &Log, group: &mut Group| Ok(group.remove_consumer(&args[4]));
    out.integer(change_group(keys, args, "xgroup-delconsumer", remove)?.unwrap_or(0));
    Ok(())
}

/// `change` returns `None` if it changed nothing.
fn change_group<R>(
    keys: &mut Keyspace,
    args: Args,
    event: &'static str,
    change: impl FnOnce(&Log, &mut Group) -> Result<Option<R>>,
) -> Result<Option<R>> {
    keys.edit(&args[2], |draft: &mut Draft<Stream>| {
        let Stream { log, groups } = draft.stream().ok_or(NO_STREAM)?;
        let result = groups.update(&args[3], |group| change(log, group));
        Ok(result.ok_or_else(|| no_group(args))??.inspect(|_| draft.changed(event)))
    })
}

/// Where `CREATE` or `SETID` puts a group.
struct Position<'a> {
    args: Args<'a>,
    entries_read: Option<u64>,
    may_create: bool,
}

impl<'a> Position<'a> {
    fn parse(args: Args<'a>, is_create: bool) -> Result<Self> {
        let mut position = Self { args, entries_read: None, may_create: false };
        let mut options = Options::new(args, 5);
        while let Some(word) = options.word() {
            match word.name() {
                b"mkstream" if is_create => position.may_create = true,
                b"entriesread" if let Ok(value) = options.value() => match integer(value)? {
                    ..-1 => {
                        return Err(Error::fixed(
                            "ERR value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                    count => position.entries_read = count.try_into().ok(),
                },
                _ => return Err(Error::subcommand_syntax(args)),
            }
        }
        Ok(position)
    }

    /// The group's last id, and how many entries it has read.
    fn resolve(&self, log: &Log, parse: fn(&[u8]) -> Result<Id>) -> Result<(Id, Option<u64>)> {
        // Too many to be anything but repeats. Redis says so only once it has found the stream.
        if self.args.len() > 8 {
            return Err(Error::subcommand_syntax(self.args));
        }
        let id = if &self.args[4] == b"$" { log.last_id } else { parse(&self.args[4])? };
        Ok((id, self.entries_read.map(|read| read.min(log.entries_added))))
    }
}
