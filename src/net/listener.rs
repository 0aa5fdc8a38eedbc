//! Opening the listening sockets.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, ensure};
use log::info;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::config::Config;
use crate::server::Address;

pub struct Listener {
    pub socket: Socket,
    pub address: Address,
    /// The shard whose own port this is.
    pub shard: Option<usize>,
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            // A file that stays behind is replaced at the next start.
            let _ = fs::remove_file(path);
        }
    }
}

pub fn listen(config: &Config) -> anyhow::Result<Vec<Listener>> {
    let shared = (config.port != 0 && !config.cluster_enabled).then_some((config.port, None));
    let own = (0..config.shards).filter_map(|shard| Some((config.shard_port(shard)?, Some(shard))));
    let ports: Vec<_> = shared.into_iter().chain(own).collect();

    let mut listeners = Vec::new();
    for bind in &config.bind {
        for (index, &(port, shard)) in ports.iter().enumerate() {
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
                    let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
                    listeners.push(Listener { socket, address: Address::Tcp(address), shard });
                }
            }
        }
    }
    if let Some(path) = &config.unixsocket {
        let address = Address::Unix(path.as_path().into());
        let socket = listen_on_unix(path, config);
        let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
        // Every connection to a cluster is to one of its nodes.
        listeners.push(Listener { socket, address, shard: config.cluster_enabled.then_some(0) });
    }
    ensure!(!listeners.is_empty(), "the config leaves nowhere to listen: check `port` and `bind`");
    Ok(listeners)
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
