//! Opening the listening sockets.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::path::Path;

use anyhow::{Context, ensure};
use log::info;
use nix::unistd::Group;
use socket2::{Domain, SockAddr, Socket, Type};

use super::address::Address;
use crate::config::Config;

pub struct Listener {
    pub socket: Socket,
    pub address: Address,
    /// The shard whose own port this is.
    pub shard: Option<usize>,
    pub is_tls: bool,
    /// The service manager opened it, and its file is the manager's to remove.
    pub is_inherited: bool,
}

#[derive(Default)]
pub struct Listeners {
    pub clients: Vec<Listener>,
    pub metrics: Vec<Socket>,
}

/// Who a port is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    AnyShard,
    Shard(usize),
    Tls,
    Metrics,
}

impl Listener {
    /// Whether [`listen_for_shard`] would give it back, were it closed.
    pub fn can_reopen(&self) -> bool {
        !self.is_inherited && matches!(self.address, Address::Tcp(_))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address
            && !self.is_inherited
        {
            // A file that stays behind is replaced at the next start.
            let _ = fs::remove_file(path);
        }
    }
}

/// The port that clients will reach: `port`, unless an `inherited` socket takes its place.
pub fn port_in_use(config: &Config, inherited: &[Socket]) -> u16 {
    let planned = planned_ports(config);
    let passed =
        inherited.iter().filter_map(|socket| Some(socket.local_addr().ok()?.as_socket()?.port()));
    let passed = Vec::from_iter(passed);
    let other = passed.iter().find(|&&port| planned.iter().all(|(planned, _)| *planned != port));
    let is_replaced = !config.cluster_enabled && !passed.contains(&config.port);
    other.copied().filter(|_| is_replaced).unwrap_or(config.port)
}

fn planned_ports(config: &Config) -> Vec<(u16, Use)> {
    let shared = (!config.cluster_enabled).then_some((config.port, Use::AnyShard));
    let own = (0..config.shards).filter_map(|n| Some((config.shard_port(n)?, Use::Shard(n))));
    let ports = shared
        .into_iter()
        .chain(own)
        .chain([(config.tls_port, Use::Tls), (config.metrics_port, Use::Metrics)]);
    ports.filter(|(port, _)| *port != 0).collect()
}

/// Opens what the config asks for, except where an `inherited` socket already does that job.
pub fn listen(config: &Config, inherited: Vec<Socket>) -> anyhow::Result<Listeners> {
    let planned = planned_ports(config);
    // Every connection to a cluster is to one of its nodes.
    let general = if config.cluster_enabled { Use::Shard(0) } else { Use::AnyShard };

    let mut listeners = Listeners::default();
    let (mut ports, mut unixsocket) = (planned.clone(), config.unixsocket.as_deref());
    for socket in inherited {
        let address = adopt(&socket).context("cannot use a socket that was passed in")?;
        let used_for = match &address {
            Address::Tcp(address) => {
                let named = planned.iter().find(|(port, _)| *port == address.port());
                let used_for = named.map_or(general, |(_, used_for)| *used_for);
                ports.retain(|&(port, other)| {
                    port != address.port() && (used_for, other) != (Use::AnyShard, Use::AnyShard)
                });
                used_for
            }
            Address::Unix(path) => {
                unixsocket.take_if(|own| **own == **path);
                general
            }
        };
        listeners.add(socket, address, used_for, true);
    }
    listeners.open_ports(&ports, config)?;
    if let Some(path) = unixsocket {
        let address = Address::Unix(path.into());
        let socket = listen_on_unix(path, config);
        let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
        listeners.add(socket, address, general, false);
    }
    ensure!(
        !listeners.clients.is_empty(),
        "the config leaves nowhere to listen: check `port` and `bind`"
    );
    Ok(listeners)
}

/// Opens a shard's own port, if it has one.
pub fn listen_for_shard(config: &Config, shard: usize) -> anyhow::Result<Vec<Listener>> {
    let port = config.shard_port(shard).map(|port| (port, Use::Shard(shard)));
    let mut listeners = Listeners::default();
    listeners.open_ports(port.as_slice(), config)?;
    Ok(listeners.clients)
}

impl Listeners {
    fn open_ports(&mut self, ports: &[(u16, Use)], config: &Config) -> anyhow::Result<()> {
        for bind in &config.bind {
            for (index, &(port, used_for)) in ports.iter().enumerate() {
                let address = SocketAddr::new(bind.ip, port);
                match listen_on_tcp(address, config) {
                    // An address has all the ports or none.
                    Err(error)
                        if bind.optional && index == 0 && error.kind() != ErrorKind::AddrInUse =>
                    {
                        info!("not listening on the optional address {}: {error}", bind.ip);
                        break;
                    }
                    socket => {
                        let socket =
                            socket.with_context(|| format!("cannot listen on {address}"))?;
                        self.add(socket, Address::Tcp(address), used_for, false);
                    }
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, socket: Socket, address: Address, used_for: Use, is_inherited: bool) {
        let shard = match used_for {
            Use::Metrics => return self.metrics.push(socket),
            Use::AnyShard | Use::Tls => None,
            Use::Shard(shard) => Some(shard),
        };
        self.clients.push(Listener {
            socket,
            address,
            shard,
            is_tls: used_for == Use::Tls,
            is_inherited,
        });
    }
}

/// Readies an inherited socket, and returns its address.
fn adopt(socket: &Socket) -> anyhow::Result<Address> {
    ensure!(
        socket.r#type()? == Type::STREAM && socket.peer_addr().is_err(),
        "it must come from ListenStream=, with Accept=no"
    );
    socket.set_nonblocking(true)?;
    let address = socket.local_addr()?;
    let path = || Some(Address::Unix(address.as_pathname()?.into()));
    address.as_socket().map(Address::Tcp).or_else(path).context("it has neither a port nor a path")
}

/// Such as `127.0.0.1:6379, 127.0.0.1:7000-7003`.
pub fn describe(listeners: &[Listener]) -> String {
    let runs = listeners.chunk_by(|a, b| a.shard.is_some_and(|shard| b.shard == Some(shard + 1)));
    let runs = runs.map(|run| match run {
        [first, .., Listener { address: Address::Tcp(last), .. }] => {
            format!("{}-{}", first.address, last.port())
        }
        _ => run[0].address.to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}

fn listen_on_tcp(address: SocketAddr, config: &Config) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    open(socket, config)
}

fn listen_on_unix(path: &Path, config: &Config) -> io::Result<Socket> {
    let (address, socket) = (SockAddr::unix(path)?, Socket::new(Domain::UNIX, Type::STREAM, None)?);
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && is_abandoned(&address)?
    {
        fs::remove_file(path)?;
    }
    socket.bind(&address)?;
    // Before listening, so that nobody connects under the wrong permissions.
    if !config.unixsocket_group.is_empty() {
        let name = String::from_utf8_lossy(&config.unixsocket_group);
        let unknown = || io::Error::other(format!("there is no group '{}'", name.escape_debug()));
        chown(path, None, Some(Group::from_name(&name)?.ok_or_else(unknown)?.gid.as_raw()))?;
    }
    if config.unixsocketperm != 0 {
        fs::set_permissions(path, Permissions::from_mode(config.unixsocketperm))?;
    }
    open(socket, config)
}

fn is_abandoned(address: &SockAddr) -> io::Result<bool> {
    let probe = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    probe.set_nonblocking(true)?;
    Ok(probe.connect(address).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused))
}

fn open(socket: Socket, config: &Config) -> io::Result<Socket> {
    socket.listen(config.tcp_backlog as i32)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
