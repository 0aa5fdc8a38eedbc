//! The commands that are not about data, and the registry of all commands.

mod acl;
mod admin;
mod client;
mod cluster;
mod command;
mod connection;
mod diagnostics;
mod info;
mod persistence;
mod pubsub;
#[cfg(test)]
mod reference;
mod replication;
mod scripting;
mod tracking;
mod transaction;

use proto::{Args, Reply};
use shard::command::{Family, Result};

pub use self::scripting::{Invocation, Program};
use crate::call::{Call, Run};
use crate::catalog::{Timing, named, unknown_command};

pub static FAMILIES: &[&Family<ServerHandler>] = &[
    &connection::FAMILY,
    &client::FAMILY,
    &command::FAMILY,
    &acl::FAMILY,
    &admin::FAMILY,
    &persistence::FAMILY,
    &replication::FAMILY,
    &replication::WAITING,
    &info::FAMILY,
    &diagnostics::FAMILY,
    &diagnostics::PAUSING,
    &cluster::FAMILY,
    &transaction::FAMILY,
    &pubsub::FAMILY,
    &tracking::FAMILY,
    &scripting::scripts::FAMILY,
    &scripting::functions::FAMILY,
];

#[derive(Clone, Copy)]
pub struct ServerHandler(pub Run, pub Timing);

type Command = shard::command::Command<ServerHandler>;

pub const fn at_once(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, ServerHandler(run, Timing::AtOnce))
}

const fn in_order(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, ServerHandler(run, Timing::InOrder))
}

const fn pipelined(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, ServerHandler(run, Timing::Pipelined))
}

pub fn help(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let container = named(&args[0]).ok_or_else(|| unknown_command(args))?;
    out.array(1 + 2 * container.subcommands.len());
    let name = container.spec.name.to_uppercase();
    out.status(format_args!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    // `HELP` itself is first in the list, and goes last in the text.
    for entry in container.subcommands[1..].iter().chain(&container.subcommands[..1]) {
        out.status(format!("{} {}", entry.word().to_uppercase(), entry.spec.syntax).trim_end());
        out.status(format_args!("    {}", entry.spec.summary));
    }
    Ok(())
}
