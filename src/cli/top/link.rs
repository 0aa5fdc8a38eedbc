//! The connection to the server being watched.

use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result};
use proto::{Client, Value};
use socket2::Socket;

use super::listing::{self, Listing, Query, Topic};
use super::sample::Sample;

const TIMEOUT: Duration = Duration::from_secs(5);
const LISTED_ROWS: usize = 20;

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
    /// Then it is not asked again, since each refusal would go in its `ACL LOG`.
    refuses_hot_keys: bool,
}

impl Link {
    pub fn new(target: Target) -> Self {
        Self { target, connection: None, refuses_hot_keys: false }
    }

    pub fn sample(&mut self) -> Result<Sample> {
        let info = self.with_connection(Client::info)?;
        let mut sample = Sample::parse(&info).context("this is not a slotcache server")?;
        if !self.refuses_hot_keys {
            let reply = self.ask(Query { topic: Topic::Hotkeys, shard: None }, 1)?;
            self.refuses_hot_keys = matches!(reply, Value::Error(_));
            sample.hottest = listing::hottest(&reply);
        }
        Ok(sample)
    }

    pub fn list(&mut self, query: Query) -> Listing {
        let reply = self.ask(query, LISTED_ROWS);
        Listing::new(query, &reply.unwrap_or_else(|error| Value::Error(error.to_string())))
    }

    fn ask(&mut self, query: Query, rows: usize) -> Result<Value> {
        self.with_connection(|connection| {
            connection.queue(&query.request(rows))?;
            connection.flush()?;
            connection.receive()
        })
    }

    fn with_connection<T>(
        &mut self,
        talk: impl FnOnce(&mut Client<Socket>) -> io::Result<T>,
    ) -> Result<T> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                self.refuses_hot_keys = false;
                self.log_in().with_context(|| format!("cannot connect to {self}"))?
            }
        };
        let answer = talk(&mut connection)?;
        self.connection = Some(connection);
        Ok(answer)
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
