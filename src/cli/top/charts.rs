//! Charts of one row's history.

use ratatui::prelude::*;
use ratatui::widgets::{RenderDirection, Sparkline};

use super::history::{History, Rates};
use super::style::{count, frame};
use crate::base::percent;

/// One line inside its frame.
pub const MIN_HEIGHT: u16 = 3;
/// From this height on, the charts take two lines.
const STACKED_HEIGHT: u16 = 8;

struct Chart {
    title: &'static str,
    color: Color,
    value: fn(Rates) -> Option<f64>,
    is_ratio: bool,
}

const CHARTS: [Chart; 4] = [
    Chart {
        title: "commands/s",
        color: Color::Cyan,
        value: |of| Some(of.commands),
        is_ratio: false,
    },
    Chart { title: "hit ratio", color: Color::Green, value: |of| of.hit_ratio, is_ratio: true },
    Chart {
        title: "evictions/s",
        color: Color::Yellow,
        value: |of| Some(of.evictions),
        is_ratio: false,
    },
    Chart {
        title: "expiries/s",
        color: Color::Magenta,
        value: |of| Some(of.expiries),
        is_ratio: false,
    },
];

pub fn draw(history: &History, row: usize, area: Rect, buffer: &mut Buffer) {
    let lines = if area.height >= STACKED_HEIGHT { 2 } else { 1 };
    let shares = |parts| vec![Constraint::Fill(1); parts];
    let areas = (area.layout_vec(&Layout::vertical(shares(lines))).into_iter())
        .flat_map(|line| line.layout_vec(&Layout::horizontal(shares(CHARTS.len() / lines))));
    for (chart, area) in CHARTS.iter().zip(areas) {
        chart.draw(history.of(row), area, buffer);
    }
}

impl Chart {
    fn draw(&self, history: impl Iterator<Item = Rates>, area: Rect, buffer: &mut Buffer) {
        const STEPS: u64 = 1000;
        let values: Vec<_> =
            history.map(self.value).take(area.width.saturating_sub(2).into()).collect();
        let latest = values.first().copied().flatten();
        let peak = values.iter().flatten().fold(1.0, |peak: f64, value| peak.max(*value));
        let show = if self.is_ratio { percent } else { count };
        let mut block = frame()
            .title(format!(" {} {} ", self.title, latest.map_or("-".into(), show)).fg(self.color));
        if !self.is_ratio && peak > 1.0 && area.width >= 36 {
            block = block.title(Line::from(format!(" peak {} ", count(peak))).right_aligned());
        }
        let bars = values.iter().map(|value| (value.unwrap_or(0.0) / peak * STEPS as f64) as u64);
        Sparkline::default()
            .block(block)
            .data(bars)
            .max(STEPS)
            .direction(RenderDirection::RightToLeft)
            .style(self.color)
            .render(area, buffer);
    }
}
