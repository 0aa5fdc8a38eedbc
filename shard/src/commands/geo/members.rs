//! Adding places, and asking about single ones.

use proto::{Args, Reply};

use super::point::Point;
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::Word;
use crate::commands::zsets::{Adding, read};

/// A unit of distance.
#[derive(Clone, Copy)]
pub struct Unit {
    pub meters: f64,
}

impl Unit {
    pub const METER: Self = Self { meters: 1.0 };

    pub fn parse(arg: &[u8]) -> Result<Self> {
        match Word::new(arg).name() {
            b"m" => Ok(Self::METER),
            b"km" => Ok(Self { meters: 1000.0 }),
            b"ft" => Ok(Self { meters: 0.3048 }),
            b"mi" => Ok(Self { meters: 1609.34 }),
            _ => Err(Error::fixed("ERR unsupported unit provided. please use M, KM, FT, MI")),
        }
    }

    /// A distance on Earth, with four decimals.
    pub fn reply(self, meters: f64, out: &mut Reply) {
        let scaled = (meters / self.meters * 10_000.0).round_ties_even() as u64;
        let mut text = arrayvec::ArrayVec::<u8, 32>::new();
        text.extend(itoa::Buffer::new().format(scaled / 10_000).bytes());
        text.push(b'.');
        text.extend([1000, 100, 10, 1].map(|place| b'0' + (scaled / place % 10) as u8));
        out.bulk(text);
    }
}

pub fn geoadd(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (mut adding, mut first) = (Adding::default(), 2);
    for arg in args.iter_from(2) {
        match Word::new(arg).name() {
            b"nx" => adding.only_new = true,
            b"xx" => adding.only_existing = true,
            b"ch" => adding.counts_changes = true,
            _ => break,
        }
        first += 1;
    }
    let rest = args.len() - first;
    if rest == 0 || !rest.is_multiple_of(3) || (adding.only_new && adding.only_existing) {
        return Err(Error::SYNTAX);
    }
    adding.run(
        keys,
        args,
        out,
        (first, 3),
        |at| Ok(Point::parse(&args[at], &args[at + 1])?.score()),
    )
}

pub fn geodist(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    if args.len() > 5 {
        return Err(Error::SYNTAX);
    }
    let unit = args.get(4).map_or(Ok(Unit::METER), Unit::parse)?;
    let zset = read(keys, &args[1])?;
    match [2, 3].map(|index| zset.score(&args[index]).map(Point::of_score)) {
        [Some(from), Some(to)] => unit.reply(from.meters_to(to), out),
        _ => out.null(),
    }
    Ok(())
}

pub fn geopos(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    describe(keys, args, out, Reply::null_array, reply_point)
}

pub fn geohash(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    describe(keys, args, out, Reply::null, |point, out| out.bulk(point.geohash()))
}

pub fn reply_point(point: Point, out: &mut Reply) {
    out.array(2);
    out.double(point.longitude);
    out.double(point.latitude);
}

fn describe(
    keys: &mut Keyspace,
    args: Args,
    out: &mut Reply,
    absent: fn(&mut Reply),
    present: fn(Point, &mut Reply),
) -> Result {
    let zset = read(keys, &args[1])?;
    out.array(args.len() - 2);
    for member in args.iter_from(2) {
        match zset.score(member) {
            Some(score) => present(Point::of_score(score), out),
            None => absent(out),
        }
    }
    Ok(())
}
