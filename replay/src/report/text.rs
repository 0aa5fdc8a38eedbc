//! Outcomes as tables.

use std::collections::BTreeSet;

use super::{Outcome, ShardOutcome, differ, duration, memory_size, percent};
use crate::doubt::Doubt;
use crate::traffic::DEFAULT_VALUE_BYTES;

const UNKNOWN: &str = "unknown";

/// A title, and whether the cells are text, which is set to the left.
pub(super) type Column<'a> = (&'a str, bool);

pub(super) fn table<const N: usize>(columns: [Column; N], rows: &[[String; N]]) -> String {
    let titles = columns.map(|(title, _)| title.to_owned());
    let all = || [&titles].into_iter().chain(rows);
    // A column with nothing in it is left out.
    let shown = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty()));
    let widths: Vec<_> =
        shown.map(|at| (at, all().map(|row| row[at].chars().count()).max().unwrap_or(0))).collect();
    let line = |row: &[String; N]| {
        let cells = widths.iter().map(|&(at, width)| match columns[at].1 {
            true => format!("{:<width$}", row[at]),
            false => format!("{:>width$}", row[at]),
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    all().map(line).collect()
}

/// A row for each outcome, and then what any of them hangs on.
pub fn summary(outcomes: &[Outcome]) -> String {
    let doubts: BTreeSet<_> = outcomes.iter().flat_map(|outcome| &outcome.doubts).collect();
    let hit_ratio = match doubts.contains(&Doubt::DefaultSize) {
        true => format!("hit ratio at {DEFAULT_VALUE_BYTES}b"),
        false => "hit ratio".into(),
    };
    let columns = [
        ("shards", false),
        ("maxmemory", false),
        ("policy", true),
        (&hit_ratio, false),
        ("evictions", false),
        ("expiries", false),
        ("refused", false),
        ("fullest shard", true),
        ("emptiest shard", true),
        ("by bytes", false),
        ("first reads", false),
    ];
    let shows_shards = differ(outcomes, |outcome| outcome.first_shards);
    let rows: Vec<_> = outcomes.iter().map(|outcome| row(outcome, shows_shards)).collect();
    let mut text = table(columns, &rows);
    for doubt in doubts {
        text += &format!("The answer hangs on {}.\n", doubt.explanation());
    }
    text
}

fn row(outcome: &Outcome, shows_shards: bool) -> [String; 11] {
    let is_withheld = outcome.is_found && !outcome.doubts.is_empty();
    let [fullest, emptiest] = outcome.extremes().map(|number| {
        let shard = outcome.shards[number];
        let share = shard.percent_full().map(|percent| format!(" ({percent}%)"));
        let cell =
            format!("#{number} {}{}", memory_size(shard.used_memory), share.unwrap_or_default());
        if is_withheld { String::new() } else { cell }
    });
    let is_unbounded =
        outcome.doubts.iter().any(|it| matches!(it, Doubt::Order | Doubt::SmallSample));
    let reads = outcome.reads;
    let [hit_ratio, by_bytes] = match outcome.range {
        _ if is_unbounded => [UNKNOWN.into(), UNKNOWN.into()],
        Some((low, high)) => {
            [format!("{} to {}", percent(low, 0), percent(high, 0)), UNKNOWN.into()]
        }
        None => [reads.hit_ratio(), reads.byte_hit_ratio].map(|ratio| percent(ratio, 2)),
    };
    [
        if shows_shards { outcome.first_shards.to_string() } else { String::new() },
        if is_withheld { UNKNOWN.into() } else { limit(outcome.maxmemory) },
        outcome.policy.clone(),
        hit_ratio,
        outcome.evictions.to_string(),
        outcome.expiries.to_string(),
        outcome.refused_writes.to_string(),
        fullest,
        emptiest,
        by_bytes,
        format!("{} of {} misses", reads.first_reads, reads.misses),
    ]
}

/// A table of each outcome's shards.
pub fn shards(outcomes: &[Outcome]) -> String {
    let titles =
        ["shard", "limit", "memory", "keys", "reads", "hit ratio", "evictions", "full after"];
    let of = |outcome: &Outcome| {
        let row = |(number, shard): (usize, &ShardOutcome)| {
            let is_counted = outcome.shards.iter().any(|shard| shard.reads > 0);
            let counted = |cell: String| if is_counted { cell } else { String::new() };
            [
                number.to_string(),
                if shard.is_gone { "gone".into() } else { limit(shard.maxmemory) },
                memory_size(shard.used_memory),
                shard.keys.to_string(),
                counted(percent(
                    shard.reads as f64
                        / outcome.shards.iter().map(|it| it.reads).sum::<u64>() as f64,
                    1,
                )),
                counted(shard.hit_ratio().map_or("-".into(), |ratio| percent(ratio, 2))),
                shard.evictions.to_string(),
                counted(shard.filled_ms.map_or("never".into(), duration)),
            ]
        };
        let rows: Vec<_> = outcome.shards.iter().enumerate().map(row).collect();
        let table = table(titles.map(|title| (title, false)), &rows);
        format!("\n{}, {}:\n{table}", limit(outcome.maxmemory), outcome.policy)
    };
    outcomes.iter().map(of).collect()
}

pub(crate) fn limit(maxmemory: u64) -> String {
    if maxmemory == 0 { "no limit".into() } else { memory_size(maxmemory) }
}
