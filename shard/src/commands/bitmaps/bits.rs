//! Single bits.

use proto::{Args, Reply};

use super::{bit_offset, edit_bits};
use crate::Keyspace;
use crate::command::{Error, Result};

pub fn getbit(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (index, mask) = locate(keys, args)?;
    let text = keys.read_string(&args[1])?;
    out.flag(text.is_some_and(|text| text.get(index).is_some_and(|byte| byte & mask != 0)));
    Ok(())
}

pub fn setbit(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, (index, mask)) = (&args[1], locate(keys, args)?);
    let bit = match &args[3] {
        b"0" => 0,
        b"1" => mask,
        _ => return Err(Error::fixed("ERR bit is not an integer or out of range")),
    };
    let text = keys.peek_string(key)?;
    let len = text.len();
    let old = if text.get(index).is_some_and(|byte| byte & mask == bit) {
        keys.leave_unchanged(key)?;
        bit
    } else {
        edit_bits(keys, key, (len, index + 1), |text| {
            let old = text[index] & mask;
            text[index] ^= old ^ bit;
            old
        })?
    };
    out.flag(old != 0);
    Ok(())
}

/// The byte that holds the bit that a command names, and the bit's mask there.
fn locate(keys: &Keyspace, args: Args) -> Result<(usize, u8)> {
    let offset = bit_offset(&args[2], 1, keys.max_string_bytes())?;
    Ok((offset / 8, 0x80 >> (offset % 8)))
}
