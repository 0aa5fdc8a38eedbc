//! The screen: a heading, a row for each shard, and a pane about the selected row.

use std::time::Duration;

use ratatui::prelude::*;
use ratatui::widgets::{Row, Table, TableState};

use super::charts;
use super::columns::{COLUMNS, Cell, Column, room_for_names};
use super::history::History;
use super::listing::{Listing, Query, Topic};
use super::sample::Sample;
use super::style::{count, duration};
use crate::base::human_bytes;

const TEXT_WIDTH: u16 = 120;
/// The two lines of the heading, and the table's titles.
const LINES_ABOVE_ROWS: u16 = 3;

pub struct View {
    address: String,
    history: History,
    interval: Duration,
    /// Why the latest sample is out of date.
    failure: Option<String>,
    /// The latest answer to a [`query`](Self::query), though perhaps not to the present one.
    pub listing: Option<Listing>,
    /// What the pane lists. Without one it has charts.
    pub topic: Option<Topic>,
    pub rows: TableState,
}

impl View {
    pub fn new(
        address: String,
        history: History,
        interval: Duration,
        topic: Option<Topic>,
    ) -> Self {
        let rows = TableState::new().with_selected(0);
        Self { address, history, interval, failure: None, listing: None, topic, rows }
    }

    pub fn update(&mut self, sample: anyhow::Result<Sample>) {
        self.failure = sample.as_ref().err().map(|error| error.root_cause().to_string());
        match sample {
            Ok(sample) => self.history.add(sample),
            Err(_) => self.history.add_gap(),
        }
    }

    /// What the pane needs from the server.
    pub fn query(&self) -> Option<Query> {
        Some(Query { topic: self.topic?, shard: self.selected().checked_sub(1) })
    }

    /// Shows a listing, or the charts again if it is shown already.
    pub fn toggle(&mut self, topic: Topic) {
        self.topic = (self.topic != Some(topic)).then_some(topic);
    }

    /// The shards come before the charts, and a listing that was asked for comes before both.
    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let pane_height = match area.height.saturating_sub(self.table_height() + 1) {
            spare if self.topic.is_some() => spare.max(area.height / 2),
            spare @ charts::MIN_HEIGHT.. => spare,
            _ => 0,
        };
        let heights = [Constraint::Fill(1), Constraint::Length(pane_height), Constraint::Length(1)];
        let [table, pane, keys] = area.layout(&Layout::vertical(heights));
        self.draw_table(table, buffer);
        let row = self.selected();
        match self.current_listing() {
            Some(listing) => listing.draw(pane, buffer),
            None if self.topic.is_none() => charts::draw(&self.history, row, pane, buffer),
            None => {}
        }
        let subject = if row == 0 { "All".into() } else { format!("Shard {}", row - 1) };
        let scale = format!(", {:?} a column", self.interval);
        let scale = if self.topic.is_none() && pane_height > 0 { &scale } else { "" };
        format!(" {subject}{scale}   ↑↓ shard   h hot keys   b big keys   p prefixes   q quit")
            .dim()
            .render(keys, buffer);
    }

    /// The heading, the table and any listing, for a pipe or a file.
    pub fn print_out(&mut self) -> String {
        let heights = [self.table_height(), self.current_listing().map_or(0, Listing::height)];
        let width = TEXT_WIDTH + room_for_names(&self.history.latest.rows);
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, heights.iter().sum()));
        let [table, pane] = buffer.area.layout(&Layout::vertical(heights));
        self.draw_table(table, &mut buffer);
        if let Some(listing) = self.current_listing() {
            listing.draw(pane, &mut buffer);
        }
        text_of(&buffer)
    }

    fn selected(&self) -> usize {
        self.rows.selected().unwrap_or(0).min(self.history.latest.rows.len() - 1)
    }

    fn current_listing(&self) -> Option<&Listing> {
        self.listing.as_ref().filter(|listing| Some(listing.query) == self.query())
    }

    fn table_height(&self) -> u16 {
        LINES_ABOVE_ROWS + self.history.latest.rows.len().min(shard::MAX_SHARDS + 1) as u16
    }

    fn draw_table(&mut self, area: Rect, buffer: &mut Buffer) {
        let is_cut = area.height < self.table_height();
        let heights =
            [Constraint::Length(2), Constraint::Fill(1), Constraint::Length(is_cut.into())];
        let [heading, area, more] = area.layout(&Layout::vertical(heights));
        Text::from_iter([self.heading(), self.remarks()]).render(heading, buffer);
        let names = room_for_names(&self.history.latest.rows);
        let fits = |column: &&Column| column.shown_from <= area.width.saturating_sub(names);
        let mut columns: Vec<_> = COLUMNS.iter().filter(fits).cloned().collect();
        columns[0].width += names;
        let spare = area.width.saturating_sub(columns.iter().map(|of| of.width + 1).sum());
        let width = |column: &Column| if column.width == 0 { spare } else { column.width };
        let rows = self.history.latest.rows.iter().enumerate().map(|(row, figures)| {
            let rates = self.history.of(row).next().unwrap_or_default();
            Row::new(columns.iter().map(|column| {
                let cell = Cell { row, figures, rates, width: width(column).into() };
                (column.cell)(&cell).alignment(column.align)
            }))
        });
        let titles = columns.iter().map(|column| Line::from(column.title).alignment(column.align));
        let table = Table::new(rows, columns.iter().map(width))
            .header(Row::new(titles).cyan())
            .highlight_symbol("›")
            .row_highlight_style(Style::new().bold())
            .style(if self.failure.is_some() { Style::new().dim() } else { Style::new() });
        StatefulWidget::render(table, area, buffer, &mut self.rows);
        let shown = self.rows.offset() + usize::from(area.height.saturating_sub(1));
        let [above, below] =
            [self.rows.offset(), self.history.latest.rows.len().saturating_sub(shown)];
        // The first row is no shard.
        let hidden = [(above.saturating_sub(1), "above"), (below, "below")].into_iter();
        let hidden = hidden.filter(|(shards, _)| *shards > 0);
        let hidden = hidden.map(|(shards, side)| format!(" {shards} more {side}  "));
        hidden.collect::<String>().yellow().render(more, buffer);
    }

    /// Blank while no key is hot or compressed.
    fn remarks(&self) -> Line<'static> {
        let Sample { compressed_keys, compression_saved_bytes, compression_time, hottest, .. } =
            &self.history.latest;
        let compression = (*compressed_keys > 0).then(|| {
            let (keys, saved) =
                (count(*compressed_keys as f64), human_bytes(*compression_saved_bytes));
            format!(" compressed {keys} keys   saved {saved}   CPU spent {compression_time:.1?}")
        });
        let hottest = hottest.as_ref().map(|hottest| format!(" hottest {hottest}  "));
        hottest.into_iter().chain(compression).collect()
    }

    fn heading(&self) -> Line<'static> {
        let Sample { version, uptime_seconds, clients, resident_bytes, .. } = &self.history.latest;
        let state = match &self.failure {
            Some(failure) => format!("reconnecting: {failure}").red().bold(),
            None => {
                let (uptime, resident) = (duration(*uptime_seconds), human_bytes(*resident_bytes));
                format!("up {uptime}   clients {clients}   resident {resident}").into()
            }
        };
        let name = format!(" slotcache {version}").bold();
        Line::from_iter([name, format!("   {}   ", self.address).into(), state])
    }
}

fn text_of(buffer: &Buffer) -> String {
    let lines = buffer.content.chunks(buffer.area.width.max(1).into());
    let lines = lines.map(|cells| cells.iter().map(|cell| cell.symbol()).collect::<String>());
    lines.map(|line| line.trim_end().to_owned() + "\n").collect()
}

#[cfg(test)]
mod tests;
