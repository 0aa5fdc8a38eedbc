//! The hash commands.

mod effects;
mod expiry;
mod options;
mod read;
mod write;

use self::expiry::{hexpire, httl};
use super::Command;
use super::parse::TimeForm::{Ex, ExAt, Px, PxAt};
use crate::command::{Categories, DataHandler, Family, KeySpec};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const INSPECTED: &[KeySpec] = &[KeySpec::one(1, "RO")];
const UPDATED: &[KeySpec] = &[KeySpec::one(1, "RW update")];
const EXCHANGED: &[KeySpec] = &[KeySpec::one(1, "RW access update")];
const FIELDS: &str = "key FIELDS numfields field [field ...]";
const PAIRS: &str = "key field value [field value ...]";

pub static FAMILY: Family<DataHandler> = Family {
    group: "hash",
    categories: Categories::HASH,
    commands: &[
        Command::new("hget", 3, read::hget)
            .flags("readonly fast")
            .keys(READ)
            .doc("key field", "Returns a field's value."),
        Command::new("hmget", -3, read::hmget)
            .flags("readonly fast")
            .keys(READ)
            .doc("key field [field ...]", "Returns the values of several fields."),
        Command::new("hexists", 3, read::hexists)
            .flags("readonly fast")
            .keys(INSPECTED)
            .doc("key field", "Says whether a hash has a field."),
        Command::new("hstrlen", 3, read::hstrlen)
            .flags("readonly fast")
            .keys(INSPECTED)
            .doc("key field", "Returns how many bytes a field's value has."),
        Command::new("hlen", 2, read::hlen)
            .flags("readonly fast")
            .keys(INSPECTED)
            .doc("key", "Returns how many fields a hash has."),
        Command::new("hgetall", 2, read::hgetall)
            .flags("readonly")
            .keys(READ)
            .doc("key", "Returns every field of a hash with its value."),
        Command::new("hkeys", 2, read::hkeys)
            .flags("readonly")
            .keys(READ)
            .doc("key", "Returns the name of every field."),
        Command::new("hvals", 2, read::hvals)
            .flags("readonly")
            .keys(READ)
            .doc("key", "Returns the value of every field."),
        Command::new("hrandfield", -2, read::hrandfield).flags("readonly").keys(READ).doc(
            "key [count [WITHVALUES]]",
            "Returns random fields. A negative count allows repeats.",
        ),
        Command::new("hscan", -3, read::hscan).flags("readonly").keys(READ).doc(
            "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
            "Lists a hash's fields in steps.",
        ),
        Command::new("hset", -4, write::hset)
            .flags("write denyoom fast")
            .keys(UPDATED)
            .doc(PAIRS, "Stores fields and counts the new ones."),
        Command::new("hmset", -4, write::hmset)
            .flags("write denyoom fast")
            .keys(UPDATED)
            .doc(PAIRS, "Stores fields and replies OK."),
        Command::new("hsetnx", 4, write::hsetnx)
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "RW insert")])
            .doc("key field value", "Stores a field unless it exists."),
        Command::new("hincrby", 4, write::hincrby)
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key field increment", "Adds to a field's integer, which starts at zero."),
        Command::new("hincrbyfloat", 4, write::hincrbyfloat)
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key field increment", "Adds to a field's decimal number, which starts at zero."),
        Command::new("hdel", -3, write::hdel)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW delete")])
            .doc("key field [field ...]", "Deletes fields and counts them."),
        Command::new("hgetdel", -5, write::hgetdel)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW access delete")])
            .doc(FIELDS, "Returns the values of fields and deletes them."),
        Command::new("hgetex", -5, expiry::hgetex).flags("write fast").keys(EXCHANGED).doc(
            "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | \
             PERSIST] FIELDS numfields field [field ...]",
            "Returns the values of fields and changes when they expire.",
        ),
        Command::new("hsetex", -6, expiry::hsetex).flags("write denyoom fast").keys(UPDATED).doc(
            "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-seconds | \
             PXAT unix-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]",
            "Stores fields that expire together, all or none.",
        ),
        Command::new("hexpire", -6, |keys, args, out| hexpire(keys, args, out, Ex))
            .flags("write fast")
            .keys(UPDATED)
            .doc(
                "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
                "Makes fields expire after some seconds.",
            ),
        Command::new("hpexpire", -6, |keys, args, out| hexpire(keys, args, out, Px))
            .flags("write fast")
            .keys(UPDATED)
            .doc(
                "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
                "Makes fields expire after some milliseconds.",
            ),
        Command::new("hexpireat", -6, |keys, args, out| hexpire(keys, args, out, ExAt))
            .flags("write fast")
            .keys(UPDATED)
            .doc(
                "key unix-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
                "Makes fields expire at a time in seconds.",
            ),
        Command::new("hpexpireat", -6, |keys, args, out| hexpire(keys, args, out, PxAt))
            .flags("write fast")
            .keys(UPDATED)
            .doc(
                "key unix-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
                "Makes fields expire at a time in milliseconds.",
            ),
        Command::new("httl", -5, |keys, args, out| httl(keys, args, out, Ex))
            .flags("readonly fast")
            .keys(READ)
            .doc(FIELDS, "Returns the seconds that fields have left."),
        Command::new("hpttl", -5, |keys, args, out| httl(keys, args, out, Px))
            .flags("readonly fast")
            .keys(READ)
            .doc(FIELDS, "Returns the milliseconds that fields have left."),
        Command::new("hexpiretime", -5, |keys, args, out| httl(keys, args, out, ExAt))
            .flags("readonly fast")
            .keys(READ)
            .doc(FIELDS, "Returns when fields expire, in Unix seconds."),
        Command::new("hpexpiretime", -5, |keys, args, out| httl(keys, args, out, PxAt))
            .flags("readonly fast")
            .keys(READ)
            .doc(FIELDS, "Returns when fields expire, in Unix milliseconds."),
        Command::new("hpersist", -5, expiry::hpersist)
            .flags("write fast")
            .keys(UPDATED)
            .doc(FIELDS, "Keeps fields from expiring."),
    ],
};
