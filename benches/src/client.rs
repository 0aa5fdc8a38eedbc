//! A blocking client, for setting up and inspecting a server.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use anyhow::{Context, Result};
use proto::Fields;
use socket2::Socket;

use crate::transport;

/// How long a server may stay silent before a case fails.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client(proto::Client<Socket>);

impl Client {
    /// Returns once the server has answered, so that many calls cannot overflow its backlog.
    pub fn connect(port: u16) -> Result<Self> {
        let mut client = proto::Client::new(transport::loopback(port)?);
        client.call(&["PING"])?;
        Ok(Self(client))
    }

    pub fn into_stream(self) -> Socket {
        self.0.into_stream()
    }

    pub fn key_count(&mut self) -> Result<f64> {
        Ok(self.call(&["DBSIZE"])?.as_integer().context("DBSIZE gave no number")? as f64)
    }

    pub fn used_memory(&mut self) -> Result<u64> {
        number_field(&self.info()?, "used_memory")
    }

    pub fn set_maxmemory(&mut self, bytes: u64) -> Result<()> {
        self.call(&["CONFIG", "SET", "maxmemory", &bytes.to_string()])?;
        Ok(())
    }
}

impl Deref for Client {
    type Target = proto::Client<Socket>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Client {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

pub fn encode(args: &[&str]) -> Vec<u8> {
    let mut request = Vec::new();
    proto::write_request(&mut request, args);
    request
}

/// The number on the `name:` line of `text`, as `INFO` and the kernel's status files write it.
pub fn number_field(text: &str, name: &str) -> Result<u64> {
    let value = Fields::of_lines(text).text(name);
    let number = value.and_then(|value| value.split_whitespace().next()?.parse().ok());
    number.with_context(|| format!("no field {name}"))
}
