//! `BITOP`.

use multiversion::multiversion;
use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::parse::Word;
use crate::observe::Class;
use crate::{Keyspace, Removal};

/// The result is made in blocks that stay in the CPU's cache while each source passes over them.
const BLOCK_BYTES: usize = 8 << 10;

#[derive(Clone, Copy)]
enum Operation {
    And,
    Or,
    Xor,
    Not,
    /// In the first and in none of the others.
    Diff,
    /// In one of the others but not in the first.
    Diff1,
    /// In the first and in one of the others.
    AndOr,
    /// In exactly one.
    One,
}

pub fn bitop(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let operation = Operation::parse(&args[1], args.len() - 3)?;
    let destination = &args[2];
    let values = keys.views(args.iter_from(3)).into_iter();
    let sources =
        values.map(|value| value.map_or(Ok(&[][..]), |value| Ok(value.string()?.bytes())));
    let result = operation.apply(&sources.collect::<Result<Vec<_>>>()?);
    let len = result.len();
    if len == 0 {
        keys.refuse_if_full(destination)?;
        keys.remove(destination, Removal::Implicit);
    } else {
        keys.set_derived(destination, (result, None), args.iter_from(3))?;
        keys.notify(Class::STRING, "set", destination);
    }
    out.integer(len);
    Ok(())
}

impl Operation {
    fn parse(name: &[u8], sources: usize) -> Result<Self> {
        let operation = match Word::new(name).name() {
            b"and" => Self::And,
            b"or" => Self::Or,
            b"xor" => Self::Xor,
            b"not" => Self::Not,
            b"diff" => Self::Diff,
            b"diff1" => Self::Diff1,
            b"andor" => Self::AndOr,
            b"one" => Self::One,
            _ => return Err(Error::SYNTAX),
        };
        let needed = match operation {
            Self::Not if sources != 1 => "a single source key",
            Self::Diff | Self::Diff1 | Self::AndOr if sources < 2 => "at least two source keys",
            _ => return Ok(operation),
        };
        let name = name.to_ascii_uppercase();
        Err(Error::new(format!("ERR BITOP {} must be called with {needed}.", name.escape_ascii())))
    }

    /// Sources that are shorter than the longest go on with zeros.
    fn apply(self, sources: &[&[u8]]) -> Vec<u8> {
        let len = sources.iter().map(|source| source.len()).max().unwrap_or(0);
        let mut result = Vec::with_capacity(len);
        for start in (0..len).step_by(BLOCK_BYTES) {
            let mut parts = sources.iter().map(|source| source.get(start..).unwrap_or_default());
            let first = parts.next().unwrap_or_default();
            result.resize(len.min(start + BLOCK_BYTES), 0);
            self.fill(&mut result[start..], first, parts);
        }
        result
    }

    /// `block` starts as zeros.
    fn fill<'a>(self, block: &mut [u8], first: &[u8], others: impl Iterator<Item = &'a [u8]>) {
        if let Self::Xor | Self::And | Self::One = self {
            mix(block, first, |_, byte| byte);
        }
        match self {
            Self::And => others.for_each(|other| mix(block, other, |sum, byte| sum & byte)),
            Self::Xor => others.for_each(|other| mix(block, other, |sum, byte| sum ^ byte)),
            Self::Not => mix(block, first, |_, byte| !byte),
            Self::Or => mix_with_union(block, first, others, |union, byte| union | byte),
            Self::Diff => mix_with_union(block, first, others, |union, byte| !union & byte),
            Self::Diff1 => mix_with_union(block, first, others, |union, byte| union & !byte),
            Self::AndOr => mix_with_union(block, first, others, |union, byte| union & byte),
            Self::One => {
                let mut repeated = vec![0; block.len()];
                for other in others {
                    for ((seen, repeated), byte) in block.iter_mut().zip(&mut repeated).zip(other) {
                        *repeated |= *seen & byte;
                        *seen |= byte;
                    }
                }
                mix(block, &repeated, |seen, repeated| seen & !repeated);
            }
        }
    }
}

/// Mixes `first` into the union of `others`.
fn mix_with_union<'a>(
    block: &mut [u8],
    first: &[u8],
    others: impl Iterator<Item = &'a [u8]>,
    combine: impl Fn(u8, u8) -> u8,
) {
    others.for_each(|other| mix(block, other, |union, byte| union | byte));
    mix(block, first, combine);
}

#[multiversion(targets("x86_64+avx2"))]
fn mix<F: Fn(u8, u8) -> u8>(block: &mut [u8], source: &[u8], combine: F) {
    let (covered, rest) = block.split_at_mut(source.len().min(block.len()));
    covered.iter_mut().zip(source).for_each(|(sum, &byte)| *sum = combine(*sum, byte));
    rest.iter_mut().for_each(|sum| *sum = combine(*sum, 0));
}
