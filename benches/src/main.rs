//! Measures slotcache side by side with Redis and Valkey. `benches/run` builds and starts it.

mod client;
mod cluster;
mod compression;
mod cpus;
mod instructions;
mod layout;
mod load;
mod memory;
mod persistence;
mod probe;
mod scale;
mod scenario;
mod server;
mod sharding;
mod sizing;
mod soak;
mod speed;
mod table;
mod transport;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use cpus::Cpus;
use server::Contender;

/// Measures slotcache side by side with Redis and Valkey, and prints Markdown tables.
///
/// The `all-cores` cases use every CPU that it is allowed, and the others the first two; choose them
/// with taskset. The exit status is 1 if a case could not be measured, but not if a target was missed.
#[derive(Parser)]
struct Options {
    /// Run the cases that match any of these. A case matches if its name has every part of the
    /// filter: `headline`, `one-core/get/p16`, `set/p64`, `instructions`, `memory`, `wide/tls`, `scale`, `persistence`, `sizing`
    filters: Vec<String>,
    /// Print the names of the cases and stop
    #[arg(long)]
    list: bool,
    /// Runs of each speed case on each server [default: 5, and 3 in the wide group]
    #[arg(long)]
    runs: Option<NonZeroUsize>,
    /// The length of one run [default: 0.35, and 0.04 in the wide group]
    #[arg(long, value_parser = parse_seconds)]
    seconds: Option<Duration>,
    /// The slotcache binary
    #[arg(long, value_name = "PATH")]
    slotcache: Option<PathBuf>,
    /// The Redis binary
    #[arg(long, value_name = "PATH", env = "REDIS_SERVER")]
    redis: Option<PathBuf>,
    /// The Valkey binary
    #[arg(long, value_name = "PATH", env = "VALKEY_SERVER")]
    valkey: Option<PathBuf>,
    /// Measure slotcache without the peers
    #[arg(long)]
    alone: bool,
    /// Instead of any case, keep slotcache at its memory limit for ten minutes, or this long. A
    /// missed target then gives status 1
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    #[arg(num_args = 0..=1, default_missing_value = "600", conflicts_with_all = ["filters", "port"])]
    soak: Option<Duration>,
    /// For profiling: start nothing, and run one speed case once against this loopback port. This
    /// writes keys. The client of a one-core case takes the second CPU
    #[arg(long)]
    port: Option<u16>,
    /// With --port: the server already holds the case's keys
    #[arg(long, requires = "port")]
    no_preload: bool,
    #[command(flatten)]
    compression: compression::Options,
}

fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(options: &Options) -> Result<()> {
    if options.compression.values.is_some() {
        let contenders = options.contenders(Cpus::first_allowed()?)?;
        return compression::run(&options.compression, &contenders, &options.filters);
    }
    let mut cases = speed::cases()?;
    let mut scenarios: Vec<_> = [
        instructions::scenarios(),
        memory::scenarios(),
        scale::scenarios(),
        sharding::scenarios(),
        layout::scenarios(),
        persistence::scenarios(),
        sizing::scenarios(options.slotcache.as_ref()),
    ]
    .into_iter()
    .flatten()
    .collect();
    let names = || {
        let scenarios = scenarios.iter().map(|scenario| &scenario.name);
        cases.iter().map(|case| &case.name).chain(scenarios)
    };
    for filter in &options.filters {
        ensure!(names().any(|name| matches(filter, name)), "no case matches {filter}; see --list");
    }
    if options.list {
        let mut selected = names().filter(|name| options.selects(name));
        return Ok(selected.try_for_each(|name| writeln!(io::stdout(), "{name}"))?);
    }
    cases.retain(|case| options.selects(&case.name));
    scenarios.retain(|scenario| options.selects(&scenario.name));
    for case in &mut cases {
        case.runs = options.runs.map_or(case.runs, NonZeroUsize::get);
        case.run_length = options.seconds.unwrap_or(case.run_length);
    }

    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let cpus = Cpus::first_allowed()?;

    if let Some(port) = options.port {
        ensure!(cases.len() == 1, "--port runs one speed case, but {} match", cases.len());
        return speed::profile(&cases[0], cpus, port, !options.no_preload);
    }
    let contenders = options.contenders(cpus)?;
    if let Some(length) = options.soak {
        return soak::run(&contenders[0], length);
    }
    for contender in &contenders {
        writeln!(io::stdout(), "- {}: {}", contender.name, contender.version()?)?;
    }
    let failures =
        speed::compare(&cases, &contenders)? + scenario::compare(&scenarios, &contenders)?;
    ensure!(failures == 0, "{failures} of the cases could not be measured");
    Ok(())
}

impl Options {
    fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| matches(filter, name))
    }

    /// slotcache comes first.
    fn contenders(&self, cpus: Cpus) -> Result<Vec<Contender>> {
        let programs = [
            ("slotcache", &self.slotcache, false),
            ("Redis", &self.redis, true),
            ("Valkey", &self.valkey, true),
        ];
        let wanted = programs.into_iter().filter(|&(.., is_peer)| !(is_peer && self.alone));
        let contenders = wanted.map(|(name, binary, is_peer)| {
            let missing = || format!("name the {name} binary with --{}", name.to_lowercase());
            Ok(Contender { name, binary: binary.clone().with_context(missing)?, is_peer, cpus })
        });
        contenders.collect()
    }
}

fn matches(filter: &str, name: &str) -> bool {
    filter.split('/').all(|wanted| name.split('/').any(|part| part == wanted))
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let length = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(length >= Duration::from_millis(10), "a run lasts at least 0.01 seconds");
    Ok(length)
}
