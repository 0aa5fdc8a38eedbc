//! `slotcache top`.

use std::ffi::OsString;
use std::time::Duration;

use clap::{ArgAction, Parser};

use super::listing::Topic;
use crate::cli::target;

/// Shows what each shard of a running server is doing.
///
/// When the output is not a terminal, the table is printed at each update.
#[derive(Parser)]
#[command(
    name = "slotcache top",
    bin_name = "slotcache top",
    no_binary_name = true,
    disable_help_flag = true
)]
pub struct Options {
    #[command(flatten)]
    target: target::Options,
    /// Time between updates
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = interval)]
    interval: Duration,
    /// Stop after this many updates
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<usize>,
    /// List these below the shards
    #[arg(long, value_name = "WHAT")]
    show: Option<Topic>,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),
}

pub fn run(args: &[OsString]) -> anyhow::Result<()> {
    let Options { target, interval, count, show, .. } = Options::parse_from(args);
    super::run(target.resolve()?, interval, count, show)
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number from 0.05 to 3600")
}
