//! `slotcache check-config`.

use std::ffi::OsString;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::{Arg, ValueHint};
use shard::Layout;

use crate::base::human_bytes;
use crate::config::{Config, Environment};

const USAGE: &str = "slotcache check-config FILE [--directive value ...]";

/// Its arguments are the server's, so this only describes them.
pub fn describe() -> clap::Command {
    let file = Arg::new("FILE").value_hint(ValueHint::FilePath).help("The config file");
    let about = "Checks a config without starting a server";
    clap::Command::new("slotcache check-config").about(about).override_usage(USAGE).arg(file)
}

/// Loads the settings as the server would, and prints what they come to.
pub fn run(args: &[OsString]) -> Result<()> {
    ensure!(
        !args.is_empty() || !Environment::of_process().is_empty(),
        "which file? Usage: {USAGE}"
    );
    let mut out = io::stdout();
    if args.first().is_some_and(|first| first == "--help" || first == "-h") {
        return Ok(describe().print_help()?);
    }
    let config = Config::load(args)?;
    config.check_surroundings()?;
    let layout = config.layout();
    let title = |shard| format!("{shard} {}", config.shard_name(shard).unwrap_or_default());
    let width = (0..config.shards).map(|shard| title(shard).len() + 2).fold(7, usize::max);
    writeln!(out, "{:<width$}{:<13}{:<7}{:<18}slots", "shard", "limit", "lends", "policy")?;
    for (shard, settings) in config.shard_settings().into_iter().enumerate() {
        let (limit, policy) = (limit(settings.maxmemory), settings.policy.to_string());
        let lends = if settings.lends { "yes" } else { "no" };
        writeln!(
            out,
            "{:<width$}{limit:<13}{lends:<7}{policy:<18}{}",
            title(shard),
            keys_of(&config, &layout, shard)
        )?;
    }
    writeln!(
        out,
        "{:<width$}{}\n",
        "total",
        limit(Some(config.maxmemory()).filter(|&sum| sum > 0))
    )?;
    if !config.ignored().is_empty() {
        writeln!(out, "Ignored: {}", config.ignored().join(", "))?;
    }
    for warning in config.warnings().chain(config.address_warnings()) {
        writeln!(out, "Warning: {warning}")?;
    }
    Ok(writeln!(out, "The config is valid.")?)
}

fn limit(bytes: Option<u64>) -> String {
    bytes.map_or("none".into(), human_bytes)
}

fn keys_of(config: &Config, layout: &Layout, shard: usize) -> String {
    if let Some(prefixes) = config.prefixes(shard) {
        return format!("none; prefixes {}", prefixes.escape_ascii());
    }
    if let Some(databases) = config.reserved_databases(shard) {
        return format!("none; databases {}", databases.escape_ascii());
    }
    let owned = layout.slot_ranges().filter(|(_, owner)| *owner == shard);
    let ranges = owned.map(|(slots, _)| format!("{}-{}", slots.start(), slots.end()));
    ranges.reduce(|all, next| format!("{all} {next}")).unwrap_or("none".into())
}
