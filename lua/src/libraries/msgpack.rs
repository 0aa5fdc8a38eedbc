//! `cmsgpack`: MessagePack as it was before it had binary and extension types.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use super::{bad_argument, survey};
use crate::vm::{Native, Outcome, Raise, Slot, Stack, Value};

/// Deeper tables are packed as nil, which also ends cycles.
const MAX_PACKED_DEPTH: usize = 16;

pub const NATIVES: &[(&str, Native)] = &[
    ("pack", pack),
    ("unpack", |stack| unpack(stack, usize::MAX, 0).map(drop)),
    ("unpack_one", |stack| unpack_some(stack, 1, stack.integer_or(2, 0)?)),
    ("unpack_limit", |stack| unpack_some(stack, stack.integer(2)?, stack.integer_or(3, 0)?)),
];

fn pack(stack: &mut Stack) -> Outcome {
    if stack.argument_count() == 0 {
        return Err(bad_argument(0, "MessagePack pack needs input."));
    }
    let mut out = ByteBuf::new();
    for slot in 1..=stack.argument_count() {
        write(stack, slot, 0, &mut out)?;
    }
    stack.push_string(out.as_slice());
    Ok(())
}

fn write(stack: &mut Stack, slot: Slot, depth: usize, out: &mut ByteBuf) -> Outcome {
    let Ok(()) = match stack.get(slot) {
        Value::Table if depth < MAX_PACKED_DEPTH => {
            return write_table(stack, slot, depth + 1, out);
        }
        Value::Boolean(value) => encode::write_bool(out, value),
        Value::String(text) => {
            let Ok(_) = encode::write_str_len(out, text.len() as u32);
            out.as_mut_vec().extend_from_slice(text);
            Ok(())
        }
        Value::Number(number) => {
            write_number(number, out);
            Ok(())
        }
        _ => encode::write_nil(out),
    };
    stack.check_size(out.as_slice().len())
}

/// Writes a number in the shortest form that loses nothing.
fn write_number(number: f64, out: &mut ByteBuf) {
    let Ok(()) = if number.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&number) {
        encode::write_sint(out, number as i64).map(drop)
    } else if f64::from(number as f32) == number {
        encode::write_f32(out, number as f32)
    } else {
        encode::write_f64(out, number)
    };
}

fn write_table(stack: &mut Stack, table: Slot, depth: usize, out: &mut ByteBuf) -> Outcome {
    let (entries, greatest) = survey(stack, table)?;
    let Some(len) = greatest.filter(|&greatest| greatest as usize == entries) else {
        let Ok(_) = encode::write_map_len(out, entries as u32);
        return stack.for_each_pair(table, |stack, key, value| {
            write(stack, key, depth, out)?;
            write(stack, value, depth, out)
        });
    };
    let Ok(_) = encode::write_array_len(out, entries as u32);
    for index in 1..=len {
        let element = stack.push_element(table, index);
        write(stack, element, depth, out)?;
        stack.pop();
    }
    Ok(())
}

/// Gives the script the offset to resume at, or -1 at the end, and then the values.
fn unpack_some(stack: &mut Stack, limit: i64, offset: i64) -> Outcome {
    let (Ok(count), Ok(start)) = (usize::try_from(limit), usize::try_from(offset)) else {
        return Err(Raise::message(format!(
            "Invalid request to unpack with offset of {offset} and limit of {limit}."
        )));
    };
    if (count, start) == (0, 0) {
        return unpack(stack, usize::MAX, 0).map(drop);
    }
    let next = unpack(stack, count, start)?;
    stack.reserve()?;
    stack.push_number(next.map_or(-1.0, |next| next as f64));
    stack.insert(stack.argument_count() + 1);
    Ok(())
}

/// Pushes up to `count` values, and returns the offset of what is left.
fn unpack(stack: &mut Stack, count: usize, offset: usize) -> Outcome<Option<usize>> {
    let whole = stack.text(1)?;
    let mut input = whole.get(offset..).ok_or_else(|| {
        Raise::message(format!("Start offset {offset} greater than input length {}.", whole.len()))
    })?;
    for _ in 0..count {
        if input.is_empty() {
            break;
        }
        read(stack, &mut input)?;
    }
    Ok((!input.is_empty()).then_some(whole.len() - input.len()))
}

/// Pushes one value. Each level of nesting takes a stack slot, so Lua's limit on slots
/// bounds the recursion.
fn read(stack: &mut Stack, input: &mut &[u8]) -> Outcome {
    stack.reserve()?;
    let marker = Marker::from_u8(take(input, 1)?[0]);
    let width = match marker {
        Marker::U8 | Marker::I8 | Marker::Str8 => 1,
        Marker::U16 | Marker::I16 | Marker::Str16 | Marker::Array16 | Marker::Map16 => 2,
        Marker::U32 | Marker::I32 | Marker::F32 | Marker::Str32 => 4,
        Marker::Array32 | Marker::Map32 => 4,
        Marker::U64 | Marker::I64 | Marker::F64 => 8,
        _ => 0,
    };
    let field = match marker {
        Marker::FixPos(n) | Marker::FixStr(n) | Marker::FixArray(n) | Marker::FixMap(n) => n.into(),
        _ => take(input, width)?.iter().fold(0, |field, &byte| field << 8 | u64::from(byte)),
    };
    match marker {
        Marker::Null => stack.push_nil(),
        Marker::True | Marker::False => stack.push_boolean(marker == Marker::True),
        Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
            stack.push_number(field as f64);
        }
        Marker::FixNeg(number) => stack.push_number(number),
        Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
            let unused_bits = 64 - 8 * width;
            stack.push_number(((field << unused_bits) as i64 >> unused_bits) as f64);
        }
        Marker::F32 => stack.push_number(f32::from_bits(field as u32)),
        Marker::F64 => stack.push_number(f64::from_bits(field)),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            stack.push_string(take(input, field as usize)?);
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            let table = stack.push_table(input.len().min(field as usize), 0);
            for index in (1..=i32::MAX).take(field as usize) {
                read(stack, input)?;
                stack.set_element(table, index);
            }
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            let table = stack.push_table(0, 0);
            for _ in 0..field {
                read(stack, input)?;
                read(stack, input)?;
                stack.set(table)?;
            }
        }
        _ => return Err(Raise::message("Bad data format in input.")),
    }
    Ok(())
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Outcome<&'a [u8]> {
    input.split_off(..len).ok_or(Raise::message("Missing bytes in input."))
}
