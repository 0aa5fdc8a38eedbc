//! The string commands.

mod counters;
mod lcs;
mod options;
mod ranges;
mod read;
mod write;

use super::Command;
use super::parse::TimeForm;
use crate::command::{
    Categories, DataHandler, Family, KeyAccess, KeyRun, KeySpec, Merge, Reach, has_word,
};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const EXCHANGED: &[KeySpec] = &[KeySpec::one(1, "RW access update")];
const OVERWRITTEN: &[KeySpec] = &[KeySpec::one(1, "OW update")];
const PAIRS: KeyRun = KeyRun::ToEnd { step: 2, trailing: 0 };

pub static FAMILY: Family<DataHandler> = Family {
    group: "string",
    categories: Categories::STRING,
    commands: &[
        Command::new("get", 2, read::get)
            .flags("readonly fast")
            .keys(READ)
            .doc("key", "Returns a key's string."),
        Command::new("mget", -2, read::mget)
            .flags("readonly fast")
            .keys(&[KeySpec::rest(1, "RO access")])
            .reach(Reach::EachKey(Merge::Array))
            .doc("key [key ...]", "Returns the strings of several keys, read at one instant."),
        Command::new("getdel", 2, read::getdel)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW access delete")])
            .doc("key", "Returns a key's string and deletes the key."),
        Command::new("getex", -2, read::getex).flags("write fast").keys(EXCHANGED).doc(
            "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | \
             PERSIST]",
            "Returns a key's string and changes when it expires.",
        ),
        Command::new("strlen", 2, read::strlen)
            .flags("readonly fast")
            .keys(&[KeySpec::one(1, "RO")])
            .doc("key", "Returns how many bytes a string has."),
        Command::new("digest", 2, read::digest)
            .flags("readonly fast")
            .keys(READ)
            .doc("key", "Returns a string's XXH3 hash, for IFDEQ and IFDNE."),
        Command::new("set", -3, write::set)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW access update variable_flags")])
            .traits("constant_time")
            .narrower_access(|args| {
                (!has_word(args, 3, "get")).then_some(KeyAccess::OW | KeyAccess::UPDATE)
            })
            .doc(
                "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] \
                 [GET] [EX seconds | PX milliseconds | EXAT unix-seconds | \
                 PXAT unix-milliseconds | KEEPTTL]",
                "Stores a string under a key.",
            ),
        Command::new("setnx", 3, write::setnx)
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "OW insert")])
            .doc("key value", "Stores a string unless the key exists."),
        Command::new("setex", 4, |keys, args, out| write::setex(keys, args, out, TimeForm::Ex))
            .flags("write denyoom")
            .keys(OVERWRITTEN)
            .traits("constant_time")
            .doc("key seconds value", "Stores a string for some seconds."),
        Command::new("psetex", 4, |keys, args, out| write::setex(keys, args, out, TimeForm::Px))
            .flags("write denyoom")
            .keys(OVERWRITTEN)
            .traits("constant_time")
            .doc("key milliseconds value", "Stores a string for some milliseconds."),
        Command::new("getset", 3, write::getset)
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key value", "Stores a string and returns the one it replaced."),
        Command::new("mset", -3, write::mset)
            .flags("write denyoom")
            .keys(&[KeySpec::new(1, PAIRS, "OW update")])
            .reach(Reach::EachKey(Merge::Ok))
            .doc("key value [key value ...]", "Stores several strings, all or none."),
        Command::new("msetnx", -3, write::msetnx)
            .flags("write denyoom")
            .keys(&[KeySpec::new(1, PAIRS, "OW insert")])
            .doc("key value [key value ...]", "Stores several strings if none of the keys exists."),
        Command::new("msetex", -4, write::msetex)
            .flags("write denyoom")
            .keys(&[KeySpec::new(1, KeyRun::Counted { step: 2 }, "OW update")])
            .doc(
                "numkeys key value [key value ...] [NX | XX] [EX seconds | PX milliseconds | \
                 EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
                "Stores several strings that expire together, all or none.",
            ),
        Command::new("delex", -2, write::delex)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RW delete variable_flags")])
            .doc(
                "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
                "Deletes a key if its string passes a comparison.",
            ),
        Command::new("delifeq", 3, write::delifeq)
            .flags("write fast")
            .keys(&[KeySpec::one(1, "RM delete")])
            .doc("key value", "Deletes a key if it holds the given string."),
        Command::new("append", 3, ranges::append)
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "RW insert")])
            .doc("key value", "Adds bytes to the end of a string and returns its length."),
        Command::new("setrange", 4, ranges::setrange)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW update")])
            .doc("key offset value", "Overwrites part of a string, padding it with zero bytes."),
        Command::new("getrange", 4, ranges::getrange)
            .flags("readonly")
            .keys(READ)
            .doc("key start end", "Returns part of a string. Negative offsets count from its end."),
        Command::new("substr", 4, ranges::getrange)
            .flags("readonly")
            .keys(READ)
            .doc("key start end", "Another name for GETRANGE."),
        Command::new("incr", 2, |keys, args, out| counters::add(keys, &args[1], 1, out))
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key", "Adds one to an integer, which starts at zero."),
        Command::new("decr", 2, |keys, args, out| counters::add(keys, &args[1], -1, out))
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key", "Takes one from an integer, which starts at zero."),
        Command::new("incrby", 3, counters::incrby)
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key increment", "Adds to an integer, which starts at zero."),
        Command::new("decrby", 3, counters::decrby)
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key decrement", "Takes from an integer, which starts at zero."),
        Command::new("incrbyfloat", 3, counters::incrbyfloat)
            .flags("write denyoom fast")
            .keys(EXCHANGED)
            .doc("key increment", "Adds to a decimal number, which starts at zero."),
        Command::new("lcs", -3, lcs::lcs)
            .flags("readonly")
            .keys(&[KeySpec::one(1, "RO access"), KeySpec::one(2, "RO access")])
            .doc(
                "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
                "Finds the longest subsequence that two strings share.",
            ),
    ],
};
