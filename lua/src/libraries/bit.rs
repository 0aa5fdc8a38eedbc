//! `bit`: operations on 32-bit integers.

use crate::vm::{Native, Outcome, Slot, Stack};

pub const NATIVES: &[(&str, Native)] = &[
    ("tobit", |stack| unary(stack, |bits| bits)),
    ("bnot", |stack| unary(stack, |bits| !bits)),
    ("bswap", |stack| unary(stack, u32::swap_bytes)),
    ("band", |stack| fold(stack, |left, right| left & right)),
    ("bor", |stack| fold(stack, |left, right| left | right)),
    ("bxor", |stack| fold(stack, |left, right| left ^ right)),
    ("lshift", |stack| shift(stack, u32::wrapping_shl)),
    ("rshift", |stack| shift(stack, u32::wrapping_shr)),
    ("arshift", |stack| shift(stack, |bits, by| (bits as i32).wrapping_shr(by) as u32)),
    ("rol", |stack| shift(stack, u32::rotate_left)),
    ("ror", |stack| shift(stack, u32::rotate_right)),
    ("tohex", tohex),
];

/// The argument, rounded, modulo 2^32.
fn bits(stack: &Stack, slot: Slot) -> Outcome<u32> {
    Ok(stack.float(slot)?.round_ties_even() as i64 as u32)
}

fn answer(stack: &mut Stack, bits: u32) -> Outcome {
    stack.push_number(bits as i32);
    Ok(())
}

fn unary(stack: &mut Stack, operation: fn(u32) -> u32) -> Outcome {
    answer(stack, operation(bits(stack, 1)?))
}

fn shift(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Outcome {
    answer(stack, operation(bits(stack, 1)?, bits(stack, 2)?))
}

fn fold(stack: &mut Stack, operation: fn(u32, u32) -> u32) -> Outcome {
    let mut result = bits(stack, 1)?;
    for slot in 2..=stack.argument_count() {
        result = operation(result, bits(stack, slot)?);
    }
    answer(stack, result)
}

/// A negative number of digits asks for upper case.
fn tohex(stack: &mut Stack) -> Outcome {
    let value = bits(stack, 1)?;
    let digits = if stack.argument_count() < 2 { 8 } else { bits(stack, 2)? as i32 };
    let text = if digits < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    stack.push_string(&text[8 - digits.unsigned_abs().min(8) as usize..]);
    Ok(())
}
