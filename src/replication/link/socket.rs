//! The socket to a master, as a blocking reader that keeps up the replica's reports as it waits.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use proto::write_request;

use crate::clients::{Client, Peer};
use crate::log::{Appender, ReplicationStream};
use crate::net::Endpoints;
use crate::replication::wire::{Dialed, Socket, dial};
use crate::server::{Link, Server};

/// How soon it notices that it is cancelled or killed, or has something new to report.
const TICK: Duration = Duration::from_millis(100);
const REPORT_PERIOD: Duration = Duration::from_secs(1);

pub struct MasterSocket {
    server: &'static Server,
    link: Arc<Link>,
    socket: Box<dyn Socket>,
    endpoints: Endpoints,
    /// The client that the master is listed as, once the stream has begun.
    client: Option<Arc<Client>>,
    /// What was last reported as applied and as synced, and when.
    reported: (u64, Option<u64>),
    reported_at: Instant,
    checked: Instant,
}

impl MasterSocket {
    pub fn connect(server: &'static Server, link: Arc<Link>) -> io::Result<Self> {
        let (config, master) = (server.config(), &link.master);
        let (tls, timeout) = (config.tls_client.clone(), Duration::from_secs(config.repl_timeout));
        let Dialed { socket, endpoints } =
            dial((&master.host, master.port), &config.source_address, tls, TICK, timeout)?;
        let (reported, now) = ((0, None), Instant::now());
        Ok(Self {
            server,
            link,
            socket,
            endpoints,
            client: None,
            reported,
            reported_at: now,
            checked: now,
        })
    }

    fn send(&mut self, words: &[&[u8]]) -> io::Result<()> {
        let mut request = Vec::new();
        write_request(&mut request, words);
        self.socket.write_all(&request)?;
        self.socket.flush()
    }

    /// Shows the master that this replica is alive while it has nothing to report. A broken link
    /// is left for the next read to find, so that a load is not given up for it.
    pub fn keep_alive(&mut self) {
        if self.reported_at.elapsed() >= TICK {
            self.reported_at = Instant::now();
            let _ = self.socket.write_all(b"\n").and_then(|()| self.socket.flush());
        }
    }

    /// Returns the client that the master is listed as.
    pub fn begin_stream(&mut self, offset: u64) -> io::Result<Arc<Client>> {
        let client = self.client.insert(self.server.clients.add(0, self.endpoints.clone())).clone();
        client.activity().peer = Some(Peer::Master);
        self.acknowledge(offset).map(|()| client)
    }

    /// Reports that at least `applied` bytes of the stream have been applied.
    pub fn acknowledge(&mut self, applied: u64) -> io::Result<()> {
        let (logged, synced) = self.offsets();
        self.reported = (applied.max(logged).max(self.reported.0), synced);
        self.reported_at = Instant::now();
        let (applied, synced) = (self.reported.0.to_string(), synced.map(|of| of.to_string()));
        let mut words = vec![&b"REPLCONF"[..], b"ACK", applied.as_bytes()];
        words.extend(synced.iter().flat_map(|synced| [b"FACK", synced.as_bytes()]));
        self.send(&words)
    }

    fn offsets(&self) -> (u64, Option<u64>) {
        let log = &self.server.log;
        let synced = log.read_aof(|aof| aof.listed_bytes().map(|_| aof.synced().offset));
        (log.read_stream(ReplicationStream::offset), synced.flatten())
    }

    /// Reads no further while the AOF is far behind, so that a slow disk costs no more memory.
    pub fn await_disk(&mut self) -> io::Result<()> {
        while self.server.log.read_aof(Appender::is_congested) == Some(true) {
            self.tick()?;
            thread::sleep(TICK / 10);
        }
        Ok(())
    }

    fn tick(&mut self) -> io::Result<()> {
        if self.link.is_cancelled() || self.client.as_ref().is_some_and(|client| client.is_killed())
        {
            return Err(io::Error::other("the link was killed"));
        }
        if self.client.is_some() && self.checked.elapsed() >= TICK / 2 {
            self.checked = Instant::now();
            if self.reported_at.elapsed() >= REPORT_PERIOD || self.offsets() != self.reported {
                self.acknowledge(0)?;
            }
        }
        Ok(())
    }
}

impl Write for MasterSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.socket.flush()
    }
}

impl Read for MasterSocket {
    /// Never returns 0: a master does not end its stream.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            self.tick()?;
            match self.socket.read(buffer) {
                Ok(0) => return Err(io::Error::other("it hung up")),
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                read => {
                    let len = read?;
                    self.link.status.lock().heard = Instant::now();
                    self.server.stats.repl_input_bytes.add(len as u64);
                    return Ok(len);
                }
            }
            if started.elapsed().as_secs() >= self.server.config().repl_timeout {
                return Err(io::Error::other("it was silent for longer than repl-timeout"));
            }
        }
    }
}

impl Drop for MasterSocket {
    fn drop(&mut self) {
        self.client.take().inspect(|client| self.server.clients.remove(client));
    }
}
