//! Splitting lines into cells.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// One row, split into cells. A quoted cell may go on over several lines.
pub struct Row {
    reader: Reader,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// How much of `bytes` and `ends` is in use.
    used: (usize, usize),
    pub complete: bool,
    /// Runs of spaces delimit, and `squeezed` is the line with each run cut to one.
    is_spaced: bool,
    squeezed: Vec<u8>,
}

impl Row {
    pub fn new(delimiter: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(delimiter).build();
        Self {
            reader,
            bytes: vec![0; 256],
            ends: vec![0; 16],
            used: (0, 0),
            complete: true,
            is_spaced: delimiter == b' ',
            squeezed: Vec::new(),
        }
    }

    /// A row in which commas delimit, and quotes are plain text.
    pub fn unquoted() -> Self {
        Self { reader: ReaderBuilder::new().quoting(false).build(), ..Self::new(b',') }
    }

    pub fn of(line: &[u8], delimiter: u8) -> Self {
        let mut row = Self::new(delimiter);
        row.feed(line);
        row
    }

    pub fn feed(&mut self, line: &[u8]) {
        if std::mem::take(&mut self.complete) {
            self.used = (0, 0);
        }
        if self.is_spaced {
            self.squeezed.clear();
            self.squeezed
                .extend(line.trim_ascii().iter().map(|&it| if it == b'\t' { b' ' } else { it }));
            self.squeezed.dedup_by(|a, b| (*a, *b) == (b' ', b' '));
        }
        for mut input in [if self.is_spaced { &self.squeezed } else { line }, b"\n"] {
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

    pub fn len(&self) -> usize {
        self.used.1
    }

    pub fn bytes(&self) -> usize {
        self.used.0
    }

    pub fn cell(&self, index: usize) -> &[u8] {
        self.joined(index, index)
    }

    /// Several cells as one, without their delimiters.
    pub fn joined(&self, first: usize, last: usize) -> &[u8] {
        let start = first.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.bytes[start..self.ends[last]].trim_ascii()
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.cell(index))
    }
}
