//! The zipmap, in which Redis kept small hashes before it used ziplists for them.
//!
//! ```text
//! u8 count, (length, name, length, u8 spare length, value, spare bytes)..., 0xff
//! ```

use super::{Error, Reader, Result, ensure};

const END: u8 = 0xff;
/// As a length, it says that four more bytes hold the real one. As a count, it is any from here up.
const LARGE: u8 = 0xfe;

/// Shows `visit` the name and the value of each field.
pub fn read(bytes: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> Result) -> Result {
    let mut fields = Reader::new(bytes.strip_suffix(&[END]).ok_or(Error::Corrupt)?);
    let (claimed, mut count) = (fields.byte()?, 0_usize);
    while !fields.is_empty() {
        let name_len = length(&mut fields)?;
        let name = fields.bytes(name_len)?;
        let (value_len, spare_len) = (length(&mut fields)?, fields.byte()?);
        visit(name, fields.bytes(value_len)?)?;
        fields.bytes(spare_len.into())?;
        count += 1;
    }
    ensure(claimed >= LARGE || usize::from(claimed) == count)
}

fn length(input: &mut Reader) -> Result<usize> {
    match input.byte()? {
        END => Err(Error::Corrupt),
        LARGE => Ok(u32::from_le_bytes(input.array()?) as usize),
        short => Ok(short.into()),
    }
}
