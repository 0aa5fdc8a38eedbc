//! The commands for keys of any type.

mod dump;
mod expiry;
mod inspect;
mod listing;
mod moving;

use proto::{Args, Reply};

pub(super) use self::inspect::memory_usage;
use super::Command;
use super::parse::TimeForm::{Ex, ExAt, Px, PxAt};
use crate::command::{
    Categories, DataHandler, DatabaseUse, Family, KeySpec, Merge, Reach, Result, TO_ALL_SHARDS,
};
use crate::{Keyspace, Removal};

const DELETED: &[KeySpec] = &[KeySpec::rest(1, "RM delete")];
const COUNTED: &[KeySpec] = &[KeySpec::rest(1, "RO")];
const UPDATED: &[KeySpec] = &[KeySpec::one(1, "RW update")];
const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const INSPECTED: &[KeySpec] = &[KeySpec::one(2, "RO")];
const RENAMED: KeySpec = KeySpec::one(1, "RW access delete");
const RESTORED: &[KeySpec] = &[KeySpec::one(1, "OW update")];
const RESTORE_SYNTAX: &str =
    "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]";

pub static FAMILY: Family<DataHandler> = Family {
    group: "generic",
    categories: Categories::KEYSPACE,
    commands: &[
        Command::new("del", -2, |keys, args, out| delete(keys, args, out, Removal::Del))
            .flags("write")
            .keys(DELETED)
            .reach(Reach::EachKey(Merge::Sum))
            .doc("key [key ...]", "Deletes keys and returns how many there were."),
        Command::new("unlink", -2, |keys, args, out| delete(keys, args, out, Removal::Unlink))
            .flags("write fast")
            .keys(DELETED)
            .reach(Reach::EachKey(Merge::Sum))
            .doc("key [key ...]", "Deletes keys, always freeing large values on another thread."),
        Command::new("exists", -2, |keys, args, out| {
            count(args, out, |key| keys.inspect(key).is_some())
        })
        .flags("readonly fast")
        .keys(COUNTED)
        .reach(Reach::EachKey(Merge::Sum))
        .doc("key [key ...]", "Returns how many of the keys exist."),
        Command::new("touch", -2, |keys, args, out| count(args, out, |key| keys.touch(key)))
            .flags("readonly fast")
            .keys(COUNTED)
            .reach(Reach::EachKey(Merge::Sum))
            .doc("key [key ...]", "Counts a use of each key and returns how many exist."),
        Command::new("type", 2, inspect::type_name)
            .flags("readonly fast")
            .keys(&[KeySpec::one(1, "RO")])
            .doc("key", "Names the type of a key's value."),
        Command::new("expire", -3, |keys, args, out| expiry::expire(keys, args, out, Ex))
            .flags("write fast")
            .keys(UPDATED)
            .doc("key seconds [NX | XX | GT | LT]", "Makes a key expire in some seconds."),
        Command::new("pexpire", -3, |keys, args, out| expiry::expire(keys, args, out, Px))
            .flags("write fast")
            .keys(UPDATED)
            .doc(
                "key milliseconds [NX | XX | GT | LT]",
                "Makes a key expire in some milliseconds.",
            ),
        Command::new("expireat", -3, |keys, args, out| expiry::expire(keys, args, out, ExAt))
            .flags("write fast")
            .keys(UPDATED)
            .doc("key unix-seconds [NX | XX | GT | LT]", "Makes a key expire at a given second."),
        Command::new("pexpireat", -3, |keys, args, out| expiry::expire(keys, args, out, PxAt))
            .flags("write fast")
            .keys(UPDATED)
            .doc(
                "key unix-milliseconds [NX | XX | GT | LT]",
                "Makes a key expire at a given millisecond.",
            ),
        Command::new("ttl", 2, |keys, args, out| expiry::ttl(keys, args, out, Ex))
            .flags("readonly fast")
            .keys(READ)
            .doc("key", "Returns the seconds a key has left: -1 for no limit, -2 for no key."),
        Command::new("pttl", 2, |keys, args, out| expiry::ttl(keys, args, out, Px))
            .flags("readonly fast")
            .keys(READ)
            .doc("key", "Returns the milliseconds a key has left: -1 for no limit, -2 for no key."),
        Command::new("expiretime", 2, |keys, args, out| expiry::ttl(keys, args, out, ExAt))
            .flags("readonly fast")
            .keys(READ)
            .doc("key", "Returns the Unix second at which a key expires."),
        Command::new("pexpiretime", 2, |keys, args, out| expiry::ttl(keys, args, out, PxAt))
            .flags("readonly fast")
            .keys(READ)
            .doc("key", "Returns the Unix millisecond at which a key expires."),
        Command::new("persist", 2, expiry::persist)
            .flags("write fast")
            .keys(UPDATED)
            .doc("key", "Stops a key from expiring."),
        Command::new("rename", 3, moving::rename)
            .flags("write")
            .keys(&[RENAMED, KeySpec::one(2, "OW update")])
            .doc("key newkey", "Gives a key another name, replacing any key of that name."),
        Command::new("renamenx", 3, moving::renamenx)
            .flags("write fast")
            .keys(&[RENAMED, KeySpec::one(2, "OW insert")])
            .doc("key newkey", "Gives a key another name unless that name is taken."),
        Command::new("copy", -3, moving::copy)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RO access"), KeySpec::one(2, "OW update")])
            .databases(DatabaseUse::Named(|args, at| {
                at > 3 && args[at - 1].eq_ignore_ascii_case(b"db")
            }))
            .doc("source destination [DB db] [REPLACE]", "Copies a key's value and its expiry."),
        Command::new("move", 3, moving::move_to_database)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW access update")])
            .traits("no_cluster")
            .databases(DatabaseUse::Named(|_, at| at == 2))
            .doc("key db", "Moves a key to another database unless its name is taken there."),
        Command::new("dump", 2, dump::dump)
            .flags("readonly")
            .keys(READ)
            .doc("key", "Returns a key's value as a payload for RESTORE, here or in Redis."),
        Command::new("restore-asking", -4, dump::restore)
            .flags("write denyoom asking")
            .categories("dangerous")
            .keys(RESTORED)
            .traits("takes_payload")
            .doc(
                RESTORE_SYNTAX,
                "Is RESTORE for MIGRATE, which a node takes while it imports the slot.",
            ),
        Command::new("restore", -4, dump::restore)
            .flags("write denyoom")
            .categories("dangerous")
            .keys(RESTORED)
            .traits("takes_payload")
            .doc(
                RESTORE_SYNTAX,
                "Creates a key from a payload that DUMP returned, here or in Redis.",
            ),
        Command::new("keys", 2, listing::keys)
            .flags("readonly")
            .categories("dangerous")
            .reach(Reach::AllShards)
            .tips(&[TO_ALL_SHARDS])
            .doc("pattern", "Lists every key that matches a pattern, pausing all shards."),
        Command::new("scan", -2, listing::scan).flags("readonly").reach(Reach::AllShards).doc(
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists the keys of all shards, a few with each call.",
        ),
        Command::new("randomkey", 1, listing::randomkey)
            .flags("readonly")
            .reach(Reach::AllShards)
            .doc("", "Returns the name of a key picked at random."),
        Command::new("object|encoding", 3, inspect::encoding)
            .flags("readonly")
            .traits("diagnostic")
            .keys(INSPECTED)
            .doc("key", "Names the encoding that Redis would give a key's value."),
        Command::new("object|freq", 3, inspect::frequency)
            .flags("readonly")
            .traits("diagnostic")
            .keys(INSPECTED)
            .doc(
                "key",
                "Returns a key's logarithmic use counter, under an LFU or adaptive policy.",
            ),
        Command::new("object|idletime", 3, inspect::idle_time)
            .flags("readonly")
            .traits("diagnostic")
            .keys(INSPECTED)
            .doc("key", "Returns the seconds since a key was used, unless the policy is LFU."),
        Command::new("object|refcount", 3, inspect::reference_count)
            .flags("readonly")
            .traits("diagnostic")
            .keys(INSPECTED)
            .doc("key", "Returns 1 for any key, since each is charged for its whole value."),
    ],
};

fn delete(keys: &mut Keyspace, args: Args, out: &mut Reply, removal: Removal) -> Result {
    count(args, out, |key| keys.remove(key, removal))
}

fn count(args: Args, out: &mut Reply, mut counts: impl FnMut(&[u8]) -> bool) -> Result {
    out.integer(args.iter_from(1).filter(|key| counts(key)).count());
    Ok(())
}
