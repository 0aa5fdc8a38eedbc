//! Reading entries by id.

use std::ops::RangeInclusive;

use proto::{Args, Reply};

use super::{ids, read_stream, reply_entries};
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::Options;
use crate::types::stream::{Entry, Id, Log};

pub fn xlen(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(read_stream(keys, &args[1])?.map_or(0, |stream| stream.log.len()));
    Ok(())
}

pub fn xrange(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    range(keys, args, ids::interval(&args[2], &args[3])?, Log::ascending, out)
}

pub fn xrevrange(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    range(keys, args, ids::interval(&args[3], &args[2])?, Log::descending, out)
}

fn range<'k, I: Iterator<Item = Entry<'k>>>(
    keys: &'k mut Keyspace,
    args: Args,
    ids: RangeInclusive<Id>,
    walk: impl FnOnce(&'k Log, RangeInclusive<Id>) -> I,
    out: &mut Reply,
) -> Result {
    let mut count = usize::MAX;
    let mut options = Options::new(args, 4);
    while let Some(word) = options.word() {
        match word.name() {
            b"count" => count = options.integer()?.try_into().unwrap_or(0),
            _ => return Err(Error::SYNTAX),
        }
    }
    match read_stream(keys, &args[1])? {
        None => out.array(0),
        Some(_) if count == 0 => out.null_array(),
        Some(stream) => reply_entries(walk(&stream.log, ids).take(count), out),
    }
    Ok(())
}
