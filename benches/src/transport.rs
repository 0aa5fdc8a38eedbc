//! The ways to reach a server on this machine: TCP, TLS and a Unix socket.

use std::fs;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use socket2::Socket;

use crate::client::TIMEOUT;

const HOST: &str = "localhost";
const TLS_READ_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Tcp,
    Tls,
    Unix,
}

#[derive(Clone)]
pub enum Address {
    Tcp(u16),
    Tls(u16, Arc<ClientConfig>),
    Unix(PathBuf),
}

impl Transport {
    /// An address for a server that has `directory` and `spare_port`, and the flags that have it
    /// listen there. `None` for TCP, which every server listens on.
    pub fn prepare(self, directory: &Path, spare_port: u16) -> Result<Option<(Address, Flags)>> {
        let path = |name| directory.join(name).display().to_string();
        Ok(Some(match self {
            Self::Tcp => return Ok(None),
            Self::Unix => (Address::Unix(path("s").into()), vec![("--unixsocket", path("s"))]),
            Self::Tls => {
                let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
                fs::write(path("crt"), identity.cert.pem())?;
                fs::write(path("key"), identity.signing_key.serialize_pem())?;
                let mut roots = RootCertStore::empty();
                roots.add(identity.cert.der().clone())?;
                #[expect(deprecated, reason = "it is the provider that the server is built with")]
                let provider = Arc::new(rustls::crypto::ring::default_provider());
                let config = ClientConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(roots);
                let flags = vec![
                    ("--tls-port", spare_port.to_string()),
                    ("--tls-cert-file", path("crt")),
                    ("--tls-key-file", path("key")),
                    ("--tls-auth-clients", "no".to_owned()),
                ];
                (Address::Tls(spare_port, Arc::new(config.with_no_client_auth())), flags)
            }
        }))
    }
}

pub type Flags = Vec<(&'static str, String)>;

pub fn loopback(port: u16) -> Result<Socket> {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot connect to port {port}"))?;
    stream.set_nodelay(true)?;
    with_timeouts(stream.into())
}

fn with_timeouts(socket: Socket) -> Result<Socket> {
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    Ok(socket)
}

/// It works whether its socket blocks or not.
pub enum Stream {
    Plain(Socket),
    Tls(Box<ClientConnection>, BufReader<Socket>),
}

impl Stream {
    pub fn connect(address: &Address) -> Result<Self> {
        Ok(match address {
            Address::Tcp(port) => Self::Plain(loopback(*port)?),
            Address::Unix(path) => Self::Plain(with_timeouts(UnixStream::connect(path)?.into())?),
            Address::Tls(port, config) => {
                let mut session = ClientConnection::new(config.clone(), HOST.try_into()?)?;
                let mut socket = loopback(*port)?;
                session.complete_io(&mut socket)?;
                Self::Tls(Box::new(session), BufReader::with_capacity(TLS_READ_BYTES, socket))
            }
        })
    }

    pub fn socket(&self) -> &Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(_, input) => input.get_ref(),
        }
    }

    /// Whether a read that does not fill its buffer has taken all that there is.
    pub fn drains_at_once(&self) -> bool {
        matches!(self, Self::Plain(_))
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (session, input) = match self {
            Self::Plain(socket) => return socket.read(buffer),
            Self::Tls(session, input) => (session, input),
        };
        loop {
            match session.reader().read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                other => return other,
            }
            session.read_tls(input)?;
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        let len = match self {
            Self::Plain(socket) => return socket.write(bytes),
            Self::Tls(session, _) => session.writer().write(bytes)?,
        };
        match self.flush() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(len),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        while let Self::Tls(session, input) = self
            && session.wants_write()
        {
            session.write_tls(input.get_mut())?;
        }
        Ok(())
    }
}
