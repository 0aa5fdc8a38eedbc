//! Ranges of ranks, scores or members: reading, counting, storing and removing them.

use std::ops::Range;

use proto::{Args, Reply};

use super::listing::Listing;
use super::read::read;
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{IndexRange, Options, rounded_double};
use crate::commands::scratch::{Scratch, working_bytes};
use crate::types::View;
use crate::types::zset::{Builder, Order, Zset};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

/// A place between members, just before or just after a value.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Start,
    End,
    Score { score: f64, after: bool },
    Member { member: &'a [u8], after: bool },
}

impl<'a> Cut<'a> {
    fn score(arg: &[u8], is_max: bool) -> Result<Self> {
        let excluded = arg.strip_prefix(b"(");
        let score = match excluded.unwrap_or(arg) {
            b"" => Some(0.0),
            text => rounded_double(text.trim_ascii_start()),
        };
        let score = score.ok_or(Error::fixed("ERR min or max is not a float"))?;
        Ok(Self::Score { score, after: is_max != excluded.is_some() })
    }

    fn member(arg: &'a [u8], is_max: bool) -> Result<Self> {
        match arg {
            b"-" => Ok(Self::Start),
            b"+" => Ok(Self::End),
            [b'[', member @ ..] => Ok(Self::Member { member, after: is_max }),
            [b'(', member @ ..] => Ok(Self::Member { member, after: !is_max }),
            _ => Err(Error::fixed("ERR min or max not valid string range item")),
        }
    }

    /// How many members are before it.
    fn rank(self, zset: View<Zset>) -> usize {
        match self {
            Self::Start | Self::Score { score: f64::NEG_INFINITY, after: false } => 0,
            Self::End | Self::Score { score: f64::INFINITY, after: true } => zset.len(),
            Self::Score { score, after: false } => zset.count_below(score),
            Self::Score { score, after: true } => zset.count_below(score.next_up()),
            Self::Member { member, after: false } => zset.count_members(|other| other < member),
            Self::Member { member, after: true } => zset.count_members(|other| other <= member),
        }
    }
}

#[derive(Clone, Copy)]
enum Bounds<'a> {
    Indexes(IndexRange, Order),
    Between(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    /// `from` and `to` are in `order`.
    fn parse(by: By, order: Order, from: &'a [u8], to: &'a [u8]) -> Result<Self> {
        let (min, max) = if order == Order::Ascending { (from, to) } else { (to, from) };
        Ok(match by {
            By::Rank => Self::Indexes(IndexRange::parse(from, to)?, order),
            By::Score => Self::Between(Cut::score(min, false)?, Cut::score(max, true)?),
            By::Lex => Self::Between(Cut::member(min, false)?, Cut::member(max, true)?),
        })
    }

    fn ranks(self, zset: View<Zset>) -> Range<usize> {
        match self {
            Self::Indexes(indexes, order) => {
                order.select(0..zset.len(), indexes.within(zset.len()))
            }
            Self::Between(min, max) => {
                let start = min.rank(zset);
                start..max.rank(zset).max(start)
            }
        }
    }
}

/// What a command's name has already decided. `None` leaves it to the options.
pub type Form = Option<(By, Order)>;

struct Query<'a> {
    bounds: Bounds<'a>,
    order: Order,
    limit: Range<usize>,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Reads what follows the source key, which is the second key of a command that `stores`.
    fn parse(args: Args<'a>, form: Form, stores: bool) -> Result<Self> {
        let first = 2 + usize::from(stores);
        let (mut by, mut order) = form.unzip();
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        let mut options = Options::new(args, first + 2);
        while let Some(word) = options.word() {
            match word.name() {
                b"withscores" if !stores => with_scores = true,
                b"limit" => [offset, count] = options.integer_pair()?,
                b"rev" if order.is_none() => order = Some(Order::Descending),
                b"byscore" if by.is_none() => by = Some(By::Score),
                b"bylex" if by.is_none() => by = Some(By::Lex),
                _ => return Err(Error::SYNTAX),
            }
        }
        let (by, order) = (by.unwrap_or(By::Rank), order.unwrap_or(Order::Ascending));
        if by == By::Rank && count != -1 {
            return Err(Error::fixed(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or \
                 BYLEX",
            ));
        } else if by == By::Lex && with_scores {
            return Err(Error::fixed(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        // A negative offset skips everything, and a negative count takes everything.
        let [offset, count] = [offset, count].map(|n| usize::try_from(n).unwrap_or(usize::MAX));
        let limit = if by == By::Rank { 0..count } else { offset..offset.saturating_add(count) };
        let bounds = Bounds::parse(by, order, args.at(first), args.at(first + 1))?;
        Ok(Self { bounds, order, limit, with_scores })
    }

    fn ranks(&self, zset: View<Zset>) -> Range<usize> {
        self.order.select(self.bounds.ranks(zset), self.limit.clone())
    }
}

pub fn list(keys: &mut Keyspace, args: Args, out: &mut Reply, form: Form) -> Result {
    let query = Query::parse(args, form, false)?;
    let zset = read(keys, &args[1])?;
    let (ranks, listing) = (query.ranks(zset), Listing::new(query.with_scores, out));
    listing.header(ranks.len(), out);
    zset.visit(ranks, query.order, |scored| listing.write(scored, out));
    Ok(())
}

pub fn zrangestore(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let query = Query::parse(args, None, true)?;
    keys.admit_growth(&args[1], 0)?;
    let bytes = working_bytes(&keys.peek(&args[2]).map(|entry| entry.value));
    let (scratch, source) = (Scratch::of(keys), read(keys, &args[2])?);
    let ranks = query.ranks(source);
    scratch.take(bytes / source.len().max(1) * ranks.len())?;
    let mut copy = Builder::expecting(ranks.len());
    source.range(ranks).for_each(|scored| copy.insert(scored));
    let copy = copy.finish();
    let len = copy.view().len();
    keys.store(&args[1], copy, "zrangestore")?;
    out.integer(len);
    Ok(())
}

pub fn count(keys: &mut Keyspace, args: Args, out: &mut Reply, by: By) -> Result {
    let bounds = Bounds::parse(by, Order::Ascending, &args[2], &args[3])?;
    out.integer(bounds.ranks(read(keys, &args[1])?).len());
    Ok(())
}

pub fn remove(keys: &mut Keyspace, args: Args, out: &mut Reply, by: By) -> Result {
    let bounds = Bounds::parse(by, Order::Ascending, &args[2], &args[3])?;
    keys.edit::<Zset, _>(&args[1], |zset| {
        let ranks = bounds.ranks(zset.view());
        out.integer(ranks.len());
        if !ranks.is_empty() {
            zset.remove_ranks(ranks);
            zset.changed(match by {
                By::Rank => "zremrangebyrank",
                By::Score => "zremrangebyscore",
                By::Lex => "zremrangebylex",
            });
        }
        Ok(())
    })
}
