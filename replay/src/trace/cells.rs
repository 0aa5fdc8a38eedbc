//! The values in a table's cells.

use std::ops::Range;

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::dates::Dates;
use super::shown;
use crate::Op;

/// Some 30,000 years: far from overflow, however times and TTLs are added up.
pub const MAX_MS: f64 = 1e15;
pub const SECOND_MS: f64 = 1000.0;

/// The operations of Redis, memcached, Meta's caches and storage traces.
pub fn op(cell: &[u8]) -> Result<Op> {
    const NAMES: [(Op, &[&str]); 4] = [
        (
            Op::Fetch,
            &[
                "get",
                "gets",
                "read",
                "r",
                "mget",
                "getex",
                "hget",
                "hgetall",
                "lookup",
                "get_lease",
            ],
        ),
        (
            Op::Write,
            &[
                "set",
                "write",
                "w",
                "put",
                "add",
                "replace",
                "cas",
                "append",
                "prepend",
                "incr",
                "decr",
                "setex",
                "psetex",
                "setnx",
                "mset",
                "hset",
                "insert",
                "update",
                "set_lease",
            ],
        ),
        (Op::Delete, &["del", "delete", "d", "unlink", "remove"]),
        (Op::Expire, &["expire", "touch"]),
    ];
    let is_named = |names: &[&str]| names.iter().any(|n| n.as_bytes().eq_ignore_ascii_case(cell));
    let found = NAMES.iter().find(|(_, names)| is_named(names)).map(|(op, _)| *op);
    found.with_context(|| format!("the operation {} is not get, set, del or expire", shown(cell)))
}

/// A whole number up to `most`. `what` names it in a refusal.
pub fn whole(cell: &[u8], what: &str, most: u32, decimal_comma: bool) -> Result<u32> {
    ensure!(!is_grouped(cell, b'.'), ambiguous(cell));
    let number = number(cell, decimal_comma)?;
    ensure!(
        number.fract() == 0.0 && (0.0..=f64::from(most)).contains(&number),
        "the {what} {} is not a whole number from 0 to {most}",
        shown(cell)
    );
    Ok(number as u32)
}

/// In milliseconds. Zero, and the negative numbers of Redis's `TTL`, are no TTL.
pub fn ttl(cell: &[u8], unit_ms: f64, decimal_comma: bool) -> Result<u64> {
    Ok((number(cell, decimal_comma)? * unit_ms).clamp(0.0, MAX_MS).ceil() as u64)
}

/// In milliseconds. A number without a unit is in seconds, unless it is a Unix time in a finer one.
pub fn time(
    cell: &[u8],
    unit_ms: Option<f64>,
    decimal_comma: bool,
    dates: &mut Dates,
) -> Result<u64> {
    let unit = |number: f64| match number {
        ..1e11 => SECOND_MS,
        ..1e14 => 1.0,
        ..1e17 => 1e-3,
        _ => 1e-6,
    };
    let ms = match Dates::is_likely(cell) {
        true => dates.parse(cell)? as f64,
        false => number(cell, decimal_comma).map(|it| it * unit_ms.unwrap_or(unit(it)))?,
    };
    ensure!((0.0..MAX_MS).contains(&ms), "the time {} is out of range", shown(cell));
    Ok(ms.round() as u64)
}

/// Refuses the first time of a column without a unit, if a spreadsheet may have meant days by it.
pub fn refuse_serial_date(cell: &[u8], decimal_comma: bool) -> Result<()> {
    /// The years 2010 to 2049.
    const SERIAL_DATES: Range<f64> = 40_179.0..54_789.0;
    ensure!(
        !number(cell, decimal_comma).is_ok_and(|number| SERIAL_DATES.contains(&number)),
        "the time {} could be seconds or a spreadsheet's count of days; call the column time_s, or \
         save it as dates like 2026-01-31 23:59:59",
        shown(cell)
    );
    Ok(())
}

/// In a table that commas delimit, a comma groups thousands. In any other it is a decimal mark.
fn number(cell: &[u8], decimal_comma: bool) -> Result<f64> {
    if let Some(whole) = proto::parse_i64(cell) {
        return Ok(whole as f64);
    }
    let text = String::from_utf8_lossy(cell).replace(['\u{a0}', '\u{202f}'], "");
    let whole_part = text.split('.').next().unwrap_or_default();
    let plain = match (decimal_comma, is_grouped(whole_part.as_bytes(), b',')) {
        (true, true) => return Err(ambiguous(cell)),
        (true, false) => text.replace(',', "."),
        (false, true) => text.replace(',', ""),
        (false, false) => text,
    };
    let number = plain.parse().ok().filter(|number: &f64| number.is_finite());
    number.with_context(|| format!("{} is not a plain number, such as 1234 or 1.5", shown(cell)))
}

/// Whether `mark` stands where thousands separators would.
fn is_grouped(digits: &[u8], mark: u8) -> bool {
    let mut groups = digits.split(|&byte| byte == mark);
    digits.contains(&mark)
        && groups
            .next()
            .is_some_and(|first| matches!(first, [b'1'..=b'9', rest @ ..] if rest.len() < 3))
        && groups.all(|group| group.len() == 3)
}

fn ambiguous(cell: &[u8]) -> Error {
    anyhow!("{} could be thousands or a fraction; save numbers without separators", shown(cell))
}
