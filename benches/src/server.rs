//! Starting the servers under test and observing them from outside.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use crate::client::{Client, TIMEOUT, number_field};
use crate::cluster;
use crate::cpus::{self, Cpus, Placement};
use crate::load::{self, Tally, Template};
use crate::transport::{Address, Transport};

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
    /// The nodes of a cluster: shards of one slotcache, or processes of a peer.
    pub nodes: Option<u16>,
    /// What it listens on besides its TCP port.
    pub transport: Transport,
    /// Whether a second server of the same kind follows it.
    pub has_replica: bool,
    /// Whether it runs under cachegrind, which writes [`COUNTS_FILE`](Self::COUNTS_FILE) at its end.
    pub counts_instructions: bool,
    /// Further flags for every server, separated by spaces.
    pub flags: &'a str,
    /// Flags for slotcache alone, which override those.
    pub own_flags: &'a str,
}

impl Launch<'_> {
    pub const DEFAULT: Self = Self {
        placement: Placement::Shared,
        shards: None,
        nodes: None,
        transport: Transport::Tcp,
        has_replica: false,
        counts_instructions: false,
        flags: "",
        own_flags: "",
    };
    pub const COUNTS_FILE: &'static str = "cachegrind.out";
    pub const ONE_CORE: Self =
        Self { placement: Placement::Apart, shards: Some(1), ..Self::DEFAULT };
}

impl Contender {
    pub fn version(&self) -> Result<String> {
        let output =
            Command::new(&self.binary).arg("--version").output().context(self.cannot_run())?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    /// Starts an empty server, and leaves this thread where its client belongs.
    pub fn start(&self, launch: Launch) -> Result<Server> {
        self.start_in(TempDir::new()?, launch)
    }

    /// The same, but it loads what `directory` holds.
    pub fn start_in(&self, directory: TempDir, launch: Launch) -> Result<Server> {
        let nodes = launch.nodes.unwrap_or(1);
        // A peer's nodes each need a second port, for the cluster bus, and so does TLS.
        let port = cluster::free_ports(2 * nodes)?;
        let ports = port..port + if self.is_peer { nodes } else { 1 };
        let listener = launch.transport.prepare(directory.path(), port + 1)?;
        let (address, flags) = listener.unwrap_or((Address::Tcp(port), Vec::new()));
        let (processes, start_up_time) = (Vec::new(), Duration::ZERO);
        let mut server =
            Server { port, address, start_up_time, nodes, processes, replica: None, directory };
        let log_path = server.path("log");
        let log = File::create(&log_path)?;

        self.cpus.move_to_server(launch.placement)?;
        let started = Instant::now();
        for port in ports.clone() {
            let mut command = self.command(launch, port, server.directory.path());
            command.args(flags.iter().flat_map(|(name, value)| [name, value.as_str()]));
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
            server.processes.push(command.spawn().context(self.cannot_run())?);
        }
        self.cpus.move_to_client(launch.placement)?;

        for (port, process) in ports.clone().zip(&mut server.processes) {
            while Client::connect(port).is_err() {
                if process.try_wait()?.is_some() || started.elapsed() > TIMEOUT {
                    bail!("did not start; its log:\n{}", fs::read_to_string(log_path)?);
                }
                thread::sleep(Duration::from_micros(100) + started.elapsed() / 100);
            }
        }
        server.start_up_time = started.elapsed();
        if self.is_peer && launch.nodes.is_some() {
            cluster::form(ports)?;
        }
        if launch.has_replica {
            let flags = &format!("--replicaof 127.0.0.1 {port}");
            server.replica =
                Some(self.start(Launch { flags, has_replica: false, ..launch })?.into());
            server.await_replica()?;
        }
        Ok(server)
    }

    fn command(&self, launch: Launch, port: u16, directory: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        if launch.counts_instructions {
            let counts =
                format!("--cachegrind-out-file={}", directory.join(Launch::COUNTS_FILE).display());
            command = Command::new("valgrind");
            command.args(["--tool=cachegrind", "--cache-sim=no", &counts]).arg(&self.binary);
        }
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--save", "", "--appendonly", "no", "--dir"])
            .arg(directory)
            .args(launch.flags.split_whitespace())
            .args(launch.own_flags.split_whitespace().filter(|_| !self.is_peer));
        if self.is_peer && launch.placement == Placement::Everywhere {
            // As many as slotcache has shards by default.
            command.args(["--io-threads", &self.cpus.count.min(16).to_string()]);
        }
        if let Some(nodes) = launch.nodes {
            command
                .args(["--cluster-enabled", "yes", "--cluster-port", &(port + nodes).to_string()])
                .args(["--cluster-config-file", &format!("nodes-{port}.conf")]);
        }
        if let Some(shards) =
            launch.nodes.map(u32::from).or(launch.shards).filter(|_| !self.is_peer)
        {
            command.args(["--shards", &shards.to_string()]);
        }
        command
    }

    fn cannot_run(&self) -> String {
        format!("cannot run {}", self.binary.display())
    }
}

/// A running server. Dropping it ends its processes.
pub struct Server {
    /// Of the first node, in a cluster.
    pub port: u16,
    /// For the transport that it was launched with.
    pub address: Address,
    /// From starting the process to its first reply.
    pub start_up_time: Duration,
    nodes: u16,
    processes: Vec<Child>,
    replica: Option<Box<Server>>,
    directory: TempDir,
}

impl Server {
    pub fn connect(&self) -> Result<Client> {
        Client::connect(self.port)
    }

    /// Of a file in its `dir`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Returns once its replica, if it has one, has applied every write.
    pub fn await_replica(&self) -> Result<()> {
        if self.replica.is_some() {
            let mut client = self.connect()?;
            client.call(&["SET", "awaited", ""])?;
            let replicas = client.call(&["WAIT", "1", &(TIMEOUT / 2).as_millis().to_string()])?;
            ensure!(replicas.as_integer() == Some(1), "the replica has not kept up");
        }
        Ok(())
    }

    /// Stops it cleanly, and waits for that.
    pub fn shut_down(&mut self) -> Result<()> {
        ensure!(self.connect()?.call(&["SHUTDOWN", "NOSAVE"]).is_err(), "it answered SHUTDOWN");
        self.processes.iter_mut().try_for_each(|process| Ok(process.wait().map(drop)?))
    }

    /// Deletes the keys of every node.
    pub fn flush(&self) -> Result<()> {
        for port in self.port..self.port + self.nodes {
            Client::connect(port)?.call(&["FLUSHALL"])?;
        }
        Ok(())
    }

    /// Runs a [`Template`] once for each of `ids`. An error reply is an error.
    pub fn sweep(&self, template: &str, ids: Range<u32>, value_bytes: usize) -> Result<Tally> {
        load::sweep(self.port, Template::parse(template, value_bytes)?, ids)?.without_errors()
    }

    pub fn cpu_time(&self) -> Result<Duration> {
        self.processes.iter().map(|process| cpus::cpu_time(process.id())).sum()
    }

    pub fn rss_bytes(&self) -> Result<f64> {
        self.status_bytes("VmRSS")
    }

    pub fn peak_rss_bytes(&self) -> Result<f64> {
        self.status_bytes("VmHWM")
    }

    fn status_bytes(&self, field: &str) -> Result<f64> {
        let of = |process: &Child| {
            let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
            Ok(number_field(&status, field)? as f64 * 1024.0)
        };
        self.processes.iter().map(of).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for process in &mut self.processes {
            if let Err(error) = process.kill().and_then(|()| process.wait()) {
                eprintln!("cannot end process {}: {error}", process.id());
            }
        }
    }
}
