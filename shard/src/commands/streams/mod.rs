//! The stream commands.

mod claim;
mod deliveries;
mod groups;
mod ids;
mod info;
mod range;
mod read;
mod references;
mod write;

use proto::{Args, Reply};

use super::Command;
use crate::command::{Categories, DataHandler, Error, Family, Flags, KeyRun, KeySpec, Result};
use crate::types::stream::{Entry, Group, Log, Stream};
use crate::{Draft, Keyspace};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const UPDATED: &[KeySpec] = &[KeySpec::one(1, "RW update")];
const SHRUNK: &[KeySpec] = &[KeySpec::one(1, "RW delete")];
const DESCRIBED: &[KeySpec] = &[KeySpec::one(2, "RO access")];
const GROUP_ADDED: &[KeySpec] = &[KeySpec::one(2, "RW insert")];
const GROUP_REMOVED: &[KeySpec] = &[KeySpec::one(2, "RW delete")];

pub static FAMILY: Family<DataHandler> = Family {
    group: "stream",
    categories: Categories::STREAM,
    commands: &[
        Command::new("xadd", -5, write::xadd).flags("write denyoom fast").keys(UPDATED).doc(
            "key [NOMKSTREAM] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> \
             field value [field value ...]",
            "Appends an entry to a stream and returns its id.",
        ),
        Command::new("xtrim", -4, write::xtrim).flags("write").keys(SHRUNK).doc(
            "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count]",
            "Drops a stream's oldest entries.",
        ),
        Command::new("xdel", -3, write::xdel)
            .flags("write fast")
            .keys(SHRUNK)
            .doc("key id [id ...]", "Deletes entries from a stream."),
        Command::new("xsetid", -3, write::xsetid).flags("write denyoom fast").keys(UPDATED).doc(
            "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
            "Sets a stream's last id and its counters.",
        ),
        Command::new("xlen", 2, range::xlen)
            .flags("readonly fast")
            .keys(&[KeySpec::one(1, "RO")])
            .doc("key", "Returns how many entries a stream has."),
        Command::new("xrange", -4, range::xrange)
            .flags("readonly")
            .keys(READ)
            .doc("key start end [COUNT count]", "Returns the entries between two ids."),
        Command::new("xrevrange", -4, range::xrevrange)
            .flags("readonly")
            .keys(READ)
            .doc("key end start [COUNT count]", "The same as XRANGE, newest first."),
        Command::new("xread", -4, read::xread)
            .flags("readonly blocking")
            .keys(&[KeySpec::new(1, KeyRun::Streams, "RO access")])
            .only_with(Flags::BLOCKING, "block")
            .doc(
                "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
                "Returns the entries after an id in each of several streams, or waits for some.",
            ),
        Command::new("xreadgroup", -7, read::xreadgroup)
            .flags("write blocking")
            .keys(&[KeySpec::new(4, KeyRun::Streams, "RO access")])
            .only_with(Flags::BLOCKING, "block")
            .doc(
                "GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] \
                 STREAMS key [key ...] id [id ...]",
                "Delivers a group's new entries to a consumer, or its pending ones again.",
            ),
        Command::new("xack", -4, claim::xack).flags("write fast").keys(UPDATED).doc(
            "key group id [id ...]",
            "Acknowledges entries, which are then no longer pending.",
        ),
        Command::new("xpending", -3, info::xpending).flags("readonly").keys(READ).doc(
            "key group [[IDLE min-idle-time] start end count [consumer]]",
            "Sums up or lists a group's pending entries.",
        ),
        Command::new("xclaim", -6, claim::xclaim).flags("write fast").keys(UPDATED).doc(
            "key group consumer min-idle-time id [id ...] [IDLE milliseconds] \
             [TIME unix-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID last-id]",
            "Gives the named pending entries to a consumer.",
        ),
        Command::new("xautoclaim", -6, claim::xautoclaim).flags("write fast").keys(SHRUNK).doc(
            "key group consumer min-idle-time start [COUNT count] [JUSTID]",
            "Finds pending entries that have waited long enough and gives them to a consumer.",
        ),
        Command::new("xgroup|create", -5, groups::create)
            .flags("write denyoom")
            .keys(GROUP_ADDED)
            .doc(
                "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
                "Creates a consumer group that reads on from an id.",
            ),
        Command::new("xgroup|setid", -5, groups::setid)
            .flags("write")
            .keys(&[KeySpec::one(2, "RW update")])
            .doc("key group <id | $> [ENTRIESREAD entries-read]", "Moves a group to another id."),
        Command::new("xgroup|destroy", 4, groups::destroy)
            .flags("write")
            .keys(GROUP_REMOVED)
            .doc("key group", "Deletes a group with its consumers."),
        Command::new("xgroup|createconsumer", 5, groups::createconsumer)
            .flags("write denyoom")
            .keys(GROUP_ADDED)
            .doc("key group consumer", "Adds a consumer to a group."),
        Command::new("xgroup|delconsumer", 5, groups::delconsumer)
            .flags("write")
            .keys(GROUP_REMOVED)
            .doc("key group consumer", "Deletes a consumer and forgets its pending entries."),
        Command::new("xinfo|stream", -3, info::stream)
            .flags("readonly")
            .keys(DESCRIBED)
            .doc("key [FULL [COUNT count]]", "Describes a stream."),
        Command::new("xinfo|groups", 3, info::groups)
            .flags("readonly")
            .keys(DESCRIBED)
            .doc("key", "Describes a stream's consumer groups."),
        Command::new("xinfo|consumers", 4, info::consumers)
            .flags("readonly")
            .keys(DESCRIBED)
            .doc("key group", "Describes a group's consumers."),
    ],
};

const CONSUMER_CREATED: &str = "xgroup-createconsumer";

#[inline]
fn read_stream<'k>(keys: &'k mut Keyspace, key: &[u8]) -> Result<Option<&'k Stream>> {
    Ok(keys.read_as::<Stream>(key)?.and_then(|view| view.large()))
}

/// Lets `edit` change a group, and say whether it did. `None` if there is no such key or group.
/// This counts a hit or a miss, since the commands that consume a stream are reads to their users.
fn edit_group<R>(
    keys: &mut Keyspace,
    (key, name): (&[u8], &[u8]),
    edit: impl FnOnce(&Log, &mut Group) -> Result<(R, bool)>,
) -> Result<Option<R>> {
    keys.inspect(key);
    let edit = |draft: &mut Draft<Stream>| {
        let Some(Stream { log, groups }) = draft.stream() else { return Ok(None) };
        let outcome = groups.update(name, |group| {
            let consumers = group.consumers().len();
            edit(log, group).map(|outcome| (outcome, group.consumers().len() > consumers))
        });
        let Some(((result, is_changed), has_new_consumer)) = outcome.transpose()? else {
            return Ok(None);
        };
        if has_new_consumer {
            draft.changed(CONSUMER_CREATED);
        } else if is_changed {
            draft.changed_quietly();
        }
        Ok(Some(result))
    };
    keys.without_waking(key, |keys| keys.edit(key, edit))
}

/// An array of what `write` makes of each item.
#[inline]
fn reply_each<T>(
    items: impl Iterator<Item = T>,
    out: &mut Reply,
    mut write: impl FnMut(T, &mut Reply),
) {
    out.counted_array(|out| {
        items.fold(0, |count, item| {
            write(item, out);
            count + 1
        })
    });
}

#[inline]
fn reply_entries<'a>(entries: impl Iterator<Item = Entry<'a>>, out: &mut Reply) {
    out.counted_array(|out| {
        let written = entries.map_while(|entry| (!out.overflowed()).then(|| entry.reply(out)));
        written.count()
    });
}

/// A limit of which zero or less means none.
fn limit(count: i64) -> usize {
    usize::try_from(count).ok().filter(|&count| count > 0).unwrap_or(usize::MAX)
}

/// `context` ends the message.
#[cold]
fn no_key_or_group(key: &[u8], group: &[u8], context: &str) -> Error {
    let [key, group] = [key, group].map(String::from_utf8_lossy);
    Error::new(format!("NOGROUP No such key '{key}' or consumer group '{group}'{context}"))
}

/// For a subcommand that names a key and then a group.
#[cold]
fn no_group(args: Args) -> Error {
    let [key, group] = [&args[2], &args[3]].map(String::from_utf8_lossy);
    Error::new(format!("NOGROUP No such consumer group '{group}' for key name '{key}'"))
}
