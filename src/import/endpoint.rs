//! Where a server is, and how to log in to it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use proto::Client;
use rustls::ClientConfig;

use crate::config::parse_host;
use crate::replication::wire::{Dialed, Socket, dial};

const DEFAULT_PORT: u16 = 6379;

pub type Connection = Client<Box<dyn Socket>>;

pub enum Location {
    File(PathBuf),
    Server(Endpoint),
}

/// An empty user is the default one, and an empty password means no `AUTH`.
#[derive(Clone, Default)]
pub struct Login {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
}

#[derive(Clone)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    pub login: Login,
    tls: Option<Arc<ClientConfig>>,
}

impl Location {
    pub fn parse(text: &Path, login: &Login, tls: Option<&Arc<ClientConfig>>) -> Result<Self> {
        match text.to_str() {
            Some(address) if address.contains(':') && !text.exists() => {
                Endpoint::parse(address, login, tls).map(Self::Server)
            }
            _ => Ok(Self::File(text.into())),
        }
    }
}

impl Endpoint {
    /// `HOST:PORT`, or a URL. A login in the URL overrides `login`. No error repeats a password.
    pub fn parse(text: &str, login: &Login, tls: Option<&Arc<ClientConfig>>) -> Result<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("redis", text));
        let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
        let tls = match scheme {
            "redis" | "valkey" => None,
            "rediss" | "valkeys" => Some(tls.context("TLS needs --cacert")?.clone()),
            _ => bail!("a URL must start with redis:// or rediss://"),
        };
        let mut login = login.clone();
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        for (part, given) in [(&mut login.user, user), (&mut login.password, password)] {
            if !given.is_empty() {
                *part = unescape(given).context("a % in a URL must be written %25")?;
            }
        }
        let (address, db) = address.split_once('/').unwrap_or((address, ""));
        ensure!(db.is_empty() || db == "0", "a URL names no database here: all are imported");
        let (host, port) = split_address(address)
            .with_context(|| format!("{} is no file, nor HOST:PORT", address.escape_debug()))?;
        Ok(Self { host, port, login, tls })
    }

    /// Another node of the same cluster.
    pub fn at(&self, host: String, port: u16) -> Self {
        Self { host, port, ..self.clone() }
    }

    pub fn dial(&self, read_timeout: Duration, write_timeout: Duration) -> Result<Dialed> {
        Ok(dial((&self.host, self.port), "", self.tls.clone(), read_timeout, write_timeout)?)
    }

    /// Connects and logs in.
    pub fn connect(&self, timeout: Duration) -> Result<Connection> {
        let mut connection = Client::new(self.dial(timeout, timeout)?.socket);
        let Login { user, password } = &self.login;
        if !password.is_empty() {
            let words = [&b"AUTH"[..], user, password];
            connection.queue(&Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())))?;
            connection.flush()?;
            connection.receive_success()?;
        }
        Ok(connection)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

fn split_address(address: &str) -> Option<(String, u16)> {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().ok()?),
        _ => (address, DEFAULT_PORT),
    };
    Some((parse_host(host.trim_matches(['[', ']']).as_bytes())?, port))
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> String {
        let login = Login { user: "flag".into(), password: "word".into() };
        match Endpoint::parse(text, &login, None) {
            Ok(endpoint) => {
                let Login { user, password } = &endpoint.login;
                format!("{} {} {endpoint}", user.escape_ascii(), password.escape_ascii())
            }
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_url_overrides_the_login_part_by_part() {
        assert_eq!(parsed("cache:7000"), "flag word cache:7000");
        assert_eq!(parsed("redis://[::1]"), "flag word [::1]:6379");
        assert_eq!(parsed("redis://:p%40ss%ff@[::1]:1/0"), "flag p@ss\\xff [::1]:1");
        assert_eq!(parsed("redis://me:a:b@c/d@cache/"), "me a:b@c/d cache:6379");
    }

    #[test]
    fn a_bad_one_is_refused_without_its_password() {
        assert_eq!(parsed("redis://:secret@cache:x"), "cache:x is no file, nor HOST:PORT");
        assert_eq!(parsed("redis://:100%@cache"), "a % in a URL must be written %25");
        assert_eq!(parsed("rediss://:secret@cache"), "TLS needs --cacert");
        assert!(parsed("redis://cache/3").contains("all are imported"));
        assert!(parsed("http://cache").contains("must start with redis://"));
    }
}
