//! The commands that are not about data: their tables and their handlers.

mod acl;
mod admin;
mod client;
mod cluster;
mod command;
mod connection;
mod diagnostics;
mod explain;
mod info;
mod migrate;
mod persistence;
mod pubsub;
#[cfg(test)]
mod reference;
mod replication;
mod scripting;
mod tracking;
mod transaction;

use std::collections::HashMap;

use proto::{Args, Reply};
use shard::command::{Family, Result};

use crate::call::{self, Call, Run};
use crate::catalog::{self, Timing, named, unknown_command};

static FAMILIES: &[&Family<ServerHandler>] = &[
    &connection::FAMILY,
    &client::FAMILY,
    &command::FAMILY,
    &acl::FAMILY,
    &admin::FAMILY,
    &persistence::FAMILY,
    &replication::FAMILY,
    &replication::WAITING,
    &info::FAMILY,
    &explain::FAMILY,
    &diagnostics::FAMILY,
    &diagnostics::PAUSING,
    &cluster::FAMILY,
    &migrate::FAMILY,
    &transaction::FAMILY,
    &pubsub::FAMILY,
    &tracking::FAMILY,
    &scripting::scripts::FAMILY,
    &scripting::functions::FAMILY,
];

type ServerHandler = (Run, Timing);

type Command = shard::command::Command<ServerHandler>;

/// Makes the commands known to the layers below. It must run before a config is read, since ACL
/// rules name commands.
pub fn install() {
    catalog::install(FAMILIES);
    let rows = FAMILIES.iter().flat_map(|family| family.commands);
    let declared: HashMap<_, _> = rows.map(|row| (row.spec.name, row.handler.0)).collect();
    // The server commands without a row are the `HELP` subcommands that the catalog adds.
    call::install_handlers(|command| declared.get(command.spec.name).copied().unwrap_or(help));
}

const fn at_once(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, (run, Timing::AtOnce))
}

const fn in_order(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, (run, Timing::InOrder))
}

const fn pipelined(name: &'static str, arity: i32, run: Run) -> Command {
    Command::new(name, arity, (run, Timing::Pipelined))
}

fn help(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    let container = named(&args[0]).ok_or_else(|| unknown_command(args))?;
    out.array(1 + 2 * container.subcommands.len());
    let name = container.spec.name.to_uppercase();
    out.status(format_args!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    // `HELP` itself is first in the list, and goes last in the text.
    for info in container.subcommands[1..].iter().chain(&container.subcommands[..1]) {
        out.status(format!("{} {}", info.word().to_uppercase(), info.spec.syntax).trim_end());
        out.status(format_args!("    {}", info.spec.summary));
    }
    Ok(())
}
