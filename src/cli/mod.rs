//! The command line. To add a subcommand, give it a row in [`SUBCOMMANDS`]: the help, the man page
//! and the shells' completions all read that table.

mod check_config;
mod generate;
mod import;
mod ping;
mod replay;
mod target;
mod top;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Result, bail};
use clap::CommandFactory;

use crate::base::{REDIS_VERSION, VERSION};
use crate::commands;
use crate::config;
use crate::process::{startup, title};

struct Subcommand {
    name: &'static str,
    /// Its summary and its options.
    describe: fn() -> clap::Command,
    /// Takes the arguments after the name.
    run: fn(&[OsString]) -> Result<()>,
}

static SUBCOMMANDS: &[Subcommand] = &[
    Subcommand { name: "check-config", describe: check_config::describe, run: check_config::run },
    Subcommand { name: "ping", describe: ping::Options::command, run: ping::run },
    Subcommand { name: "top", describe: top::options::Options::command, run: top::options::run },
    Subcommand { name: "replay", describe: replay::Options::command, run: replay::run },
    Subcommand { name: "import", describe: import::Options::command, run: import::run },
    Subcommand { name: "generate", describe: generate::Options::command, run: generate::run },
];

/// A container's command often starts with one of these, after an entry point that is the server.
const SERVER_NAMES: [&str; 3] = ["slotcache", "redis-server", "valkey-server"];

const ABOUT: &str = "A sharded, multi-threaded cache server that drops in for Redis";

const USAGE: [&str; 3] = [
    "slotcache [FILE] [--directive value ...]",
    "slotcache COMMAND [options]",
    "slotcache help [COMMAND] | --version",
];

const SOURCES: &str = "\
FILE is in redis.conf syntax, or - for standard input. SLOTCACHE_CONFIG may name it instead.
Variables such as SLOTCACHE_MAXMEMORY_POLICY override it, and flags override those.

Example: slotcache --port 7000 --maxmemory 1gb --maxmemory-policy allkeys-lru";

pub fn run(args: &[OsString]) -> Result<()> {
    commands::install();
    let first = args.first().and_then(|arg| arg.to_str()).unwrap_or_default();
    match (first, args.get(1..).unwrap_or_default()) {
        (_, rest) if let Some(subcommand) = subcommand(first) => {
            hide_passwords(args);
            (subcommand.run)(rest)
        }
        _ if Path::new(first).is_file() => startup::serve(args),
        (_, rest) if SERVER_NAMES.contains(&first) => run(rest),
        ("help", [topic, ..]) if let Some(subcommand) = topic.to_str().and_then(subcommand) => {
            (subcommand.run)(&["--help".into()])
        }
        ("help" | "-h" | "--help", _) => print(help()),
        // Tools take the first number, or the one after `v=`, for the version of Redis.
        ("version" | "-v" | "-V" | "--version", _) => print(format!(
            "slotcache server v={REDIS_VERSION} slotcache_version={VERSION} malloc=mimalloc bits={}\n",
            usize::BITS
        )),
        _ if let Some(meant) = mistyped_subcommand(first) => {
            bail!("there is no such config file or command; did you mean 'slotcache {meant}'?")
        }
        _ => startup::serve(args),
    }
}

fn subcommand(name: &str) -> Option<&'static Subcommand> {
    SUBCOMMANDS.iter().find(|subcommand| subcommand.name == name)
}

/// A tool may run for hours, and anyone can read its command line.
fn hide_passwords(args: &[OsString]) {
    let is_secret_option = |option: &str| {
        option == "-a"
            || (option.starts_with("--") && (option.contains("pass") || option.contains("auth")))
    };
    let (mut shown, mut is_secret) = (vec!["slotcache".to_owned()], false);
    for arg in args.iter().map(|arg| arg.to_string_lossy()) {
        shown.push(match (arg.split_once('='), arg.rsplit_once('@')) {
            _ if is_secret => "***".into(),
            (Some((option, _)), _) if is_secret_option(option) => format!("{option}=***"),
            _ if arg.len() > 2 && arg.starts_with("-a") => "-a***".into(),
            // An address may have a login with or without a scheme before it.
            (_, Some((login, host))) if login.contains(':') => format!("***@{host}"),
            _ => arg.to_string(),
        });
        is_secret = !is_secret && is_secret_option(&arg) && !arg.contains('=');
    }
    // Where that cannot be done, the tool still works.
    let _ = title::set(&shown.join(" "));
}

fn mistyped_subcommand(word: &str) -> Option<&'static str> {
    let is_near = |name: &&str| {
        let is_short_for_it = word.len() >= 4 && name.starts_with(word);
        is_short_for_it || strsim::osa_distance(word, name) <= name.len().div_ceil(5)
    };
    let names = SUBCOMMANDS.iter().map(|subcommand| subcommand.name);
    names.chain(["help"]).find(is_near).filter(|_| !word.starts_with(['-', '/']))
}

fn help() -> String {
    let summary = |Subcommand { name, describe, .. }: &Subcommand| {
        format!("  {name:<14}{}\n", describe().get_about().unwrap_or_default())
    };
    let commands: String = SUBCOMMANDS.iter().map(summary).collect();
    let (usage, directives) = (USAGE.join("\n       "), config::help());
    format!(
        "{ABOUT}.\n\nUsage: {usage}\n\n{SOURCES}\n\nCommands:\n{commands}\nDirectives:\n{directives}"
    )
}

/// A reader that has seen enough, as `head` does, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
