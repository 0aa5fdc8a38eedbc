//! Adding, removing and popping members.

use proto::{Args, Reply};

use super::listing::Listing;
use crate::command::{Error, Result};
use crate::commands::members::growth;
use crate::commands::parse::{Word, double, pop_count};
use crate::commands::popping::{self, Patience};
use crate::types::zset::{Order, Zset};
use crate::{Draft, Keyspace};

/// The options of `ZADD`.
#[derive(Clone, Copy, Default)]
pub struct Adding {
    pub only_new: bool,
    pub only_existing: bool,
    pub counts_changes: bool,
    pub only_greater: bool,
    pub only_less: bool,
    pub increments: bool,
}

impl Adding {
    /// The options from `args[2]` on, and where they end.
    #[inline]
    fn parse(args: Args) -> (Self, usize) {
        let (mut adding, mut end) = (Self::default(), 2);
        for arg in args.iter_from(2) {
            match Word::new(arg).name() {
                b"nx" => adding.only_new = true,
                b"xx" => adding.only_existing = true,
                b"ch" => adding.counts_changes = true,
                b"gt" => adding.only_greater = true,
                b"lt" => adding.only_less = true,
                b"incr" => adding.increments = true,
                _ => break,
            }
            end += 1;
        }
        (adding, end)
    }

    #[inline]
    fn check(self, pairs: usize) -> Result {
        let conditions = [self.only_new, self.only_greater, self.only_less];
        Err(Error::fixed(if self.only_new && self.only_existing {
            "ERR XX and NX options at the same time are not compatible"
        } else if conditions.into_iter().filter(|&is_set| is_set).count() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.increments && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// The score that a member is to have, or `None` if a condition fails.
    #[inline]
    fn new_score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let fails =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!fails).then_some(new)
    }

    /// Adds the `stride`-long groups of arguments from `first` on, each ending with its member.
    /// `score_at` reads the score of the group at an index.
    #[inline]
    pub fn run(
        self,
        keys: &mut Keyspace,
        args: Args,
        out: &mut Reply,
        (first, stride): (usize, usize),
        score_at: impl Fn(usize) -> Result<f64>,
    ) -> Result {
        let groups = (first..args.len()).step_by(stride);
        let members = groups.clone().map(|index| args.at(index + stride - 1));
        // Apart from the others, so that adding one member allocates nothing.
        let first_score = score_at(first)?;
        let other_scores = groups.skip(1).map(score_at).collect::<Result<Vec<_>>>()?;
        keys.admit_growth(&args[1], growth(members.clone()))?;

        keys.edit::<Zset, _>(&args[1], |zset| {
            let (mut added, mut updated, mut last) = (0, 0, None);
            for (member, given) in members.zip([first_score].into_iter().chain(other_scores)) {
                zset.update(member, |old| {
                    last = self.new_score(old, given);
                    let new = last.filter(|&new| !new.is_nan() && Some(new) != old)?;
                    *if old.is_some() { &mut updated } else { &mut added } += 1;
                    Some(new)
                });
            }
            if added + updated > 0 {
                zset.changed(if self.increments { "zincr" } else { "zadd" });
            }
            match last {
                _ if !self.increments => {
                    out.integer(if self.counts_changes { added + updated } else { added });
                }
                Some(score) if score.is_nan() => {
                    return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
                }
                Some(score) => out.double(score),
                None => out.null(),
            }
            Ok(())
        })
    }
}

/// `ZADD`, and `ZINCRBY` if it `increments`.
pub fn add(keys: &mut Keyspace, args: Args, out: &mut Reply, increments: bool) -> Result {
    let (mut adding, first) = Adding::parse(args);
    adding.increments |= increments;
    let rest = args.len() - first;
    if rest == 0 || !rest.is_multiple_of(2) {
        return Err(Error::SYNTAX);
    }
    adding.check(rest / 2)?;
    adding.run(keys, args, out, (first, 2), |index| double(&args[index]))
}

pub fn zrem(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    keys.edit::<Zset, _>(&args[1], |zset| {
        let removed = args.iter_from(2).filter(|member| zset.remove(member)).count();
        if removed > 0 {
            zset.changed("zrem");
        }
        out.integer(removed);
        Ok(())
    })
}

pub fn pop(keys: &mut Keyspace, args: Args, out: &mut Reply, order: Order) -> Result {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let count = args.get(2).map(pop_count).transpose()?;
    let listing = if count.is_some() { Listing::new(true, out) } else { Listing::Flat };
    keys.edit(&args[1], |zset| {
        pop_array(zset, order, count.unwrap_or(1), listing, out);
        Ok(())
    })
}

pub fn blocking_pop(keys: &mut Keyspace, args: Args, out: &mut Reply, order: Order) -> Result {
    popping::pop_one(keys, args, out, (pop_command(order), 2), |zset, out| {
        pop_members(zset, order, 1, Listing::Flat, out)
    })
}

pub fn multi_pop(keys: &mut Keyspace, args: Args, out: &mut Reply, patience: Patience) -> Result {
    let parse_end = |arg: &[u8]| match Word::new(arg).name() {
        b"min" => Ok(Order::Ascending),
        b"max" => Ok(Order::Descending),
        _ => Err(Error::SYNTAX),
    };
    popping::pop_many(
        keys,
        args,
        out,
        patience,
        parse_end,
        pop_command,
        |zset, order, count, out| {
            pop_array(zset, order, count, Listing::Pairs, out);
        },
    )
}

fn pop_command(order: Order) -> &'static str {
    if order == Order::Ascending { "ZPOPMIN" } else { "ZPOPMAX" }
}

fn pop_array(
    zset: &mut Draft<Zset>,
    order: Order,
    count: usize,
    listing: Listing,
    out: &mut Reply,
) {
    let count = count.min(zset.view().len());
    listing.header(count, out);
    if count > 0 {
        pop_members(zset, order, count, listing, out);
    }
}

fn pop_members(
    zset: &mut Draft<Zset>,
    order: Order,
    count: usize,
    listing: Listing,
    out: &mut Reply,
) {
    let ranks = order.select(0..zset.view().len(), 0..count);
    zset.view().visit(ranks.clone(), order, |popped| listing.write(popped, out));
    zset.remove_ranks(ranks);
    zset.changed(if order == Order::Ascending { "zpopmin" } else { "zpopmax" });
}
