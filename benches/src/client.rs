//! A blocking client, for setting up and inspecting a server.

use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use proto::Value;

/// How long a server may stay silent before a case fails.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client(BufReader<TcpStream>);

impl Client {
    /// Returns once the server has answered, so that many calls cannot overflow its backlog.
    pub fn connect(port: u16) -> Result<Self> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
            .with_context(|| format!("cannot connect to port {port}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        let mut client = Self(BufReader::new(stream));
        client.call(&["PING"])?;
        Ok(client)
    }

    pub fn into_stream(self) -> TcpStream {
        self.0.into_inner()
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.0.get_mut().write_all(bytes)?)
    }

    pub fn receive(&mut self) -> Result<Value> {
        Ok(Value::read(&mut self.0)?)
    }

    /// Runs one command. An error reply is an error.
    pub fn call(&mut self, args: &[&str]) -> Result<Value> {
        self.send(&encode(args))?;
        match self.receive()? {
            Value::Error(error) => bail!("{}: {error}", args[0]),
            reply => Ok(reply),
        }
    }

    pub fn key_count(&mut self) -> Result<f64> {
        Ok(self.call(&["DBSIZE"])?.as_integer().context("DBSIZE gave no number")? as f64)
    }

    pub fn used_memory(&mut self) -> Result<u64> {
        let info = self.call(&["INFO", "memory"])?;
        number_field(info.as_str().context("INFO gave no text")?, "used_memory")
    }

    pub fn set_maxmemory(&mut self, bytes: u64) -> Result<()> {
        self.call(&["CONFIG", "SET", "maxmemory", &bytes.to_string()]).map(drop)
    }
}

pub fn encode(args: &[&str]) -> Vec<u8> {
    let mut request = Vec::new();
    proto::write_request(&mut request, args);
    request
}

/// The number on the `name:` line of `text`, as `INFO` and the kernel's status files write it.
pub fn number_field(text: &str, name: &str) -> Result<u64> {
    let line = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let number = line.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
    number.with_context(|| format!("no field {name}"))
}
