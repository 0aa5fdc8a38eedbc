//! Blocking connections to other servers, kept for a while in case they are wanted again.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use crate::base::Locked;

const KEPT_FOR: Duration = Duration::from_secs(10);
const MAX_KEPT: usize = 64;
const MAX_LINE_BYTES: u64 = 4096;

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
    socket: BufReader<TcpStream>,
    /// If it leads back to this server: the shard whose own port it reached, if any.
    pub own_port: Option<Option<usize>>,
}

impl Peer {
    pub fn connect(to: &Destination, timeout: Duration) -> io::Result<Self> {
        let mut socket = Err(ErrorKind::NotFound.into());
        for address in (to.host.as_str(), to.port).to_socket_addrs()? {
            socket = socket.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        Ok(Self { socket: BufReader::new(socket), own_port: None })
    }

    /// Sends requests. From now on each read or write may wait for `timeout`.
    pub fn send(&mut self, requests: &[u8], timeout: Duration) -> io::Result<()> {
        let socket = self.socket.get_mut();
        socket.set_read_timeout(Some(timeout))?;
        socket.set_write_timeout(Some(timeout))?;
        socket.write_all(requests)
    }

    /// Reads a reply of one line, and returns its text if it is an error. Anything else comes from
    /// something that is no server of this kind, and must not be taken for success.
    pub fn receive_refusal(&mut self) -> io::Result<Option<String>> {
        let mut line = Vec::new();
        self.socket.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        match &line[..] {
            b"+OK\r\n" | [b':', b'0' | b'1', b'\r', b'\n'] => Ok(None),
            [b'-', text @ .., b'\r', b'\n'] => Ok(Some(String::from_utf8_lossy(text).into_owned())),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    /// This end, then the other.
    pub fn ends(&self) -> io::Result<[SocketAddr; 2]> {
        Ok([self.socket.get_ref().local_addr()?, self.socket.get_ref().peer_addr()?])
    }

    /// Whether the other end has neither closed it nor sent anything.
    fn is_quiet(&self) -> bool {
        let socket = self.socket.get_ref();
        let peeked = socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [0]));
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            && self.socket.buffer().is_empty()
            && socket.set_nonblocking(false).is_ok()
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
