//! What the commands on hashes, sets and sorted sets share: random picks and scans.

use proto::{Args, Reply};
use rand::seq::index;
use rand::{Rng, RngExt};

use super::parse::{Scan, negatable};
use crate::command::{Error, Result};

/// How many picks with repeats one command may ask for. Nothing else would bound its work.
const MAX_REPEATED_PICKS: u64 = 1 << 24;

/// Refuses a union that could have more members than 32-bit positions can number.
pub fn refuse_huge_union(lens: impl Iterator<Item = usize>) -> Result {
    if lens.sum::<usize>() >= u32::MAX as usize {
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

    /// Has `reply` write each of the [`count`](Self::count) picks, given its position.
    pub fn reply(
        self,
        len: usize,
        mut rng: impl Rng,
        out: &mut Reply,
        mut reply: impl FnMut(usize, &mut Reply),
    ) {
        let count = self.0.unsigned_abs() as usize;
        if self.0 < 0 && len > 0 {
            for _ in 0..count {
                if out.overflowed() {
                    break;
                }
                reply(rng.random_range(0..len), out);
            }
        } else if count >= len {
            (0..len).for_each(|position| reply(position, out));
        } else {
            index::sample(&mut rng, len, count).into_iter().for_each(|at| reply(at, out));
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
