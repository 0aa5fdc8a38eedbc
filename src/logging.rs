use std::fs::File;

use anyhow::Context;
use env_logger::{Builder, Target};
use log::LevelFilter;

use crate::config::Config;

const FILTER_VARIABLE: &str = "RUST_LOG";

/// Starts the log. `RUST_LOG`, if set, takes the place of `loglevel`.
pub fn start(config: &Config) -> anyhow::Result<()> {
    let mut builder = Builder::new();
    builder.format_target(false).format_timestamp_millis();
    match std::env::var(FILTER_VARIABLE) {
        Ok(filters) => builder.parse_filters(&filters),
        Err(_) => builder.filter_module(env!("CARGO_CRATE_NAME"), LevelFilter::Trace),
    };
    if let Some(path) = &config.logfile {
        let file = File::options().create(true).append(true).open(path);
        let file = file.with_context(|| format!("cannot open the logfile {}", path.display()))?;
        builder.target(Target::Pipe(Box::new(file)));
    }
    builder.try_init()?;
    follow(config);
    Ok(())
}

/// Applies a change of `loglevel`.
pub fn follow(config: &Config) {
    if std::env::var_os(FILTER_VARIABLE).is_none() {
        log::set_max_level(config.loglevel.filter());
    }
}
