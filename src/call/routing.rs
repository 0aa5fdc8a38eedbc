//! What a command means on a shard's own port.

use std::net::Ipv4Addr;

use proto::{Args, hash_tag, key_slot};
use shard::Layout;
use shard::command::{Error, Flags, Reach, Result, Traits};

use super::session::Session;
use crate::catalog::{CommandInfo, Handler};
use crate::config::{Config, EndpointType};
use crate::net::Address;

/// The one shard that a command runs on and sees, because of the port that it came to. With `None`
/// it is routed as on any port. A cluster node refuses what is not its own.
#[inline]
pub fn confining_shard(
    command: &'static CommandInfo,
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
    match slot {
        Some(slot) if layout.owner_of(slot) != shard => {
            Err(moved(slot, layout.owner_of(slot), config, session))
        }
        _ if spec.is(Traits::NO_CLUSTER) => Err(Error::new(format!(
            "ERR {} is not allowed in cluster mode",
            spec.name.to_uppercase()
        ))),
        Some(slot) if spec.is(Traits::KEY_PATTERNS) && !sort_stays_in(slot, args) => {
            Err(Error::fixed(
                "ERR BY or GET option of SORT denied in Cluster mode when keys formed by the pattern \
             may be in different slots.",
            ))
        }

        _ => Ok(confined),
    }
}

/// Whether each pattern of a `SORT` has a hash tag, before its `*`, that keeps it in `slot`.
fn sort_stays_in(slot: u16, args: Args) -> bool {
    let is_pattern =
        |option: &[u8]| option.eq_ignore_ascii_case(b"by") || option.eq_ignore_ascii_case(b"get");
    let mut patterns =
        (3..args.len()).filter(|&index| is_pattern(&args[index - 1])).map(|index| args.at(index));
    patterns.all(|pattern| {
        let fixed = pattern.iter().position(|&byte| byte == b'*').map(|star| &pattern[..star]);
        fixed.is_none_or(|fixed| hash_tag(fixed).is_some() && key_slot(fixed) == slot)
    })
}

/// The slot of all the keys of some commands.
pub fn common_slot<'a>(
    commands: impl IntoIterator<Item = (&'static CommandInfo, Args<'a>)>,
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
    let (host, port) = (endpoint(config, session), config.announced_port(owner));
    Error::new(format!("MOVED {slot} {host}:{port}"))
}

/// The address of every node: the one in the config, or else the one that this client reached.
pub fn announced_ip(config: &Config, session: &Session) -> String {
    let bound = || config.bind.iter().map(|bind| bind.ip).find(|ip| !ip.is_unspecified());
    match &session.client.endpoints.local {
        _ if !config.cluster_announce_ip.is_empty() => config.cluster_announce_ip.clone(),
        Address::Tcp(local) => local.ip().to_string(),
        Address::Unix(_) => bound().unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string(),
    }
}

/// The host that clients are sent to. Empty means the one that they already use.
pub fn endpoint(config: &Config, session: &Session) -> String {
    match config.cluster_endpoint_type {
        EndpointType::Ip => announced_ip(config, session),
        EndpointType::Hostname => hostname(config).unwrap_or("?").to_owned(),
        EndpointType::UnknownEndpoint => String::new(),
    }
}

pub fn hostname(config: &Config) -> Option<&str> {
    Some(&*config.cluster_hostname).filter(|name| !name.is_empty())
}
