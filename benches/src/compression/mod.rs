//! Compression, measured on values and traces that the user brings.

mod corpus;
mod in_process;
mod served;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use self::corpus::Corpus;
use crate::server::Contender;
use crate::table::{Table, verdict};

const MB: usize = 1 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Instead of any case, measure compression on the values in this directory. Filters then choose
    /// among: keys, speed, shift, reload, pause, tokens, traces. See docs/compression.md
    #[arg(long = "compression", value_name = "DIRECTORY", conflicts_with_all = ["port", "soak"])]
    pub values: Option<PathBuf>,
    /// With --compression: a directory of traces, as `slotcache replay` reads them
    #[arg(long, value_name = "DIRECTORY", requires = "values")]
    traces: Option<PathBuf>,
    /// With --compression: the limit of the one shard. The targets are for the default
    #[arg(long, default_value_t = 64, requires = "values")]
    megabytes: usize,
}

/// What every group of rows is measured with.
struct Bench<'a> {
    /// slotcache comes first.
    contenders: &'a [Contender],
    corpus: Corpus,
    traces: Option<PathBuf>,
    limit: usize,
    table: Table,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    AtLeast(f64),
    AtMost(f64),
}

impl Bench<'_> {
    fn row(&self, label: &str, value: f64, target: Target) -> Result<()> {
        let (target, outcome) = match target {
            Target::None => (String::new(), ""),
            Target::AtLeast(least) => (format!("≥ {least}"), verdict(value >= least)),
            Target::AtMost(most) => (format!("≤ {most}"), verdict(value <= most)),
        };
        let decimals = if value.abs() >= 1000.0 { 0 } else { 2 };
        self.table.row([label.into(), format!("{value:.decimals$}"), target, outcome.into()])
    }
}

type Group = fn(&Bench) -> Result<()>;

const GROUPS: &[(&str, Group)] = &[
    ("keys", served::keys_held),
    ("speed", served::speed),
    ("shift", served::shift),
    ("reload", served::reload),
    ("pause", in_process::pause),
    ("tokens", in_process::tokens),
    ("traces", in_process::traces),
];

pub fn run(options: &Options, contenders: &[Contender], filters: &[String]) -> Result<()> {
    for filter in filters {
        ensure!(
            GROUPS.iter().any(|(name, _)| name == filter),
            "no rows are called {filter}; see --help"
        );
    }
    let corpus = Corpus::new(options.values.clone().context("name a directory of values")?);
    let heading = format!("Compression in a shard of {} MB", options.megabytes);
    let table = Table::begin(&heading, &[("case", 64), ("figure", 9), ("target", 7), ("", 6)])?;
    let (traces, limit) = (options.traces.clone(), options.megabytes * MB);
    let bench = Bench { contenders, corpus, traces, limit, table };
    let mut chosen = GROUPS
        .iter()
        .filter(|(name, _)| filters.is_empty() || filters.iter().any(|filter| filter == name));
    chosen.try_for_each(|(name, group)| group(&bench).context(*name))
}
