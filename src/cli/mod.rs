//! The command line.

mod check_config;
mod replay;
mod top;

use std::ffi::OsString;
use std::io::Write;

use crate::base::{REDIS_VERSION, VERSION};
use crate::commands;
use crate::config;
use crate::process::startup;

const USAGE: &str = "\
A sharded, multi-threaded cache server that drops in for Redis.

Usage: slotcache [FILE] [--directive value ...]
       slotcache check-config FILE [--directive value ...]
       slotcache replay TRACE [options]    (see slotcache replay --help)
       slotcache top [options]             (see slotcache top --help)
       slotcache --help | --version

FILE is in redis.conf syntax, or - for standard input. Flags override it.

Example: slotcache --port 7000 --maxmemory 1gb --maxmemory-policy allkeys-lru
";

pub fn run(args: &[OsString]) -> anyhow::Result<()> {
    commands::install();
    let mut stdout = std::io::stdout();
    match args.first().and_then(|arg| arg.to_str()) {
        Some("-h" | "--help") => write!(stdout, "{USAGE}\n{}", config::help())?,
        Some("-v" | "--version") => {
            writeln!(stdout, "slotcache {VERSION} (Redis {REDIS_VERSION} commands)")?
        }
        Some("check-config") => check_config::run(&args[1..])?,
        Some("replay") => replay::run(&args[1..])?,
        Some("top") => top::options::run(&args[1..])?,
        _ => startup::serve(args)?,
    }
    Ok(())
}
