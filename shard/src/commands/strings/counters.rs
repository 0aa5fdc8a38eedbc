//! Strings as numbers.

use proto::{Args, Reply};

use crate::command::{Error, Result};
use crate::commands::long_double::LongDouble;
use crate::commands::parse::integer;
use crate::observe::Class;
use crate::{Deadline, Keyspace};

const MAX_INTEGER_BYTES: usize = "-9223372036854775808".len();

#[inline]
pub fn add(keys: &mut Keyspace, key: &[u8], increment: i64, out: &mut Reply) -> Result {
    keys.admit(key, MAX_INTEGER_BYTES)?;
    let digits = &mut itoa::Buffer::new();
    keys.replace_string(key, |old| {
        let sum = old.map_or(Ok(0), |text| integer(&text))?.checked_add(increment);
        let sum = sum.ok_or(Error::OVERFLOW)?;
        out.integer(sum);
        Ok(itoa::Buffer::format(digits, sum).as_bytes().into())
    })?;
    keys.notify(Class::STRING, "incrby", key);
    Ok(())
}

pub fn incrby(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    add(keys, &args[1], integer(&args[2])?, out)
}

pub fn decrby(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let increment = integer(&args[2])?.checked_neg();
    add(keys, &args[1], increment.ok_or(Error::fixed("ERR decrement would overflow"))?, out)
}

pub fn incrbyfloat(keys: &mut Keyspace, args: Args, out: &mut Reply) -> Result {
    let float = |text: &[u8]| LongDouble::parse(text).ok_or(Error::NOT_FLOAT);
    keys.admit(&args[1], LongDouble::MAX_TEXT_BYTES)?;
    let sum = &mut String::new();
    keys.replace_string(&args[1], |old| {
        let old = old.map_or(Ok(LongDouble::ZERO), |text| float(&text))?;
        *sum = old.plus(float(&args[2])?)?.to_string();
        Ok(sum.as_bytes().to_vec().into())
    })?;
    out.bulk(&sum);
    keys.record_set(&args[1], sum.as_bytes(), Deadline::Keep);
    keys.notify(Class::STRING, "incrbyfloat", &args[1]);
    Ok(())
}
