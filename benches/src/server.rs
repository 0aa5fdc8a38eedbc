//! Starting the servers under test and observing them from outside.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::client::{Client, TIMEOUT, number_field};
use crate::cpus::{self, Cpus, Placement};
use crate::load::{self, Tally, Template};

/// One of the programs being compared.
pub struct Contender {
    pub name: &'static str,
    pub binary: PathBuf,
    pub is_peer: bool,
    pub cpus: Cpus,
}

/// How to start a server.
#[derive(Clone, Copy, PartialEq)]
pub struct Launch<'a> {
    pub placement: Placement,
    /// Applies to slotcache alone. `None` leaves the default.
    pub shards: Option<u32>,
    /// Further flags for every server, separated by spaces.
    pub flags: &'a str,
}

impl Launch<'_> {
    pub const DEFAULT: Self = Self { placement: Placement::Shared, shards: None, flags: "" };
    pub const ONE_CORE: Self = Self { placement: Placement::Apart, shards: Some(1), flags: "" };
}

impl Contender {
    pub fn version(&self) -> Result<String> {
        let output =
            Command::new(&self.binary).arg("--version").output().context(self.cannot_run())?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Starts an empty server, and leaves this thread where its client belongs.
    pub fn start(&self, launch: Launch) -> Result<Server> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let directory = TempDir::new()?;
        let log_path = directory.path().join("log");
        let log = File::create(&log_path)?;
        let mut command = Command::new(&self.binary);
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--save", "", "--appendonly", "no", "--dir"])
            .arg(directory.path())
            .args(launch.flags.split_whitespace())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        if let Some(shards) = launch.shards.filter(|_| !self.is_peer) {
            command.args(["--shards", &shards.to_string()]);
        }

        self.cpus.move_to_server(launch.placement)?;
        let process = command.spawn().context(self.cannot_run())?;
        let mut server = Server { port, process, _directory: directory };
        self.cpus.move_to_client(launch.placement)?;

        let started = Instant::now();
        loop {
            thread::sleep(Duration::from_millis(10));
            if server.process.try_wait()?.is_some() || started.elapsed() > TIMEOUT {
                bail!("did not start; its log:\n{}", fs::read_to_string(log_path)?);
            }
            if server.connect().is_ok() {
                return Ok(server);
            }
        }
    }

    fn cannot_run(&self) -> String {
        format!("cannot run {}", self.binary.display())
    }
}

/// A running server. Dropping it ends the process.
pub struct Server {
    pub port: u16,
    process: Child,
    _directory: TempDir,
}

impl Server {
    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.port)
    }

    /// Runs a [`Template`] once for each of `ids`. An error reply is an error.
    pub fn sweep(&self, template: &str, ids: Range<u32>, value_bytes: usize) -> Result<Tally> {
        load::sweep(self.port, Template::parse(template, value_bytes)?, ids)?.without_errors()
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        cpus::cpu_time(self.process.id())
    }

    pub fn rss_bytes(&self) -> Result<f64> {
        self.status_bytes("VmRSS")
    }

    pub fn peak_rss_bytes(&self) -> Result<f64> {
        self.status_bytes("VmHWM")
    }

    fn status_bytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        Ok(number_field(&status, field)? as f64 * 1024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            eprintln!("cannot end process {}: {error}", self.process.id());
        }
    }
}
