//! Reading and writing parts of strings.

use proto::{Args, Reply};

use crate::Keyspace;
use crate::command::{Error, Result};
use crate::commands::parse::integer;
use crate::observe::Class;

pub fn getrange(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (first, last) = (integer(&args[2])?, integer(&args[3])?);
    let Some(text) = keys.read_string(&args[1])?.filter(|_| !(last < first && first < 0)) else {
        out.bulk("");
        return Ok(());
    };
    let offset = |index: i64| match usize::try_from(index) {
        Ok(from_start) => from_start,
        Err(_) => text.len().saturating_sub(index.unsigned_abs() as usize),
    };
    let end = text.len().min(offset(last) + 1);
    text.reply_range(offset(first).min(end)..end, out);
    Ok(())
}

pub fn append(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, suffix) = (&args[1], &args[2]);
    let len = keys.peek_string(key)?.len();
    keys.admit_edit(key, len + suffix.len())?;
    out.integer(write_at(keys, key, len, suffix)?);
    keys.notify(Class::STRING, "append", key);
    Ok(())
}

pub fn setrange(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let (key, patch) = (&args[1], &args[3]);
    let offset = usize::try_from(integer(&args[2])?);
    let offset = offset.map_err(|_| Error::fixed("ERR offset is out of range"))?;
    if patch.is_empty() {
        keys.refuse_if_full(key)?;
        out.integer(keys.peek_string(key)?.len());
    } else {
        keys.admit_edit(key, offset + patch.len())?;
        out.integer(write_at(keys, key, offset, patch)?);
        keys.notify(Class::STRING, "setrange", key);
    }
    Ok(())
}

/// Returns the string's new length.
fn write_at(keys: &mut Keyspace, key: &[u8], offset: usize, patch: &[u8]) -> Result<usize> {
    keys.edit_string(key, offset + patch.len(), |text| {
        text[offset..][..patch.len()].copy_from_slice(patch);
        text.len()
    })
}
