//! The main thread: it accepts connections, hands each to a shard thread, and waits for signals.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::Duration;

use log::{debug, warn};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::io::Errno;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook_mio::v1_0::Signals;
use slab::Slab;
use socket2::{SockAddr, Socket, TcpKeepalive};

use super::shard_threads::ShardThreads;
use crate::base::descriptors;
use crate::config::{Config, ConfigView};
use crate::engine::{Incoming, Intake};
use crate::net::{self, Address, Endpoints, Listener, Stream, Tls};
use crate::server::{Control, Server};
use crate::shutdown;

/// No listener has this token, nor has the mailbox.
const SIGNALS: Token = Token(usize::MAX - 1);
const RETRY_AFTER: Duration = Duration::from_millis(100);
const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached\r\n";
const PROTECTED: &str = "-DENIED slotcache is running in protected mode: no password is set, so \
    only loopback clients are served. Set one with requirepass or, on a network you trust, set \
    protected-mode to no.\r\n";

pub struct Acceptor {
    server: &'static Server,
    intake: &'static Intake,
    config: ConfigView,
    poll: Poll,
    listeners: Slab<Listener>,
    signals: Signals,
    /// Given up when descriptors run out, to accept a client for long enough to refuse it.
    spare_descriptor: Option<File>,
    is_ready: bool,
    /// A signal has asked for a stop, which has not been called off.
    is_signalled: bool,
}

impl Acceptor {
    pub fn new(
        server: &'static Server,
        intake: &'static Intake,
        poll: Poll,
        listeners: Vec<Listener>,
    ) -> io::Result<Self> {
        let mut signals = Signals::new([SIGTERM, SIGINT])?;
        poll.registry().register(&mut signals, SIGNALS, Interest::READABLE)?;
        let mut acceptor = Self {
            server,
            intake,
            config: ConfigView::new(server.config),
            poll,
            listeners: Slab::new(),
            signals,
            spare_descriptor: spare_descriptor(),
            is_ready: false,
            is_signalled: false,
        };
        listeners.into_iter().try_for_each(|listener| acceptor.add(listener))?;
        Ok(acceptor)
    }

    fn add(&mut self, listener: Listener) -> io::Result<()> {
        let (source, token) = (listener.socket.as_raw_fd(), Token(self.listeners.vacant_key()));
        self.poll.registry().register(&mut SourceFd(&source), token, Interest::READABLE)?;
        self.listeners.insert(listener);
        Ok(())
    }

    /// Returns when the server should stop. `on_start` runs first, unless start-up has failed.
    pub fn run(
        &mut self,
        threads: &mut ShardThreads,
        on_start: impl FnOnce() -> io::Result<()>,
    ) -> anyhow::Result<()> {
        if let Some(outcome) = self.obey(threads) {
            return outcome;
        }
        on_start()?;
        let mut events = Events::with_capacity(64);
        // Listeners are edge-triggered, so one that could not be drained must be remembered.
        let mut ready: Vec<usize> = Vec::new();
        loop {
            let timeout = || (!ready.is_empty()).then_some(RETRY_AFTER);
            self.server.acceptor.wait(&mut self.poll, &mut events, timeout)?;
            for signal in self.signals.pending() {
                if signal == SIGINT && self.server.shutdown.is_under_way() {
                    anyhow::bail!("stopped at once by a second SIGINT");
                }
                let config = self.server.config();
                let (cause, terms) = match signal {
                    SIGINT => ("SIGINT", config.on_sigint),
                    _ => ("SIGTERM", config.on_sigterm),
                };
                shutdown::begin(self.server, cause, terms, None);
                self.is_signalled = true;
            }
            if let Some(outcome) = self.obey(threads) {
                return outcome;
            }
            for Token(index) in events.iter().map(|event| event.token()) {
                if !ready.contains(&index) {
                    ready.push(index);
                }
            }
            self.config.refresh();
            self.is_signalled = self.is_signalled && self.server.shutdown.is_under_way();
            ready.retain(|&index| match self.listeners.get(index) {
                None => false,
                // The service manager's socket outlasts a restart, so clients can wait that out in its queue.
                Some(listener)
                    if listener.is_inherited && (!self.is_ready || self.is_signalled) =>
                {
                    true
                }
                // The port of a new shard opens a moment before the shard is in use.
                Some(listener) if listener.shard >= Some(self.config.shards) => true,
                Some(_) => {
                    self.drain(index).inspect_err(|error| warn!("cannot accept: {error}")).is_err()
                }
            });
        }
    }

    /// Does what other threads have asked. Returns how the server ends, if it is to.
    fn obey(&mut self, threads: &mut ShardThreads) -> Option<anyhow::Result<()>> {
        loop {
            match self.server.acceptor.receive()? {
                Control::Ready => self.is_ready = true,
                Control::Stop => return Some(Ok(())),
                Control::Fail(error) => return Some(Err(error)),
                Control::Equip(config, give) => {
                    give(threads.keep(config.shards).and_then(|()| self.follow_shards(&config)));
                }
                Control::OpenPort(node, give) => give(self.open_port(&self.server.config(), node)),
            }
        }
    }

    /// Opens the ports of the shards that `config` adds. Closes those that it removes, and those of
    /// the nodes that are down.
    fn follow_shards(&mut self, config: &Config) -> anyhow::Result<()> {
        let is_surplus = |shard: Option<usize>| shard >= Some(config.shards);
        let is_down = |node| self.server.cluster.is_node_down(node);
        self.listeners.retain(|_, it| {
            !(is_surplus(it.shard) || (it.can_reopen() && it.shard.is_some_and(is_down)))
        });
        let clients = self.server.clients.list();
        clients.iter().filter(|it| is_surplus(it.endpoints.shard)).for_each(|it| _ = it.kill());
        let up: Vec<_> = (0..config.shards).filter(|&shard| !is_down(shard)).collect();
        up.into_iter().try_for_each(|shard| self.open_port(config, shard))
    }

    /// Does nothing if it is open.
    fn open_port(&mut self, config: &Config, shard: usize) -> anyhow::Result<()> {
        let mut own = self.listeners.iter().filter(|(_, it)| it.shard == Some(shard));
        let port = config.shard_port(shard);
        if !own.any(|(_, it)| matches!(it.address, Address::Tcp(at) if Some(at.port()) == port)) {
            net::listen_for_shard(config, shard)?.into_iter().try_for_each(|it| self.add(it))?;
        }
        Ok(())
    }

    fn drain(&mut self, listener: usize) -> io::Result<()> {
        loop {
            let accepted = match self.listeners[listener].socket.accept() {
                Ok((socket, peer)) => {
                    self.admit(listener, socket, &peer)
                        .unwrap_or_else(|error| debug!("lost a new client: {error}"));
                    Ok(())
                }
                Err(error) => match Errno::from_io_error(&error) {
                    Some(Errno::MFILE | Errno::NFILE) => self.refuse_next(listener),
                    Some(Errno::INTR | Errno::CONNABORTED) => Ok(()),
                    _ => Err(error),
                },
            };
            match accepted {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                other => other?,
            }
        }
    }

    fn refuse_next(&mut self, listener: usize) -> io::Result<()> {
        self.spare_descriptor = None;
        let accepted = self.listeners[listener].socket.accept();
        let refused = accepted.and_then(|(socket, _)| self.refuse(&socket, TOO_MANY_CLIENTS));
        self.spare_descriptor = spare_descriptor();
        refused
    }

    fn admit(&mut self, listener: usize, socket: Socket, peer: &SockAddr) -> io::Result<()> {
        self.config.refresh();
        let (config, clients) = (&self.config, &self.server.clients);
        let Listener { address, shard, is_tls, .. } = &self.listeners[listener];
        if config.cluster_enabled
            && shard.is_some_and(|node| self.server.cluster.is_node_down(node))
        {
            return Ok(());
        }
        // Both ends of a Unix socket go by the listener's path.
        let name = |end: &SockAddr| end.as_socket().map_or_else(|| address.clone(), Address::Tcp);
        let (peer, local) = (name(peer), name(&socket.local_addr()?));
        if clients.len() >= config.maxclients() || descriptors::is_reserved(&socket) {
            return self.refuse(&socket, TOO_MANY_CLIENTS);
        }
        if is_kept_out(&peer, config) {
            return self.refuse(&socket, PROTECTED);
        }
        socket.set_nonblocking(true)?;
        if matches!(peer, Address::Tcp(_)) {
            tune_tcp(&socket, config)?;
        }

        // A reload cannot open or close the port, but it may have dropped the certificates.
        let tls = is_tls
            .then(|| Tls::new(config.tls.clone().ok_or(ErrorKind::Unsupported)?))
            .transpose()?;
        let least_busy = || self.server.placement.serving().min_by_key(|&n| clients.on_thread(n));
        let thread = shard.or_else(least_busy).unwrap_or(0);
        let endpoints = Endpoints { peer, local, fd: socket.as_raw_fd(), shard: *shard };
        let client = clients.add(thread, endpoints);
        self.server.stats.connections_received.add(1);
        debug!("accepted client {} from {}", client.id, client.endpoints.peer);
        self.intake.send(thread, Incoming::Accepted(Stream::new(socket, tls), client));
        Ok(())
    }

    fn refuse(&self, socket: &Socket, reply: &str) -> io::Result<()> {
        self.server.stats.rejected_connections.add(1);
        socket.set_nonblocking(true)?;
        // The client is being dropped either way.
        let _ = socket.send(reply.as_bytes());
        Ok(())
    }
}

/// Protected mode.
pub fn is_kept_out(peer: &Address, config: &Config) -> bool {
    config.protected_mode
        && config.users.default_user().has_no_password()
        && matches!(peer, Address::Tcp(peer) if !peer.ip().to_canonical().is_loopback())
}

fn tune_tcp(socket: &Socket, config: &Config) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if config.tcp_keepalive == 0 {
        return Ok(());
    }
    // Linux takes no more than this many seconds.
    let idle = Duration::from_secs(config.tcp_keepalive.min(32_767).into());
    let interval = (idle / 3).max(Duration::from_secs(1));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(idle).with_interval(interval).with_retries(3),
    )
}

fn spare_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_keeps_out_remote_peers_while_there_is_no_password() {
        let kept_out = |peer: &str, flags: &[&str]| {
            let config = Config::load(&flags.iter().map(Into::into).collect::<Vec<_>>()).unwrap();
            is_kept_out(&Address::Tcp(peer.parse().unwrap()), &config)
        };
        for local in ["127.0.0.2:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(!kept_out(local, &[]));
        }
        for remote in ["192.0.2.1:1", "[2001:db8::1]:1"] {
            assert!(kept_out(remote, &[]));
            assert!(!kept_out(remote, &["--requirepass", "secret"]));
            assert!(!kept_out(remote, &["--protected-mode", "no"]));
        }
    }
}
