//! Connecting to another server, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::{Domain, Type};

use crate::net::{Address, Endpoints};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

pub struct Dialed {
    pub socket: Box<dyn Socket>,
    pub endpoints: Endpoints,
}

/// `source` is `bind-source-addr`, and may be empty.
pub fn dial(
    (host, port): (&str, u16),
    source: &str,
    tls: Option<Arc<ClientConfig>>,
    read_timeout: Duration,
    write_timeout: Duration,
) -> io::Result<Dialed> {
    let mut tcp = Err(ErrorKind::NotFound.into());
    for address in (host, port).to_socket_addrs()? {
        tcp = tcp.or_else(|_: io::Error| connect_from(source, address));
    }
    let mut tcp = tcp?;
    let (peer, local) = (Address::Tcp(tcp.peer_addr()?), Address::Tcp(tcp.local_addr()?));
    let endpoints = Endpoints { peer, local, fd: tcp.as_raw_fd(), shard: None };
    tcp.set_nodelay(true)?;
    tcp.set_write_timeout(Some(write_timeout))?;
    tcp.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    let mut session = None;
    if let Some(settings) = tls {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        (session.insert(ClientConnection::new(settings, name).map_err(io::Error::other)?))
            .complete_io(&mut tcp)?;
    }
    tcp.set_read_timeout(Some(read_timeout))?;
    let socket: Box<dyn Socket> = match session {
        Some(session) => Box::new(StreamOwned::new(session, tcp)),
        None => Box::new(tcp),
    };
    Ok(Dialed { socket, endpoints })
}

fn connect_from(source: &str, master: SocketAddr) -> io::Result<TcpStream> {
    let socket = socket2::Socket::new(Domain::for_address(master), Type::STREAM, None)?;
    if !source.is_empty() {
        let bind = || {
            let own = (source, 0).to_socket_addrs()?.find(|own| own.is_ipv4() == master.is_ipv4());
            socket.bind(&own.ok_or(ErrorKind::AddrNotAvailable)?.into())
        };
        bind().map_err(|error| io::Error::other(format!("bind-source-addr {source}: {error}")))?;
    }
    socket.connect_timeout(&master.into(), CONNECT_TIMEOUT)?;
    Ok(socket.into())
}
