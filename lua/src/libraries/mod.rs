//! The libraries that Redis adds to Lua, and replacements for parts of its own.

mod bit;
mod json;
mod msgpack;
mod random;
mod strings;
mod structs;

pub use self::random::NATIVES as RANDOM;
pub use self::strings::NATIVES as STRINGS;
use super::sandbox::{add_natives, seal};
use super::vm::{Outcome, Raise, Slot, Stack, Value};

/// What a script can set. It lasts for one run, so a script acts alike on every thread.
#[derive(Default)]
pub struct Settings {
    json: json::Options,
    random: Option<random::Generator>,
}

pub fn add_all(stack: &mut Stack, globals: Slot) {
    for (name, natives) in [
        ("bit", bit::NATIVES),
        ("cjson", json::NATIVES),
        ("cmsgpack", msgpack::NATIVES),
        ("struct", structs::NATIVES),
    ] {
        let library = stack.push_table(0, 0);
        add_natives(stack, library, natives);
        if name == "cjson" {
            stack.push_null();
            stack.set_field(library, "null");
        }
        seal(stack);
        stack.set_field(globals, name);
    }
}

/// Reading a native's arguments as Lua's own libraries do.
impl<'a> Stack<'a> {
    #[inline(always)]
    pub(crate) fn text(&mut self, slot: Slot) -> Outcome<&'a [u8]> {
        self.text_argument(slot).ok_or_else(|| self.wrong_type(slot, "string"))
    }

    #[inline]
    pub(crate) fn float(&self, slot: Slot) -> Outcome<f64> {
        let number = self.number(slot).filter(|_| slot <= self.argument_count());
        number.ok_or_else(|| self.wrong_type(slot, "number"))
    }

    #[inline]
    pub(crate) fn integer(&self, slot: Slot) -> Outcome<i64> {
        self.float(slot).map(|number| number as i64)
    }

    #[inline(always)]
    pub(crate) fn integer_or(&self, slot: Slot, default: i64) -> Outcome<i64> {
        match self.argument(slot) {
            Value::Nil => Ok(default),
            Value::Number(number) => Ok(number as i64),
            _ => self.integer(slot),
        }
    }

    #[cold]
    pub(crate) fn wrong_type(&self, slot: Slot, expected: &str) -> Raise {
        let found = if slot > self.argument_count() { "no value" } else { self.type_name(slot) };
        bad_argument(slot, &format!("{expected} expected, got {found}"))
    }

    /// Refuses to build a string that the heap could not hold, or the system has no memory for.
    #[inline]
    pub(crate) fn check_size(&self, bytes: usize) -> Outcome {
        let fits = bytes <= self.max_heap_bytes() && proto::memory::can_spare_copies_of(bytes);
        if fits { Ok(()) } else { Err(Raise::NO_MEMORY) }
    }
}

fn bad_argument(slot: Slot, why: &str) -> Raise {
    Raise::Argument(slot, why.into())
}

/// How many entries a table has, and its greatest key if all its keys could index an array.
fn survey(stack: &mut Stack, table: Slot) -> Outcome<(usize, Option<i32>)> {
    let (mut entries, mut greatest) = (0, Some(0));
    stack.for_each_pair(table, |stack, key, _| {
        entries += 1;
        greatest = match stack.get(key) {
            Value::Number(index) if index >= 1.0 && f64::from(index as i32) == index => {
                greatest.map(|greatest: i32| greatest.max(index as i32))
            }
            _ => None,
        };
        Ok(())
    })?;
    Ok((entries, greatest))
}
