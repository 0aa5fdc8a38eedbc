//! The screen: a heading, a row for each shard, and charts of the selected row's history.

use std::time::Duration;

use ratatui::prelude::*;
use ratatui::widgets::{Block, BorderType, RenderDirection, Row, Sparkline, Table, TableState};
use shard::Victims;

use super::history::{History, Rates};
use super::sample::{Figures, Sample};
use crate::base::{human_bytes, percent};

const TEXT_WIDTH: u16 = 120;
/// The heading and the table's titles, each with a blank line before or after.
const LINES_ABOVE_ROWS: u16 = 3;
const MIN_CHART_HEIGHT: u16 = 4;
const MEMORY_WARNING: f64 = 0.8;
const HIT_RATIO_WARNING: f64 = 0.85;

struct Column {
    title: &'static str,
    width: u16,
    /// It is left out of a narrower terminal.
    shown_from: u16,
    align: Alignment,
    cell: fn(&Cell) -> Line<'static>,
}

/// What a cell is drawn from.
struct Cell<'a> {
    row: usize,
    figures: &'a Figures,
    rates: Rates,
    width: usize,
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
const COLUMNS: &[Column] = &[
    Column::right("SHARD", 5, |cell| row_name(cell.row).into()),
    Column::right("POLICY", 17, policy).left(),
    Column::right("MEMORY", 0, memory_bar).left(),
    Column::right("USED", 8, |cell| human_bytes(cell.figures.used_bytes).into()),
    Column::right("LIMIT", 8, limit).from(96),
    Column::right("KEYS", 6, |cell| count(cell.figures.keys as f64).into()).from(88),
    Column::right("HITS", 6, hit_ratio),
    Column::right("AT ½/2x", 9, forecast).from(116),
    Column::right("CMD/s", 6, |cell| count(cell.rates.commands).into()),
    Column::right("EVICT/s", 7, |cell| notable(cell.rates.evictions, Color::Yellow)),
    Column::right("EXPIRE/s", 8, |cell| notable(cell.rates.expiries, Color::Reset)),
    Column::right("OOM/s", 6, |cell| notable(cell.rates.refusals, Color::Red)),
    Column::right("LOAD", 4, |cell| format!("{:.0}%", 100.0 * cell.figures.thread_load).into())
        .from(104),
];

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

pub struct View {
    address: String,
    history: History,
    interval: Duration,
    /// Why the latest sample is out of date.
    failure: Option<String>,
    pub rows: TableState,
}

impl View {
    pub fn new(address: String, history: History, interval: Duration) -> Self {
        Self { address, history, interval, failure: None, rows: TableState::new().with_selected(0) }
    }

    pub fn update(&mut self, sample: anyhow::Result<Sample>) {
        self.failure = sample.as_ref().err().map(|error| error.root_cause().to_string());
        match sample {
            Ok(sample) => self.history.add(sample),
            Err(_) => self.history.add_gap(),
        }
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer) {
        let chart_height = (area.height.saturating_sub(self.table_height() + 2))
            .max(if area.height >= 20 { MIN_CHART_HEIGHT * 2 } else { 0 });
        let heights =
            [Constraint::Fill(1), Constraint::Length(chart_height), Constraint::Length(1)];
        let [table, charts, keys] = area.layout(&Layout::vertical(heights));
        self.draw_table(table, buffer);
        let row = self.rows.selected().unwrap_or(0);
        if charts.height >= MIN_CHART_HEIGHT {
            let lines = if charts.height >= MIN_CHART_HEIGHT * 2 { 2 } else { 1 };
            let shares = |parts| vec![Constraint::Fill(1); parts];
            let areas = (charts.layout_vec(&Layout::vertical(shares(lines))).into_iter()).flat_map(
                |line| line.layout_vec(&Layout::horizontal(shares(CHARTS.len() / lines))),
            );
            for (chart, area) in CHARTS.iter().zip(areas) {
                chart.draw(self.history.of(row), area, buffer);
            }
        }
        let subject = if row == 0 { "all shards".into() } else { format!("shard {}", row - 1) };
        format!(" History of {subject}, {:?} a column   ↑↓ choose a shard   q quit", self.interval)
            .dim()
            .render(keys, buffer);
    }

    /// The heading and the table, for a pipe or a file.
    pub fn print_out(&mut self) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, TEXT_WIDTH, self.table_height()));
        self.draw_table(buffer.area, &mut buffer);
        let lines = buffer.content.chunks(TEXT_WIDTH.into());
        let lines = lines.map(|cells| cells.iter().map(|cell| cell.symbol()).collect::<String>());
        lines.map(|line| line.trim_end().to_owned() + "\n").collect()
    }

    fn table_height(&self) -> u16 {
        LINES_ABOVE_ROWS + self.history.latest.rows.len().min(shard::MAX_SHARDS + 1) as u16
    }

    fn draw_table(&mut self, area: Rect, buffer: &mut Buffer) {
        let [heading, area] =
            area.layout(&Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]));
        Text::from_iter([self.heading(), self.compression()]).render(heading, buffer);
        let columns: Vec<_> = COLUMNS.iter().filter(|of| of.shown_from <= area.width).collect();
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
        let table = Table::new(rows, columns.iter().map(|column| width(column)))
            .header(Row::new(titles).cyan())
            .highlight_symbol("›")
            .row_highlight_style(Style::new().bold())
            .style(if self.failure.is_some() { Style::new().dim() } else { Style::new() });
        StatefulWidget::render(table, area, buffer, &mut self.rows);
    }

    /// Blank while no key is compressed.
    fn compression(&self) -> Line<'static> {
        let Sample { compressed_keys, compression_saved_bytes, compression_time, .. } =
            self.history.latest;
        if compressed_keys == 0 {
            return Line::default();
        }
        let (keys, saved) = (count(compressed_keys as f64), human_bytes(compression_saved_bytes));
        format!(" compressed {keys} keys   saved {saved}   CPU spent {compression_time:.1?}").into()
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

impl Chart {
    fn draw(&self, history: impl Iterator<Item = Rates>, area: Rect, buffer: &mut Buffer) {
        const STEPS: u64 = 1000;
        let values: Vec<_> =
            history.map(self.value).take(area.width.saturating_sub(2).into()).collect();
        let latest = values.first().copied().flatten();
        let peak = values.iter().flatten().fold(1.0, |peak: f64, value| peak.max(*value));
        let show = if self.is_ratio { percent } else { count };
        let mut block = Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(Color::DarkGray)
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

fn row_name(row: usize) -> String {
    row.checked_sub(1).map_or("all".into(), |shard| shard.to_string())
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

/// The hit ratio that half the limit, and twice the limit, would give.
fn forecast(cell: &Cell) -> Line<'static> {
    match cell.figures.forecast.map(|ratios| ratios.map(|ratio| 100.0 * ratio)) {
        Some([half, twice]) => format!("{half:.0}/{twice:.0}%").into(),
        None => "-".dim().into(),
    }
}

fn notable(rate: f64, color: Color) -> Line<'static> {
    if rate > 0.0 { count(rate).fg(color).into() } else { "0".dim().into() }
}

/// At most six characters, such as `950` or `12.3k`. Anything above zero shows as at least 1.
fn count(value: f64) -> String {
    let units = [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'k')];
    match units.into_iter().find(|(size, _)| value >= size * 0.9995) {
        Some((size, unit)) => format!("{:.1}{unit}", value / size),
        None if value > 0.0 => format!("{:.0}", value.max(1.0)),
        None => "0".into(),
    }
}

fn duration(seconds: u64) -> String {
    match (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60) {
        (0, 0, minutes) => format!("{minutes}m {}s", seconds % 60),
        (0, hours, minutes) => format!("{hours}h {minutes}m"),
        (days, hours, _) => format!("{days}d {hours}h"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(run_id: &str, second: u64, counters: &str) -> Sample {
        let shard = "keys=1500,used_memory=3072,maxmemory=4096,thread_load=0.25";
        let info = format!(
            "slotcache_version:1.0\nrun_id:{run_id}\nserver_time_usec:{second}000000\n\
             uptime_in_seconds:3700\nconnected_clients:2\nused_memory_rss:1\n\
             shard0:{shard},maxmemory_policy=noeviction,{counters}\n\
             forecast0:limit_x0.5=0.81,limit_x2=0.96\n\
             shard1:{shard},maxmemory_policy=allkeys-lru,{counters}"
        );
        Sample::parse(&info).unwrap()
    }

    fn view() -> View {
        let history = History::new(sample("a", 10, "commands=100"));
        let mut view = View::new("host:1".into(), history, Duration::from_secs(1));
        let counters =
            "commands=5100,keyspace_hits=9,keyspace_misses=1,evicted_keys=8,expired_keys=6";
        view.update(Ok(sample("a", 12, counters)));
        view
    }

    /// Without the bar.
    fn line(view: &mut View, number: usize) -> String {
        let text = view.print_out().replace(['■', '·', '›'], "");
        text.lines().nth(number).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn rows_show_rates_over_the_last_interval() {
        let view = &mut view();
        assert_eq!(line(view, 0), "slotcache 1.0 host:1 up 1h 1m clients 2 resident 1B");
        assert_eq!(line(view, 3), "all mixed 75% 6.00K 8.00K 3.0k 90.0% - 5.0k 8 6 0 25%");
        assert_eq!(line(view, 4), "0 noeviction 75% 3.00K 4.00K 1.5k 90.0% 81/96% 2.5k 4 3 0 25%");
    }

    #[test]
    fn no_rate_spans_a_restart_or_a_reset() {
        for next in [sample("b", 13, "commands=9000"), sample("a", 13, "commands=1")] {
            let view = &mut view();
            view.update(Ok(next));
            assert!(line(view, 4).ends_with("1.5k - 81/96% 0 0 0 0 25%"));
        }
    }

    #[test]
    fn every_size_of_terminal_can_be_drawn() {
        let mut view = view();
        view.rows.select_last();
        for (width, height) in (0..130).step_by(7).flat_map(|w| (0..30).map(move |h| (w, h))) {
            let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
            view.draw(buffer.area, &mut buffer);
            let text: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
            assert!(width < 80 || height < 12 || text.contains("expiries/s 3"), "{text}");
        }
    }
}
