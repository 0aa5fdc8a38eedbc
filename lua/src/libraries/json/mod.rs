//! `cjson`. Lua's strings are bytes, so unlike a JSON library this passes invalid UTF-8 through.
//!
//! Each level of nesting takes a slot, so Lua's limit on those bounds the recursion whatever depth
//! a script allows.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use super::bad_argument;
use crate::vm::{Native, Outcome, Slot, Stack, Value};

const DEPTHS: RangeInclusive<i32> = 1..=i32::MAX;

pub const NATIVES: &[(&str, Native)] = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    ("encode_max_depth", |stack| number(stack, 1, DEPTHS, |of| &mut of.encode_depth)),
    ("decode_max_depth", |stack| number(stack, 1, DEPTHS, |of| &mut of.decode_depth)),
    ("encode_number_precision", |stack| number(stack, 1, 1..=14, |of| &mut of.precision)),
    ("encode_keep_buffer", |stack| switch(stack, false, |of| &mut of.keep_buffer)),
    ("encode_invalid_numbers", |stack| switch(stack, true, |of| &mut of.encode_invalid)),
    ("decode_invalid_numbers", |stack| switch(stack, false, |of| &mut of.decode_invalid)),
    ("encode_sparse_array", |stack| {
        switch(stack, false, |of| &mut of.sparse_as_object)?;
        number(stack, 2, 0..=i32::MAX, |of| &mut of.sparse_ratio)?;
        number(stack, 3, 0..=i32::MAX, |of| &mut of.sparse_safe_len)
    }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Switch {
    Off,
    On,
    Null,
}

#[derive(Clone, Copy)]
pub struct Options {
    encode_depth: i32,
    decode_depth: i32,
    precision: i32,
    /// Scripts may set and read this option, but it has no effect on any result.
    keep_buffer: Switch,
    encode_invalid: Switch,
    decode_invalid: Switch,
    sparse_as_object: Switch,
    sparse_ratio: i32,
    sparse_safe_len: i32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            encode_depth: 1000,
            decode_depth: 1000,
            precision: 14,
            keep_buffer: Switch::On,
            encode_invalid: Switch::Off,
            decode_invalid: Switch::On,
            sparse_as_object: Switch::Off,
            sparse_ratio: 2,
            sparse_safe_len: 10,
        }
    }
}

/// Checks the argument count of `encode` or `decode`, and returns the options in force.
fn begin(stack: &mut Stack) -> Outcome<Options> {
    if stack.argument_count() != 1 {
        return Err(bad_argument(1, "expected 1 argument"));
    }
    Ok(stack.host(|host, _| host.settings().json))
}

/// Sets an option if the argument is given, and returns its value.
fn number(
    stack: &mut Stack,
    slot: Slot,
    allowed: RangeInclusive<i32>,
    option: fn(&mut Options) -> &mut i32,
) -> Outcome {
    stack.host(|host, stack| {
        let option = option(&mut host.settings().json);
        let value = i32::try_from(stack.integer_or(slot, (*option).into())?).ok();
        *option = value.filter(|value| allowed.contains(value)).ok_or_else(|| {
            let (least, greatest) = allowed.into_inner();
            bad_argument(slot, &format!("expected integer between {least} and {greatest}"))
        })?;
        stack.push_number(*option);
        Ok(())
    })
}

fn switch(
    stack: &mut Stack,
    allows_null: bool,
    option: fn(&mut Options) -> &mut Switch,
) -> Outcome {
    stack.host(|host, stack| {
        let option = option(&mut host.settings().json);
        *option = match stack.argument(1) {
            Value::Nil => *option,
            Value::Boolean(false) | Value::String(b"off") => Switch::Off,
            Value::Boolean(true) | Value::String(b"on") => Switch::On,
            Value::String(b"null") if allows_null => Switch::Null,
            _ => return Err(bad_argument(1, "invalid option")),
        };
        match *option {
            Switch::Null => stack.push_string("null"),
            plain => stack.push_boolean(plain == Switch::On),
        }
        Ok(())
    })
}
