//! What the commands on hashes, sets and sorted sets share: random picks and scans.

use std::collections::HashSet;

use ahash::RandomState;
use arrayvec::ArrayVec;
use proto::{Args, Reply};
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;

use super::parse::{Scan, negatable};
use crate::Value;
use crate::command::{Error, Result};
use crate::types::members::MAX_BYTES;
use crate::types::set::Set;
use crate::types::zset::Zset;

/// How many picks with repeats one command may ask for. Nothing else would bound its work.
const MAX_REPEATED_PICKS: u64 = 1 << 24;

/// Refuses a union that could be larger than a collection may be.
pub fn refuse_huge_union(values: &[Option<Value>]) -> Result {
    /// No member takes more than this beyond what it took in its source.
    const ADDED_BYTES: usize = 64;
    let bytes = |value: &Value| {
        let len = value.collection::<Set>().map(|set| set.len());
        let len = len.or_else(|_| value.collection::<Zset>().map(|zset| zset.len()));
        value.bytes() + ADDED_BYTES * len.unwrap_or(0)
    };
    if values.iter().flatten().map(bytes).sum::<usize>() > MAX_BYTES {
        return Err(Error::fixed("ERR the sets have too many members for one union"));
    }
    Ok(())
}

/// The count of `SRANDMEMBER` and the like. A negative one allows repeats.
#[derive(Clone, Copy)]
pub struct Picks(i64);

impl Picks {
    pub fn parse(arg: &[u8]) -> Result<Self> {
        negatable(arg).map(Self)
    }

    /// Reads `count [option]` from `args[2]` on, and says whether the option was given.
    pub fn parse_with(args: Args, option: &str) -> Result<(Self, bool)> {
        let picks = Self::parse(&args[2])?;
        match args.get(3) {
            None => Ok((picks, false)),
            Some(word) if args.len() > 4 || !word.eq_ignore_ascii_case(option.as_bytes()) => {
                Err(Error::SYNTAX)
            }
            Some(_) if picks.0.checked_mul(2).is_none() => {
                Err(Error::fixed("ERR value is out of range"))
            }
            Some(_) => Ok((picks, true)),
        }
    }

    /// How many picks are made among `len` members.
    pub fn count(self, len: usize) -> Result<usize> {
        match self.0.unsigned_abs() {
            count if self.0 >= 0 || len == 0 => Ok(len.min(count as usize)),
            count @ ..=MAX_REPEATED_PICKS => Ok(count as usize),
            _ => Err(Error::new(format!(
                "ERR value is out of range, at most {MAX_REPEATED_PICKS} picks may repeat"
            ))),
        }
    }

    /// Has `reply` write each of the [`count`](Self::count) picks among `all`, which has `len`
    /// members. `picks` gives members at random, each with a number that no other has.
    pub fn reply<T: Copy>(
        self,
        (all, len): (impl Iterator<Item = T>, usize),
        picks: Option<impl Iterator<Item = (u32, T)>>,
        mut rng: SmallRng,
        out: &mut Reply,
        mut reply: impl FnMut(T, &mut Reply),
    ) {
        /// Listing this many members costs about as much as one pick.
        const LISTED_PER_PICK: usize = 4;
        let (count, may_repeat) = (self.0.unsigned_abs() as usize, self.0 < 0 && len > 0);
        if !may_repeat && count >= len {
            return all.for_each(|member| reply(member, out));
        }
        let mut picks = picks.filter(|_| may_repeat || count < len / LISTED_PER_PICK);
        let mut listed = Vec::new();
        if picks.is_none() {
            listed.reserve_exact(len);
            all.for_each(|member| listed.push(member));
        }
        if may_repeat {
            for _ in 0..count {
                if out.overflowed() {
                    break;
                }
                match picks.as_mut().and_then(Iterator::next) {
                    Some((_, member)) => reply(member, out),
                    None => reply(listed[rng.random_range(0..len)], out),
                }
            }
        } else if let Some(picks) = picks {
            let (mut first, mut later) =
                (ArrayVec::<u32, 32>::new(), HashSet::with_hasher(RandomState::with_seed(0)));
            later.reserve(count.saturating_sub(first.capacity()));
            let is_new = |&(id, _): &(u32, T)| {
                !first.contains(&id) && (first.try_push(id).is_ok() || later.insert(id))
            };
            picks.filter(is_new).take(count).for_each(|(_, member)| reply(member, out));
        } else {
            listed.partial_shuffle(&mut rng, count).0.iter().for_each(|member| reply(*member, out));
        }
    }
}

/// The arguments of `HSCAN` and the like, and whether `NOVALUES` is among them. `look_up` finds
/// the collection. As in Redis, the options are not read if it is absent.
pub fn parse_scan<'a, T>(
    args: Args<'a>,
    takes_novalues: bool,
    look_up: impl FnOnce() -> Result<Option<T>>,
) -> Result<Option<(T, Scan<'a>, bool)>> {
    Scan::cursor(&args[2])?;
    let Some(found) = look_up()? else { return Ok(None) };
    let mut novalues = false;
    let scan = Scan::parse(args, 2, |name, _| match name {
        b"novalues" if takes_novalues => {
            novalues = true;
            Ok(())
        }
        b"novalues" => Err(Scan::NOVALUES),
        _ => Err(Error::SYNTAX),
    })?;
    Ok(Some((found, scan, novalues)))
}

/// A scan's reply, with the strings that `fill` writes and counts.
pub fn reply_scan(cursor: usize, out: &mut Reply, fill: impl FnOnce(&mut Reply) -> usize) {
    out.array(2);
    out.bulk(itoa::Buffer::new().format(cursor));
    out.counted_array(fill);
}

/// About the most that storing these strings adds to a large collection.
#[inline]
pub fn growth<'a>(strings: impl Iterator<Item = &'a [u8]>) -> usize {
    const OVERHEAD_BYTES: usize = 40;
    strings.map(|string| string.len() + OVERHEAD_BYTES).sum()
}
