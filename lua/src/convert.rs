//! Replies as Lua values, and Lua values as replies.

use proto::{Protocol, Reply, parse_i64};

use super::vm::{Outcome, Raise, Slot, Stack, Value};

const MAX_REPLY_DEPTH: usize = 1000;

/// Pushes the first reply of `wire`, which a command has just written, and moves past it.
pub fn push_reply(stack: &mut Stack, wire: &mut &[u8]) -> Outcome {
    stack.reserve()?;
    let end = wire.iter().position(|&byte| byte == b'\r').expect("a reply is whole");
    let (kind, line) = (wire[0], &wire[1..end]);
    *wire = &wire[end + 2..];
    let len = || parse_i64(line).and_then(|len| usize::try_from(len).ok());
    match kind {
        b':' => stack.push_number(parse_i64(line).map_or_else(|| float(line), |n| n as f64)),
        b'+' => stack.push_wrapped("ok", line),
        b'-' => stack.push_wrapped("err", line),
        b'(' => stack.push_wrapped("big_number", line),
        b'#' => stack.push_boolean(line == b"t"),
        b'_' => stack.push_nil(),
        b',' => {
            let wrapper = stack.push_table(0, 1);
            stack.push_number(float(line));
            stack.set_field(wrapper, "double");
        }
        _ => match len() {
            Some(len) => return push_sized(stack, kind, len, wire),
            None => stack.push_boolean(false),
        },
    }
    Ok(())
}

fn push_sized(stack: &mut Stack, kind: u8, len: usize, wire: &mut &[u8]) -> Outcome {
    match kind {
        b'$' => {
            stack.check_size(len)?;
            stack.push_string(take_payload(wire, len));
        }
        b'=' => {
            let payload = take_payload(wire, len);
            let wrapper = stack.push_table(0, 1);
            stack.push_wrapped("format", &payload[.."txt".len()]);
            stack.push_string(&payload["txt:".len()..]);
            stack.set_field(wrapper + 1, "string");
            stack.set_field(wrapper, "verbatim_string");
        }
        b'%' | b'~' => {
            let (wrapper, table) = (stack.push_table(0, 1), stack.push_table(0, 0));
            for _ in 0..len {
                push_reply(stack, wire)?;
                if kind == b'%' {
                    push_reply(stack, wire)?
                } else {
                    stack.push_boolean(true)
                }
                stack.set(table)?;
            }
            stack.set_field(wrapper, if kind == b'%' { "map" } else { "set" });
        }
        _ => {
            let table = stack.push_table(len, 0);
            for index in (1..=i32::MAX).take(len) {
                push_reply(stack, wire)?;
                stack.set_element(table, index);
            }
        }
    }
    Ok(())
}

fn take_payload<'a>(wire: &mut &'a [u8], len: usize) -> &'a [u8] {
    let (payload, rest) = wire.split_at(len);
    *wire = &rest[2..];
    payload
}

fn float(text: &[u8]) -> f64 {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

/// Pushes a field of `table` and returns it, if it is a string. Otherwise it pushes nothing.
pub fn push_text_field(stack: &mut Stack, table: Slot, name: &str) -> Option<String> {
    let field = stack.push_field(table, name);
    if let Value::String(text) = stack.get(field) {
        return Some(String::from_utf8_lossy(text).into_owned());
    }
    stack.pop();
    None
}

/// The text of the error reply for the Lua error in `slot`.
pub fn error_text(stack: &mut Stack, slot: Slot) -> String {
    match stack.get(slot) {
        Value::Table => {
            push_text_field(stack, slot, "err").unwrap_or_else(|| "ERR unknown error".to_owned())
        }
        Value::String(text) => format!("ERR {}", String::from_utf8_lossy(text)),
        Value::Number(number) => format!("ERR {number}"),
        Value::Boolean(value) => format!("ERR {value}"),
        _ => format!("ERR {}", stack.type_name(slot)),
    }
}

/// Writes a script's result.
pub struct ReplyWriter<'a> {
    pub out: &'a mut Reply,
    /// The protocol that the script chose, which decides what booleans mean.
    pub protocol: Protocol,
    /// The limit on `out`. A table can hold another many times over, so a reply can dwarf the heap.
    pub max_len: usize,
}

impl ReplyWriter<'_> {
    pub fn write(&mut self, stack: &mut Stack, slot: Slot, depth: usize) -> Outcome {
        if self.out.len() > self.max_len || self.out.overflowed() {
            return Err(Raise::NO_MEMORY);
        }
        match stack.get(slot) {
            Value::String(text) => self.out.bulk(text),
            // As on x86, where Redis's cast gives the least integer for all that do not fit.
            Value::Number(number) if number.abs() < i64::MAX as f64 => {
                self.out.integer(number as i64);
            }
            Value::Number(_) => self.out.integer(i64::MIN),
            Value::Boolean(value) if self.protocol == Protocol::Resp3 => self.out.boolean(value),
            Value::Boolean(true) => self.out.flag(true),
            Value::Table if depth == MAX_REPLY_DEPTH => {
                self.out.error("ERR reached lua stack limit");
            }
            Value::Table => {
                let top = stack.top();
                stack.reserve()?;
                if !(stack.may_have_fields(slot) && self.write_wrapped(stack, slot, depth + 1)?) {
                    self.write_array(stack, slot, depth + 1)?;
                }
                stack.truncate(top);
            }
            _ => self.out.null(),
        }
        Ok(())
    }

    /// Writes a table that stands for another type, such as `{ok = "OK"}`. Returns whether it was one.
    fn write_wrapped(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> Outcome<bool> {
        for name in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
            let field = stack.push_field(table, name);
            match (stack.get(field), name) {
                (Value::Nil, _) => {
                    stack.pop();
                    continue;
                }
                (Value::String(text), "err") => self.out.error(String::from_utf8_lossy(text)),
                (Value::String(text), "ok") => self.out.status(String::from_utf8_lossy(text)),
                (Value::Number(number), "double") => self.out.double(number),
                (Value::String(text), "big_number") => {
                    self.out.big_number(&String::from_utf8_lossy(text));
                }
                (Value::Table, "verbatim_string") => {
                    let format = push_text_field(stack, field, "format");
                    let text = push_text_field(stack, field, "string");
                    let Some((format, text)) = format.zip(text) else { return Ok(false) };
                    self.out.verbatim_as(&format, &text);
                }
                (Value::Table, "map" | "set") => {
                    self.write_pairs(stack, field, name == "map", depth)?;
                }
                _ => {
                    stack.pop();
                    continue;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn write_pairs(&mut self, stack: &mut Stack, table: Slot, map: bool, depth: usize) -> Outcome {
        let mut len = 0;
        stack.for_each_pair(table, |_, _, _| {
            len += 1;
            Ok(())
        })?;
        if map {
            self.out.map(len)
        } else {
            self.out.set(len)
        }
        // Writing makes no Lua object, so the collector takes nothing from a weak table meanwhile.
        stack.for_each_pair(table, |stack, key, value| {
            self.write(stack, key, depth)?;
            if map { self.write(stack, value, depth) } else { Ok(()) }
        })
    }

    /// Writes the elements before the table's first nil.
    fn write_array(&mut self, stack: &mut Stack, table: Slot, depth: usize) -> Outcome {
        let is_present = |&index: &i32| {
            let element = stack.push_element(table, index);
            let is_present = stack.get(element) != Value::Nil;
            stack.pop();
            is_present
        };
        let len = (1..).take_while(is_present).count();
        self.out.array(len);
        for index in (1..).take(len) {
            let element = stack.push_element(table, index);
            self.write(stack, element, depth)?;
            stack.pop();
        }
        Ok(())
    }
}
