//! The data commands that Redis files under "server": whole databases, and memory.

use proto::{Args, Reply};

use super::Command;
use super::keys::memory_usage;
use super::parse::{Word, small_integer};
use crate::Keyspace;
use crate::command::{
    ALL_SUCCEEDED, Categories, DataHandler, DatabaseUse, Error, Family, KeySpec, Reach, Result,
    SUM_OF_REPLIES, TO_ALL_SHARDS,
};

pub static FAMILY: Family<DataHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        Command::new("dbsize", 1, dbsize)
            .flags("readonly fast")
            .categories("keyspace")
            .reach(Reach::AllShards)
            .tips(&[TO_ALL_SHARDS, SUM_OF_REPLIES])
            .doc("", "Returns how many keys the selected database has."),
        Command::new("flushdb", -1, |keys, args, out| flush(keys, args, out, Some(keys.caller.db)))
            .flags("write")
            .categories("keyspace dangerous")
            .reach(Reach::AllShards)
            .traits("audited")
            .tips(&[TO_ALL_SHARDS, ALL_SUCCEEDED])
            .doc("[ASYNC | SYNC]", "Deletes every key of the selected database."),
        Command::new("flushall", -1, |keys, args, out| flush(keys, args, out, None))
            .flags("write")
            .categories("keyspace dangerous")
            .reach(Reach::AllShards)
            .traits("audited")
            .tips(&[TO_ALL_SHARDS, ALL_SUCCEEDED])
            .databases(DatabaseUse::All)
            .doc("[ASYNC | SYNC]", "Deletes every key of every database."),
        Command::new("swapdb", 3, swapdb)
            .flags("write fast")
            .categories("keyspace dangerous")
            .reach(Reach::AllShards)
            .traits("no_cluster")
            .databases(DatabaseUse::Named(|_, _| true))
            .doc("index1 index2", "Exchanges the contents of two databases, for all clients."),
        Command::new("memory|usage", -3, memory_usage)
            .flags("readonly")
            .traits("diagnostic")
            .keys(&[KeySpec::one(2, "RO")])
            .doc(
                "key [SAMPLES count]",
                "Returns the bytes that a key takes of its shard's budget.",
            ),
    ],
};

fn dbsize(keys: &mut Keyspace, _: Args, out: &mut Reply) -> Result {
    out.integer(keys.key_count());
    Ok(())
}

fn flush(keys: &mut Keyspace, args: Args, out: &mut Reply, db: Option<usize>) -> Result {
    let lazily = match (args.get(1).map(Word::new).as_ref().map(Word::name), args.len()) {
        (None, _) => None,
        (Some(b"async"), 2) => Some(true),
        (Some(b"sync"), 2) => Some(false),
        _ => return Err(Error::SYNTAX),
    };
    keys.flush(db, lazily);
    out.ok();
    Ok(())
}

fn swapdb(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let first = small_integer(&args[1]).map_err(|_| Error::fixed("ERR invalid first DB index"))?;
    let second =
        small_integer(&args[2]).map_err(|_| Error::fixed("ERR invalid second DB index"))?;
    keys.swap_databases(keys.database_number(first.into())?, keys.database_number(second.into())?);
    out.ok();
    Ok(())
}
