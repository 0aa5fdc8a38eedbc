//! The connection to the server being watched.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result};
use proto::Client;
use socket2::Socket;

use super::sample::Sample;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Target {
    /// The server's host
    #[arg(short, long, default_value = "127.0.0.1")]
    host: String,
    /// Any of the server's ports
    #[arg(short, long, default_value_t = 6379)]
    port: u16,
    /// A Unix socket, in place of host and port
    #[arg(short, long, value_name = "PATH", conflicts_with_all = ["host", "port"])]
    socket: Option<PathBuf>,
    /// The user to log in as
    #[arg(long, requires = "password")]
    user: Option<String>,
    /// The password. Other users can see a command line, so prefer the variable
    #[arg(short = 'a', long, env = "REDISCLI_AUTH", hide_env_values = true)]
    password: Option<String>,
}

/// Connects when it is first used, and again after any failure.
pub struct Link {
    target: Target,
    connection: Option<Client<Socket>>,
}

impl Link {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None }
    }

    pub fn sample(&mut self) -> Result<Sample> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.log_in().with_context(|| format!("cannot connect to {self}"))?,
        };
        let info = connection.info()?;
        self.connection = Some(connection);
        Sample::parse(&info).context("this is not a slotcache server")
    }

    fn log_in(&self) -> Result<Client<Socket>> {
        let mut connection = Client::new(self.connect()?);
        if let Some(password) = self.target.password.as_deref() {
            connection.log_in(self.target.user.as_deref(), password)?;
        }
        Ok(connection)
    }

    fn connect(&self) -> io::Result<Socket> {
        let Target { host, port, socket, .. } = &self.target;
        let socket: Socket = match socket {
            Some(path) => std::os::unix::net::UnixStream::connect(path)?.into(),
            None => replay::live::connect(host, *port, TIMEOUT)?.into(),
        };
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        Ok(socket)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target { socket: Some(path), .. } => path.display().fmt(f),
            Target { host, port, .. } => write!(f, "{host}:{port}"),
        }
    }
}
