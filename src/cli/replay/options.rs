//! The options of `slotcache replay`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Parser, value_parser};
use replay::MAX_VALUE_BYTES;
use replay::offline::Change;
use replay::peer::Server;
use replay::trace::Format;
use replay::traffic::{Assumptions, Sample};
use replay::workload::Pattern;
use shard::Policy;
use strum::VariantNames;

use crate::config::parse_memory;

const MAX_COUNT: u64 = 1 << 48;

/// Finds the hit ratio that a trace gets from each amount of memory and each policy.
///
/// The trace runs through real shards on a virtual clock. A read that misses is followed by a write.
/// A snapshot without a trace gives what each shard would hold, and what would not fit.
#[derive(Parser)]
#[command(
    name = "slotcache replay",
    bin_name = "slotcache replay",
    no_binary_name = true,
    group = ArgGroup::new("source"),
    group = ArgGroup::new("input").args(["traces", "workload", "snapshot"]).multiple(true).required(true),
    after_help = "Example: slotcache replay capture.zst --snapshot dump.rdb --maxmemory 1gb,2gb --plot hits.svg"
)]
pub struct Options {
    /// Keys, one per line; a table; a trace of Twitter's or Meta's; or the output of MONITOR.
    /// Plain, gzip, xz or zstd; - is standard input. Several are merged by time
    #[arg(group = "source", value_name = "TRACE")]
    pub(super) traces: Vec<PathBuf>,
    /// RDB files to start warm from, one for each master
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub(super) snapshot: Vec<PathBuf>,
    /// Totals to try, such as 64mb,1gb [default: the config's, or a range that suits the trace]
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = size)]
    pub(super) maxmemory: Vec<u64>,
    /// Policies to try [default: the config's, or allkeys-lru, -lfu and -adaptive]
    #[arg(long, value_name = "POLICIES", value_delimiter = ',', value_parser = policy)]
    pub(super) policy: Vec<Policy>,
    /// Numbers of shards to try, such as 4,8 [default: as in the server, or one node of another]
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    pub(super) shards: Vec<usize>,
    /// The server to size. For Redis and Valkey each shard is a node, with its share of the total
    #[arg(long = "as", value_name = "SERVER", default_value_t, value_parser = one_of::<Server>())]
    pub(super) model: Server,
    /// A config file to test, with its per-shard settings
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Find the smallest total that reaches this hit ratio, such as 0.95
    #[arg(long, value_name = "RATIO", conflicts_with = "maxmemory", value_parser = ratio)]
    pub(super) target_hit_ratio: Option<f64>,
    /// Count nothing before this time in the trace, such as 10m or 25%
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(super) warmup: Option<Moment>,
    /// A change at a time in the trace: 10m:add, remove=N, lose=N, restart=N or maxmemory=SIZE
    #[arg(long, value_name = "TIME:CHANGE", value_delimiter = ',', value_parser = change)]
    pub(super) at: Vec<(Moment, Change)>,
    /// Replay only this share of the keys, such as 0.01, in as much less memory and time
    #[arg(long, value_name = "SHARE", value_parser = sample)]
    pub(super) sample: Option<Sample>,

    /// Print a JSON array instead of a table
    #[arg(long, help_heading = "Report")]
    pub(super) json: bool,
    /// Draw hit ratio against memory
    #[arg(long, help_heading = "Report", value_name = "FILE.svg", value_parser = svg_path)]
    pub(super) plot: Option<PathBuf>,
    /// Draw hit ratio against time
    #[arg(long, help_heading = "Report", value_name = "FILE.svg", value_parser = svg_path)]
    pub(super) timeline: Option<PathBuf>,
    /// Add a table of the shards, with the time that each took to fill
    #[arg(long, help_heading = "Report")]
    pub(super) per_shard: bool,

    /// The trace's format [default: by its contents]
    #[arg(long, help_heading = "Trace", conflicts_with = "workload", value_parser = one_of::<Format>())]
    pub(super) format: Option<Format>,
    /// The columns of a table that has no header, such as time,key,-,size
    #[arg(long, help_heading = "Trace", value_name = "TITLES", conflicts_with_all = ["workload", "format"])]
    #[arg(allow_hyphen_values = true)]
    pub(super) columns: Option<String>,
    /// The size of values where the trace gives none [default: like those it shows, or 100]
    #[arg(long, help_heading = "Trace", value_name = "SIZE", value_parser = value_size)]
    pub(super) value_size: Option<u32>,
    /// The TTL of keys where the trace gives none [default: no TTL]
    #[arg(long, help_heading = "Trace", value_name = "SECONDS")]
    pub(super) ttl: Option<u32>,
    /// Requests a second where the trace gives no times
    #[arg(long, help_heading = "Trace", value_name = "N", value_parser = count())]
    #[arg(default_value_t = Assumptions::default().rate)]
    pub(super) rate: u64,
    /// Do not write after a miss, since the trace has the application's own writes
    #[arg(long, help_heading = "Trace")]
    pub(super) no_fill: bool,

    /// Generate the trace
    #[arg(long, help_heading = "Workload", group = "source", value_parser = one_of::<Pattern>())]
    pub(super) workload: Option<Pattern>,
    /// Distinct keys to draw from
    #[arg(long, help_heading = "Workload", conflicts_with = "traces", value_name = "N")]
    #[arg(default_value_t = 200_000, value_parser = count())]
    pub(super) keys: u64,
    /// The trace's length
    #[arg(long, help_heading = "Workload", conflicts_with = "traces", value_name = "N")]
    #[arg(default_value_t = 2_000_000, value_parser = count())]
    pub(super) requests: u64,
    /// The Zipf exponent; 0 is uniform
    #[arg(long, help_heading = "Workload", conflicts_with = "traces", default_value_t = 0.99)]
    pub(super) skew: f64,
    /// The same seed gives the same trace
    #[arg(long, help_heading = "Workload", conflicts_with = "traces", default_value_t = 1)]
    pub(super) seed: u64,

    /// Replay against this server or cluster. It gets the trace's keys, with made-up values
    #[arg(long, help_heading = "Live", value_name = "HOST:PORT")]
    #[arg(conflicts_with_all = ["maxmemory", "policy", "shards", "config", "target_hit_ratio"])]
    #[arg(conflicts_with_all = ["model", "at", "sample"])]
    pub(super) server: Option<String>,
    /// The user to authenticate as
    #[arg(long, help_heading = "Live", requires_all = ["server", "password"])]
    pub(super) user: Option<String>,
    /// The password
    #[arg(long, help_heading = "Live", env = "REDISCLI_AUTH", hide_env_values = true)]
    pub(super) password: Option<String>,
    /// Keep to the trace's times, which matters when keys have TTLs
    #[arg(long, help_heading = "Live", requires = "server")]
    pub(super) pace: bool,
    /// Send the trace's own writes and deletions even if the server already holds keys
    #[arg(long, help_heading = "Live", requires = "server")]
    pub(super) overwrite: bool,
}

/// A time in the trace.
#[derive(Clone, Copy)]
pub enum Moment {
    AfterMs(u64),
    /// Of its span.
    Share(f64),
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

/// From `25%`.
fn share(text: &str) -> Option<f64> {
    let percent: f64 = text.strip_suffix('%')?.trim().parse().ok()?;
    (0.0..=100.0).contains(&percent).then_some(percent / 100.0)
}

fn sample(text: &str) -> Result<Sample> {
    let sample = share(text).or(text.parse().ok()).and_then(Sample::new);
    sample.context("expected a share above 0 and at most 1, such as 0.01 or 1%")
}

fn moment(text: &str) -> Result<Moment> {
    let moment = share(text)
        .map(Moment::Share)
        .or(replay::report::parse_duration(text).map(Moment::AfterMs));
    moment.context(
        "expected a time since the start, such as 90s, 10m or 1h30m, or a share such as 25%",
    )
}

fn change(text: &str) -> Result<(Moment, Change)> {
    const EXPECTED: &str =
        "expected TIME:add, TIME:remove=N, TIME:lose=N, TIME:restart=N or TIME:maxmemory=SIZE";
    let (time, change) = text.rsplit_once(':').context(EXPECTED)?;
    let shard = |number: &str| number.parse().ok().context(EXPECTED);
    let change = match change.split_once('=') {
        None if change == "add" => Change::Add,
        Some(("remove", number)) => Change::Remove(shard(number)?),
        Some(("lose", number)) => Change::Lose(shard(number)?),
        Some(("restart", number)) => Change::Restart(shard(number)?),
        Some(("maxmemory", total)) => Change::Maxmemory(size(total)?),
        _ => bail!(EXPECTED),
    };
    Ok((moment(time)?, change))
}
