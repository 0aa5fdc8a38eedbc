//! `slotcache replay`.

use std::cell::Cell;
use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Parser, value_parser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use replay::live::{self, Credentials};
use replay::offline::{self, Replayer, Trial};
use replay::report::{self, Outcome};
use replay::trace::{Format, TraceFile};
use replay::workload::{Pattern, Workload};
use replay::{Defaults, MAX_VALUE_BYTES, Op, Source, plot, sizing};
use shard::Policy;
use strum::VariantNames;

use crate::config::{self, Config, parse_memory};

const DEFAULT_POLICIES: [Policy; 3] =
    [Policy::AllkeysLru, Policy::AllkeysLfu, Policy::AllkeysAdaptive];
const PROGRESS_STEPS: u64 = 1000;
const MAX_COUNT: u64 = 1 << 48;

/// Finds the hit ratio that a trace gets from each amount of memory and each policy.
///
/// The trace runs through real shards on a virtual clock. A read that misses is followed by a write.
#[derive(Parser)]
#[command(
    name = "slotcache replay",
    bin_name = "slotcache replay",
    no_binary_name = true,
    group = ArgGroup::new("source").required(true),
    after_help = "Example: slotcache replay trace.csv.gz --maxmemory 64mb,128mb --plot hits.svg"
)]
pub struct Options {
    /// Keys, one per line; CSV or TSV with a header; a Twitter cache trace; or the output of
    /// MONITOR. Plain, gzip, xz or zstd; - is standard input
    #[arg(group = "source")]
    trace: Option<PathBuf>,
    /// Totals to try, such as 64mb,1gb [default: the config's, or a range that suits the trace]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = size)]
    maxmemory: Vec<u64>,
    /// Policies to try [default: the config's, or allkeys-lru, -lfu and -adaptive]
    #[arg(long, value_name = "POLICIES", value_delimiter = ',', value_parser = policy)]
    policy: Vec<Policy>,
    /// Shards [default: as in the server]
    #[arg(long, value_name = "N")]
    shards: Option<usize>,
    /// A config file to test, with its per-shard settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Find the smallest total that reaches this hit ratio, such as 0.95
    #[arg(long, value_name = "RATIO", conflicts_with = "maxmemory", value_parser = ratio)]
    target_hit_ratio: Option<f64>,
    /// Print a JSON array instead of a table
    #[arg(long)]
    json: bool,
    /// Draw hit ratio against memory
    #[arg(long, value_name = "FILE.svg", value_parser = svg_path)]
    plot: Option<PathBuf>,

    /// The trace's format [default: by its contents]
    #[arg(long, help_heading = "Trace", conflicts_with = "workload", value_parser = one_of::<Format>())]
    format: Option<Format>,
    /// The size of values where the trace gives none
    #[arg(long, help_heading = "Trace", value_name = "SIZE", value_parser = value_size)]
    #[arg(default_value_t = Defaults::default().value_bytes)]
    value_size: u32,
    /// The TTL of keys where the trace gives none [default: no TTL]
    #[arg(long, help_heading = "Trace", value_name = "SECONDS")]
    ttl: Option<u32>,
    /// Requests a second where the trace gives no times
    #[arg(long, help_heading = "Trace", value_name = "N", value_parser = count())]
    #[arg(default_value_t = Defaults::default().rate)]
    rate: u64,
    /// Do not write after a miss, since the trace has the application's own writes
    #[arg(long, help_heading = "Trace")]
    no_fill: bool,

    /// Generate the trace
    #[arg(long, help_heading = "Workload", group = "source", value_parser = one_of::<Pattern>())]
    workload: Option<Pattern>,
    /// Distinct keys to draw from
    #[arg(long, help_heading = "Workload", conflicts_with = "trace", value_name = "N")]
    #[arg(default_value_t = 200_000, value_parser = count())]
    keys: u64,
    /// The trace's length
    #[arg(long, help_heading = "Workload", conflicts_with = "trace", value_name = "N")]
    #[arg(default_value_t = 2_000_000, value_parser = count())]
    requests: u64,
    /// The Zipf exponent; 0 is uniform
    #[arg(long, help_heading = "Workload", conflicts_with = "trace", default_value_t = 0.99)]
    skew: f64,
    /// The same seed gives the same trace
    #[arg(long, help_heading = "Workload", conflicts_with = "trace", default_value_t = 1)]
    seed: u64,

    /// Replay against this server or cluster. It gets the trace's keys, with made-up values
    #[arg(long, help_heading = "Live", value_name = "HOST:PORT")]
    #[arg(conflicts_with_all = ["maxmemory", "policy", "shards", "config", "target_hit_ratio"])]
    server: Option<String>,
    /// The user to authenticate as
    #[arg(long, help_heading = "Live", requires_all = ["server", "password"])]
    user: Option<String>,
    /// The password
    #[arg(long, help_heading = "Live", env = "REDISCLI_AUTH", hide_env_values = true)]
    password: Option<String>,
    /// Keep to the trace's times, which matters when keys have TTLs
    #[arg(long, help_heading = "Live", requires = "server")]
    pace: bool,
    /// Send the trace's own writes and deletions even if the server already holds keys
    #[arg(long, help_heading = "Live", requires = "server")]
    overwrite: bool,
}

pub fn run(args: &[OsString]) -> Result<()> {
    let options = Options::parse_from(args);
    let (outcomes, notes) = with_progress_bar(|progress| match &options.server {
        Some(address) => options.replay_live(address, progress),
        None => options.replay_offline(progress),
    })?;
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    let text = if options.json { report::json(&outcomes) } else { report::table(&outcomes) };
    io::stdout().write_all(text.as_bytes())?;
    if let Some(path) = &options.plot {
        fs::write(path, plot::svg(&options.title(), &outcomes)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

type Progress<'a> = &'a dyn Fn(Option<f64>);
/// The outcomes, and notes on how the trace was read.
type Findings = (Vec<Outcome>, Vec<String>);

impl Options {
    fn replay_live(&self, address: &str, progress: Progress) -> Result<Findings> {
        let source = self.source(false)?;
        let credentials = |password| Credentials { user: self.user.clone(), password };
        let options = live::Options {
            address: address.into(),
            credentials: self.password.clone().map(credentials),
            pace: self.pace,
            overwrite: self.overwrite,
        };
        Ok((vec![live::replay(source.open(progress)?, &options)?], source.notes()))
    }

    fn replay_offline(&self, progress: Progress) -> Result<Findings> {
        let config = self.load_config()?;
        let policies: Vec<_> = match (&self.policy[..], &self.config) {
            ([], Some(_)) => vec![None],
            ([], None) => DEFAULT_POLICIES.map(Some).into(),
            (given, _) => given.iter().copied().map(Some).collect(),
        };
        let trials_of = |total| policies.iter().map(|&p| trial(&config, total, p)).collect();
        let totals = match (&self.maxmemory[..], config.maxmemory()) {
            ([], 0) => Vec::new(),
            ([], _) => vec![None],
            (given, _) => given.iter().copied().map(Some).collect(),
        };
        let trials = totals.into_iter().map(trials_of).collect::<Result<Vec<Vec<_>>>>()?;
        let mut trials = trials.concat();

        let allowance = config.system_memory() / 2;
        let is_one_pass =
            self.target_hit_ratio.is_none() && offline::passes(&trials, allowance).count() == 1;
        let source = self.source(!is_one_pass)?;
        let replayer = Replayer {
            source: &*source,
            layout: &config.layout(),
            threads: thread::available_parallelism().map_or(1, NonZeroUsize::get),
            allowance,
            progress,
        };
        if let Some(target) = self.target_hit_ratio {
            let search = |&policy| {
                sizing::smallest_total(&replayer, target, |n| trial(&config, Some(n), policy))
            };
            return Ok((policies.iter().map(search).collect::<Result<_>>()?, source.notes()));
        }
        if trials.is_empty() {
            // A config's own limits rule some totals out, and may rule them all out.
            let range = sizing::range(&replayer)?.into_iter();
            trials = range.filter_map(|total| trials_of(Some(total)).ok()).flatten().collect();
            if trials.is_empty() {
                trials = trials_of(None)?;
            }
        }
        Ok((replayer.run(&trials)?, source.notes()))
    }

    fn load_config(&self) -> Result<Config> {
        let mut args: Vec<OsString> = self.config.iter().map(OsString::from).collect();
        if let Some(shards) = self.shards {
            args.extend(["--shards".into(), shards.to_string().into()]);
        }
        Ok(Config::load(&args)?)
    }

    fn source(&self, repeatable: bool) -> Result<Box<dyn Source>> {
        let defaults = Defaults {
            value_bytes: self.value_size,
            ttl_ms: u64::from(self.ttl.unwrap_or(0)) * 1000,
            rate: self.rate,
            read: if self.no_fill { Op::Read } else { Op::Fetch },
        };
        let Self { keys, requests, skew, seed, .. } = *self;
        if let Some(pattern) = self.workload {
            return Ok(Box::new(Workload { pattern, keys, requests, skew, seed, defaults }));
        }
        let path = self.trace.as_ref().expect("there is a trace or a workload");
        let mut file = TraceFile::new(path, self.format, defaults)?;
        if repeatable {
            file.make_repeatable()?;
        }
        Ok(Box::new(file))
    }

    fn title(&self) -> String {
        let file =
            self.trace.as_ref().and_then(|path| path.file_name()).filter(|name| *name != "-");
        match (self.workload, file) {
            (Some(pattern), _) => format!("Hit ratio of the {pattern} workload"),
            (None, Some(name)) => format!("Hit ratio of {}", name.display()),
            (None, None) => "Hit ratio".into(),
        }
    }
}

/// The config, with another total or another policy where one is given.
fn trial(config: &Config, total: Option<u64>, policy: Option<Policy>) -> Result<Trial> {
    let values = [total.map(|total| total.to_string()), policy.map(|policy| policy.to_string())];
    let changes = ["maxmemory", "maxmemory-policy"].iter().zip(&values);
    let changes: Vec<_> = changes
        .filter_map(|(name, value)| Some((name.as_bytes(), value.as_ref()?.as_bytes())))
        .collect();
    let config = match config.with(&changes, None) {
        Err(config::Error::Set { reason, .. }) => bail!(reason),
        changed => changed?,
    };
    let shards = config.shard_settings();
    let in_use = Policy::ALL.iter().filter(|&&p| shards.iter().any(|shard| shard.policy == p));
    let label = || in_use.map(Policy::to_string).collect::<Vec<_>>().join("+");
    Ok(Trial { policy: policy.map_or_else(label, |policy| policy.to_string()), shards })
}

/// The bar is drawn on standard error, if that is a terminal.
fn with_progress_bar<T>(work: impl FnOnce(Progress) -> T) -> T {
    let style = |template| ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(PROGRESS_STEPS).with_finish(ProgressFinish::AndClear);
    let (with_bar, without) =
        (style("{msg} {wide_bar} {percent:>3}% {elapsed}"), style("{msg} {spinner} {elapsed}"));
    let (pass, last_share) = (Cell::new(1), Cell::new(None));
    work(&|share| {
        pass.set(pass.get() + u32::from(share < last_share.replace(share)));
        bar.set_style(if share.is_some() { &with_bar } else { &without }.clone());
        bar.set_position((share.unwrap_or(0.0) * PROGRESS_STEPS as f64) as u64);
        bar.set_message(format!("pass {}", pass.get()));
    })
}

fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse::<T>())
}

fn count() -> impl TypedValueParser<Value = u64> {
    value_parser!(u64).range(1..=MAX_COUNT)
}

fn size(text: &str) -> Result<u64> {
    parse_memory(text.trim().as_bytes()).context("expected a whole size, such as 200, 64kb or 2gb")
}

fn value_size(text: &str) -> Result<u32> {
    let bytes = u32::try_from(size(text)?).ok().filter(|&bytes| bytes <= MAX_VALUE_BYTES);
    bytes.context("a value is at most 512mb")
}

fn policy(text: &str) -> Result<Policy> {
    let names = || Policy::ALL.iter().map(Policy::to_string).collect::<Vec<_>>().join(", ");
    text.trim().parse().ok().with_context(|| format!("expected one of {}", names()))
}

fn ratio(text: &str) -> Result<f64> {
    let ratio = text.parse().ok().filter(|ratio| *ratio > 0.0 && *ratio <= 1.0);
    ratio.context("expected a number above 0 and at most 1, such as 0.95")
}

/// Insisting on the extension keeps a slip on the command line from overwriting the trace.
fn svg_path(text: &str) -> Result<PathBuf> {
    ensure!(text.to_ascii_lowercase().ends_with(".svg"), "the file's name must end in .svg");
    Ok(text.into())
}
