//! Opening the listening sockets.

use std::net::SocketAddr;
use std::{fmt, io};

use anyhow::{Context, ensure};
use log::info;
use socket2::{Domain, Socket, Type};

use crate::config::Config;

pub struct Listener {
    pub socket: Socket,
    address: SocketAddr,
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}

pub fn listen(config: &Config) -> anyhow::Result<Vec<Listener>> {
    let mut listeners = Vec::new();
    for bind in config.bind.iter().filter(|_| config.port != 0) {
        let address = SocketAddr::new(bind.ip, config.port);
        match listen_on(address, config.tcp_backlog) {
            Err(error) if bind.optional && error.kind() != io::ErrorKind::AddrInUse => {
                info!("not listening on the optional address {address}: {error}");
            }
            socket => {
                let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
                listeners.push(Listener { socket, address });
            }
        }
    }
    ensure!(!listeners.is_empty(), "the config leaves nowhere to listen: check `port` and `bind`");
    Ok(listeners)
}

fn listen_on(address: SocketAddr, backlog: u32) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(backlog as i32)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}
