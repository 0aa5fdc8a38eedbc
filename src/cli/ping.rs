//! `slotcache ping`.

use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use clap::{ArgAction, Parser};
use proto::Value;

use super::target;

/// Checks that a server is ready, for a health check
///
/// The status is 0 if it answers PING, and 1 if it is loading, busy, failing to save or not there.
#[derive(Parser)]
#[command(
    name = "slotcache ping",
    bin_name = "slotcache ping",
    no_binary_name = true,
    disable_help_flag = true
)]
pub struct Options {
    #[command(flatten)]
    target: target::Options,
    /// Take any answer, such as LOADING, as success: a restart would not help
    #[arg(long)]
    alive: bool,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),
}

pub fn run(args: &[OsString]) -> Result<()> {
    let Options { target, alive, .. } = Options::parse_from(args);
    let target = target.resolve()?;
    let mut connection = target.connect()?;
    if !alive {
        target.log_in(&mut connection)?;
    }
    let reply = connection.send(b"PING\r\n").and_then(|()| connection.receive());
    let answer = match reply.with_context(|| target.to_string())? {
        // The server's password may be in flags, which a health check cannot see.
        Value::Error(error) if alive || (error.starts_with("NOAUTH") && !target.has_password()) => {
            error
        }
        Value::Error(error) => bail!("{target} answered: {}", error.escape_debug()),
        reply => reply.as_str().context("the answer is not PONG")?.to_owned(),
    };
    super::print(format!("{}\n", answer.replace(char::is_control, "?")))
}
