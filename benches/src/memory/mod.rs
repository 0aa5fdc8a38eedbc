//! Memory, expiry and idle cost.
//!
//! A scenario runs once for each contender, on a fresh server that shares two CPUs with the
//! client unless it says otherwise. What it sends is bounded, so that a server with no defence
//! against it still stays under 2 GB.

mod clients;
mod expiry;
mod footprint;
mod limit;
mod probe;

use anyhow::{Context, Result};

use crate::server::{Contender, Launch, Server};
use crate::speed::{SET, SET_EX};
use crate::table::{Table, verdict};

const MB: u64 = 1 << 20;

pub fn scenarios() -> Vec<Scenario> {
    let per_key = |kind, template, keys: u32, value_bytes, target| {
        let name = format!("per-key/{kind}/{}m/{value_bytes}b", f64::from(keys) / 1e6);
        Scenario::new(&name, move |contender| {
            footprint::per_key(contender, template, keys, value_bytes, target)
        })
    };
    let mut scenarios = Vec::new();
    for (kind, template, target) in [("no-ttl", SET, 18.0), ("ttl", SET_EX, 24.0)] {
        for value_bytes in [10, 33, 64, 100] {
            scenarios.push(per_key(kind, template, 1_000_000, value_bytes, target));
        }
        for keys in [1_300_000, 2_200_000, 5_000_000] {
            scenarios.push(per_key(kind, template, keys, 64, target));
        }
    }
    scenarios.extend([
        per_key("ttl", SET_EX, 1_000_000, 1030, 24.0 + 0.04 * 1030.0),
        Scenario::new("growth", footprint::growth),
        Scenario::new("limit/shifting-sizes", limit::shifting_sizes),
        Scenario::new("limit/lowered", limit::lowered),
        Scenario::new("limit/table-growth", limit::table_growth),
        Scenario::new("limit/few-volatile", limit::few_volatile),
        Scenario::new("expiry/few-among-many", expiry::few_among_many),
        Scenario::new("expiry/one-deadline", expiry::one_deadline),
        Scenario::new("expiry/room/lru", |contender| expiry::room(contender, "allkeys-lru")),
        Scenario::new("expiry/room/noeviction", |contender| expiry::room(contender, "noeviction")),
        Scenario::new("expiry/sampler-cost", expiry::sampler_cost),
        Scenario::new("idle", expiry::idle),
        Scenario::new("clients/oversized-set", clients::oversized_set),
        Scenario::new("clients/never-reads", clients::never_reads),
        Scenario::new("clients/unsent-lengths", clients::unsent_lengths),
        Scenario::new("clients/5000-idle", clients::many_idle),
        Scenario::new("clients/long-pipeline", clients::long_pipeline),
    ]);
    scenarios
}

/// The same labels in the same order, whichever contender they describe.
type Figures = Result<Vec<Figure>>;

pub struct Scenario {
    pub name: String,
    run: Box<dyn Fn(&Contender) -> Figures>,
}

impl Scenario {
    fn new(name: &str, run: impl Fn(&Contender) -> Figures + 'static) -> Self {
        Self { name: format!("memory/{name}"), run: Box::new(run) }
    }
}

/// One measurement. Less is better.
struct Figure {
    label: &'static str,
    value: f64,
    target: Option<f64>,
}

impl Figure {
    fn new(label: &'static str, value: f64) -> Self {
        Self { label, value, target: None }
    }

    fn refused_writes(count: u64) -> Self {
        Self::new("writes refused", count as f64).at_most(0.0)
    }

    fn at_most(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }
}

/// Prints the table, and returns how many scenarios failed.
pub fn compare(scenarios: &[Scenario], contenders: &[Contender]) -> Result<usize> {
    let name_widths = scenarios.iter().map(|scenario| scenario.name.len());
    let Some(name_width) = name_widths.max() else { return Ok(0) };
    let mut columns = vec![("case", name_width), ("figure", 44)];
    columns.extend(contenders.iter().map(|contender| (contender.name, 7)));
    columns.extend([("at most", 0), ("verdict", 0)]);
    let table = Table::begin("Memory, expiry and idle cost: one run on each server.", &columns)?;

    let mut failures = 0;
    for Scenario { name, run } in scenarios {
        let results = contenders.iter().map(|contender| run(contender).context(contender.name));
        match results.collect::<Result<Vec<_>>>() {
            Ok(results) => {
                (0..results[0].len()).try_for_each(|index| table.row(row(name, &results, index)))?
            }
            Err(error) => {
                table.failure(name, &error)?;
                failures += 1;
            }
        }
    }
    Ok(failures)
}

/// `results` holds slotcache's figures, then the peers'.
fn row(name: &str, results: &[Vec<Figure>], index: usize) -> Vec<String> {
    let number = |value: f64| ((value * 100.0).round() / 100.0).to_string();
    let Figure { label, value, target } = results[0][index];
    let mut cells = vec![name.to_owned(), label.to_owned()];
    cells.extend(results.iter().map(|figures| number(figures[index].value)));
    cells.push(target.map(number).unwrap_or_default());
    cells.push(target.map_or("", |target| verdict(value <= target)).to_owned());
    cells
}

fn start_lru(contender: &Contender, maxmemory: u64) -> Result<Server> {
    let flags = &format!("--maxmemory {maxmemory} --maxmemory-policy allkeys-lru");
    contender.start(Launch { flags, ..Launch::DEFAULT })
}
