//! Traces with columns.

use anyhow::{Context, Result, ensure};

use super::cells::{self, SECOND_MS};
use super::columns::{self, Column};
use super::dates::Dates;
use super::input::MAX_LINE_BYTES;
use super::row::Row;
use super::shown;
use crate::{Chunk, Event, MAX_VALUE_BYTES, Op};

/// In the order in which they are tried.
const DELIMITERS: &[u8] = b",\t;| ";
const MAX_KEY_SIZE: u32 = 64 << 10;
const MAX_COUNT: u32 = 1 << 24;

pub struct Table {
    columns: Vec<Column>,
    /// Empty if the file has none.
    header: Vec<u8>,
    pub ignored_titles: Vec<String>,
    /// Twitter's keys are not quoted, and some contain commas.
    is_twitter: bool,
    decimal_comma: bool,
    /// Whether the table may be a spreadsheet's, and has shown no time yet.
    may_count_days: bool,
    dates: Dates,
    row: Row,
    /// The line on which `row` starts.
    row_line: u64,
    key: Vec<u8>,
}

impl Table {
    pub fn new(columns: &[Column], delimiter: u8) -> Self {
        Self {
            columns: columns.to_vec(),
            header: Vec::new(),
            ignored_titles: Vec::new(),
            is_twitter: false,
            decimal_comma: delimiter != b',',
            may_count_days: delimiter != b' ',
            dates: Dates::default(),
            row: Row::new(delimiter),
            row_line: 0,
            key: Vec::new(),
        }
    }

    pub fn twitter() -> Self {
        Self { is_twitter: true, row: Row::unquoted(), ..Self::new(&columns::TWITTER, b',') }
    }

    /// The table that `line` is the header of, if it is one. A lone `key` is a header only if it
    /// comes `first`, since further down it is a key.
    pub fn with_header(line: &[u8], first: bool) -> Result<Option<Self>> {
        for &delimiter in DELIMITERS {
            // Spaces may be part of the titles that another delimiter sets apart.
            if delimiter == b' ' && line.iter().any(|byte| b",;".contains(byte)) {
                continue;
            }
            let titles = Row::of(line, delimiter);
            let Some(columns) = columns::titled(&titles)? else { continue };
            let known = columns.iter().filter(|&&column| column != Column::Ignored).count();
            // A sentence, or a key with spaces, may have the word `key` in it.
            if (columns.len() == 1 && !first) || (delimiter == b' ' && 2 * known <= columns.len()) {
                continue;
            }
            let ignored = titles.cells().zip(&columns).filter(|it| *it.1 == Column::Ignored);
            let ignored_titles =
                ignored.filter(|it| !it.0.is_empty()).map(|it| shown(it.0)).collect();
            let header = line.to_vec();
            return Ok(Some(Self { header, ignored_titles, ..Self::new(&columns, delimiter) }));
        }
        Ok(None)
    }

    /// A table without a header, whose `titles` the user has given and which starts with `line`.
    pub fn with_titles(titles: &str, line: &[u8]) -> Result<Self> {
        let columns = columns::titled(&Row::of(titles.as_bytes(), b','))?;
        let columns = columns.context("--columns names no 'key'")?;
        let fits = |delimiter: &&u8| Row::of(line, **delimiter).len() >= columns.len();
        let delimiter = DELIMITERS.iter().find(fits).with_context(|| {
            format!(
                "{} does not have the {} columns that --columns names",
                shown(line),
                columns.len()
            )
        })?;
        Ok(Self::new(&columns, *delimiter))
    }

    pub fn parse(&mut self, number: u64, line: &[u8], out: &mut Chunk<Event>) -> Result<()> {
        if self.row.complete {
            // Joined files repeat their header.
            if line == self.header {
                return Ok(());
            }
            self.row_line = number;
        }
        self.row.feed(line);
        if !self.row.complete {
            return if self.row.bytes() > MAX_LINE_BYTES { self.finish() } else { Ok(()) };
        }
        if self.row.cells().any(|cell| !cell.is_empty()) {
            let event = self.event()?;
            out.push(&self.key, event, 0);
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        ensure!(self.row.complete, "the quote on line {} is never closed", self.row_line);
        Ok(())
    }

    /// It leaves the event's key in `self.key`.
    fn event(&mut self) -> Result<Event> {
        let (row, comma) = (&self.row, self.decimal_comma);
        let (found, expected) = (row.len(), self.columns.len());
        let fits = match self.is_twitter {
            true => found >= expected,
            false => row.cells().skip(expected).all(<[u8]>::is_empty),
        };
        ensure!(fits, "found {found} fields where {expected} are expected");
        let surplus = if self.is_twitter { found - expected } else { 0 };
        let (mut event, mut key, mut key_size) = (Event::FETCH, &[][..], 0);
        for (index, column) in self.columns.iter().enumerate().take(found) {
            let cell = row.cell(if index > 1 { index + surplus } else { index });
            match *column {
                Column::Key => key = row.joined(index, index + surplus),
                Column::Ignored => {}
                _ if cell.is_empty() => {}
                Column::KeySize => key_size = cells::whole(cell, "key size", MAX_KEY_SIZE, comma)?,
                Column::Op => event.op = cells::op(cell)?,
                Column::Count => event.count = cells::whole(cell, "count", MAX_COUNT, comma)?,
                Column::Size => {
                    event.value_bytes = Some(cells::whole(cell, "size", MAX_VALUE_BYTES, comma)?);
                }
                Column::Time(unit) => {
                    if std::mem::take(&mut self.may_count_days) && unit.is_none() {
                        cells::refuse_serial_date(cell, comma)?;
                    }
                    event.time_ms = Some(cells::time(cell, unit, comma, &mut self.dates)?);
                }
                Column::Ttl(unit) => {
                    event.ttl_ms = Some(cells::ttl(cell, unit.unwrap_or(SECOND_MS), comma)?);
                }
            }
        }
        ensure!(!key.is_empty(), "the key is missing");
        // A spreadsheet's row of totals would otherwise count as that many reads.
        let is_blank = |column| {
            self.columns.iter().zip(row.cells()).any(|it| *it.0 == column && it.1.is_empty())
        };
        ensure!(event.count == 1 || !is_blank(Column::Op), "there is a count, but no operation");
        self.key.clear();
        self.key.extend_from_slice(key);
        // No cell ends in a space, so padding cannot make two keys alike.
        self.key.resize(key.len().max(key_size as usize), b' ');
        if event.op != Op::Write {
            // Traces put zeros where a request carries no size or TTL.
            event.value_bytes = event.value_bytes.filter(|&bytes| bytes > 0);
            event.ttl_ms = event.ttl_ms.filter(|&ms| ms > 0 || event.op == Op::Expire);
        }
        Ok(event)
    }
}
