//! The replies of `SHARD HOTKEYS`, `BIGKEYS` and `PREFIXES`, as tables.

use proto::{Value, words};
use ratatui::prelude::*;
use ratatui::widgets::{Paragraph, Row, Table};

use super::style::{count, frame};
use crate::base::{human_bytes, percent};

const FIGURE_WIDTH: u16 = 8;
/// The frame and the titles.
const LINES_AROUND_ROWS: u16 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Topic {
    Hotkeys,
    Bigkeys,
    Prefixes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    pub topic: Topic,
    /// Absent for all of them.
    pub shard: Option<usize>,
}

impl Query {
    pub fn request(self, rows: usize) -> Vec<String> {
        let words = ["SHARD".into(), self.topic.to_string()].into_iter();
        let words = words.chain(self.shard.map(|shard| shard.to_string()));
        words.chain(["COUNT".into(), rows.to_string()]).collect()
    }
}

/// A title, and the cell under it if a row has one.
type Column = (&'static str, fn(&Value) -> Option<String>);

const SHARD: Column = ("SHARD", |row| Some(number(row, "shard")?.to_string()));
const DATABASE: Column = ("DB", |row| Some(number(row, "db")?.to_string()));
const MEMORY: Column = ("MEMORY", |row| Some(human_bytes(number(row, "bytes")? as u64)));

impl Topic {
    /// The last column is the name, and takes the room that is left.
    fn columns(self) -> &'static [Column] {
        match self {
            Self::Hotkeys => &[
                ("CMD/s", |row| number(row, "commands_per_second").map(count)),
                ("OF SHARD", |row| number(row, "share").map(percent)),
                SHARD,
                DATABASE,
                ("KEY OR TAG", |row| {
                    name(row, "key").or(name(row, "tag").map(|tag| format!("tag {tag}")))
                }),
            ],
            Self::Bigkeys => &[
                MEMORY,
                ("TYPE", |row| Some(field(row, "type")?.as_str()?.escape_debug().to_string())),
                SHARD,
                DATABASE,
                ("KEY", |row| name(row, "key")),
            ],
            Self::Prefixes => &[
                MEMORY,
                ("SHARE", |row| number(row, "memory_share").map(percent)),
                ("KEYS", |row| number(row, "keys").map(count)),
                ("HITS", |row| number(row, "hit_ratio").map(percent)),
                ("EVICTED", |row| number(row, "evicted_keys").map(count)),
                ("PREFIX", |row| name(row, "prefix")),
            ],
        }
    }

    fn rows(self, reply: &Value) -> Vec<&Value> {
        if self != Self::Hotkeys {
            return reply.as_slice().unwrap_or_default().iter().collect();
        }
        let lists = ["keys", "tags"].map(|list| field(reply, list).and_then(Value::as_slice));
        let mut rows: Vec<_> = lists.into_iter().flatten().flatten().collect();
        let rate = |row: &Value| number(row, "commands_per_second").unwrap_or(0.0);
        rows.sort_by(|first, second| rate(second).total_cmp(&rate(first)));
        rows
    }
}

pub struct Listing {
    pub query: Query,
    /// The cells, or why there are none.
    rows: Result<Vec<Vec<String>>, String>,
}

impl Listing {
    pub fn new(query: Query, reply: &Value) -> Self {
        let columns = query.topic.columns();
        let cells = |row| columns.iter().map(|(_, cell)| cell(row).unwrap_or("-".into())).collect();
        let rows = match reply {
            Value::Error(error) => Err(error.replace(char::is_control, "?")),
            _ => Ok(query.topic.rows(reply).into_iter().map(cells).collect()),
        };
        Self { query, rows }
    }

    pub fn height(&self) -> u16 {
        LINES_AROUND_ROWS + self.rows.as_ref().map_or(0, |rows| rows.len().min(100) as u16)
    }

    pub fn draw(&self, area: Rect, buffer: &mut Buffer) {
        let Query { topic, shard } = self.query;
        let shard = shard.map_or(String::new(), |shard| format!("{shard} "));
        let frame = frame().title(format!(" SHARD {topic} {shard}").cyan());
        let rows = match &self.rows {
            Ok(rows) => rows,
            Err(error) => return Paragraph::new(&**error).red().block(frame).render(area, buffer),
        };
        let figures = topic.columns().len() - 1;
        let row = |cells: Vec<String>| {
            Row::new(cells.into_iter().enumerate().map(|(column, text)| match column < figures {
                true => Line::from(text).right_aligned(),
                false => Line::from(text),
            }))
        };
        let titles = row(topic.columns().iter().map(|(title, _)| (*title).into()).collect());
        let widths = std::iter::repeat_n(Constraint::Length(FIGURE_WIDTH), figures);
        let table = Table::new(rows.iter().cloned().map(row), widths.chain([Constraint::Fill(1)]));
        Widget::render(table.header(titles.cyan()).column_spacing(2).block(frame), area, buffer);
    }
}

/// The first key of a reply to `SHARD HOTKEYS`, in words, if it is in use at present.
pub fn hottest(reply: &Value) -> Option<String> {
    let row = field(reply, "keys")?.as_slice()?.first()?;
    let rate = number(row, "commands_per_second").filter(|&rate| rate >= 1.0)?;
    let (share, shard) = (percent(number(row, "share")?), number(row, "shard")?);
    Some(format!("{}/s, {share} of shard {shard}: {:.40}", count(rate), name(row, "key")?))
}

/// In RESP2 a map is an array of its names and values.
fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    let pairs = map.as_slice()?.as_chunks().0;
    pairs.iter().find(|[known, _]| known.as_str() == Some(name)).map(|[_, value]| value)
}

fn number(map: &Value, name: &str) -> Option<f64> {
    let value = field(map, name)?;
    value.as_integer().map(|whole| whole as f64).or_else(|| value.as_str()?.parse().ok())
}

/// Quoted, so that no byte of it can reach the terminal as a control.
fn name(map: &Value, which: &str) -> Option<String> {
    let Value::Bulk(bytes) = field(map, which)? else { return None };
    Some(words::quote(bytes))
}
