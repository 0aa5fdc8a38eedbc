//! The sorted set commands.

mod algebra;
mod listing;
mod ranges;
mod read;
mod write;

use self::algebra::Operation::{Difference, Intersection, Union};
use self::ranges::By;
pub(super) use self::read::read;
pub(super) use self::write::Adding;
use super::Command;
use super::popping::{self, Patience};
use crate::command::{Categories, DataHandler, Family, KeyRun, KeySpec};
use crate::types::zset::Order::{Ascending, Descending};

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];
const SHRUNK: &[KeySpec] = &[KeySpec::one(1, "RW delete")];
const COUNTED: KeyRun = KeyRun::Counted { step: 1 };
const SOURCES: &[KeySpec] = &[KeySpec::new(1, COUNTED, "RO access")];
const DESTINATION_AND_SOURCES: &[KeySpec] =
    &[KeySpec::one(1, "OW update"), KeySpec::new(2, COUNTED, "RO access")];

pub static FAMILY: Family<DataHandler> = Family {
    group: "sorted-set",
    categories: Categories::SORTEDSET,
    commands: &[
        Command::new("zadd", -4, |keys, args, out| write::add(keys, args, out, false))
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "RW update")])
            .doc(
                "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
                "Adds members to a sorted set, or changes their scores.",
            ),
        Command::new("zincrby", 4, |keys, args, out| write::add(keys, args, out, true))
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "RW access update")])
            .doc("key increment member", "Adds to a member's score."),
        Command::new("zrem", -3, write::zrem)
            .flags("write fast")
            .keys(SHRUNK)
            .doc("key member [member ...]", "Removes members from a sorted set."),
        Command::new("zpopmin", -2, |keys, args, out| write::pop(keys, args, out, Ascending))
            .flags("write fast")
            .keys(popping::ONE_KEY)
            .doc("key [count]", "Removes and returns the members with the lowest scores."),
        Command::new("zpopmax", -2, |keys, args, out| write::pop(keys, args, out, Descending))
            .flags("write fast")
            .keys(popping::ONE_KEY)
            .doc("key [count]", "Removes and returns the members with the highest scores."),
        Command::new("bzpopmin", -3, |keys, args, out| {
            write::blocking_pop(keys, args, out, Ascending)
        })
        .flags("write blocking fast")
        .keys(popping::KEYS_THEN_TIMEOUT)
        .doc(
            "key [key ...] timeout",
            "Pops the lowest member of the first sorted set that exists, or waits for one.",
        ),
        Command::new("bzpopmax", -3, |keys, args, out| {
            write::blocking_pop(keys, args, out, Descending)
        })
        .flags("write blocking fast")
        .keys(popping::KEYS_THEN_TIMEOUT)
        .doc(
            "key [key ...] timeout",
            "Pops the highest member of the first sorted set that exists, or waits for one.",
        ),
        Command::new("zmpop", -4, |keys, args, out| {
            write::multi_pop(keys, args, out, Patience::Immediate)
        })
        .flags("write")
        .keys(popping::COUNTED_KEYS)
        .doc(
            "numkeys key [key ...] <MIN | MAX> [COUNT count]",
            "Pops members from the first sorted set that exists.",
        ),
        Command::new("bzmpop", -5, |keys, args, out| {
            write::multi_pop(keys, args, out, Patience::Blocking)
        })
        .flags("write blocking")
        .keys(popping::TIMEOUT_THEN_COUNTED_KEYS)
        .doc(
            "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
            "Pops members from the first sorted set that exists, or waits for one.",
        ),
        Command::new("zcard", 2, read::zcard)
            .flags("readonly fast")
            .keys(&[KeySpec::one(1, "RO")])
            .doc("key", "Counts a sorted set's members."),
        Command::new("zscore", 3, read::zscore)
            .flags("readonly fast")
            .keys(READ)
            .doc("key member", "Returns a member's score."),
        Command::new("zmscore", -3, read::zmscore)
            .flags("readonly fast")
            .keys(READ)
            .doc("key member [member ...]", "Returns the scores of several members."),
        Command::new("zrank", -3, |keys, args, out| read::rank(keys, args, out, Ascending))
            .flags("readonly fast")
            .keys(READ)
            .doc(
                "key member [WITHSCORE]",
                "Returns a member's rank, counted from the lowest score.",
            ),
        Command::new("zrevrank", -3, |keys, args, out| read::rank(keys, args, out, Descending))
            .flags("readonly fast")
            .keys(READ)
            .doc(
                "key member [WITHSCORE]",
                "Returns a member's rank, counted from the highest score.",
            ),
        Command::new("zrandmember", -2, read::zrandmember).flags("readonly").keys(READ).doc(
            "key [count [WITHSCORES]]",
            "Returns random members. With a negative count they may repeat.",
        ),
        Command::new("zscan", -3, read::zscan).flags("readonly").keys(READ).doc(
            "key cursor [MATCH pattern] [COUNT count]",
            "Walks a sorted set's members and scores, a few at a time.",
        ),
        Command::new("zrange", -4, |keys, args, out| ranges::list(keys, args, out, None))
            .flags("readonly")
            .keys(READ)
            .doc(
                "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
                "Returns the members in a range of ranks, scores or names.",
            ),
        Command::new("zrevrange", -4, |keys, args, out| {
            ranges::list(keys, args, out, Some((By::Rank, Descending)))
        })
        .flags("readonly")
        .keys(READ)
        .doc(
            "key start stop [WITHSCORES]",
            "Returns the members in a range of ranks, highest first.",
        ),
        Command::new("zrangebyscore", -4, |keys, args, out| {
            ranges::list(keys, args, out, Some((By::Score, Ascending)))
        })
        .flags("readonly")
        .keys(READ)
        .doc(
            "key min max [WITHSCORES] [LIMIT offset count]",
            "Returns the members in a range of scores.",
        ),
        Command::new("zrevrangebyscore", -4, |keys, args, out| {
            ranges::list(keys, args, out, Some((By::Score, Descending)))
        })
        .flags("readonly")
        .keys(READ)
        .doc(
            "key max min [WITHSCORES] [LIMIT offset count]",
            "Returns the members in a range of scores, highest first.",
        ),
        Command::new("zrangebylex", -4, |keys, args, out| {
            ranges::list(keys, args, out, Some((By::Lex, Ascending)))
        })
        .flags("readonly")
        .keys(READ)
        .doc("key min max [LIMIT offset count]", "Returns the members in a range of names."),
        Command::new("zrevrangebylex", -4, |keys, args, out| {
            ranges::list(keys, args, out, Some((By::Lex, Descending)))
        })
        .flags("readonly")
        .keys(READ)
        .doc(
            "key max min [LIMIT offset count]",
            "Returns the members in a range of names, last first.",
        ),
        Command::new("zrangestore", -5, ranges::zrangestore)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "OW update"), KeySpec::one(2, "RO access")])
            .doc(
                "destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
                "Stores the members in a range of ranks, scores or names.",
            ),
        Command::new("zcount", 4, |keys, args, out| ranges::count(keys, args, out, By::Score))
            .flags("readonly fast")
            .keys(READ)
            .doc("key min max", "Counts the members in a range of scores."),
        Command::new("zlexcount", 4, |keys, args, out| ranges::count(keys, args, out, By::Lex))
            .flags("readonly fast")
            .keys(READ)
            .doc("key min max", "Counts the members in a range of names."),
        Command::new("zremrangebyrank", 4, |keys, args, out| {
            ranges::remove(keys, args, out, By::Rank)
        })
        .flags("write")
        .keys(SHRUNK)
        .doc("key start stop", "Removes the members in a range of ranks."),
        Command::new("zremrangebyscore", 4, |keys, args, out| {
            ranges::remove(keys, args, out, By::Score)
        })
        .flags("write")
        .keys(SHRUNK)
        .doc("key min max", "Removes the members in a range of scores."),
        Command::new("zremrangebylex", 4, |keys, args, out| {
            ranges::remove(keys, args, out, By::Lex)
        })
        .flags("write")
        .keys(SHRUNK)
        .doc("key min max", "Removes the members in a range of names."),
        Command::new("zunion", -3, |keys, args, out| algebra::list(keys, args, out, Union))
            .flags("readonly")
            .keys(SOURCES)
            .doc(
                "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | \
             COUNT>] [WITHSCORES]",
                "Returns the members of any of the sorted or plain sets.",
            ),
        Command::new("zinter", -3, |keys, args, out| algebra::list(keys, args, out, Intersection))
            .flags("readonly")
            .keys(SOURCES)
            .doc(
                "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | \
             COUNT>] [WITHSCORES]",
                "Returns the members that the sorted or plain sets have in common.",
            ),
        Command::new("zdiff", -3, |keys, args, out| algebra::list(keys, args, out, Difference))
            .flags("readonly")
            .keys(SOURCES)
            .doc(
                "numkeys key [key ...] [WITHSCORES]",
                "Returns the members of the first set that are in none of the others.",
            ),
        Command::new("zunionstore", -4, |keys, args, out| algebra::store(keys, args, out, Union))
            .flags("write denyoom")
            .keys(DESTINATION_AND_SOURCES)
            .doc(
                "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | \
             MIN | MAX | COUNT>]",
                "Stores the members of any of the sorted or plain sets.",
            ),
        Command::new("zinterstore", -4, |keys, args, out| {
            algebra::store(keys, args, out, Intersection)
        })
        .flags("write denyoom")
        .keys(DESTINATION_AND_SOURCES)
        .doc(
            "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | \
             MIN | MAX | COUNT>]",
            "Stores the members that the sorted or plain sets have in common.",
        ),
        Command::new("zdiffstore", -4, |keys, args, out| {
            algebra::store(keys, args, out, Difference)
        })
        .flags("write denyoom")
        .keys(DESTINATION_AND_SOURCES)
        .doc(
            "destination numkeys key [key ...]",
            "Stores the members of the first set that are in none of the others.",
        ),
        Command::new("zintercard", -3, algebra::zintercard).flags("readonly").keys(SOURCES).doc(
            "numkeys key [key ...] [LIMIT limit]",
            "Counts the members that the sorted or plain sets have in common.",
        ),
    ],
};
