//! Blocking connections to other servers, kept for a while in case they are wanted again.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::Locked;

const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_KEPT: usize = 64;

/// Connections are shared only by those who would set them up alike.
#[derive(Clone, PartialEq)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    /// The arguments of `AUTH`, or none.
    pub credentials: Vec<Vec<u8>>,
    pub db: i64,
}

pub struct Peer {
    socket: Arc<TcpStream>,
    pub client: proto::Client<SharedSocket>,
    /// If it leads back to this server: the shard whose own port it reached, if any.
    pub own_port: Option<Option<usize>>,
}

pub struct SharedSocket(Arc<TcpStream>);

impl Read for SharedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for SharedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Peer {
    pub fn connect(to: &Destination, timeout: Duration) -> io::Result<Self> {
        let mut socket = Err(ErrorKind::NotFound.into());
        for address in (to.host.as_str(), to.port).to_socket_addrs()? {
            socket = socket.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = Arc::new(socket?);
        socket.set_nodelay(true)?;
        Ok(Self {
            client: proto::Client::new(SharedSocket(socket.clone())),
            socket,
            own_port: None,
        })
    }

    /// How long each read or write may wait.
    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_read_timeout(Some(timeout))?;
        self.socket.set_write_timeout(Some(timeout))
    }

    /// This end, then the other.
    pub fn ends(&self) -> io::Result<[SocketAddr; 2]> {
        Ok([self.socket.local_addr()?, self.socket.peer_addr()?])
    }

    /// Whether the other end has neither closed it nor sent anything.
    fn is_quiet(&self) -> bool {
        let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && self.socket.set_nonblocking(false).is_ok()
    }
}

/// The idle connections, oldest first.
#[derive(Default)]
pub struct Peers(Locked<Vec<(Destination, Peer, Instant)>>);

impl Peers {
    pub fn take(&self, to: &Destination) -> Option<Peer> {
        let mut idle = self.0.lock();
        let place = idle.iter().rposition(|(destination, ..)| destination == to)?;
        Some(idle.remove(place).1).filter(Peer::is_quiet)
    }

    pub fn keep(&self, to: &Destination, peer: Peer) {
        let mut idle = self.0.lock();
        if idle.len() == MAX_KEPT {
            idle.remove(0);
        }
        idle.push((to.clone(), peer, Instant::now()));
    }

    pub fn close_unused(&self) {
        self.0.lock().retain(|(.., since)| since.elapsed() < KEPT_FOR);
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }
}
