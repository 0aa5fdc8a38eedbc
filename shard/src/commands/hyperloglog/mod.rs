//! HyperLogLog: strings that estimate how many distinct elements were added to them.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod dense;
mod registers;
mod sketch;
mod sparse;

use std::borrow::Cow;

use proto::{Args, Reply};

use self::registers::{Observation, Registers};
use self::sketch::Sketch;
use super::Command;
use crate::command::{Categories, DataHandler, Family, KeySpec, Result};
use crate::observe::Class;
use crate::{Entry, Keyspace};

pub static FAMILY: Family<DataHandler> = Family {
    group: "hyperloglog",
    categories: Categories::HYPERLOGLOG,
    commands: &[
        Command::new("pfadd", -2, pfadd)
            .flags("write denyoom fast")
            .keys(&[KeySpec::one(1, "RW insert")])
            .doc("key [element ...]", "Adds elements to a HyperLogLog."),
        Command::new("pfcount", -2, pfcount)
            .flags("readonly")
            .keys(&[KeySpec::rest(1, "RW access")])
            .traits("may_replicate")
            .doc("key [key ...]", "Estimates the distinct elements in one or more HyperLogLogs."),
        Command::new("pfmerge", -2, pfmerge)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW access insert"), KeySpec::rest(2, "RO access")])
            .doc("destkey [sourcekey ...]", "Adds the elements of HyperLogLogs to another."),
    ],
};

fn pfadd(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let key = &args[1];
    let mut observations = args.iter_from(2).map(Observation::of);
    let entry = keys.peek(key);
    let sketch = entry.map_or(Ok(Sketch::EMPTY), sketch_of)?;
    let is_changed = if sketch.is_dense() {
        let first_news = observations.find(|&seen| sketch.is_news(seen));
        if let Some(first) = first_news {
            keys.refuse_if_full(key)?;
            keys.edit_string(key, 0, |bytes| {
                sketch::add_to_dense(bytes, [first].into_iter().chain(observations));
            })?;
        }
        first_news.is_some()
    } else {
        let bytes = sketch.add_to_sparse(observations)?;
        let is_changed = entry.is_none() || matches!(bytes, Cow::Owned(_));
        if is_changed {
            let (bytes, deadline) = (bytes.into_owned(), entry.and_then(|entry| entry.deadline));
            keys.set_derived(key, (bytes, deadline), [key].into_iter())?;
        }
        is_changed
    };
    if is_changed {
        keys.notify(Class::STRING, "pfadd", key);
    } else {
        keys.leave_unchanged(key)?;
    }
    out.flag(is_changed);
    Ok(())
}

fn pfcount(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let count = match args.len() {
        2 => count_one(keys, &args[1])?,
        _ => {
            let mut union = Registers::default();
            merge_all(keys, args, &mut union)?;
            union.estimate()
        }
    };
    out.integer(count);
    Ok(())
}

fn pfmerge(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let key = &args[1];
    let mut union = Registers::default();
    let any_is_dense = merge_all(keys, args, &mut union)?;
    let entry = keys.peek(key);
    let sketch = entry.map_or(Ok(Sketch::EMPTY), sketch_of)?;
    if sketch.is_dense() {
        keys.refuse_if_full(key)?;
        keys.edit_string(key, 0, |bytes| sketch::overwrite_dense(bytes, &union))?;
    } else {
        let deadline = entry.and_then(|entry| entry.deadline);
        let bytes = sketch.with_registers(&union, any_is_dense);
        keys.set_derived(key, (bytes, deadline), args.iter_from(1))?;
    }
    keys.notify(Class::STRING, "pfadd", key);
    out.ok();
    Ok(())
}

fn count_one(keys: &mut Keyspace, key: &[u8]) -> Result<u64> {
    let Some(sketch) = keys.read(key).map(sketch_of).transpose()? else { return Ok(0) };
    if let Some(count) = sketch.cached_count() {
        return Ok(count);
    }
    let count = sketch.count()?;
    keys.edit_string(key, 0, |bytes| sketch::cache_count(bytes, count))?;
    Ok(count)
}

/// Merges every key of a command into `union`, and says whether any of them is dense.
fn merge_all(keys: &mut Keyspace, args: Args, union: &mut Registers) -> Result<bool> {
    let mut any_is_dense = false;
    for key in args.iter_from(1) {
        if let Some(sketch) = keys.read(key).map(sketch_of).transpose()? {
            sketch.merge_into(union)?;
            any_is_dense |= sketch.is_dense();
        }
    }
    Ok(any_is_dense)
}

fn sketch_of(entry: Entry<'_>) -> Result<Sketch<'_>> {
    Sketch::new(entry.value.string()?.bytes())
}
