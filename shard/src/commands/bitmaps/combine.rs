//! `BITOP`.

use multiversion::multiversion;
use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::parse::Word;
use crate::commands::scratch::Scratch;
use crate::observe::Class;
use crate::{Keyspace, Removal};

/// What the CPU's registers hold while each source is mixed in, so memory is passed over once.
type Block = [u64; 16];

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
    let (destination, scratch) = (&args[2], Scratch::of(keys));
    let values = keys.views(args.iter_from(3)).into_iter();
    let sources =
        values.map(|value| value.map_or(Ok(&[][..]), |value| Ok(value.string()?.bytes())));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    scratch.take(sources.iter().map(|source| source.len()).max().unwrap_or(0))?;
    let result = apply(operation, sources[0], &sources[1..]);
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

    /// The block of the result at `start`.
    #[inline(always)]
    fn combine(self, first: Block, others: &[&[u8]], start: usize) -> Block {
        let none = Block::default();
        match self {
            Self::And => mix_all(first, others, start, |a, b| a & b),
            Self::Or => mix_all(first, others, start, |a, b| a | b),
            Self::Xor => mix_all(first, others, start, |a, b| a ^ b),
            Self::Not => mix(first, none, |a, _| !a),
            Self::Diff => mix_all(first, others, start, |a, b| a & !b),
            Self::Diff1 => mix(mix_all(none, others, start, |a, b| a | b), first, |a, b| a & !b),
            Self::AndOr => mix(mix_all(none, others, start, |a, b| a | b), first, |a, b| a & b),
            Self::One => {
                let (mut seen, mut repeated) = (first, none);
                for other in others {
                    let other = block_at(other, start);
                    repeated = mix(repeated, mix(seen, other, |a, b| a & b), |a, b| a | b);
                    seen = mix(seen, other, |a, b| a | b);
                }
                mix(seen, repeated, |seen, repeated| seen & !repeated)
            }
        }
    }
}

/// Sources that are shorter than the longest go on with zeros.
#[multiversion(targets("x86_64+avx2"))]
fn apply(operation: Operation, first: &[u8], others: &[&[u8]]) -> Vec<u8> {
    let len = others.iter().map(|source| source.len()).fold(first.len(), usize::max);
    let mut result = Vec::with_capacity(len.next_multiple_of(size_of::<Block>()));
    for start in (0..len).step_by(size_of::<Block>()) {
        let block = operation.combine(block_at(first, start), others, start);
        result.extend_from_slice(bytemuck::bytes_of(&block));
    }
    result.truncate(len);
    result
}

#[inline(always)]
fn block_at(source: &[u8], start: usize) -> Block {
    let rest = source.get(start..).unwrap_or_default();
    if let Some(whole) = rest.first_chunk::<{ size_of::<Block>() }>() {
        return bytemuck::cast(*whole);
    }
    let mut block = Block::default();
    bytemuck::bytes_of_mut(&mut block)[..rest.len()].copy_from_slice(rest);
    block
}

#[inline(always)]
fn mix(mut block: Block, other: Block, combine: impl Fn(u64, u64) -> u64) -> Block {
    for (word, other) in block.iter_mut().zip(other) {
        *word = combine(*word, other);
    }
    block
}

#[inline(always)]
fn mix_all(
    mut block: Block,
    sources: &[&[u8]],
    start: usize,
    combine: impl Fn(u64, u64) -> u64,
) -> Block {
    for source in sources {
        block = mix(block, block_at(source, start), &combine);
    }
    block
}
