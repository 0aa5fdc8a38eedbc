//! What a command means on a shard's own port.

use proto::{Args, key_slot};
use shard::Layout;
use shard::command::{Error, Flags, Reach, Result};

use super::nodes::announced_host;
use crate::commands::{Entry, Handler, Session};
use crate::config::Config;

/// The one shard that a command runs on and sees, because of the port that it came to. With `None`
/// it is routed as on any port. A cluster node refuses what is not its own.
#[inline]
pub fn confining_shard(
    command: &'static Entry,
    args: Args,
    layout: &Layout,
    config: &Config,
    session: &Session,
) -> Result<Option<usize>> {
    let (spec, Some(shard)) = (&command.spec, session.own_shard) else { return Ok(None) };
    let confined = matches!(command.handler, Handler::Data(_)).then_some(shard);
    if !config.cluster_enabled {
        let lists_keys = spec.reach == Reach::AllShards && spec.flags.contains(Flags::READONLY);
        return Ok(confined.filter(|_| lists_keys));
    }
    let slot = match command.only_key {
        Some(index) => Some(key_slot(&args[index])),
        None => common_slot([(command, args)])?,
    };
    match (slot, spec.name) {
        (Some(slot), _) if layout.owner_of(slot) != shard => {
            Err(moved(slot, layout.owner_of(slot), config, session))
        }
        (_, "move") => Err(Error::fixed("ERR MOVE is not allowed in cluster mode")),
        (_, "swapdb") => Err(Error::fixed("ERR SWAPDB is not allowed in cluster mode")),
        _ => Ok(confined),
    }
}

/// The slot of all the keys of some commands.
pub fn common_slot<'a>(
    commands: impl IntoIterator<Item = (&'static Entry, Args<'a>)>,
) -> Result<Option<u16>> {
    let mut slots = commands.into_iter().flat_map(|(command, args)| {
        command.spec.key_indexes(args).map(move |index| key_slot(&args[index]))
    });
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
