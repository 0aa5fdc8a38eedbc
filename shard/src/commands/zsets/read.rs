//! Single members, random picks and scans.

use proto::{Args, DoubleText, Reply};

use super::listing::Listing;
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::members::{Picks, parse_scan, reply_scan};
use crate::types::View;
use crate::types::zset::{Order, Zset};

/// An absent key is the empty sorted set.
#[inline]
pub fn read<'a>(keys: &'a mut Keyspace, key: &[u8]) -> Result<View<'a, Zset>> {
    Ok(keys.read_as(key)?.unwrap_or(View::EMPTY))
}

pub fn zcard(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    out.integer(read(keys, &args[1])?.len());
    Ok(())
}

pub fn zscore(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    reply_score(read(keys, &args[1])?.score(&args[2]), out);
    Ok(())
}

pub fn zmscore(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let zset = read(keys, &args[1])?;
    out.array(args.len() - 2);
    args.iter_from(2).for_each(|member| reply_score(zset.score(member), out));
    Ok(())
}

pub fn rank(keys: &mut Keyspace, args: Args, out: &mut Reply, order: Order) -> Result {
    let with_score = args.len() > 3;
    if args.len() > 4 {
        return Err(Error::arity(if order == Order::Ascending { "zrank" } else { "zrevrank" }));
    } else if with_score && !args[3].eq_ignore_ascii_case(b"withscore") {
        return Err(Error::SYNTAX);
    }
    let zset = read(keys, &args[1])?;
    let in_order = |rank| order.select(0..zset.len(), rank..rank + 1).start;
    match (zset.rank(&args[2]), with_score) {
        (None, false) => out.null(),
        (None, true) => out.null_array(),
        (Some((rank, _)), false) => out.integer(in_order(rank)),
        (Some((rank, score)), true) => {
            out.array(2);
            out.integer(in_order(rank));
            out.double(score);
        }
    }
    Ok(())
}

pub fn zrandmember(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let picks = (args.len() > 2).then(|| Picks::parse_with(args, "withscores")).transpose()?;
    let mut rng = keys.rng();
    let zset = read(keys, &args[1])?;
    match picks {
        None if zset.is_empty() => out.null(),
        None => zset.random(&mut rng).member.reply(out),
        Some((picks, with_scores)) => {
            let listing = Listing::new(with_scores, out);
            listing.header(picks.count(zset.len())?, out);
            let random = zset.picks(rng.clone());
            picks.reply((zset.iter(), zset.len()), random, rng, out, |scored, out| {
                listing.write(scored, out);
            });
        }
    }
    Ok(())
}

pub fn zscan(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let Some((zset, scan, _)) = parse_scan(args, false, || keys.read_as::<Zset>(&args[1]))? else {
        reply_scan(0, out, |_| 0);
        return Ok(());
    };
    let (members, cursor) = zset.scan(scan.cursor, scan.count);
    reply_scan(cursor, out, |out| {
        let mut strings = 0;
        for found in members.filter(|at| scan.matches(at.member.text(&mut itoa::Buffer::new()))) {
            found.member.reply(out);
            out.bulk(&*DoubleText::new(found.score));
            strings += 2;
        }
        strings
    });
    Ok(())
}

#[inline]
fn reply_score(score: Option<f64>, out: &mut Reply) {
    match score {
        Some(score) => out.double(score),
        None => out.null(),
    }
}
