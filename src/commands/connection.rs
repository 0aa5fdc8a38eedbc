//! Commands that set up a connection.

use proto::{Args, Reply};
use shard::command::{Categories, Error, Family, Result};

use super::{Call, ServerHandler, at_once};

pub static FAMILY: Family<ServerHandler> = Family {
    group: "connection",
    categories: Categories::CONNECTION,
    commands: &[at_once("ping", -1, ping)
        .flags("fast")
        .doc("[message]", "Answers PONG, or with the message.")],
};

fn ping(_: &mut Call, args: Args, out: &mut Reply) -> Result {
    match args.len() {
        1 => out.status("PONG"),
        2 => out.bulk(&args[1]),
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}
