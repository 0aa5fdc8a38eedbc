//! Commands for looking into a server's traffic, and for pausing it.

mod latency;
mod slowlog;

use std::time::Duration;

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Result};
use shard::commands::parse::{self, Word};

use super::{ServerHandler, in_order};
use crate::base::clock;
use crate::call::Call;
use crate::clients::PauseMode;

const ADMIN: &str = "admin noscript loading stale";
const SLOWLOG: &str = "admin loading stale";

pub static FAMILY: Family<ServerHandler> = Family {
    group: "server",
    categories: Categories::empty(),
    commands: &[
        in_order("slowlog|get", -2, slowlog::get)
            .flags(SLOWLOG)
            .doc("[count]", "Returns the latest slow commands: ten, that many, or with -1 all."),
        in_order("slowlog|len", 2, slowlog::len)
            .flags(SLOWLOG)
            .doc("", "Counts the slow commands."),
        in_order("slowlog|reset", 2, slowlog::reset)
            .flags(SLOWLOG)
            .doc("", "Empties the slow log."),
        in_order("latency|latest", 2, latency::latest)
            .flags(ADMIN)
            .doc("", "Returns each event's latest and worst spike."),
        in_order("latency|history", 3, latency::history)
            .flags(ADMIN)
            .doc("event", "Returns an event's spikes."),
        in_order("latency|graph", 3, latency::graph)
            .flags(ADMIN)
            .doc("event", "Draws an event's spikes."),
        in_order("latency|reset", -2, latency::reset)
            .flags(ADMIN)
            .doc("[event ...]", "Forgets the spikes of these events, or of all."),
        in_order("latency|doctor", 2, latency::doctor)
            .flags(ADMIN)
            .doc("", "Sums up the spikes, with advice."),
        in_order("latency|histogram", -2, latency::histogram)
            .flags(ADMIN)
            .doc("[command ...]", "Returns how the commands' times are distributed."),
        in_order("monitor", 1, monitor)
            .flags("admin noscript loading stale no_multi")
            .doc("", "Sends the connection every command that the server runs."),
    ],
};

pub static PAUSING: Family<ServerHandler> = Family {
    group: "connection",
    categories: Categories::CONNECTION,
    commands: &[
        in_order("client|pause", -3, pause)
            .flags(ADMIN)
            .doc("timeout [WRITE | ALL]", "Holds back clients' commands for some milliseconds."),
        in_order("client|unpause", 2, unpause).flags(ADMIN).doc("", "Ends a pause."),
    ],
};

fn monitor(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    call.server.command_stats.monitors.set(&call.session.client, true);
    out.ok();
    Ok(())
}

fn pause(call: &mut Call, args: Args, out: &mut Reply) -> Result {
    let mode = match args.get(3).map(Word::new).as_ref().map(Word::name) {
        _ if args.len() > 4 => return Err(Error::subcommand_syntax(args)),
        None | Some(b"all") => PauseMode::All,
        Some(b"write") => PauseMode::Writes,
        Some(_) => return Err(Error::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL")),
    };
    let millis = parse::timeout_ms(&args[2], clock::unix_ms())?.unwrap_or(0);
    call.server.pause.begin(mode, Duration::from_millis(millis));
    if call.is_nested() {
        out.ok();
        return Ok(());
    }
    // Another thread may be routing a write that it let through a moment ago.
    let (server, reply) = (call.server, call.defer(None));
    server.shards.after_quiescing(move || reply.set(true, Reply::ok));
    Ok(())
}

fn unpause(call: &mut Call, _: Args, out: &mut Reply) -> Result {
    call.server.pause.end();
    out.ok();
    Ok(())
}
