//! Dates and times as logs and spreadsheets write them.

use anyhow::{Context, Result, ensure};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::{Timestamp, civil::Time, tz::Offset};

use super::shown;

/// Which of two numbers is the day.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    DayFirst,
    MonthFirst,
}

const DATES: [(&str, Option<Order>); 17] = [
    ("%Y-%m-%d", None),
    ("%Y/%m/%d", None),
    ("%Y.%m.%d", None),
    ("%d %b %Y", None),
    ("%d %B %Y", None),
    ("%d-%b-%Y", None),
    ("%d/%b/%Y", None),
    ("%a, %d %b %Y", None),
    ("%b %d %Y", None),
    ("%b %d, %Y", None),
    ("%B %d, %Y", None),
    ("%d.%m.%Y", None),
    ("%d-%b-%y", None),
    ("%d/%m/%Y", Some(Order::DayFirst)),
    ("%d-%m-%Y", Some(Order::DayFirst)),
    ("%m/%d/%Y", Some(Order::MonthFirst)),
    ("%m-%d-%Y", Some(Order::MonthFirst)),
];
const TIMES: [&str; 8] = [
    " %H:%M:%S%.f",
    " %H:%M",
    " %I:%M:%S%.f %p",
    " %I:%M %p",
    ", %H:%M:%S%.f",
    ", %I:%M:%S%.f %p",
    ":%H:%M:%S",
    "",
];
const ZONES: [&str; 6] = ["", "Z", " UTC", " GMT", " %z", " %:z"];

/// Reads the dates of one column. A time without a zone is in UTC.
#[derive(Default)]
pub struct Dates {
    /// The format of the last date, which the next one most likely has too.
    format: Option<String>,
    /// Known once a day above 12 has shown it.
    order: Option<Order>,
}

impl Dates {
    /// Whether the cell is meant as a date, and not as a number.
    pub fn is_likely(cell: &[u8]) -> bool {
        let count = |mark| cell.iter().filter(|&&byte| byte == mark).count();
        cell.iter().any(|byte| b":/ ".contains(byte)) || count(b'-') > 1 || count(b'.') > 1
    }

    /// In Unix milliseconds.
    pub fn parse(&mut self, cell: &[u8]) -> Result<i64> {
        let known = self.format.as_ref().and_then(|format| read(format, cell));
        if let Some(ms) = known.or_else(|| read_iso(cell)) {
            return Ok(ms);
        }
        let is_possible = |order| self.order.zip(order).is_none_or(|(known, its)| known == its);
        let dates = DATES.iter().filter(|&&(date, order)| {
            is_possible(order) && BrokenDownTime::parse_prefix(date, cell).is_ok()
        });
        let mut readings = Vec::new();
        for &(date, order) in dates {
            let formats =
                TIMES.iter().flat_map(|time| ZONES.map(|zone| [date, time, zone].concat()));
            let mut read = formats.filter_map(|format| Some((read(&format, cell)?, format, order)));
            readings.extend(read.next());
        }
        let (ms, format, order) = readings.pop().with_context(|| {
            format!("the time {} is neither a number nor a date with its year in full", shown(cell))
        })?;
        ensure!(
            readings.iter().all(|other| other.0 == ms),
            "the time {} could have the day or the month first; write it like 2026-01-31 23:59:59",
            shown(cell)
        );
        if readings.is_empty() {
            (self.format, self.order) = (Some(format), order.or(self.order));
        }
        Ok(ms)
    }
}

/// Any form of ISO 8601.
fn read_iso(cell: &[u8]) -> Option<i64> {
    let text = str::from_utf8(cell).ok()?;
    let in_utc = |_| Offset::UTC.to_timestamp(text.parse()?);
    text.parse::<Timestamp>().or_else(in_utc).ok().map(Timestamp::as_millisecond)
}

fn read(format: &str, cell: &[u8]) -> Option<i64> {
    let parts = BrokenDownTime::parse(format, cell).ok()?;
    // `%Y` takes the 26 of 31/01/26 for the year 26.
    let date = parts.to_date().ok().filter(|date| date.year() >= 1970)?;
    let time = if parts.hour().is_some() { parts.to_time().ok()? } else { Time::midnight() };
    let offset = parts.offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(date.to_datetime(time)).ok()?.as_millisecond())
}
