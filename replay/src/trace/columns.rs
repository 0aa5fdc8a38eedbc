//! What a table's columns are: by their titles, or by the look of a table that has none.

use anyhow::{Result, bail};

use super::cells::{self, SECOND_MS};
use super::row::Row;
use super::shown;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Key,
    /// The length that the key had before it was made anonymous.
    KeySize,
    Op,
    /// How many times in a row the request was made.
    Count,
    Size,
    /// With its unit in milliseconds, if the header gives one.
    Time(Option<f64>),
    Ttl(Option<f64>),
    Ignored,
}

/// Time, key, key size, value size, client, operation, TTL.
pub const TWITTER: [Column; 7] = {
    use Column::*;
    [Time(Some(SECOND_MS)), Key, Ignored, Size, Ignored, Op, Ttl(None)]
};
pub const TIME_ID_SIZE: [Column; 3] = [Column::Time(None), Column::Key, Column::Size];

impl Column {
    /// Case, spaces and punctuation do not count, so `TTL (ms)` is `ttl_ms`.
    fn named(title: &[u8]) -> Self {
        let letters = title.iter().filter(|byte| byte.is_ascii_alphanumeric());
        let name: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        let unit_after = |stems: &[&str]| {
            stems.iter().find_map(|stem| match name.strip_prefix(stem)? {
                "" => Some(None),
                "s" | "sec" | "secs" | "seconds" => Some(Some(SECOND_MS)),
                "ms" | "millis" | "milliseconds" => Some(Some(1.0)),
                "us" | "micros" | "microseconds" => Some(Some(1e-3)),
                "ns" | "nanos" | "nanoseconds" => Some(Some(1e-6)),
                _ => None,
            })
        };
        match name.as_str() {
            "key" | "cachekey" | "keyname" | "keyid" | "objid" | "objectid" => Self::Key,
            "keysize" => Self::KeySize,
            "op" | "operation" | "command" | "cmd" => Self::Op,
            "opcount" => Self::Count,
            "size" | "bytes" | "sizebytes" | "valuesize" | "valuebytes" | "objsize" => Self::Size,
            _ => (unit_after(&["time", "timestamp", "ts", "datetime", "optime"]).map(Self::Time))
                .or(unit_after(&["ttl"]).map(Self::Ttl))
                .unwrap_or(Self::Ignored),
        }
    }
}

/// The columns that `titles` name, if one of them is the key. An `id` is that only for want of
/// another, and beside a column that is known.
pub fn titled(titles: &Row) -> Result<Option<Vec<Column>>> {
    let mut columns: Vec<_> = titles.cells().map(Column::named).collect();
    if !columns.contains(&Column::Key) {
        let id = titles.cells().position(|title| title.eq_ignore_ascii_case(b"id"));
        match id.filter(|_| columns.iter().any(|&column| column != Column::Ignored)) {
            Some(id) => columns[id] = Column::Key,
            None => return Ok(None),
        }
    }
    let mut seen = Vec::new();
    for (title, column) in titles.cells().zip(&columns).filter(|it| *it.1 != Column::Ignored) {
        if seen.contains(&std::mem::discriminant(column)) {
            bail!("the column {} repeats an earlier one; rename either", shown(title));
        }
        seen.push(std::mem::discriminant(column));
    }
    Ok(Some(columns))
}

pub fn is_twitter(line: &[u8]) -> bool {
    let mut row = Row::unquoted();
    row.feed(line);
    row.len() >= TWITTER.len()
        && proto::parse_i64(row.cell(0)).is_some()
        && cells::op(row.cell(row.len() - 2)).is_ok()
}

/// Whether each line is three whole numbers between spaces, of which only the first could be a time.
pub fn is_time_id_size(lines: &[Vec<u8>]) -> bool {
    let numbers = |line: &Vec<u8>| {
        let numbers =
            Row::of(line, b' ').cells().map(|it| str::from_utf8(it).ok()?.parse().ok()).collect();
        <[u64; 3]>::try_from(Option::<Vec<_>>::unwrap_or_default(numbers)).ok()
    };
    let rows: Option<Vec<_>> = lines.iter().map(numbers).collect();
    rows.is_some_and(|rows| rows.is_sorted_by_key(|row| row[0]))
}

/// Whether the line seems to have columns. A `|` is too common in keys to count, and so is a space,
/// unless it sets two numbers apart, or a number and two more words.
pub fn are_likely(line: &[u8]) -> bool {
    let words = || line.split(|&byte| byte == b' ').filter(|word| !word.is_empty());
    let is_number = |word: &&[u8]| word.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.');
    let numbers = words().filter(is_number).count();
    line.trim_ascii().iter().any(|byte| b",\t;".contains(byte))
        || (numbers > 0 && numbers + words().count() >= 4)
}
