//! `BITFIELD`: integers of 1 to 64 bits, at any bit offset.

use std::ops::Range;

use proto::{Args, Reply, parse_i64};

use super::{bit_offset, edit_bits};
use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::{Word, integer};

pub fn bitfield(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, steps) = (&args[1], parse(keys, args)?);
    let writes = steps.iter().filter(|step| step.action != Action::Get);
    let Some(min_len) = writes.map(|step| step.field.bytes().end).max() else {
        keys.refuse_if_full(key)?;
        return read(keys, key, &steps, out);
    };
    let text = keys.peek_string(key)?;
    let len = text.len();
    if len >= min_len && steps.iter().all(|step| step.run(text).stored.is_none()) {
        keys.leave_unchanged(key)?;
        reply_without_change(keys.peek_string(key)?, &steps, out);
        return Ok(());
    }
    edit_bits(keys, key, (len, min_len), |text| {
        out.array(steps.len());
        for step in &steps {
            let outcome = step.run(text);
            outcome.reply(out);
            if let Some(value) = outcome.stored {
                step.field.write(text, value);
            }
        }
    })
}

pub fn bitfield_ro(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let steps = parse(keys, args)?;
    if steps.iter().any(|step| step.action != Action::Get) {
        return Err(Error::fixed("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    read(keys, &args[1], &steps, out)
}

fn read(keys: &mut Keyspace, key: &[u8], steps: &[Step], out: &mut Reply) -> Result {
    reply_without_change(keys.read_string(key)?.as_deref().unwrap_or_default(), steps, out);
    Ok(())
}

fn reply_without_change(text: &[u8], steps: &[Step], out: &mut Reply) {
    out.array(steps.len());
    steps.iter().for_each(|step| step.run(text).reply(out));
}

fn parse(keys: &Keyspace, args: Args) -> Result<Vec<Step>> {
    let mut steps = Vec::with_capacity(args.len() / 3);
    let mut overflow = Overflow::Wrap;
    let mut at = 2;
    while let Some(word) = args.get(at).map(Word::new) {
        let field = || Field::parse(&args[at + 1], &args[at + 2], keys.max_string_bytes());
        let (field, action) = match (word.name(), args.len() - at - 1) {
            (b"get", 2..) => (field()?, Action::Get),
            (b"set", 3..) => (field()?, Action::Set(integer(&args[at + 3])?)),
            (b"incrby", 3..) => (field()?, Action::Add(integer(&args[at + 3])?)),
            (b"overflow", 1..) => {
                overflow = Overflow::parse(&args[at + 1])?;
                at += 2;
                continue;
            }
            _ => return Err(Error::SYNTAX),
        };
        steps.push(Step { field, action, overflow });
        at += if action == Action::Get { 3 } else { 4 };
    }
    Ok(steps)
}

struct Step {
    field: Field,
    action: Action,
    overflow: Overflow,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

#[derive(Default)]
struct Outcome {
    /// `None` if the step failed on an overflow.
    answer: Option<i64>,
    /// The field's new value, if it differs from the old.
    stored: Option<i64>,
}

impl Step {
    fn run(&self, text: &[u8]) -> Outcome {
        let old = self.field.read(text);
        let wanted = match self.action {
            Action::Get => return Outcome { answer: Some(old), stored: None },
            Action::Set(value) if self.field.is_signed => value.into(),
            Action::Set(value) => value.cast_unsigned().into(),
            Action::Add(increment) => i128::from(old) + i128::from(increment),
        };
        let Some(new) = self.field.fit(wanted, self.overflow) else { return Outcome::default() };
        let answer = if let Action::Set(_) = self.action { old } else { new };
        Outcome { answer: Some(answer), stored: (new != old).then_some(new) }
    }
}

impl Outcome {
    fn reply(&self, out: &mut Reply) {
        match self.answer {
            Some(answer) => out.integer(answer),
            None => out.null(),
        }
    }
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

impl Overflow {
    fn parse(name: &[u8]) -> Result<Self> {
        match Word::new(name).name() {
            b"wrap" => Ok(Self::Wrap),
            b"sat" => Ok(Self::Saturate),
            b"fail" => Ok(Self::Fail),
            _ => Err(Error::fixed("ERR Invalid OVERFLOW type specified")),
        }
    }
}

/// Where an integer is. An unsigned one has at most 63 bits, so every value fits an `i64`.
struct Field {
    offset: usize,
    width: u32,
    is_signed: bool,
}

impl Field {
    fn parse(encoding: &[u8], offset: &[u8], max_bytes: u64) -> Result<Self> {
        let (is_signed, width) = match encoding {
            [b'i', width @ ..] if let Some(width @ 1..=64) = parse_i64(width) => (true, width),
            [b'u', width @ ..] if let Some(width @ 1..=63) = parse_i64(width) => (false, width),
            _ => {
                return Err(Error::fixed(
                    "ERR Invalid bitfield type. Use something like i16 u8. \
                     Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let width = width as u32;
        let offset = match offset {
            [b'#', number @ ..] => bit_offset(number, width, max_bytes)?,
            _ => bit_offset(offset, 1, max_bytes)?,
        };
        Ok(Self { offset, width, is_signed })
    }

    /// The bytes that it touches: nine at most.
    fn bytes(&self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width as usize).div_ceil(8)
    }

    /// How many bits follow it in its last byte.
    fn trailing_bits(&self) -> usize {
        self.bytes().end * 8 - self.offset - self.width as usize
    }

    /// Its bytes as one number. A string goes on with zeros.
    fn window(&self, text: &[u8]) -> i128 {
        self.bytes().fold(0, |window, at| window << 8 | text.get(at).map_or(0, |&byte| byte.into()))
    }

    fn read(&self, text: &[u8]) -> i64 {
        self.wrap(self.window(text) >> self.trailing_bits())
    }

    fn write(&self, text: &mut [u8], value: i64) {
        let mask = ((1 << self.width) - 1) << self.trailing_bits();
        let window = self.window(text) & !mask | i128::from(value) << self.trailing_bits() & mask;
        let bytes = text[self.bytes()].iter_mut().rev();
        bytes.zip(window.to_le_bytes()).for_each(|(byte, new)| *byte = new);
    }

    /// The value that the low bits of `value` stand for.
    fn wrap(&self, value: i128) -> i64 {
        let unused = i64::BITS - self.width;
        let raised = (value as i64) << unused;
        if self.is_signed { raised >> unused } else { (raised.cast_unsigned() >> unused) as i64 }
    }

    fn fit(&self, value: i128, overflow: Overflow) -> Option<i64> {
        let max = (1 << (self.width - u32::from(self.is_signed))) - 1;
        let min = if self.is_signed { -max - 1 } else { 0 };
        match overflow {
            Overflow::Wrap => Some(self.wrap(value)),
            Overflow::Saturate => Some(value.clamp(min, max) as i64),
            Overflow::Fail => (min..=max).contains(&value).then_some(value as i64),
        }
    }
}
