//! What a command means on a shard's own port.

use proto::{Args, key_slot};
use shard::Layout;
use shard::command::{Error, Flags, Reach, Result};

use super::nodes::announced_host;
use crate::commands::{Entry, Handler, Session};
use crate::config::Config;

/// Whether a command that came to the port of `shard` runs on that shard and sees no other. If
/// not, it is routed as on any port. A cluster node refuses what is not its own.
#[inline]
pub fn stays_on_shard(
    shard: usize,
    command: &Entry,
    args: Args,
    layout: &Layout,
    config: &Config,
    session: &Session,
) -> Result<bool> {
    let spec = &command.spec;
    if !matches!(command.handler, Handler::Data(_)) {
        return Ok(false);
    }
    if !config.cluster_enabled {
        return Ok(spec.reach == Reach::AllShards && spec.flags.contains(Flags::READONLY));
    }
    let slot = match command.only_key {
        Some(index) => Some(key_slot(&args[index])),
        None => common_slot(command, args)?,
    };
    match (slot, spec.name) {
        (Some(slot), _) if layout.owner_of(slot) != shard => {
            Err(moved(slot, layout.owner_of(slot), config, session))
        }
        (_, "move") => Err(Error::fixed("ERR MOVE is not allowed in cluster mode")),
        (_, "swapdb") => Err(Error::fixed("ERR SWAPDB is not allowed in cluster mode")),
        _ => Ok(true),
    }
}

fn common_slot(command: &Entry, args: Args) -> Result<Option<u16>> {
    let mut slots = command.spec.key_indexes(args).map(|index| key_slot(&args[index]));
    let first = slots.next();
    if slots.any(|slot| Some(slot) != first) {
        return Err(Error::fixed("CROSSSLOT Keys in request don't hash to the same slot"));
    }
    Ok(first)
}

#[cold]
fn moved(slot: u16, owner: usize, config: &Config, session: &Session) -> Error {
    let (host, port) = (announced_host(config, session), config.announced_port(owner));
    Error::new(format!("MOVED {slot} {host}:{port}"))
}
