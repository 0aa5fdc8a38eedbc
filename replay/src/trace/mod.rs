//! Trace files.
//!
//! `input` turns a file into lines, and its first few lines decide the format. That format's parser
//! makes an [`Event`] of what each line says, and `recorder` fills in what it leaves unsaid.

mod cells;
mod input;
mod monitor;
mod recorder;
mod table;

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Seek};
use std::iter;
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use strum::{Display, EnumString, VariantNames};

use self::input::Lines;
use self::monitor::Monitor;
use self::recorder::{Event, Recorder};
use self::table::Table;
use crate::{Defaults, Source, Stream};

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
    defaults: Defaults,
    notes: RefCell<Vec<String>>,
}

enum Parser {
    Keys,
    Table(Box<Table>),
    Monitor(Monitor),
}

impl TraceFile {
    /// `-` is standard input. Without a `format`, the contents decide.
    pub fn new(path: &Path, format: Option<Format>, defaults: Defaults) -> Result<Self> {
        let (name, file) = match path.to_str() {
            Some("-") => {
                ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
            }
            _ => (path.display().to_string(), File::open(path)),
        };
        let file = file.with_context(|| format!("cannot open {name}"))?;
        let metadata = file.metadata()?;
        let len = metadata.is_file().then_some(metadata.len());
        Ok(Self { name, file, len, format, defaults, notes: RefCell::default() })
    }

    /// Copies a pipe to a temporary file, so that it can be read more than once.
    pub fn make_repeatable(&mut self) -> Result<()> {
        if self.len.is_none() {
            let mut copy = tempfile::tempfile().context("cannot create a temporary file")?;
            let len = io::copy(&mut self.file, &mut copy)
                .with_context(|| format!("cannot copy {} to a temporary file", self.name))?;
            (self.file, self.len) = (copy, Some(len));
        }
        Ok(())
    }

    /// The parser, and how many of the opening lines come before the first request.
    fn choose_parser(
        &self,
        opening: &[Vec<u8>],
        recorder: &mut Recorder,
    ) -> Result<(Parser, usize)> {
        let may_be = |format| self.format.is_none_or(|given| given == format);
        let is = |format, looks_it| may_be(format) && (looks_it || self.format.is_some());
        if is(Format::Monitor, opening.iter().any(|line| monitor::is_command(line))) {
            return Ok((Parser::Monitor(Monitor::new()), 0));
        }
        if may_be(Format::Csv) {
            for (index, line) in opening.iter().enumerate() {
                if let Some(table) = Table::with_header(line, index == 0, recorder)? {
                    return Ok((Parser::Table(table.into()), index + 1));
                }
            }
        }
        if is(Format::Twitter, table::is_twitter(&opening[0])) {
            return Ok((Parser::Table(Table::twitter().into()), 0));
        }
        let has_columns = opening.iter().rev().take(3).all(|line| table::has_delimiter(line));
        ensure!(
            !is(Format::Csv, has_columns),
            "no header names a 'key' column; add one such as 'time,key,op,size,ttl', or give \
             --format keys if each whole line is a key"
        );
        Ok((Parser::Keys, 0))
    }

    /// Reads the opening lines.
    fn begin(&self) -> Result<(Lines<'_>, Parser, Recorder)> {
        if self.len.is_some() {
            (&self.file).rewind()?;
        }
        let mut lines = Lines::new(&self.file)?;
        let (mut numbers, mut opening) = (Vec::new(), Vec::new());
        while opening.len() < OPENING_LINES
            && let Some((number, line)) = lines.next()?
        {
            ensure!(
                self.format.is_some() || !line.contains(&0),
                "line {number}: found a NUL byte; a trace is text, plain or in gzip, xz or zstd"
            );
            numbers.push(number);
            opening.push(line.to_vec());
        }
        ensure!(!opening.is_empty(), "there are no requests");
        let mut recorder = Recorder::new(self.defaults);
        let (mut parser, skipped) = self.choose_parser(&opening, &mut recorder)?;
        for (number, line) in iter::zip(numbers, opening).skip(skipped) {
            parser.parse(number, &line, &mut recorder)?;
        }
        Ok((lines, parser, recorder))
    }
}

impl Source for TraceFile {
    fn open<'a>(&'a self, progress: &'a dyn Fn(Option<f64>)) -> Result<Stream<'a>> {
        let (mut lines, mut parser, mut recorder) = self.begin().context(self.name.clone())?;
        let mut next_chunk = move || {
            while !recorder.chunk.is_full()
                && let Some((number, line)) = lines.next()?
            {
                parser.parse(number, line, &mut recorder)?;
            }
            let position = self.len.zip((&self.file).stream_position().ok());
            progress(position.map(|(len, position)| position as f64 / len as f64));
            if !recorder.chunk.is_empty() {
                return Ok(Some(std::mem::take(&mut recorder.chunk)));
            }
            if let Parser::Table(table) = &parser {
                table.finish()?;
            }
            ensure!(recorder.requests() > 0, "there are no requests");
            self.notes.replace(recorder.notes());
            Ok(None)
        };
        Ok(Box::new(iter::from_fn(move || {
            next_chunk().with_context(|| self.name.clone()).transpose()
        })))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.borrow().clone()
    }
}

impl Parser {
    #[inline]
    fn parse(&mut self, number: u64, line: &[u8], recorder: &mut Recorder) -> Result<()> {
        match self {
            Self::Keys => {
                recorder.record(Event::read(line.trim_ascii()));
                Ok(())
            }
            Self::Table(table) => table.parse(number, line, recorder),
            Self::Monitor(monitor) => monitor.parse(line, recorder),
        }
        .with_context(|| format!("line {number}"))
    }
}

/// The start of some text from a trace, fit for a message.
fn shown(text: &[u8]) -> String {
    const MAX_BYTES: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES)]);
    format!("'{}{}'", start.escape_debug(), if text.len() > MAX_BYTES { "..." } else { "" })
}
