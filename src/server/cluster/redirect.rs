//! Sending a client to another node, or away.

use std::net::Ipv4Addr;

use shard::command::{Error, KeyAccess};

use super::SlotMap;
use crate::catalog::CommandInfo;
use crate::clients::Client;
use crate::config::{Config, EndpointType};
use crate::net::Address;
use crate::server::Server;

/// Why a node does not serve a command.
#[derive(Clone, Copy)]
pub enum Redirect {
    Moved { slot: u16, to: usize },
    Ask { slot: u16, to: usize },
    TryAgain,
    Unassigned,
    Down,
    DownForWrites,
}

impl Redirect {
    /// What `map` says to a command that has been let through to `node`.
    pub fn of_node(map: &SlotMap, node: usize, slot: u16, command: &CommandInfo) -> Option<Self> {
        let moved = Self::Moved { slot, to: map.owner_of(slot) };
        Self::of_outage(map, slot, command).or((!map.is_holder(node, slot)).then_some(moved))
    }

    /// What `map` says to a command on a slot, whichever node it came to.
    pub fn of_outage(map: &SlotMap, slot: u16, command: &CommandInfo) -> Option<Self> {
        if map.marks(slot).is_unassigned {
            Some(Self::Unassigned)
        } else if !map.is_down() {
            None
        } else if takes_channels(command) {
            (!map.rules.serves_channels_when_down).then_some(Self::Down)
        } else if map.rules.serves_reads_when_down {
            command.may_write().then_some(Self::DownForWrites)
        } else {
            Some(Self::Down)
        }
    }

    #[cold]
    pub fn error(self, server: &Server, client: &Client) -> Error {
        let (code, slot, to) = match self {
            Self::Moved { slot, to } => ("MOVED", slot, to),
            Self::Ask { slot, to } => ("ASK", slot, to),
            Self::TryAgain => {
                return Error::fixed("TRYAGAIN Multiple keys request during rehashing of slot");
            }
            Self::Unassigned => return Error::fixed("CLUSTERDOWN Hash slot not served"),
            Self::Down => return Error::fixed("CLUSTERDOWN The cluster is down"),
            Self::DownForWrites => {
                return Error::fixed(
                    "CLUSTERDOWN The cluster is down and only accepts read commands",
                );
            }
        };
        let config = server.config();
        let (host, port) = (endpoint(&config, client), config.announced_port(to));
        Error::new(format!("{code} {slot} {host}:{port}"))
    }
}

/// Whether its "keys" are shard channels.
pub fn takes_channels(command: &CommandInfo) -> bool {
    command.spec.keys.iter().any(|keys| keys.access.contains(KeyAccess::NOT_KEY))
}

/// The address of every node: the one in the config, or else the one that this client reached.
pub fn announced_ip(config: &Config, client: &Client) -> String {
    let bound = || config.bind.iter().map(|bind| bind.ip).find(|ip| !ip.is_unspecified());
    match &client.endpoints.local {
        _ if !config.cluster_announce_ip.is_empty() => config.cluster_announce_ip.clone(),
        Address::Tcp(local) => local.ip().to_string(),
        Address::Unix(_) => bound().unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string(),
    }
}

/// The host that clients are sent to. Empty means the one that they already use.
pub fn endpoint(config: &Config, client: &Client) -> String {
    match config.cluster_endpoint_type {
        EndpointType::Ip => announced_ip(config, client),
        EndpointType::Hostname => hostname(config).unwrap_or("?").to_owned(),
        EndpointType::UnknownEndpoint => String::new(),
    }
}

pub fn hostname(config: &Config) -> Option<&str> {
    Some(&*config.cluster_hostname).filter(|name| !name.is_empty())
}
