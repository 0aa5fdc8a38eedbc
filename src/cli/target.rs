//! The server that a tool is pointed at.

use std::fmt;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use proto::Client;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::Socket;

use crate::config::Config;

const TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_PORT: u16 = 6379;

#[derive(clap::Args)]
#[group(id = "target")]
pub struct Options {
    /// The server's host [default: this machine's server, as its config and variables describe it]
    #[arg(short, long)]
    host: Option<String>,
    /// Any of the server's ports [default: 6379, or the config's]
    #[arg(short, long)]
    port: Option<u16>,
    /// A Unix socket, in place of host and port
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["host", "port"])]
    socket: Option<PathBuf>,
    /// The server's config file, for its address, password and certificates [env: SLOTCACHE_CONFIG]
    #[arg(short, long, value_name = "FILE", conflicts_with = "host")]
    config: Option<PathBuf>,
    /// The user to log in as
    #[arg(long, requires = "password")]
    user: Option<String>,
    /// The password. Other users can see a command line as it starts, so prefer the variable
    #[arg(short = 'a', long, env = "REDISCLI_AUTH", hide_env_values = true)]
    password: Option<String>,
}

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub type Connection = Client<Box<dyn Stream>>;

pub struct Target {
    address: Address,
    user: Option<String>,
    password: Option<Vec<u8>>,
}

enum Address {
    Tcp(String, u16),
    Tls(IpAddr, u16, Arc<ClientConfig>),
    Unix(PathBuf),
}

impl Options {
    /// The config's password is for the config's server, so it goes to no host that was named.
    pub fn resolve(self) -> Result<Target> {
        let Self { host, port, socket, config, user, password } = self;
        let password = password.map(String::into_bytes);
        if let Some(host) = host {
            let address = Address::Tcp(host, port.unwrap_or(DEFAULT_PORT));
            return Ok(Target { address, user, password });
        }
        let config = Config::load(&Vec::from_iter(config.map(Into::into)))?;
        let address =
            socket.map_or_else(|| local_address(&config, port), |path| Ok(Address::Unix(path)))?;
        let configured = Some(config.password().to_vec()).filter(|password| !password.is_empty());
        Ok(Target { address, user, password: password.or(configured) })
    }
}

fn local_address(config: &Config, port: Option<u16>) -> Result<Address> {
    let ip = match config.bind.first().map(|bind| bind.ip) {
        Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
        Some(ip) if !ip.is_unspecified() => ip,
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    let mut ports = [config.port, config.shard_port(0).unwrap_or(0), config.tls_port].into_iter();
    Ok(match port.or_else(|| ports.find(|&port| port != 0)) {
        Some(port) if port == config.tls_port => Address::Tls(ip, port, config.tls_to_itself()?),
        Some(port) => Address::Tcp(ip.to_string(), port),
        None => Address::Unix(
            config
                .dir
                .join(config.unixsocket.as_ref().context("the config has no port or socket")?),
        ),
    })
}

impl Target {
    pub fn has_password(&self) -> bool {
        self.password.is_some()
    }

    pub fn connect(&self) -> Result<Connection> {
        Ok(Client::new(self.open().with_context(|| format!("cannot connect to {self}"))?))
    }

    pub fn log_in(&self, connection: &mut Connection) -> Result<()> {
        let Some(password) = self.password.as_deref() else { return Ok(()) };
        let words = [Some(&b"AUTH"[..]), self.user.as_deref().map(str::as_bytes), Some(password)];
        connection.queue(&Vec::from_iter(words.into_iter().flatten()))?;
        connection.flush()?;
        connection.receive_success().map(drop).with_context(|| format!("cannot log in to {self}"))
    }

    fn open(&self) -> Result<Box<dyn Stream>> {
        let socket: Socket = match &self.address {
            Address::Unix(path) => UnixStream::connect(path)?.into(),
            Address::Tcp(host, port) => replay::live::connect(host, *port, TIMEOUT)?.into(),
            Address::Tls(ip, port, _) => {
                replay::live::connect(&ip.to_string(), *port, TIMEOUT)?.into()
            }
        };
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        let Address::Tls(ip, _, tls) = &self.address else { return Ok(Box::new(socket)) };
        Ok(Box::new(StreamOwned::new(ClientConnection::new(tls.clone(), (*ip).into())?, socket)))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.address {
            Address::Tcp(host, port) => write!(f, "{host}:{port}"),
            Address::Tls(ip, port, _) => write!(f, "{ip}:{port}"),
            Address::Unix(path) => path.display().fmt(f),
        }
    }
}
