//! The commands by which a running server explains itself: which keys are busy or large, how each
//! prefix fares, and why a key is missing.

mod findings;
mod why;

use proto::{Args, Reply};
use shard::Shard;
use shard::command::{Categories, DatabaseUse, Error, Family, KeySpec, Reach, Result};
use shard::commands::parse::integer;

pub use self::findings::{Busy, Inquiry};
use super::{ServerHandler, in_order};
use crate::base::rounded;
use crate::call::Call;

const DEFAULT_COUNT: usize = 16;
const MAX_COUNT: usize = 1000;
const LISTING_SYNTAX: &str = "[shard] [COUNT count]";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::KEYSPACE,
    commands: &[
        listing("shard|hotkeys", hot_keys)
            .doc(LISTING_SYNTAX, "Returns the busiest keys and hash tags of the last half minute."),
        listing("shard|bigkeys", big_keys)
            .doc(LISTING_SYNTAX, "Returns the keys that take the most memory, without a scan."),
        listing("shard|prefixes", prefixes)
            .doc(LISTING_SYNTAX, "Estimates keys, memory, hit ratio and evictions by key prefix."),
        in_order("shard|why", 3, why::command)
            .flags("noscript stale")
            .categories("dangerous")
            .keys(&[KeySpec::one(2, "RO")])
            .reach(Reach::AllShards)
            .doc("key", "Says why and when a missing key went."),
    ],
};

/// They hold every shard and name keys, so they are as dangerous as `KEYS`.
const fn listing(name: &'static str, run: crate::call::Run) -> super::Command {
    in_order(name, -2, run)
        .flags("noscript stale")
        .categories("dangerous")
        .databases(DatabaseUse::All)
        .reach(Reach::AllShards)
}

/// Returns the inquiry that the arguments ask for, and how many rows.
fn parse<'a>(call: &'a mut Call, args: Args<'a>) -> Result<(Inquiry<'a>, usize)> {
    let has_shard = !args.len().is_multiple_of(2);
    let count = match &Vec::from_iter(args.iter_from(2 + usize::from(has_shard)))[..] {
        [] => DEFAULT_COUNT,
        [word, count] if word.eq_ignore_ascii_case(b"count") => {
            let count = usize::try_from(integer(count)?).ok();
            let error = || Error::new(format!("ERR COUNT must be from 1 to {MAX_COUNT}"));
            count.filter(|count| (1..=MAX_COUNT).contains(count)).ok_or_else(error)?
        }
        _ => return Err(Error::SYNTAX),
    };
    let only = has_shard.then(|| call.shard_named(&args[2])).transpose()?;
    let only = only.or(call.session.own_shard);
    let shards = (0..call.loan.layout.shards()).filter(|&of| only.is_none_or(|only| of == only));
    Ok((Inquiry::new(call, args, shards.collect()), count))
}

/// An empty reply would say that there is nothing to find.
fn refuse_if_off<'s>(mut shards: impl Iterator<Item = &'s Shard>) -> Result {
    match shards.any(|shard| shard.settings().explains) {
        true => Ok(()),
        false => Err(Error::fixed("ERR nothing is noted while explain-keys is 'no'")),
    }
}

fn hot_keys(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (mut inquiry, count) = parse(call, args)?;
    refuse_if_off(inquiry.shards().into_iter())?;
    let (keys, tags) = inquiry.busiest();
    out.map(2);
    out.field("keys").array(keys.len().min(count));
    for busy @ Busy { hot, .. } in keys.iter().take(count) {
        out.map(5 + usize::from(hot.is_cut));
        out.field("key").bulk(&hot.key);
        if hot.is_cut {
            out.field("truncated").flag(true);
        }
        out.field("db").integer(hot.db);
        write_traffic(busy, out);
    }
    out.field("tags").array(tags.len().min(count));
    for busy in tags.iter().take(count) {
        out.map(4);
        out.field("tag").bulk(busy.hot.tag().unwrap_or_default());
        write_traffic(busy, out);
    }
    Ok(())
}

fn write_traffic(Busy { shard, hot }: &Busy, out: &mut Reply) {
    out.field("shard").integer(*shard);
    out.field("share").double(rounded(hot.share));
    out.field("commands_per_second").double((hot.commands_per_second * 10.0).round() / 10.0);
}

fn big_keys(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (inquiry, count) = parse(call, args)?;
    let keys = inquiry.largest(count);
    out.array(keys.len());
    for big in keys {
        out.map(5);
        out.field("key").bulk(big.key);
        out.field("db").integer(big.db);
        out.field("shard").integer(big.shard);
        out.field("type").bulk(big.type_name);
        out.field("bytes").integer(big.bytes);
    }
    Ok(())
}

fn prefixes(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let (inquiry, count) = parse(call, args)?;
    let (prefixes, all) = inquiry.prefixes();
    out.array(prefixes.len().min(count));
    for (prefix, figures) in prefixes.into_iter().take(count) {
        let whole = |estimate: f64| estimate.round() as u64;
        out.map(8);
        out.field("prefix").bulk(prefix);
        out.field("keys").integer(whole(figures.keys));
        out.field("bytes").integer(whole(figures.bytes));
        out.field("memory_share").double(rounded(figures.bytes / all.bytes.max(1.0)));
        out.field("hits").integer(whole(figures.hits));
        out.field("misses").integer(whole(figures.misses));
        match figures.hit_ratio() {
            Some(ratio) => out.field("hit_ratio").double(rounded(ratio)),
            None => out.field("hit_ratio").null(),
        }
        out.field("evicted_keys").integer(whole(figures.evictions));
    }
    Ok(())
}
