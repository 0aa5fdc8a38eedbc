//! Markdown tables, printed a row at a time so that a long run shows its progress.

use std::io::{self, Write};

use anyhow::Result;

pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Prints the heading. Each column is a title and the width to pad its cells to.
    pub fn begin(heading: &str, columns: &[(&str, usize)]) -> Result<Self> {
        writeln!(io::stdout(), "\n{heading}\n")?;
        let widths = columns.iter().map(|(title, width)| title.chars().count().max(*width));
        let table = Self { widths: widths.collect() };
        table.row(columns.iter().map(|(title, _)| title.to_string()))?;
        table.row(table.widths.iter().map(|&width| "-".repeat(width)))?;
        Ok(table)
    }

    pub fn row(&self, cells: impl IntoIterator<Item = String>) -> Result<()> {
        let mut out = io::stdout().lock();
        for (cell, width) in cells.into_iter().zip(&self.widths) {
            write!(out, "| {cell:width$} ")?;
        }
        Ok(writeln!(out, "|")?)
    }

    /// A row for a case that could not be measured. The reason goes to standard error.
    pub fn failure(&self, name: &str, error: &anyhow::Error) -> Result<()> {
        eprintln!("{name}: {error:#}");
        let blanks = vec![String::new(); self.widths.len() - 2];
        self.row([name.to_owned()].into_iter().chain(blanks).chain(["FAILED".to_owned()]))
    }
}

pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}
