//! Questions about a key that do not count as uses of it.

use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::parse::Options;
use crate::store::TABLE_BYTES_PER_KEY;
use crate::{Keyspace, Ranking, Shard, Usage};

pub fn type_name(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.status(keys.describe(&args[1]).map_or("none", |key| key.type_name));
    Ok(())
}

pub fn encoding(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    match keys.describe(&args[2]).and_then(|_| keys.peek(&args[2])) {
        Some(entry) => out.bulk(entry.value.encoding_name()),
        None => out.null(),
    }
    Ok(())
}

pub fn frequency(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (db, key) = (keys.caller.db, &args[2]);
    describe_usage(keys, key, out, |shard, usage| match shard.settings().policy.ranking() {
        Ranking::LeastFrequentlyUsed => Ok(shard.frequency(usage).into()),
        Ranking::Adaptive => Ok(shard.refined_frequency(db, key, usage).into()),
        _ => Err(untracked("not selected, access frequency")),
    })
}

pub fn idle_time(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    describe_usage(keys, &args[2], out, |shard, usage| match shard.settings().policy.ranking() {
        Ranking::LeastFrequentlyUsed => Err(untracked("selected, idle time")),
        _ => Ok(shard.idle_seconds(usage)),
    })
}

pub fn reference_count(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    describe_usage(keys, &args[2], out, |_, _| Ok(1))
}

/// Sizes are exact, so `SAMPLES` is checked and has nothing to change.
pub fn memory_usage(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let mut options = Options::new(args, 3);
    while let Some(word) = options.word() {
        if word.name() != b"samples" || options.integer()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    match keys.metadata(&args[2]) {
        Some(entry) => out.integer(entry.bytes + TABLE_BYTES_PER_KEY),
        None => out.null(),
    }
    Ok(())
}

fn describe_usage(
    keys: &mut Keyspace,
    key: &[u8],
    out: &mut Reply,
    figure: impl FnOnce(&Shard, Usage) -> Result<u64>,
) -> Result {
    match keys.describe(key).map(|entry| entry.usage) {
        Some(usage) => out.integer(figure(keys.shard(key), usage)?),
        None => out.null(),
    }
    Ok(())
}

fn untracked(what: &str) -> Error {
    Error::new(format!(
        "ERR An LFU maxmemory policy is {what} not tracked. Please note that when switching \
         between policies at runtime LRU and LFU data will take some time to adjust."
    ))
}
