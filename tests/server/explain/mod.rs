//! `SHARD HOTKEYS`, `BIGKEYS`, `PREFIXES` and `WHY`, and what uses them.

mod listings;
mod log;
mod permissions;
mod why;

use proto::Value;

use crate::harness::{Client, Fields, show};

/// A map in RESP2, with its strings unquoted.
fn fields(map: &Value) -> Fields {
    let text = |value: &Value| value.as_str().map_or_else(|| show(value), str::to_owned);
    let pairs = map.as_slice().unwrap_or_else(|| panic!("{map:?}")).chunks(2);
    Fields(pairs.map(|pair| (text(&pair[0]), text(&pair[1]))).collect())
}

fn rows(list: &Value) -> Vec<Fields> {
    list.as_slice().unwrap_or_else(|| panic!("{list:?}")).iter().map(fields).collect()
}

/// The keys and the tags.
fn hot(client: &mut Client, arguments: &str) -> [Vec<Fields>; 2] {
    let reply = client.call(&format!("SHARD HOTKEYS {arguments}"));
    [1, 3].map(|index| rows(&reply.as_slice().unwrap_or_else(|| panic!("{reply:?}"))[index]))
}

fn column<'a>(rows: &'a [Fields], name: &str) -> Vec<&'a str> {
    rows.iter().map(|row| &row[name][..]).collect()
}

fn repeat(client: &mut Client, command: &str, times: usize) {
    client.pipeline(vec![command; times]);
}
