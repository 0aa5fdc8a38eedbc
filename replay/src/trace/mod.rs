//! Trace files.
//!
//! `input` turns a file into lines, and its first few lines decide the format. That format's parser
//! makes an [`Event`] of what each line says.

mod cells;
mod columns;
mod dates;
mod input;
mod monitor;
mod row;
mod table;

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Seek};
use std::iter;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use strum::{Display, EnumString, VariantNames};

use self::input::Lines;
pub(crate) use self::input::decompressed;
use self::monitor::Monitor;
use self::table::Table;
use crate::{Chunk, Event, Source, Stream};

/// A header may come after a title, but within this many lines that are not blank.
const OPENING_LINES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    Keys,
    Csv,
    Twitter,
    Monitor,
}

pub struct TraceFile {
    name: String,
    file: File,
    /// The length of a regular file. Anything else can be read only once.
    len: Option<u64>,
    format: Option<Format>,
    titles: Option<String>,
    notes: RefCell<Vec<String>>,
}

enum Parser {
    Keys,
    Table(Box<Table>),
    Monitor(Box<Monitor>),
}

impl TraceFile {
    /// `-` is standard input. Without a `format`, the contents decide.
    pub fn new(path: &Path, format: Option<Format>) -> Result<Self> {
        let (name, file) = match path.to_str() {
            Some("-") => {
                ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
            }
            _ => (path.display().to_string(), File::open(path)),
        };
        let file = file.with_context(|| format!("cannot open {name}"))?;
        let metadata = file.metadata()?;
        let len = metadata.is_file().then_some(metadata.len());
        Ok(Self { name, file, len, format, titles: None, notes: RefCell::default() })
    }

    /// Gives a table that has no header its `titles`, separated by commas.
    pub fn with_titles(self, titles: Option<String>) -> Self {
        Self { titles, ..self }
    }

    /// The parser, and how many of the opening lines come before the first request.
    fn choose_parser(
        &self,
        opening: &[Vec<u8>],
        notes: &mut Vec<String>,
    ) -> Result<(Parser, usize)> {
        let table = |table: Table, skipped| Ok((Parser::Table(table.into()), skipped));
        if let Some(titles) = &self.titles {
            return table(Table::with_titles(titles, &opening[0])?, 0);
        }
        let may_be = |format| self.format.is_none_or(|given| given == format);
        let is = |format, looks_it| may_be(format) && (looks_it || self.format.is_some());
        if is(Format::Monitor, opening.iter().any(|line| monitor::is_command(line))) {
            return Ok((Parser::Monitor(Monitor::new().into()), 0));
        }
        if may_be(Format::Csv) {
            for (index, line) in opening.iter().enumerate() {
                if let Some(found) = Table::with_header(line, index == 0)? {
                    return table(found, index + 1);
                }
            }
            if columns::is_time_id_size(opening) {
                notes.push("read as time, key and size; --columns names others".into());
                return table(Table::new(&columns::TIME_ID_SIZE, b' '), 0);
            }
        }
        if is(Format::Twitter, columns::is_twitter(&opening[0])) {
            return table(Table::twitter(), 0);
        }
        let has_columns = opening.iter().rev().take(3).all(|line| columns::are_likely(line));
        ensure!(
            !is(Format::Csv, has_columns),
            "its lines have columns, but no header names a 'key'; name them, as in --columns \
             time,key,op,size,ttl, or give --format keys if each whole line is a key"
        );
        Ok((Parser::Keys, 0))
    }

    /// Reads the opening lines, and returns their events with what will read the rest.
    fn begin(&self, notes: &mut Vec<String>) -> Result<(Lines<'_>, Parser, Chunk<Event>)> {
        if self.len.is_some() {
            (&self.file).rewind()?;
        }
        let mut lines = Lines::new(&self.file)?;
        let (mut numbers, mut opening) = (Vec::new(), Vec::new());
        while opening.len() < OPENING_LINES
            && let Some((number, line)) = lines.next()?
        {
            if self.format.is_none() && line.contains(&0) {
                let first = opening.first().map_or(line, Vec::as_slice);
                ensure!(!shard::rdb::file::has_magic(first), "an RDB file goes after --snapshot");
                bail!(
                    "line {number}: found a NUL byte; a trace is text, plain or in gzip, xz or zstd"
                );
            }
            numbers.push(number);
            opening.push(line.to_vec());
        }
        ensure!(!opening.is_empty(), "there are no requests");
        let (mut parser, skipped) = self.choose_parser(&opening, notes)?;
        let mut chunk = Chunk::default();
        for (number, line) in iter::zip(numbers, opening).skip(skipped) {
            parser.parse(number, &line, &mut chunk)?;
        }
        Ok((lines, parser, chunk))
    }
}

impl Source for TraceFile {
    fn open(&self) -> Result<Stream<'_>> {
        let mut notes = Vec::new();
        let (mut lines, mut parser, mut chunk) =
            self.begin(&mut notes).context(self.name.clone())?;
        let mut has_requests = false;
        let mut next_chunk = move || {
            while !chunk.is_full()
                && let Some((number, line)) = lines.next()?
            {
                match parser.parse(number, line, &mut chunk) {
                    // A capture ends by being interrupted.
                    Err(_) if lines.was_cut_off() && matches!(parser, Parser::Monitor(_)) => {
                        notes.push(format!("line {number} is cut off, and was left out"));
                    }
                    parsed => parsed?,
                }
            }
            if !chunk.is_empty() {
                has_requests = true;
                return Ok(Some(std::mem::take(&mut chunk)));
            }
            notes.extend(parser.finish()?);
            ensure!(has_requests, "there are no requests");
            self.notes.replace(notes.iter().map(|note| format!("{}: {note}", self.name)).collect());
            Ok(None)
        };
        let chunks =
            iter::from_fn(move || next_chunk().with_context(|| self.name.clone()).transpose());
        Ok(Box::new(chunks.fuse()))
    }

    fn progress(&self) -> Option<f64> {
        Some((&self.file).stream_position().ok()? as f64 / self.len? as f64)
    }

    fn is_pipe(&self) -> bool {
        self.len.is_none()
    }

    /// Copies a pipe to a temporary file.
    fn make_repeatable(&mut self) -> Result<()> {
        if self.is_pipe() {
            let mut copy = tempfile::tempfile().context("cannot create a temporary file")?;
            let len = io::copy(&mut self.file, &mut copy)
                .with_context(|| format!("cannot copy {} to a temporary file", self.name))?;
            (self.file, self.len) = (copy, Some(len));
        }
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        self.notes.borrow().clone()
    }
}

impl Parser {
    #[inline]
    fn parse(&mut self, number: u64, line: &[u8], out: &mut Chunk<Event>) -> Result<()> {
        match self {
            Self::Keys => {
                out.push(line.trim_ascii(), Event::FETCH, 0);
                Ok(())
            }
            Self::Table(table) => table.parse(number, line, out),
            Self::Monitor(monitor) => monitor.parse(line, out),
        }
        .with_context(|| format!("line {number}"))
    }

    /// Checks that the file ended whole, and says what was left out of it.
    fn finish(&self) -> Result<Option<String>> {
        Ok(match self {
            Self::Keys => None,
            Self::Table(table) => {
                table.finish()?;
                let titles = &table.ignored_titles;
                (!titles.is_empty()).then(|| format!("ignored columns: {}", titles.join(", ")))
            }
            Self::Monitor(monitor) => (monitor.skipped > 0)
                .then(|| format!("commands skipped, as they use no value: {}", monitor.skipped)),
        })
    }
}

/// The start of some text from a trace, fit for a message.
pub(crate) fn shown(text: &[u8]) -> String {
    const MAX_BYTES: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]);
    format!("'{}{}'", start.escape_debug(), if text.len() > MAX_BYTES { "..." } else { "" })
}
