//! The columns of the table of shards.

use ratatui::prelude::*;
use shard::Victims;

use super::history::Rates;
use super::sample::{Figures, Outlook};
use super::style::count;
use crate::base::{human_bytes, percent};

const MAX_NAME_WIDTH: usize = 12;
const MEMORY_WARNING: f64 = 0.8;
const HIT_RATIO_WARNING: f64 = 0.85;

#[derive(Clone)]
pub struct Column {
    pub title: &'static str,
    pub width: u16,
    /// It is left out of a narrower terminal.
    pub shown_from: u16,
    pub align: Alignment,
    pub cell: fn(&Cell) -> Line<'static>,
}

/// What a cell is drawn from.
pub struct Cell<'a> {
    pub row: usize,
    pub figures: &'a Figures,
    pub rates: Rates,
    pub width: usize,
}

impl Column {
    const fn right(title: &'static str, width: u16, cell: fn(&Cell) -> Line<'static>) -> Self {
        Self { title, width, shown_from: 0, align: Alignment::Right, cell }
    }

    const fn left(self) -> Self {
        Self { align: Alignment::Left, ..self }
    }

    const fn from(self, shown_from: u16) -> Self {
        Self { shown_from, ..self }
    }
}

/// The column of width 0 takes the room that the others leave.
pub const COLUMNS: &[Column] = &[
    Column::right("SHARD", 5, row_name),
    Column::right("POLICY", 17, policy).left(),
    Column::right("MEMORY", 0, memory_bar).left(),
    Column::right("USED", 8, |cell| human_bytes(cell.figures.used_bytes).into()),
    Column::right("LIMIT", 8, limit).from(96),
    Column::right("KEYS", 6, |cell| count(cell.figures.keys as f64).into()).from(88),
    Column::right("HITS", 6, hit_ratio),
    Column::right("AT ½/2x", 9, forecast).from(117),
    Column::right("CMD/s", 6, |cell| count(cell.rates.commands).into()),
    Column::right("EVICT/s", 7, |cell| notable(cell.rates.evictions, Color::Yellow)),
    Column::right("EXPIRE/s", 8, |cell| notable(cell.rates.expiries, Color::Reset)),
    Column::right("OOM/s", 6, |cell| notable(cell.rates.refusals, Color::Red)),
    Column::right("LOAD", 5, load).from(105),
];

/// How much wider the first column must be for the shards' names.
pub fn room_for_names(rows: &[Figures]) -> u16 {
    let lengths = rows.iter().filter_map(|row| row.name.as_ref()).map(|name| name.len());
    lengths.max().map_or(0, |longest| longest.min(MAX_NAME_WIDTH) as u16)
}

fn row_name(cell: &Cell) -> Line<'static> {
    match (cell.row.checked_sub(1), &cell.figures.name) {
        (None, _) => "all".into(),
        (Some(shard), None) => shard.to_string().into(),
        (Some(shard), Some(name)) => format!("{name:.MAX_NAME_WIDTH$} {shard}").into(),
    }
}

fn policy(cell: &Cell) -> Line<'static> {
    cell.figures.policy.map_or("mixed".into(), |policy| policy.to_string().into())
}

fn limit(cell: &Cell) -> Line<'static> {
    match cell.figures.limit_bytes {
        0 => "none".dim().into(),
        bytes => human_bytes(bytes).into(),
    }
}

/// A full shard is in trouble only if it may not evict every key.
fn memory_bar(Cell { figures, width, .. }: &Cell) -> Line<'static> {
    if figures.limit_bytes == 0 {
        return "no limit".dim().into();
    }
    let share = figures.used_bytes as f64 / figures.limit_bytes as f64;
    let can_refuse = figures.policy.is_some_and(|policy| policy.victims() != Victims::All);
    let color = if can_refuse && share > MEMORY_WARNING { Color::Red } else { Color::Green };
    let label = format!(" {:>3.0}%", 100.0 * share);
    let length = width.saturating_sub(label.len());
    let filled = (share.min(1.0) * length as f64).round() as usize;
    let (full, empty) = ("■".repeat(filled), "·".repeat(length - filled));
    Line::from_iter([full.fg(color), empty.dark_gray(), label.into()])
}

fn hit_ratio(cell: &Cell) -> Line<'static> {
    match cell.rates.hit_ratio {
        Some(ratio) if ratio < HIT_RATIO_WARNING => percent(ratio).yellow().into(),
        Some(ratio) => percent(ratio).into(),
        None => "-".dim().into(),
    }
}

/// The points of hit ratio that half the limit would lose, and twice the limit gain. The forecast
/// covers a longer time than the hit ratio beside it, so its own ratios would not compare with that.
fn forecast(cell: &Cell) -> Line<'static> {
    match cell.figures.forecast {
        Some(Outlook::Ready { half, present, twice }) => {
            let [loss, gain] = [present - half, twice - present].map(|it| 100.0 * it.max(0.0));
            format!("-{loss:.0}/+{gain:.0}").into()
        }
        Some(Outlook::WarmingUp) => "warming".dim().into(),
        None => "-".dim().into(),
    }
}

fn load(Cell { rates, .. }: &Cell) -> Line<'static> {
    match 100.0 * rates.load {
        ..1.0 if rates.commands > 0.0 => "<1%".into(),
        load => format!("{load:.0}%").into(),
    }
}

fn notable(rate: f64, color: Color) -> Line<'static> {
    if rate > 0.0 { count(rate).fg(color).into() } else { "0".dim().into() }
}
