//! Values of types that slotcache lacks, as far as it takes to name them and to pass over them.

use std::fmt;

use super::payload::is_valkeys;
use super::{Error, Reader, Result, ensure};

const MODULE_VALUE: u8 = 7;
const ARRAY_VALUE: u8 = 28;

pub enum Foreign {
    /// With the name that the module gives the type.
    Module(String),
    Array,
    Unknown(u8),
}

impl Foreign {
    /// Reads what tells the type, which follows the key.
    pub(super) fn read(number: u8, version: u16, input: &mut Reader) -> Result<Self> {
        Ok(match number {
            MODULE_VALUE => Self::Module(module_name(input.length()?)),
            ARRAY_VALUE if !is_valkeys(version) => Self::Array,
            _ => Self::Unknown(number),
        })
    }

    /// Reads past the rest of the value.
    pub fn skip(&self, input: &mut Reader) -> Result {
        match self {
            Self::Module(_) => skip_module_fields(input),
            Self::Array => skip_array(input),
            Self::Unknown(number) => Err(Error::Unsupported(*number)),
        }
    }
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, number) = match self {
            Self::Module(name) => (&name[..], MODULE_VALUE),
            Self::Array => ("array", ARRAY_VALUE),
            Self::Unknown(number) => ("unknown", *number),
        };
        write!(f, "{name} (RDB type {number})")
    }
}

/// Returns the module's name.
pub(super) fn skip_module_settings(input: &mut Reader) -> Result<String> {
    let name = module_name(input.length()?);
    skip_module_fields(input).map(|()| name)
}

/// Each field has a tag that says what it is, so they can be passed without the module.
fn skip_module_fields(input: &mut Reader) -> Result {
    loop {
        match input.length()? {
            0 => return Ok(()),
            1 | 2 => _ = input.length()?,
            3 => _ = input.bytes(size_of::<f32>())?,
            4 => _ = input.bytes(size_of::<f64>())?,
            tag => ensure(tag == 5).and_then(|()| input.skip_string())?,
        }
    }
}

/// A count, an optional cursor, and for each element its index, a tag, and a number or a string.
fn skip_array(input: &mut Reader) -> Result {
    let (count, has_cursor) = (input.length()?, input.length()? == 1);
    if has_cursor {
        input.length()?;
    }
    for _ in 0..count {
        match (input.length()?, input.length()?) {
            (_index, 1 | 2) => _ = input.bytes(size_of::<u64>())?,
            (_index, tag) => ensure(tag == 0 || tag == 3).and_then(|()| input.skip_string())?,
        }
    }
    Ok(())
}

/// An id is nine letters of six bits, then ten bits of version.
fn module_name(id: u64) -> String {
    let letters: Vec<_> = ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['-', '_']).collect();
    (0..9).map(|place| letters[(id >> (58 - 6 * place)) as usize % 64]).collect()
}
