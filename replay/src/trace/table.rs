//! Traces with columns: CSV or TSV with a header, and Twitter's cache traces.

use anyhow::{Result, bail, ensure};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::cells::{self, SECOND_MS};
use super::input::MAX_LINE_BYTES;
use super::recorder::{Event, Recorder};
use super::shown;
use crate::Op;

const DELIMITERS: &[u8] = b",\t;|";

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Key,
    Op,
    Size,
    /// With its unit in milliseconds, if the header gives one.
    Time(Option<f64>),
    Ttl(Option<f64>),
    Ignored,
}

/// Time, key, key size, value size, client, operation, TTL.
const TWITTER_COLUMNS: [Column; 7] = {
    use Column::*;
    [Time(Some(SECOND_MS)), Key, Ignored, Size, Ignored, Op, Ttl(None)]
};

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
            "op" | "operation" | "command" | "cmd" => Self::Op,
            "size" | "bytes" | "sizebytes" | "valuesize" | "valuebytes" | "objsize" => Self::Size,
            _ => (unit_after(&["time", "timestamp", "ts", "datetime"]).map(Self::Time))
                .or(unit_after(&["ttl"]).map(Self::Ttl))
                .unwrap_or(Self::Ignored),
        }
    }
}

/// One row, split into cells. A quoted cell may go on over several lines.
struct Row {
    reader: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How much of `bytes` and `ends` is in use.
    used: (usize, usize),
    complete: bool,
}

impl Row {
    fn new(delimiter: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self { reader, bytes: vec![0; 256], ends: vec![0; 16], used: (0, 0), complete: true }
    }

    fn of(line: &[u8], delimiter: u8) -> Self {
        let mut row = Self::new(delimiter);
        row.feed(line);
        row
    }

    fn feed(&mut self, line: &[u8]) {
        if std::mem::take(&mut self.complete) {
            self.used = (0, 0);
        }
        for mut input in [line, b"\n"] {
            while !input.is_empty() {
                let (bytes, ends) = (&mut self.bytes[self.used.0..], &mut self.ends[self.used.1..]);
                let (result, read, written, ended) = self.reader.read_record(input, bytes, ends);
                input = &input[read..];
                self.used = (self.used.0 + written, self.used.1 + ended);
                match result {
                    ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                    ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                    ReadRecordResult::Record => self.complete = true,
                    ReadRecordResult::InputEmpty | ReadRecordResult::End => {}
                }
            }
        }
    }

    fn len(&self) -> usize {
        self.used.1
    }

    fn cell(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.bytes[start..self.ends[index]].trim_ascii()
    }

    fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.cell(index))
    }
}

pub struct Table {
    columns: Vec<Column>,
    /// Empty for Twitter's format.
    header: Vec<u8>,
    decimal_comma: bool,
    row: Row,
    /// The line on which `row` starts.
    row_line: u64,
}

impl Table {
    /// The table that `line` is the header of, if it is one. A lone `key` is a header only if it
    /// comes `first`, since further down it is a key.
    pub fn with_header(line: &[u8], first: bool, recorder: &mut Recorder) -> Result<Option<Self>> {
        for &delimiter in DELIMITERS {
            let row = Row::of(line, delimiter);
            let columns: Vec<_> = row.cells().map(Column::named).collect();
            if !columns.contains(&Column::Key) || (columns.len() == 1 && !first) {
                continue;
            }
            let mut seen = Vec::new();
            for (title, column) in row.cells().zip(&columns) {
                let kind = std::mem::discriminant(column);
                match column {
                    Column::Ignored if title.is_empty() => {}
                    Column::Ignored => recorder.ignored_columns.push(shown(title)),
                    _ if seen.contains(&kind) => {
                        bail!("the column {} repeats an earlier one; rename either", shown(title))
                    }
                    _ => seen.push(kind),
                }
            }
            let (header, decimal_comma) = (line.to_vec(), delimiter != b',');
            let row = Row::new(delimiter);
            return Ok(Some(Self { columns, header, decimal_comma, row, row_line: 0 }));
        }
        Ok(None)
    }

    pub fn twitter() -> Self {
        let (columns, row) = (TWITTER_COLUMNS.to_vec(), twitter_row());
        Self { columns, header: Vec::new(), decimal_comma: false, row, row_line: 0 }
    }

    pub fn parse(&mut self, number: u64, line: &[u8], recorder: &mut Recorder) -> Result<()> {
        if self.row.complete {
            // Joined files repeat their header.
            if line == self.header {
                return Ok(());
            }
            self.row_line = number;
        }
        self.row.feed(line);
        if !self.row.complete {
            return if self.row.used.0 > MAX_LINE_BYTES { self.finish() } else { Ok(()) };
        }
        if self.row.cells().any(|cell| !cell.is_empty()) {
            recorder.record(self.event()?);
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        ensure!(self.row.complete, "the quote on line {} is never closed", self.row_line);
        Ok(())
    }

    fn event(&self) -> Result<Event<'_>> {
        let (row, is_twitter) = (&self.row, self.header.is_empty());
        let (found, expected) = (row.len(), self.columns.len());
        let fits = match is_twitter {
            true => found >= expected,
            false => row.cells().skip(expected).all(<[u8]>::is_empty),
        };
        ensure!(fits, "found {found} fields where {expected} are expected");
        // Twitter's keys are not quoted, and some contain commas.
        let surplus = if is_twitter { found - expected } else { 0 };
        let mut event = Event::read(&[]);
        for (index, column) in self.columns.iter().enumerate().take(found) {
            let cell = row.cell(if index > 1 { index + surplus } else { index });
            let comma = self.decimal_comma;
            match *column {
                Column::Key if surplus > 0 => {
                    event.key = &row.bytes[row.ends[0]..row.ends[1 + surplus]];
                }
                Column::Key => event.key = cell,
                Column::Ignored => {}
                _ if cell.is_empty() => {}
                Column::Op => event.op = cells::op(cell)?,
                Column::Size => event.value_bytes = Some(cells::size(cell, comma)?),
                Column::Time(unit) => event.time_ms = Some(cells::time(cell, unit, comma)?),
                Column::Ttl(unit) => {
                    event.ttl_ms = Some(cells::ttl(cell, unit.unwrap_or(SECOND_MS), comma)?);
                }
            }
        }
        ensure!(!event.key.is_empty(), "the key is missing");
        if event.op != Op::Write {
            // Traces put zeros where a request carries no size or TTL.
            event.value_bytes = event.value_bytes.filter(|&bytes| bytes > 0);
            event.ttl_ms = event.ttl_ms.filter(|&ms| ms > 0 || event.op == Op::Expire);
        }
        Ok(event)
    }
}

fn twitter_row() -> Row {
    Row { reader: ReaderBuilder::new().quoting(false).build(), ..Row::new(b',') }
}

pub fn is_twitter(line: &[u8]) -> bool {
    let mut row = twitter_row();
    row.feed(line);
    row.len() >= TWITTER_COLUMNS.len()
        && proto::parse_i64(row.cell(0)).is_some()
        && cells::op(row.cell(row.len() - 2)).is_ok()
}

/// Whether the line seems to have columns. A `|` is too common in keys to count.
pub fn has_delimiter(line: &[u8]) -> bool {
    line.trim_ascii().iter().any(|byte| b",\t;".contains(byte))
}
