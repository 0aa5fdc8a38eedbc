//! `cjson.encode`.

use super::{Options, Switch, begin};
use crate::libraries::survey;
use crate::vm::{Outcome, Raise, Slot, Stack, Value};

pub fn encode(stack: &mut Stack) -> Outcome {
    let mut encoder = Encoder { options: begin(stack)?, out: Vec::new() };
    encoder.value(stack, 1, 0)?;
    stack.push_string(encoder.out);
    Ok(())
}

struct Encoder {
    options: Options,
    out: Vec<u8>,
}

impl Encoder {
    fn value(&mut self, stack: &mut Stack, slot: Slot, depth: i32) -> Outcome {
        match stack.get(slot) {
            Value::Nil | Value::Null => self.write("null"),
            Value::Boolean(value) => self.write(if value { "true" } else { "false" }),
            Value::Number(number) => self.number(number)?,
            Value::String(text) => self.string(stack, text)?,
            Value::Table => self.table(stack, slot, depth + 1)?,
            _ => return Err(refusal(stack.type_name(slot), "type not supported")),
        }
        stack.check_size(self.out.len())
    }

    fn table(&mut self, stack: &mut Stack, table: Slot, depth: i32) -> Outcome {
        let Options { encode_depth, sparse_as_object, sparse_ratio, sparse_safe_len, .. } =
            self.options;
        if depth > encode_depth {
            return Err(Raise::message(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        let (entries, greatest) = survey(stack, table)?;
        let is_sparse = |len: i32| {
            sparse_ratio > 0
                && len > sparse_safe_len
                && len as usize > entries * sparse_ratio as usize
        };
        match greatest {
            Some(len @ 1..) if !is_sparse(len) => self.array(stack, table, len, depth),
            Some(1..) if sparse_as_object == Switch::Off => {
                Err(refusal("table", "excessively sparse array"))
            }
            _ => self.object(stack, table, depth),
        }
    }

    fn array(&mut self, stack: &mut Stack, table: Slot, len: i32, depth: i32) -> Outcome {
        for index in 1..=len {
            self.write(if index == 1 { "[" } else { "," });
            let element = stack.push_element(table, index);
            self.value(stack, element, depth)?;
            stack.pop();
        }
        self.write("]");
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack, table: Slot, depth: i32) -> Outcome {
        self.write("{");
        let mut separator = "";
        stack.for_each_pair(table, |stack, key, value| {
            self.write(std::mem::replace(&mut separator, ","));
            match stack.get(key) {
                Value::String(text) => self.string(stack, text)?,
                Value::Number(number) => {
                    self.write("\"");
                    self.number(number)?;
                    self.write("\"");
                }
                _ => {
                    return Err(refusal(
                        stack.type_name(key),
                        "table key must be a number or string",
                    ));
                }
            }
            self.write(":");
            self.value(stack, value, depth)
        })?;
        self.write("}");
        Ok(())
    }

    fn string(&mut self, stack: &Stack, mut text: &[u8]) -> Outcome {
        let is_special = |byte: &u8| byte.is_ascii_control() || matches!(byte, b'"' | b'\\' | b'/');
        self.write("\"");
        while let Some(at) = text.iter().position(is_special) {
            self.write(&text[..at]);
            match text[at] {
                b'\x08' => self.write("\\b"),
                b'\t' => self.write("\\t"),
                b'\n' => self.write("\\n"),
                b'\x0c' => self.write("\\f"),
                b'\r' => self.write("\\r"),
                control if control.is_ascii_control() => self.write(format!("\\u{control:04x}")),
                other => self.write([b'\\', other]),
            }
            text = &text[at + 1..];
            stack.check_size(self.out.len())?;
        }
        self.write(text);
        self.write("\"");
        Ok(())
    }

    fn number(&mut self, number: f64) -> Outcome {
        match self.options.encode_invalid {
            _ if number.is_finite() => self.write(general_notation(number, self.options.precision)),
            Switch::Off => return Err(refusal("number", "must not be NaN or Inf")),
            Switch::On => self.write(number.to_string().to_lowercase()),
            Switch::Null => self.write("null"),
        }
        Ok(())
    }

    fn write(&mut self, text: impl AsRef<[u8]>) {
        self.out.extend_from_slice(text.as_ref());
    }
}

fn refusal(kind: &str, why: &str) -> Raise {
    Raise::message(format!("Cannot serialise {kind}: {why}"))
}

/// C's `%.*g`.
fn general_notation(number: f64, precision: i32) -> String {
    if number.fract() == 0.0 && number != 0.0 && number.abs() < 10_f64.powi(precision) {
        return (number as i64).to_string();
    }
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    let scientific = format!("{number:.*e}", precision as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>().unwrap_or_default() {
        exponent if (-4..precision).contains(&exponent) => {
            trimmed(&format!("{number:.*}", (precision - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}
