//! The list commands.

mod ends;
mod inside;

use self::ends::IfAbsent::{Create, Skip};
use super::Command;
use super::popping::{self, Patience};
use crate::command::{Categories, DataHandler, Family, KeySpec};
use crate::types::list::End::{Left, Right};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const GROWN: &[KeySpec] = &[KeySpec::one(1, "RW insert")];
const SHRUNK: &[KeySpec] = &[KeySpec::one(1, "RW delete")];
const MOVED: &[KeySpec] = &[KeySpec::one(1, "RW access delete"), KeySpec::one(2, "RW insert")];

pub static FAMILY: Family<DataHandler> = Family {
    group: "list",
    categories: Categories::LIST,
    commands: &[
        Command::new("lpush", -3, |keys, args, out| ends::push(keys, args, out, Left, Create))
            .flags("write denyoom fast")
            .keys(GROWN)
            .doc("key element [element ...]", "Adds elements at the head of a list, one by one."),
        Command::new("rpush", -3, |keys, args, out| ends::push(keys, args, out, Right, Create))
            .flags("write denyoom fast")
            .keys(GROWN)
            .doc("key element [element ...]", "Adds elements at the tail of a list."),
        Command::new("lpushx", -3, |keys, args, out| ends::push(keys, args, out, Left, Skip))
            .flags("write denyoom fast")
            .keys(GROWN)
            .doc("key element [element ...]", "Adds elements at the head of a list that exists."),
        Command::new("rpushx", -3, |keys, args, out| ends::push(keys, args, out, Right, Skip))
            .flags("write denyoom fast")
            .keys(GROWN)
            .doc("key element [element ...]", "Adds elements at the tail of a list that exists."),
        Command::new("lpop", -2, |keys, args, out| ends::pop(keys, args, out, Left))
            .flags("write fast")
            .keys(popping::ONE_KEY)
            .doc("key [count]", "Removes and returns a list's first elements."),
        Command::new("rpop", -2, |keys, args, out| ends::pop(keys, args, out, Right))
            .flags("write fast")
            .keys(popping::ONE_KEY)
            .doc("key [count]", "Removes and returns a list's last elements."),
        Command::new("blpop", -3, |keys, args, out| ends::blocking_pop(keys, args, out, Left))
            .flags("write blocking")
            .keys(popping::KEYS_THEN_TIMEOUT)
            .doc(
                "key [key ...] timeout",
                "Pops the head of the first list that exists, or waits for one.",
            ),
        Command::new("brpop", -3, |keys, args, out| ends::blocking_pop(keys, args, out, Right))
            .flags("write blocking")
            .keys(popping::KEYS_THEN_TIMEOUT)
            .doc(
                "key [key ...] timeout",
                "Pops the tail of the first list that exists, or waits for one.",
            ),
        Command::new("lmpop", -4, |keys, args, out| {
            ends::multi_pop(keys, args, out, Patience::Immediate)
        })
        .flags("write")
        .keys(popping::COUNTED_KEYS)
        .doc(
            "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
            "Pops elements from the first list that exists.",
        ),
        Command::new("blmpop", -5, |keys, args, out| {
            ends::multi_pop(keys, args, out, Patience::Blocking)
        })
        .flags("write blocking")
        .keys(popping::TIMEOUT_THEN_COUNTED_KEYS)
        .doc(
            "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
            "Pops elements from the first list that exists, or waits for one.",
        ),
        Command::new("lmove", 5, ends::lmove).flags("write denyoom").keys(MOVED).doc(
            "source destination <LEFT | RIGHT> <LEFT | RIGHT>",
            "Moves an element from an end of one list to an end of another.",
        ),
        Command::new("blmove", 6, ends::lmove).flags("write denyoom blocking").keys(MOVED).doc(
            "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
            "Moves an element between lists, or waits for one to move.",
        ),
        Command::new("rpoplpush", 3, ends::rpoplpush)
            .flags("write denyoom")
            .keys(MOVED)
            .doc("source destination", "Moves the tail of one list to the head of another."),
        Command::new("brpoplpush", 4, ends::rpoplpush)
            .flags("write denyoom blocking")
            .keys(MOVED)
            .doc(
                "source destination timeout",
                "Moves the tail of one list to the head of another, or waits for one to move.",
            ),
        Command::new("llen", 2, inside::llen)
            .flags("readonly fast")
            .keys(&[KeySpec::one(1, "RO")])
            .doc("key", "Returns a list's length."),
        Command::new("lindex", 3, inside::lindex)
            .flags("readonly")
            .keys(READ)
            .doc("key index", "Returns the element at an index."),
        Command::new("lrange", 4, inside::lrange)
            .flags("readonly")
            .keys(READ)
            .doc("key start stop", "Returns the elements between two indexes."),
        Command::new("lpos", -3, inside::lpos).flags("readonly").keys(READ).doc(
            "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
            "Returns where an element occurs in a list.",
        ),
        Command::new("lset", 4, inside::lset)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW update")])
            .doc("key index element", "Replaces the element at an index."),
        Command::new("linsert", 5, inside::linsert).flags("write denyoom").keys(GROWN).doc(
            "key <BEFORE | AFTER> pivot element",
            "Adds an element next to the first occurrence of another.",
        ),
        Command::new("lrem", 4, inside::lrem)
            .flags("write")
            .keys(SHRUNK)
            .doc("key count element", "Removes occurrences of an element."),
        Command::new("ltrim", 4, inside::ltrim)
            .flags("write")
            .keys(SHRUNK)
            .doc("key start stop", "Keeps only the elements between two indexes."),
    ],
};
