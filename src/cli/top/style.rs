//! How figures and frames look.

use ratatui::prelude::*;
use ratatui::widgets::{Block, BorderType};

pub fn frame() -> Block<'static> {
    Block::bordered().border_type(BorderType::Rounded).border_style(Color::DarkGray)
}

/// At most six characters, such as `950` or `12.3k`. Anything above zero shows as at least 1.
pub fn count(value: f64) -> String {
    let units = [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'k')];
    match units.into_iter().find(|(size, _)| value >= size * 0.9995) {
        Some((size, unit)) => format!("{:.1}{unit}", value / size),
        None if value > 0.0 => format!("{:.0}", value.max(1.0)),
        None => "0".into(),
    }
}

pub fn duration(seconds: u64) -> String {
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60) {
        (0, 0, minutes) => format!("{minutes}m {}s", seconds % 60),
        (0, hours, minutes) => format!("{hours}h {minutes}m"),
        (days, hours, _) => format!("{days}d {hours}h"),
    }
}
