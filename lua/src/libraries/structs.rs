//! `struct`: values to and from the layout of a C struct.

use super::bad_argument;
use crate::vm::{Native, Outcome, Raise, Stack};

const MAX_INTEGER_BYTES: usize = 32;
const WORD_BYTES: usize = 8;

pub const NATIVES: &[(&str, Native)] = &[("pack", pack), ("unpack", unpack), ("size", size)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Integer {
        is_signed: bool,
    },
    Float,
    Padding,
    /// A string of fixed size. `c0` packs a whole string, and unpacks by the number before it.
    Chars,
    Terminated,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn of(stack: &mut Stack<'a>) -> Outcome<Self> {
        Ok(Self { rest: stack.text(1)?, is_big_endian: cfg!(target_endian = "big"), alignment: 1 })
    }

    /// The next field, its size, and where it starts if the last one ended at `offset`.
    fn next(&mut self, offset: usize) -> Outcome<Option<(Field, usize, usize)>> {
        while let Some(&option) = self.rest.split_off_first() {
            let integer = Field::Integer { is_signed: option.is_ascii_lowercase() };
            let (field, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, WORD_BYTES),
                b'i' | b'I' => match self.number(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => {
                        return Err(Raise::message(format!(
                            "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
                        )));
                    }
                },
                b'f' => (Field::Float, 4),
                b'd' => (Field::Float, 8),
                b'x' => (Field::Padding, 1),
                b'c' => (Field::Chars, self.number(1)?),
                b's' => (Field::Terminated, 0),
                _ => {
                    self.apply(option)?;
                    continue;
                }
            };
            let alignment = if field == Field::Chars { 1 } else { size.clamp(1, self.alignment) };
            return Ok(Some((field, size, offset.next_multiple_of(alignment))));
        }
        Ok(None)
    }

    fn apply(&mut self, option: u8) -> Outcome {
        match option {
            b' ' => {}
            b'>' | b'<' => self.is_big_endian = option == b'>',
            b'!' => match self.number(WORD_BYTES)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                odd => return Err(Raise::message(format!("alignment {odd} is not a power of 2"))),
            },
            _ => {
                let why = format!("invalid format option '{}'", option.escape_ascii());
                return Err(bad_argument(1, &why));
            }
        }
        Ok(())
    }

    fn number(&mut self, default: usize) -> Outcome<usize> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.rest.split_off(..len) else { return Ok(default) };
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok());
        number.map(|number| number as usize).ok_or(Raise::message("integral size overflow"))
    }

    fn write(&self, bits: u64, size: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(bits.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(size));
        if self.is_big_endian {
            out[start..].reverse();
        }
    }

    fn read(&self, bytes: &[u8]) -> u64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        }
    }
}

fn pack(stack: &mut Stack) -> Outcome {
    let (mut format, mut out, mut slot) = (Format::of(stack)?, Vec::new(), 1);
    while let Some((field, size, start)) = format.next(out.len())? {
        out.resize(start, 0);
        slot += i32::from(field != Field::Padding);
        match field {
            Field::Padding => out.push(0),
            Field::Integer { .. } => {
                let number = stack.float(slot)?;
                let bits = if number < 0.0 { number as i64 as u64 } else { number as u64 };
                format.write(bits, size, &mut out);
            }
            Field::Float if size == 4 => {
                format.write((stack.float(slot)? as f32).to_bits().into(), size, &mut out);
            }
            Field::Float => format.write(stack.float(slot)?.to_bits(), size, &mut out),
            Field::Chars | Field::Terminated => {
                let text = stack.text(slot)?;
                let text = if size == 0 { Some(text) } else { text.get(..size) };
                out.extend_from_slice(text.ok_or_else(|| bad_argument(slot, "string too short"))?);
                out.extend((field == Field::Terminated).then_some(0));
            }
        }
        stack.check_size(out.len())?;
    }
    stack.push_string(out);
    Ok(())
}

/// Gives the script the unpacked values, and then the position after them.
fn unpack(stack: &mut Stack) -> Outcome {
    let (mut format, data) = (Format::of(stack)?, stack.text(2)?);
    let offset = usize::try_from(stack.integer_or(3, 1)?).ok().and_then(|at| at.checked_sub(1));
    let mut offset = offset.ok_or_else(|| bad_argument(3, "offset must be 1 or greater"))?;
    let too_short = || bad_argument(2, "data string too short");
    while let Some((field, mut size, start)) = format.next(offset)? {
        stack.reserve()?;
        let rest = data.get(start..).ok_or_else(too_short)?;
        if field == Field::Terminated {
            let len = rest.iter().position(|&byte| byte == 0);
            size = len.ok_or(Raise::message("unfinished string in data"))? + 1;
        } else if (field, size) == (Field::Chars, 0) {
            let previous =
                stack.number(stack.top()).filter(|_| stack.top() > stack.argument_count());
            size = previous.ok_or(Raise::message("format 'c0' needs a previous size"))? as usize;
            stack.pop();
        }
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        match field {
            Field::Padding => {}
            Field::Integer { is_signed: true } if size > 0 => {
                let unused_bits = 64 - 8 * size.min(WORD_BYTES);
                stack.push_number(
                    ((format.read(bytes) << unused_bits) as i64 >> unused_bits) as f64,
                );
            }
            Field::Integer { .. } => stack.push_number(format.read(bytes) as f64),
            Field::Float if size == 4 => {
                stack.push_number(f32::from_bits(format.read(bytes) as u32))
            }
            Field::Float => stack.push_number(f64::from_bits(format.read(bytes))),
            Field::Chars => stack.push_string(bytes),
            Field::Terminated => stack.push_string(&bytes[..size - 1]),
        }
        offset = start + size;
    }
    stack.push_number(offset as f64 + 1.0);
    Ok(())
}

fn size(stack: &mut Stack) -> Outcome {
    let (mut format, mut offset) = (Format::of(stack)?, 0);
    while let Some((field, size, start)) = format.next(offset)? {
        offset = match (field, size) {
            (Field::Terminated, _) => return Err(bad_argument(1, "option 's' has no fixed size")),
            (Field::Chars, 0) => return Err(bad_argument(1, "option 'c0' has no fixed size")),
            _ => start + size,
        };
    }
    stack.push_number(offset as f64);
    Ok(())
}
