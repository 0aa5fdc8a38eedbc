//! The commands that treat a string as bits. Bit 0 is the highest bit of the first byte.

mod bits;
mod combine;
mod fields;
mod search;

use proto::parse_i64;

use super::Command;
use crate::Keyspace;
use crate::command::{
    Categories, DataHandler, Error, Family, KeyAccess, KeySpec, Result, has_word,
};
use crate::observe::Class;

const READ: &[KeySpec] = &[KeySpec::one(1, "RO access")];

pub static FAMILY: Family<DataHandler> = Family {
    group: "bitmap",
    categories: Categories::BITMAP,
    commands: &[
        Command::new("getbit", 3, bits::getbit)
            .flags("readonly fast")
            .keys(READ)
            .doc("key offset", "Returns one bit of a string."),
        Command::new("setbit", 4, bits::setbit)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW access update")])
            .doc("key offset value", "Changes one bit of a string and returns what it was."),
        Command::new("bitcount", -2, search::bitcount)
            .flags("readonly")
            .keys(READ)
            .doc("key [start end [BYTE | BIT]]", "Counts the ones in a string, or in part of it."),
        Command::new("bitpos", -3, search::bitpos)
            .flags("readonly")
            .keys(READ)
            .doc("key bit [start [end [BYTE | BIT]]]", "Finds the first one or zero in a string."),
        Command::new("bitop", -4, combine::bitop)
            .flags("write denyoom")
            .keys(&[KeySpec::one(2, "OW update"), KeySpec::rest(3, "RO access")])
            .doc(
                "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]",
                "Combines strings bit by bit and stores the result.",
            ),
        Command::new("bitfield", -2, fields::bitfield)
            .flags("write denyoom")
            .keys(&[KeySpec::one(1, "RW access update variable_flags")])
            .narrower_access(|args| {
                let writes = has_word(args, 2, "set") || has_word(args, 2, "incrby");
                (!writes).then_some(KeyAccess::RO | KeyAccess::ACCESS)
            })
            .doc(
                "key [GET encoding offset | SET encoding offset value | \
                 INCRBY encoding offset increment | OVERFLOW <WRAP | SAT | FAIL> ...]",
                "Reads and changes integers of any width within a string.",
            ),
        Command::new("bitfield_ro", -2, fields::bitfield_ro)
            .flags("readonly fast")
            .keys(READ)
            .doc("key [GET encoding offset ...]", "Reads integers of any width within a string."),
    ],
};

/// The offset, in bits, of the unit that `arg` numbers. It lies within the longest string.
fn bit_offset(arg: &[u8], unit_bits: u32, max_bytes: u64) -> Result<usize> {
    parse_i64(arg)
        .and_then(|units| u64::try_from(units.checked_mul(unit_bits.into())?).ok())
        .filter(|offset| offset / 8 < max_bytes)
        .map(|offset| offset as usize)
        .ok_or(Error::fixed("ERR bit offset is not an integer or out of range"))
}

/// Lets `edit` change the string at `key`, which has `len` bytes and is first padded to `min_len`.
fn edit_bits<R>(
    keys: &mut Keyspace,
    key: &[u8],
    (len, min_len): (usize, usize),
    edit: impl FnOnce(&mut [u8]) -> R,
) -> Result<R> {
    if len < min_len {
        keys.admit_edit(key, min_len)?;
    } else {
        keys.refuse_if_full(key)?;
    }
    let result = keys.edit_string(key, min_len, edit)?;
    keys.notify(Class::STRING, "setbit", key);
    Ok(result)
}
