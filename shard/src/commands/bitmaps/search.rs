//! Counting and finding bits.

use std::ops::Range;

use multiversion::multiversion;
use proto::{Args, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{Word, integer};

pub fn bitcount(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    if !matches!(args.len(), 2 | 4 | 5) {
        return Err(Error::SYNTAX);
    }
    let (first, last) = (index(args.get(2), 0)?, index(args.get(3), -1)?);
    let unit_bits = unit_bits(args.get(4))?;
    let text = keys.read_string(&args[1])?.filter(|_| !(last < first && first < 0));
    let span = text.as_deref().and_then(|text| Span::new(text, first, last, unit_bits));
    out.integer(span.map_or(0, Span::count_ones));
    Ok(())
}

pub fn bitpos(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let wants_one = match integer(&args[2])? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Error::fixed("ERR The bit argument must be 1 or 0.")),
    };
    if args.len() > 6 {
        return Err(Error::SYNTAX);
    }
    let first = index(args.get(3), 0)?;
    let unit_bits = unit_bits(args.get(5))?;
    let last = index(args.get(4), -1)?;
    // Unless an end is given, a string is followed by zeros.
    let finds_padding = !wants_one && args.len() < 5;
    let position = match keys.read_string(&args[1])? {
        None => (!wants_one).then_some(0),
        Some(text) => Span::new(&text, first, last, unit_bits)
            .and_then(|span| span.find(wants_one).or(finds_padding.then_some(text.len() * 8))),
    };
    out.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

fn index(arg: Option<&[u8]>, default: i64) -> Result<i64> {
    arg.map_or(Ok(default), integer)
}

fn unit_bits(arg: Option<&[u8]>) -> Result<usize> {
    match Word::new(arg.unwrap_or(b"byte")).name() {
        b"byte" => Ok(8),
        b"bit" => Ok(1),
        _ => Err(Error::SYNTAX),
    }
}

/// One or more bits of a string.
struct Span<'a> {
    text: &'a [u8],
    bits: Range<usize>,
}

impl<'a> Span<'a> {
    /// Negative indexes count from the end. `None` if there is nothing between them.
    fn new(text: &'a [u8], first: i64, last: i64, unit_bits: usize) -> Option<Self> {
        let units = text.len() * 8 / unit_bits;
        let resolve = |index: i64| {
            usize::try_from(index).unwrap_or(units.saturating_sub(index.unsigned_abs() as usize))
        };
        let (start, end) = (resolve(first), units.min(resolve(last) + 1));
        (start < end).then(|| Self { text, bits: start * unit_bits..end * unit_bits })
    }

    /// The first and the last byte that it touches.
    fn edges(&self) -> (usize, usize) {
        (self.bits.start / 8, (self.bits.end - 1) / 8)
    }

    /// Which bits of a byte that it touches are within it.
    fn mask(&self, index: usize) -> u8 {
        let before = self.bits.start.saturating_sub(index * 8);
        let after = (index * 8 + 8).saturating_sub(self.bits.end);
        (0xff >> before) & (0xff << after)
    }

    fn count_ones(self) -> u64 {
        let (first, last) = self.edges();
        let at_edge = |index: usize| u64::from((self.text[index] & self.mask(index)).count_ones());
        if first == last {
            return at_edge(first);
        }
        at_edge(first) + count_ones(&self.text[first + 1..last]) + at_edge(last)
    }

    fn find(&self, wants_one: bool) -> Option<usize> {
        let unwanted = if wants_one { 0 } else { 0xff };
        let within = |index: usize| {
            let hits = (self.text[index] ^ unwanted) & self.mask(index);
            (hits != 0).then(|| index * 8 + hits.leading_zeros() as usize)
        };
        let (first, last) = self.edges();
        within(first).or_else(|| {
            let between = self.text.get(first + 1..last)?;
            within(first + 1 + run_len(between, unwanted))
        })
    }
}

#[multiversion(targets("x86_64+avx2+popcnt"))]
fn count_ones(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let in_words = words.iter().map(|word| u64::from(u64::from_ne_bytes(*word).count_ones()));
    in_words.sum::<u64>() + rest.iter().map(|byte| u64::from(byte.count_ones())).sum::<u64>()
}

/// How many times `byte` repeats at the start of `bytes`.
fn run_len(bytes: &[u8], byte: u8) -> usize {
    const BLOCK: usize = 128;
    let is_run = |block: &&[u8; BLOCK]| block.iter().fold(0, |any, each| any | each ^ byte) == 0;
    let skipped = bytes.as_chunks().0.iter().take_while(is_run).count() * BLOCK;
    skipped + bytes[skipped..].iter().take_while(|&&each| each == byte).count()
}
