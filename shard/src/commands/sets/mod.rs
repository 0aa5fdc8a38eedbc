//! The set commands.

mod algebra;
mod read;
mod write;

use self::algebra::Operation::{Difference, Intersection, Union};
use self::algebra::{reply, store};
use super::Command;
use crate::command::{Categories, DataHandler, Family, KeyRun, KeySpec};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const INSPECTED: &[KeySpec] = &[KeySpec::one(1, "RO")];
const COMBINED: &[KeySpec] = &[KeySpec::rest(1, "RO access")];
const STORED: &[KeySpec] = &[KeySpec::one(1, "OW update"), KeySpec::rest(2, "RO access")];

pub static FAMILY: Family<DataHandler> = Family {
    group: "set",
    categories: Categories::SET,
    commands: &[
        Command::new("sadd", -3, write::sadd)
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "RW insert")])
            .doc("key member [member ...]", "Adds members to a set and counts the new ones."),
        Command::new("srem", -3, write::srem)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW delete")])
            .doc("key member [member ...]", "Removes members from a set and counts them."),
        Command::new("spop", -2, write::spop)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW access delete")])
            .doc("key [count]", "Removes random members from a set and returns them."),
        Command::new("smove", 4, write::smove)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW access delete"), KeySpec::one(2, "RW insert")])
            .doc("source destination member", "Moves a member from one set to another."),
        Command::new("scard", 2, read::scard)
            .flags("readonly fast")
            .keys(INSPECTED)
            .doc("key", "Returns how many members a set has."),
        Command::new("sismember", 3, read::sismember)
            .flags("readonly fast")
            .keys(INSPECTED)
            .doc("key member", "Says whether a set has a member."),
        Command::new("smismember", -3, read::smismember)
            .flags("readonly fast")
            .keys(READ)
            .doc("key member [member ...]", "Says of each member whether a set has it."),
        Command::new("smembers", 2, read::smembers)
            .flags("readonly")
            .keys(READ)
            .doc("key", "Returns every member of a set."),
        Command::new("srandmember", -2, read::srandmember)
            .flags("readonly")
            .keys(READ)
            .doc("key [count]", "Returns random members. A negative count allows repeats."),
        Command::new("sscan", -3, read::sscan)
            .flags("readonly")
            .keys(READ)
            .doc("key cursor [MATCH pattern] [COUNT count]", "Lists a set's members in steps."),
        Command::new("sinter", -2, |keys, args, out| reply(Intersection, keys, args, out))
            .flags("readonly")
            .keys(COMBINED)
            .doc("key [key ...]", "Returns the members that are in all of the sets."),
        Command::new("sunion", -2, |keys, args, out| reply(Union, keys, args, out))
            .flags("readonly")
            .keys(COMBINED)
            .doc("key [key ...]", "Returns the members that are in any of the sets."),
        Command::new("sdiff", -2, |keys, args, out| reply(Difference, keys, args, out))
            .flags("readonly")
            .keys(COMBINED)
            .doc("key [key ...]", "Returns the members that only the first set has."),
        Command::new("sinterstore", -3, |keys, args, out| store(Intersection, keys, args, out))
            .flags("write denyoom")
            .keys(STORED)
            .doc("destination key [key ...]", "Stores what SINTER would return."),
        Command::new("sunionstore", -3, |keys, args, out| store(Union, keys, args, out))
            .flags("write denyoom")
            .keys(STORED)
            .doc("destination key [key ...]", "Stores what SUNION would return."),
        Command::new("sdiffstore", -3, |keys, args, out| store(Difference, keys, args, out))
            .flags("write denyoom")
            .keys(STORED)
            .doc("destination key [key ...]", "Stores what SDIFF would return."),
        Command::new("sintercard", -3, algebra::sintercard)
            .flags("readonly")
            .keys(&[KeySpec::new(1, KeyRun::Counted { step: 1 }, "RO access")])
            .doc("numkeys key [key ...] [LIMIT limit]", "Counts what SINTER would return."),
    ],
};
